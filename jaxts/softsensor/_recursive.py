"""Recursive least-squares SVR on a fixed budget."""

import dataclasses
import math
from typing import Any, Literal, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxts._core import as_count, choose, report, storable
from jaxts.kernels import Kernel
from jaxts.softsensor._data import MAX_BUDGET, as_data, prompt_max_delay
from jaxts.softsensor._kernel_settings import as_kernel, kernel_and_ridge, least_ridge
from jaxts.softsensor._learner import Estimate, Learner, Row
from jaxts.softsensor._loops import seldom
from jaxts.softsensor._nodes import (
    Column,
    KeyNodes,
    Node,
    Scalar,
    Square,
    cholesky,
    kernel_column,
    kernel_matrix,
    leave_one_out,
    moments,
    no_nodes,
    project,
    refactor,
    replace,
    solve,
)
from jaxts.softsensor._sensor import Sensor
from jaxts.softsensor._training import ADVICE, Built, Training, train

Eviction = Literal["oldest", "least_useful"]

_TUNING_STEPS = 5
_LONGEST_TUNING_STEP = 0.4


@storable("softsensor.RecursiveLSSVR")
class RecursiveLSSVR(Learner):
    """The state of `fit_recursive`. Widths are in standard deviations of the inputs.

    Attributes:
        memory: The rows between two nodes at which their kernel has faded to 1/e.
        admitted: The nodes taken in since the slots last came round.
    """

    kernel: Kernel
    ridge: Scalar
    memory: Scalar | None
    threshold: Scalar | None
    nodes: KeyNodes
    admitted: Int[Array, ""]
    evict: str = eqx.field(static=True)
    tune: bool = eqx.field(static=True)

    @property
    def _is_queue(self) -> bool:
        return self.evict == "oldest" and not self.tune

    def column(self, row: Row) -> tuple[Column, Scalar]:
        """The kernel between the row and each node, and between the row and itself."""
        column, own = kernel_column(self.kernel, row.x, self.nodes.points)
        return _faded(column, row.time - self.nodes.born, self.memory), own

    def observe(self, row: Row) -> tuple[Self, Estimate]:
        column, own = self.column(row)
        return self, Estimate(
            *moments(solve(self.nodes), project(self.nodes, column), own, self.ridge)
        )

    def learn(self, row: Row, memo: Any, y: Scalar) -> Self:
        nodes, slot = self.nodes, self.admitted
        if self.evict == "least_useful":
            slot = jnp.argmin(jnp.where(nodes.active, jnp.abs(leave_one_out(nodes)), -1))
        node = Node(row.x, jnp.stack([y, jnp.ones_like(y)]), row.doubt, row.time)
        nodes = replace(nodes, slot, node, *self.column(row), self.ridge)
        learned = dataclasses.replace(self, nodes=nodes, admitted=self.admitted + 1)
        if self.threshold is None:
            return learned
        _, estimate = self.observe(row)
        return choose(is_key_node(self.nodes, estimate, y, self.threshold), learned, self)

    def maintained(self) -> Self:
        budget = len(self.nodes.active)
        # A queue sheds its rounding errors with its nodes, so it never needs factorising.
        if self._is_queue:
            return dataclasses.replace(self, admitted=self.admitted % budget)
        return seldom(self.admitted >= budget, _refreshed, self)


def fit_recursive(
    x: Any,
    y: Any,
    *,
    width: Any = None,
    ridge: Any = None,
    kernel: Kernel | None = None,
    budget: int = 100,
    half_life: Any = None,
    threshold: Any = None,
    evict: Eviction = "oldest",
    tune: bool = False,
    delay: Any = 1,
    max_delay: int | None = None,
    sequence_id: Any = None,
) -> Sensor:
    """A sensor that equals `regression.fit_lssvr` on its `budget` key nodes, at every row.

    By default the nodes are the latest assays. An estimate and an update each cost O(budget²).
    Choose it when the target depends on the present inputs alone and speed matters most. The
    other arguments are those of `fit`; with a `delay` of 1, `max_delay` defaults to 1.

    Args:
        width: The width of a Gaussian kernel in the inputs' units, one or one per input.
        ridge: The penalty. This and the width are chosen on the training rows if not given.
        kernel: Any kernel, in place of `width`.
        half_life: Forget, by halving the kernel between two rows for every so many between them.
        threshold: Once the budget is full, admit only the assays that are missed by more than this
            many predictive standard deviations.
        evict: Drop the "oldest" node, or the "least_useful": that of least leave-one-out error.
        tune: After every `budget` admissions, move the widths, ridge and half-life up the
            restricted likelihood of the nodes. That is still O(budget²) per update on average.
    """
    data = as_data(x, y, delay, prompt_max_delay(delay, max_delay), sequence_id)
    settings = {"ridge": ridge, "half_life": half_life, "threshold": threshold}
    settings["kernel"] = as_kernel(width, kernel, data)
    options = recursive_options(budget, evict, tune)
    return report(train(data, build_recursive, settings, **options), **ADVICE)


