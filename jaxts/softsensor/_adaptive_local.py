"""Adaptive local kernel learning (ALKL): a robust local model on rows that a projection selects."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import as_count, masked_mean, report, storable
from jaxts.kernels import Kernel
from jaxts.softsensor._data import MAX_BUDGET, as_data
from jaxts.softsensor._kernel_settings import as_kernel, kernel_and_ridge
from jaxts.softsensor._learner import Estimate, Learner, Row
from jaxts.softsensor._loops import repeat, seldom
from jaxts.softsensor._nodes import (
    Column,
    KeyNodes,
    Node,
    Scalar,
    Square,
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

Samples = Float[Array, "samples inputs"]
PerSample = Float[Array, " samples"]

_GRAPH_NEIGHBOURS = 10
_JITTER = 1e-3
_HUBER_SCORE = 2.5
_STD_PER_MAD = 1.483
_MAX_SWEEPS = 10


@storable("softsensor.AdaptiveLocal")
class AdaptiveLocal(Learner):
    """The state of `fit_adaptive_local`: the latest assays, in a ring.

    Attributes:
        slack: What each assay adds to the ridge, because its inputs were imputed.
        slot: The next to be replaced. The projection is renewed when it has come round.
    """

    kernel: Kernel
    ridge: Scalar
    supervision: Scalar
    projection: Float[Array, "inputs components"]
    x: Samples
    y: PerSample
    slack: PerSample
    active: Bool[Array, " samples"]
    slot: Int[Array, ""]
    neighbours: int = eqx.field(static=True)
    sweeps: int = eqx.field(static=True)

    def observe(self, row: Row) -> tuple[Self, Estimate]:
        apart = self.x - row.x[None]
        projected = jnp.sum((apart @ self.projection) ** 2, axis=1)
        _, near = jax.lax.top_k(jnp.where(self.active, -projected, -jnp.inf), self.neighbours)
        active, distances = self.active[near], jnp.sum(apart[near] ** 2, axis=1)
        unlikeness = jnp.where(active, distances, 0) / (2 * masked_mean(distances, active) + 1e-12)
        penalties = (self.ridge + self.slack[near]) * jnp.exp(unlikeness)
        values = jnp.stack([self.y[near], active.astype(self.y.dtype)])
        nodes = dataclasses.replace(
            no_nodes(self.neighbours, len(row.x), row.x.dtype),
            points=self.x[near],
            values=values,
            whitened=values,
            slack=penalties,
            active=active,
        )
        nodes = robustly_weighted(nodes, kernel_matrix(self.kernel, nodes.points), self.sweeps)
        column, own = kernel_column(self.kernel, row.x, nodes.points)
        return self, Estimate(*moments(solve(nodes), project(nodes, column), own, self.ridge))

    def learn(self, row: Row, memo: Any, y: Scalar) -> Self:
        return dataclasses.replace(
            self,
            x=self.x.at[self.slot].set(row.x),
            y=self.y.at[self.slot].set(y),
            slack=self.slack.at[self.slot].set(row.doubt),
            active=self.active.at[self.slot].set(True),
            slot=self.slot + 1,
        )

    def maintained(self) -> Self:
        return seldom(self.slot == len(self.y), _reprojected, self)


def fit_adaptive_local(
    x: Any,
    y: Any,
    *,
    width: Any = None,
    ridge: Any = None,
    budget: int = 400,
    num_neighbours: int = 32,
    num_components: int | None = None,
    supervision: Any = 0.8,
    num_sweeps: int = 2,
    delay: Any = 1,
    max_delay: int | None = None,
    sequence_id: Any = None,
) -> Sensor:
    """ALKL: for each row, an adaptively weighted LSSVR on the assays that are most relevant to it.

    A supervised locality preserving projection (SLPP) finds the directions of the inputs along
    which rows that are alike in both inputs and target stay close. A row's `num_neighbours`
    nearest assays along them train its model, weighted at first by their closeness. Each sweep then
    lowers the weight of those whose leave-one-out error exceeds 2.5 robust standard deviations,
    by rank-one updates. Choose it for many inputs of which few matter, and unreliable assays. A row
    costs O(budget inputs + neighbours³). The other arguments are those of `fit_recursive`.

    Args:
        budget: How many of the latest assays are kept. The projection is renewed that often.
        num_components: The directions kept: by default half as many as the inputs, rounded up.
        supervision: The target's share in the similarity. 0 gives the unsupervised projection.
        num_sweeps: 0 keeps the first weights.
    """
    data = as_data(x, y, delay, max_delay, sequence_id)
    inputs, budget = len(data.origin), as_count(budget, "budget", 3, MAX_BUDGET)
    components = (inputs + 1) // 2 if num_components is None else num_components
    options = {
        "budget": budget,
        "neighbours": min(as_count(num_neighbours, "num_neighbours", 3), budget),
        "components": as_count(components, "num_components", 1, inputs),
        "sweeps": as_count(num_sweeps, "num_sweeps", 0, _MAX_SWEEPS),
    }
    settings = {"kernel": as_kernel(width, None, data), "ridge": ridge, "supervision": supervision}
    return report(train(data, _build, settings, **options), **ADVICE)


def locality_projection(
    x: Samples, y: PerSample, active: Bool[Array, " samples"], supervision: Scalar, components: int
) -> Float[Array, "inputs components"]:
    """The leading solutions v of X' S X v = μ X' D X v, for similarities S with row sums D.

    They are the trailing ones for the Laplacian D - S, except that a constant input comes last.
    """
    x, y, supervision = jax.lax.stop_gradient((x, y, supervision))
    x = jnp.where(active[:, None], x - masked_mean(x, active[:, None])[None], 0)
    pairs = active[:, None] & active[None] & ~jnp.eye(len(x), dtype=bool)

    def relative(squares: Array) -> Array:
        return squares / (masked_mean(squares, pairs, axis=None) + 1e-30)

    in_inputs = jax.lax.map(lambda row: jnp.sum((x - row[None]) ** 2, axis=1), x)
    distances = (1 - supervision) * relative(in_inputs)
    distances += supervision * relative((y[:, None] - y[None]) ** 2)
    similarity = jnp.where(pairs, jnp.exp(-distances), 0)
    nearest, _ = jax.lax.top_k(similarity, min(_GRAPH_NEIGHBOURS, len(x)))
    linked = similarity >= nearest[:, -1:]
    similarity = jnp.where(linked | linked.T, similarity, 0)

    spread = x.T @ (jnp.sum(similarity, axis=1)[:, None] * x)
    identity = jnp.eye(len(spread), dtype=x.dtype)
    jitter = _JITTER * jnp.mean(jnp.diag(spread)) + 1e-12
    whitener = solve_triangular(
        jnp.linalg.cholesky(spread + jitter * identity), identity, lower=True
    )
    _, vectors = jnp.linalg.eigh(whitener @ x.T @ similarity @ x @ whitener.T)
    return whitener.T @ vectors[:, -components:]


def robustly_weighted(nodes: KeyNodes, gram: Square, sweeps: int) -> KeyNodes:
    """AW-LSSVR. The nodes' `slack` holds their whole penalties, which grow for the outliers."""
    first = nodes.slack

    def sweep(nodes: KeyNodes, _: None) -> tuple[KeyNodes, None]:
        errors = jnp.abs(leave_one_out(nodes))
        limit = _HUBER_SCORE * _STD_PER_MAD * _median(errors, nodes.active) + 1e-6
        wanted = jnp.where(errors > limit, first * errors / limit, first)
        changes = jnp.sum(wanted != nodes.slack)
        return repeat(_reweighted, changes, len(first), nodes, gram, wanted), None

    return jax.lax.scan(sweep, refactor(nodes, gram, jnp.zeros((), gram.dtype)), length=sweeps)[0]


