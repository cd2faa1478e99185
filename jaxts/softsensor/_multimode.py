"""Multi-kernel LSSVR (MK-LSSVR): one model for a process that has several modes."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Values,
    array_module,
    as_count,
    as_vector,
    choose,
    is_traced,
    report,
    storable,
)
from jaxts.kernels import Gaussian
from jaxts.softsensor._data import MAX_BUDGET, as_data
from jaxts.softsensor._kernel_settings import (
    SAMPLE_ROWS,
    as_kernel,
    best_settings,
    given_settings,
    trial_widths,
)
from jaxts.softsensor._learner import UNKNOWN_MODE, Estimate, Learner, Row
from jaxts.softsensor._loops import seldom
from jaxts.softsensor._nodes import (
    KeyNodes,
    Node,
    Scalar,
    moments,
    no_nodes,
    project,
    refactor,
    replace,
    solve,
)
from jaxts.softsensor._reading import at_rows, learner_of
from jaxts.softsensor._recursive import is_key_node
from jaxts.softsensor._sensor import Sensor
from jaxts.softsensor._training import ADVICE, Built, Training, train

PerMode = Float[Array, " modes"]

MAX_MODES = 16

# A mode keeps this much prior probability anywhere, so that an assay can still prove it.
_LEAST_PRIOR = 1e-6
_ROWS_AT_ONCE = 64


@storable("softsensor.Multimode")
class Multimode(Learner):
    """The state of `fit_multimode`.

    Attributes:
        widths: Those of the shared kernel, then of each mode's, in standard deviations.
        memberships: Each node's probability of each mode.
        admitted: The nodes taken in since the last factorisation.
        labels: The user's name for each mode.
    """

    widths: Float[Array, "modes+1 inputs"]
    ridge: Scalar
    sharing: Scalar
    threshold: Scalar | None
    nodes: KeyNodes
    memberships: Float[Array, "nodes modes"]
    admitted: Int[Array, ""]
    labels: tuple[Any, ...] = eqx.field(static=True)

    def prior(self, x: Float[Array, " inputs"]) -> PerMode:
        """The nodes' memberships, averaged under a kernel as wide as a density estimate's."""
        bandwidth = 0.5 * len(self.memberships) ** (-1 / (len(x) + 4))
        scores = -jnp.sum((self.nodes.points - x[None]) ** 2, axis=1) / (2 * bandwidth**2)
        votes = jax.nn.softmax(scores, where=self.nodes.active) @ self.memberships
        return (votes + _LEAST_PRIOR) / jnp.sum(votes + _LEAST_PRIOR)

    def column(self, x: Float[Array, " inputs"], membership: PerMode) -> tuple[Array, Scalar]:
        """The kernel between a row with this `membership` and each node, and with itself."""
        apart = (self.nodes.points - x[None]) ** 2
        kernels = jnp.exp(-apart @ self.widths.T**-2 / 2)
        separate = (kernels[:, 1:] * self.memberships) @ membership
        own = self.sharing + (1 - self.sharing) * jnp.sum(membership**2)
        return self.sharing * kernels[:, 0] + (1 - self.sharing) * separate, own

    def observe(self, row: Row) -> tuple[Self, Estimate]:
        return self, _mixed(self.prior(row.x), *self._by_mode(row.x))

    def learn(self, row: Row, memo: Any, y: Scalar) -> Self:
        prior, (means, variances) = self.prior(row.x), self._by_mode(row.x)
        evidence = (
            -((y - means) ** 2 / (variances + row.doubt) + jnp.log(variances + row.doubt)) / 2
        )
        membership = jnp.where(
            row.mode == UNKNOWN_MODE,
            jax.nn.softmax(jnp.log(prior) + evidence),
            jax.nn.one_hot(row.mode, len(prior), dtype=y.dtype),
        )
        slot = self._spare_slot(row.time)
        node = Node(row.x, jnp.stack([y, jnp.ones_like(y)]), row.doubt, row.time)
        learned = dataclasses.replace(
            self,
            nodes=replace(self.nodes, slot, node, *self.column(row.x, membership), self.ridge),
            memberships=self.memberships.at[slot].set(membership),
            admitted=self.admitted + 1,
        )
        if self.threshold is None:
            return learned
        estimate = _mixed(membership, means, variances)
        return choose(is_key_node(self.nodes, estimate, y, self.threshold), learned, self)

    def maintained(self) -> Self:
        return seldom(self.admitted >= len(self.memberships), _refactored, self)

    def _by_mode(self, x: Float[Array, " inputs"]) -> tuple[PerMode, PerMode]:
        """The mean and variance of the row's assay, were the process in each mode."""
        solution = solve(self.nodes)

        def in_mode(membership: PerMode) -> tuple[Array, Array]:
            column, own = self.column(x, membership)
            mean, variance = moments(solution, project(self.nodes, column), own, self.ridge)
            return mean, variance + 1e-12

        return jax.vmap(in_mode)(jnp.eye(len(self.labels), dtype=x.dtype))

    def _spare_slot(self, now: Int[Array, ""]) -> Int[Array, ""]:
        """An empty slot, or else the oldest of the fullest mode, so that an idle mode is kept."""
        modes = jnp.argmax(self.memberships, axis=1)
        fullest = jnp.argmax(jnp.bincount(modes, length=len(self.labels)))
        oldest = jnp.argmax(jnp.where(modes == fullest, now - self.nodes.born, -(2**31)))
        return jnp.where(jnp.all(self.nodes.active), oldest, jnp.argmin(self.nodes.active))


