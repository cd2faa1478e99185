"""Semi-supervised LSSVR with a kernel that is weighted by the time within a batch.

A graph Laplacian's penalty is a sum over edges of weight (f(a) - f(b))². Each term is what an
assay of 0 for the quantity sqrt(weight) (f(a) - f(b)) would add, so edges are key nodes like any
other, and the graph is updated recursively.
"""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import as_count, report, safe_sqrt, storable
from jaxts.kernels import Gaussian
from jaxts.softsensor._data import MAX_BUDGET, as_data
from jaxts.softsensor._kernel_settings import (
    SAMPLE_ROWS,
    as_kernel,
    best_settings,
    given_settings,
    trial_widths,
)
from jaxts.softsensor._learner import Estimate, Learner, Row
from jaxts.softsensor._loops import seldom
from jaxts.softsensor._nodes import (
    Column,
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
from jaxts.softsensor._sensor import Sensor
from jaxts.softsensor._training import ADVICE, Built, Training, train

# Multiples of the standard deviation of the assays' times within their batches.
_TIME_FACTORS = (0.5, 1.5, 5.0)
_REFACTOR_ROWS = 256


@storable("softsensor.Places")
class Places(eqx.Module):
    """Rows, each with its place in its batch and a coefficient, which is 0 for an empty slot."""

    x: Float[Array, "*slots inputs"]
    position: Int[Array, "*slots"]
    coefficient: Float[Array, "*slots"]


@storable("softsensor.TimeWeighted")
class TimeWeighted(Learner):
    """The state of `fit_time_weighted`. The slots for assays come first, then those for edges.

    Attributes:
        ends: Each node stands for the sum, over its two ends, of coefficient times f.
        recent: The latest rows, newest first, to which a new row may be linked.
        assay_slot, edge_slot: The next to be replaced, each counted from the first of its kind.
        stale: The rows since the last factorisation.
    """

    kernel: Gaussian
    time_width: Scalar
    ridge: Scalar
    smoothing: Scalar
    nodes: KeyNodes
    ends: Places
    recent: Places
    assay_slot: Int[Array, ""]
    edge_slot: Int[Array, ""]
    stale: Int[Array, ""]
    neighbours: int = eqx.field(static=True)

    @property
    def edges(self) -> int:
        return len(self.recent.position) * self.neighbours

    @property
    def budget(self) -> int:
        return len(self.nodes.active) - self.edges

    def observe(self, row: Row) -> tuple[Self, Estimate]:
        here = Places(row.x, row.position, jnp.ones_like(row.doubt))
        weights, near = jax.lax.top_k(self._between(here, self.recent), self.neighbours)

        def link(model: Self, edge: tuple[Array, Array]) -> tuple[Self, None]:
            weight, other = edge
            strength = safe_sqrt(self.smoothing * weight)
            ends = _pair(here, _pick(self.recent, other), strength, -strength)
            model = model._with_node(
                self.budget + model.edge_slot, ends, jnp.zeros_like(weight), row
            )
            return dataclasses.replace(model, edge_slot=(model.edge_slot + 1) % self.edges), None

        model, _ = jax.lax.scan(link, self, (weights, near))
        recent = jax.tree.map(lambda a, b: jnp.concatenate([a[None], b[:-1]]), here, self.recent)
        model = dataclasses.replace(model, recent=recent, stale=self.stale + 1)
        model = seldom(model.stale >= _REFACTOR_ROWS, _refactored, model)
        projection = project(model.nodes, jnp.sum(model._between(here, model.ends), axis=1))
        mean, variance = moments(solve(model.nodes), projection, here.coefficient, self.ridge)
        return model, Estimate(mean, variance)

    def learn(self, row: Row, memo: Any, y: Scalar) -> Self:
        here = Places(row.x, row.position, jnp.ones_like(y))
        ends = _pair(here, here, here.coefficient, jnp.zeros_like(y))
        model = self._with_node(self.assay_slot, ends, y, row)
        return dataclasses.replace(model, assay_slot=(self.assay_slot + 1) % self.budget)

    def _between(self, one: Places, many: Places) -> Array:
        """The kernel between one row and many, times their coefficients."""
        apart = (many.x - jnp.broadcast_to(one.x, many.x.shape)) / jnp.broadcast_to(
            self.kernel.width, many.x.shape
        )
        elapsed = (many.position - one.position).astype(apart.dtype) / self.time_width
        closeness = jnp.exp(-(jnp.sum(apart**2, axis=-1) + elapsed**2) / 2)
        return one.coefficient * many.coefficient * closeness

    def _column(self, ends: Places, others: Places) -> Column:
        """The kernel between the node with these two `ends` and each of the `others`."""
        return jnp.sum(jax.vmap(self._between, (0, None))(ends, others), axis=(0, -1))

    def _with_node(self, slot: Array, ends: Places, y: Scalar, row: Row) -> Self:
        # The bias cancels from an edge, and so does the doubt about an imputed input.
        bias = jnp.sum(ends.coefficient)
        node = Node(row.x[:0], jnp.stack([y, bias]), bias * row.doubt, row.time)
        column, own = self._column(ends, self.ends), self._column(ends, ends)
        return dataclasses.replace(
            self,
            nodes=replace(self.nodes, slot, node, column, own, self.ridge),
            ends=jax.tree.map(lambda held, new: held.at[slot].set(new), self.ends, ends),
        )


def fit_time_weighted(
    x: Any,
    y: Any,
    *,
    width: Any = None,
    time_width: Any = None,
    ridge: Any = None,
    smoothing: Any = 0.01,
    budget: int = 100,
    window: int = 32,
    num_neighbours: int = 2,
    delay: Any = 1,
    max_delay: int | None = None,
    sequence_id: Any = None,
) -> Sensor:
    """Semi-supervised LSSVR for batches with few assays, which learns from unassayed rows too.

    With t the row's place in its batch, the kernel is
    k = exp(-|x - x'|² / 2 width²) exp(-(t - t')² / 2 time_width²).
    Every row is linked to the most similar of the `window` rows before it, and each link of the
    last `window` rows adds smoothing k (f(x, t) - f(x', t'))² to the squared errors of the last
    `budget` assays. Choose it when batches follow a recipe in time, and give `sequence_id`. A row
    costs O(neighbours (budget + window neighbours)²). The other arguments are those of
    `fit_recursive`.

    Args:
        time_width: In rows. It is chosen on the training rows if not given.
        smoothing: The weight of a link between equal rows, beside an assay's. 0 ignores the links.
        window: How many rows the graph spans.
        num_neighbours: The links from each row.
    """
    data = as_data(x, y, delay, max_delay, sequence_id)
    window = as_count(window, "window")
    options = {
        "budget": as_count(budget, "budget", 3, MAX_BUDGET),
        "window": window,
        "neighbours": as_count(num_neighbours, "num_neighbours", 1, window),
    }
    as_count(window * options["neighbours"], "window * num_neighbours", 1, MAX_BUDGET)
    settings = {
        "kernel": as_kernel(width, None, data),
        "time_width": time_width,
        "ridge": ridge,
        "smoothing": smoothing,
    }
    return report(train(data, _build, settings, **options), **ADVICE)


def _build(
    training: Training,
    kernel: Gaussian | None,
    time_width: Scalar | None,
    ridge: Scalar | None,
    smoothing: Scalar,
    budget: int,
    window: int,
    neighbours: int,
) -> Built:
    dtype, inputs, slots = training.x.dtype, training.x.shape[1], budget + window * neighbours
    kernel, ridge, status = given_settings(training, kernel, ridge, slots)
    if kernel is None or time_width is None or ridge is None:
        widths, chosen_ridge = _chosen(training, kernel, time_width, ridge, slots)
        kernel = Gaussian(widths[:-1]) if kernel is None else kernel
        time_width = widths[-1] if time_width is None else time_width
        ridge = chosen_ridge

    def no_places(*shape: int) -> Places:
        position = jnp.zeros(shape, jnp.int32)
        return Places(jnp.zeros((*shape, inputs), dtype), position, jnp.zeros(shape, dtype))

    start = jnp.zeros((), jnp.int32)
    model = TimeWeighted(
        kernel=kernel,
        time_width=time_width,
        ridge=ridge,
        smoothing=smoothing,
        nodes=no_nodes(slots, 0, dtype),
        ends=no_places(slots, 2),
        recent=no_places(window),
        assay_slot=start,
        edge_slot=start,
        stale=start,
        neighbours=neighbours,
    )
    return Built(model, status)


def _chosen(
    training: Training,
    kernel: Gaussian | None,
    time_width: Scalar | None,
    ridge: Scalar | None,
    slots: int,
) -> tuple[Float[Array, " inputs+1"], Scalar]:
    """The widths, with that of time last, and the ridge that suit the assays alone."""
    timed = jnp.column_stack([training.x, training.position.astype(training.x.dtype)])
    x, y, filled = training._replace(x=timed).sample(SAMPLE_ROWS)
    widths = trial_widths(x[:, :-1]) if kernel is None else jnp.asarray(kernel.width)[None]
    if time_width is None:
        times = _spread(x[:, -1], filled) * jnp.asarray(_TIME_FACTORS, x.dtype)
    else:
        times = time_width[None]
    grid = jnp.column_stack([jnp.repeat(widths, len(times), axis=0), jnp.tile(times, len(widths))])
    return best_settings(x, y, filled, grid, ridge, slots)


def _spread(times: Array, filled: Bool[Array, " rows"]) -> Scalar:
    return jnp.fmax(jnp.std(times, where=filled), 1)


def _pick(places: Places, index: Array) -> Places:
    return jax.tree.map(lambda leaf: leaf[index], places)


def _pair(first: Places, second: Places, *coefficients: Scalar) -> Places:
    both = jax.tree.map(lambda a, b: jnp.stack([a, b]), first, second)
    return dataclasses.replace(both, coefficient=jnp.stack(coefficients))


def _refactored(model: TimeWeighted) -> TimeWeighted:
    """Edges turn over much faster than assays, whose part of W would collect their rounding."""
    gram = jax.lax.map(lambda ends: model._column(ends, model.ends), model.ends)
    nodes = refactor(model.nodes, gram, model.ridge)
    return dataclasses.replace(model, nodes=nodes, stale=jnp.zeros_like(model.stale))