def _reweighted(nodes: KeyNodes, gram: Square, wanted: Column) -> KeyNodes:
    """The nodes with one more of them at its `wanted` penalty."""
    slot = jnp.argmax(wanted != nodes.slack)
    node = Node(nodes.points[slot], nodes.values[:, slot], wanted[slot], nodes.born[slot])
    return replace(nodes, slot, node, gram[slot], gram[slot, slot], jnp.zeros((), gram.dtype))


def _median(values: Column, active: Bool[Array, " nodes"]) -> Scalar:
    """The lower median of the active ones among values that are never negative."""
    largest, _ = jax.lax.top_k(jnp.where(active, values, 0), len(values) // 2 + 1)
    return largest[jnp.sum(active) // 2]


def _build(
    training: Training,
    kernel: Kernel | None,
    ridge: Scalar | None,
    supervision: Scalar,
    budget: int,
    neighbours: int,
    components: int,
    sweeps: int,
) -> Built:
    kernel, ridge, status = kernel_and_ridge(training, kernel, ridge, neighbours)
    nothing = jnp.zeros(budget, training.x.dtype)
    model = AdaptiveLocal(
        kernel=kernel,
        ridge=ridge,
        supervision=supervision,
        projection=locality_projection(*training.sample(budget), supervision, components),
        x=jnp.zeros((budget, training.x.shape[1]), nothing.dtype),
        y=nothing,
        slack=nothing,
        active=jnp.zeros(budget, bool),
        slot=jnp.zeros((), jnp.int32),
        neighbours=neighbours,
        sweeps=sweeps,
    )
    return Built(model, status)


def _reprojected(model: AdaptiveLocal) -> AdaptiveLocal:
    components = model.projection.shape[1]
    projection = locality_projection(model.x, model.y, model.active, model.supervision, components)
    return dataclasses.replace(model, projection=projection, slot=jnp.zeros_like(model.slot))