def fit_multimode(
    x: Any,
    y: Any,
    mode: Any,
    *,
    num_modes: int | None = None,
    width: Any = None,
    ridge: Any = None,
    sharing: Any = 0.1,
    budget: int = 100,
    threshold: Any = None,
    delay: Any = 1,
    max_delay: int | None = None,
    sequence_id: Any = None,
) -> Sensor:
    """MK-LSSVR: one model for all modes, which infers the mode of every row after training.

    Each key node has a probability p of each mode c, and the kernel is
    sharing k₀(x, x') + (1 - sharing) Σ p_c p'_c k_c(x, x'). A row's prior probabilities are those
    of the nodes near it, and its assay turns them into the posterior that its node keeps. The
    oldest node of the fullest mode makes room, so a mode is remembered however long it is idle.
    Choose it for grades or phases that show in the inputs and follow different laws. The other
    arguments are those of `fit_recursive`.

    Args:
        mode: Each training row's mode, as numbers or text; None, NaN or -1 where it is unknown.
        num_modes: Give this if `mode` is traced. The modes are then 0, 1, and so on.
        width: The width of all kernels. By default each mode's is chosen on its own rows.
        sharing: From 0, separate models with one bias, to 1, a single kernel.
    """
    data = as_data(x, y, delay, max_delay, sequence_id)
    codes, labels = _as_modes(mode, num_modes, len(data.readings.y))
    data = data._replace(readings=data.readings._replace(mode=codes))
    settings = {
        "kernel": as_kernel(width, None, data),
        "ridge": ridge,
        "sharing": sharing,
        "threshold": threshold,
    }
    budget = as_count(budget, "budget", 3 * len(labels), MAX_BUDGET)
    return report(train(data, _build, settings, budget=budget, labels=labels), **ADVICE)


def mode_probabilities(model: Sensor, x: Any) -> dict[Any, Float[Array, " rows"]]:
    """For each mode's label, its probability at each row of `x`, judged by those inputs alone.

    `model` comes from `fit_multimode`. A missing input counts as its mean in training.
    """
    learner = learner_of(model, Multimode, "fit_multimode")
    priors = at_rows(_priors, model, x, learner)
    return dict(zip(learner.labels, priors, strict=True))


def _priors(x: Float[Array, "rows inputs"], learner: Multimode) -> tuple[Array, ...]:
    return tuple(jax.lax.map(learner.prior, jnp.nan_to_num(x), batch_size=_ROWS_AT_ONCE).T)