def recursive_options(budget: Any, evict: Any, tune: Any) -> dict[str, Any]:
    if evict not in ("oldest", "least_useful"):
        raise ValueError(f'`evict` must be "oldest" or "least_useful", but is {evict!r}.')
    if not isinstance(tune, bool):
        raise ValueError(f"`tune` must be a static True or False, but is {tune!r}.")
    return {"budget": as_count(budget, "budget", 3, MAX_BUDGET), "evict": evict, "tune": tune}


def build_recursive(
    training: Training,
    kernel: Kernel | None,
    ridge: Array | None,
    half_life: Array | None,
    threshold: Array | None,
    budget: int,
    evict: str,
    tune: bool,
) -> Built:
    kernel, ridge, status = kernel_and_ridge(training, kernel, ridge, budget)
    nodes = no_nodes(budget, training.x.shape[1], training.x.dtype)
    memory = None if half_life is None else half_life / math.log(2)
    start = jnp.zeros((), jnp.int32)
    return Built(
        RecursiveLSSVR(kernel, ridge, memory, threshold, nodes, start, evict, tune), status
    )


def is_key_node(nodes: KeyNodes, estimate: Estimate, y: Scalar, threshold: Scalar) -> Array:
    """Whether there is room for the sample, or the model misses it by enough to want it."""
    return ~jnp.all(nodes.active) | ((y - estimate.mean) ** 2 >= threshold**2 * estimate.variance)


def restricted_deviance(nodes: KeyNodes, gram: Square, ridge: Scalar) -> Scalar:
    """-2 log likelihood per node, up to a constant, with the bias and amplitude profiled out."""
    lower = cholesky(nodes, gram, ridge)
    whitened = solve_triangular(lower, nodes.values.T, lower=True).T
    solution = solve(dataclasses.replace(nodes, whitened=whitened))
    count = jnp.sum(nodes.active, dtype=gram.dtype)
    volume = 2 * jnp.sum(jnp.log(jnp.diag(lower))) + jnp.log(solution.bias_precision)
    return ((count - 1) * jnp.log(solution.amplitude + 1e-12) + volume) / count


def _faded(kernel: Array, rows_apart: Array, memory: Scalar | None) -> Array:
    if memory is None:
        return kernel
    return kernel * jnp.exp(-jnp.abs(rows_apart).astype(kernel.dtype) / memory)


def _gram(nodes: KeyNodes, kernel: Kernel, memory: Scalar | None) -> Square:
    rows_apart = nodes.born[:, None] - nodes.born[None]
    return _faded(kernel_matrix(kernel, nodes.points), rows_apart, memory)


def _refreshed(model: RecursiveLSSVR) -> RecursiveLSSVR:
    kernel, memory, ridge = model.kernel, model.memory, model.ridge
    if model.tune:
        kernel, memory, ridge = _tuned(*jax.lax.stop_gradient((model.nodes, kernel, memory, ridge)))
    return dataclasses.replace(
        model,
        kernel=kernel,
        memory=memory,
        ridge=ridge,
        nodes=refactor(model.nodes, _gram(model.nodes, kernel, memory), ridge),
        admitted=jnp.zeros_like(model.admitted),
    )


def _tuned(nodes: KeyNodes, *settings: Any) -> tuple[Kernel, Scalar | None, Scalar]:
    """A few clipped gradient steps in the logarithms. One that fails is undone and halved."""
    dtype = nodes.root.dtype
    floor = jnp.asarray(2 * least_ridge(len(nodes.root), jnp.float32), dtype)

    def deviance(logs: Any) -> Scalar:
        kernel, memory, ridge = jax.tree.map(jnp.exp, logs)
        return restricted_deviance(nodes, _gram(nodes, kernel, memory), ridge)

    def attempt(best: tuple, _: None) -> tuple[tuple, None]:
        least, logs, slope, rate = best

        def moved(log: Float[Array, "..."], slope: Array) -> Array:
            return log - rate * jnp.clip(4 * slope, -_LONGEST_TUNING_STEP, _LONGEST_TUNING_STEP)

        kernel, memory, ridge = jax.tree.map(moved, logs, slope)
        trial = kernel, memory, jnp.clip(ridge, jnp.log(floor), 3)
        value, slope_there = jax.value_and_grad(deviance)(trial)
        better = (value, trial, slope_there, rate)
        return choose(value < least, better, (least, logs, slope, rate / 2)), None

    logs = jax.tree.map(jnp.log, settings)
    start = (
        jnp.asarray(jnp.inf, dtype),
        logs,
        jax.tree.map(jnp.zeros_like, logs),
        jnp.ones((), dtype),
    )
    (_, logs, _, _), _ = jax.lax.scan(attempt, start, length=_TUNING_STEPS + 1)
    return jax.tree.map(lambda log: jnp.exp(jnp.clip(log, -30, 30)), logs)