def _as_modes(mode: Any, num_modes: Any, rows: int) -> tuple[Values, tuple[Any, ...]]:
    """A code for each row, and the label of each code."""
    if num_modes is not None:
        labels = tuple(range(as_count(num_modes, "num_modes", 1, MAX_MODES)))
        values = as_vector(mode, "mode")
        xp = array_module(values)
        known = xp.isin(values, xp.asarray(labels, values.dtype))
        if xp is np and not np.all(known | np.isnan(values) | (values == UNKNOWN_MODE)):
            raise ValueError(f"With `num_modes`, each `mode` must be one of {labels}, or -1.")
        codes = xp.where(known, values, UNKNOWN_MODE).astype(np.int32)
    elif is_traced(mode):
        raise ValueError("Under `jit` and `vmap`, give `num_modes` with `mode`.")
    else:
        cells = np.asarray(mode, object)
        names = [_label(cell) for cell in cells.ravel()]
        labels = tuple(sorted(set(names) - {None}, key=lambda name: (type(name) is str, name)))
        if not 1 <= len(labels) <= MAX_MODES:
            raise ValueError(f"`mode` must name 1 to at most {MAX_MODES} modes, not {len(labels)}.")
        code_of = {None: UNKNOWN_MODE} | {label: code for code, label in enumerate(labels)}
        codes = np.array([code_of[name] for name in names], np.int32)
    if codes.shape != (rows,):
        raise ValueError(
            f"`mode` must have one label for each of the {rows} rows, not {len(codes)}."
        )
    return codes, labels


def _label(cell: Any) -> Any:
    """A label that a model file can hold, or None if the mode is unknown."""
    cell = cell.item() if isinstance(cell, np.generic) else cell
    if cell is None or type(cell).__name__ == "NAType" or cell != cell or cell == UNKNOWN_MODE:
        return None
    return cell if type(cell) in (bool, int, float) else str(cell)


def _build(
    training: Training,
    kernel: Gaussian | None,
    ridge: Scalar | None,
    sharing: Scalar,
    threshold: Scalar | None,
    budget: int,
    labels: tuple[Any, ...],
) -> Built:
    dtype, inputs, modes = training.x.dtype, training.x.shape[1], len(labels)
    kernel, ridge, status = given_settings(training, kernel, ridge, budget)

    def chosen(mode: Array) -> tuple[Array, Scalar]:
        wanted = (training.mode == mode) | (mode == UNKNOWN_MODE)
        x, y, filled = training._replace(y=jnp.where(wanted, training.y, jnp.nan)).sample(
            SAMPLE_ROWS
        )
        widths = trial_widths(x) if kernel is None else jnp.asarray(kernel.width)[None]
        return best_settings(x, y, filled, widths, ridge, budget)

    if kernel is not None and ridge is not None:
        widths = jnp.broadcast_to(kernel.width, (modes + 1, inputs))
    else:
        widths, ridges = jax.lax.map(chosen, jnp.arange(UNKNOWN_MODE, modes, dtype=jnp.int32))
        ridge = jnp.exp(jnp.mean(jnp.log(ridges[1:])))
    nodes, memberships = no_nodes(budget, inputs, dtype), jnp.zeros((budget, modes), dtype)
    start = jnp.zeros((), jnp.int32)
    model = Multimode(widths, ridge, sharing, threshold, nodes, memberships, start, labels)
    return Built(model, status)


def _mixed(probabilities: PerMode, means: PerMode, variances: PerMode) -> Estimate:
    mean = probabilities @ means
    return Estimate(mean, probabilities @ (variances + (means - mean) ** 2))


def _refactored(model: Multimode) -> Multimode:
    gram, _ = jax.lax.map(lambda node: model.column(*node), (model.nodes.points, model.memberships))
    nodes = refactor(model.nodes, gram, model.ridge)
    return dataclasses.replace(model, nodes=nodes, admitted=jnp.zeros_like(model.admitted))
