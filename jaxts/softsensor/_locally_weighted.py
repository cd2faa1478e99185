"""Adaptive local weighted kernel regression (ALW-KR): a global model, reweighted for each row."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts._core import as_count, report, storable
from jaxts.kernels import Kernel
from jaxts.softsensor._data import as_data
from jaxts.softsensor._kernel_settings import as_kernel
from jaxts.softsensor._learner import Estimate, Learner, Row
from jaxts.softsensor._nodes import Column, Scalar, moments, project, solve, without_bias
from jaxts.softsensor._recursive import (
    Eviction,
    RecursiveLSSVR,
    build_recursive,
    recursive_options,
)
from jaxts.softsensor._sensor import Sensor
from jaxts.softsensor._training import ADVICE, Built, Training, train


@storable("softsensor.LocallyWeighted")
class LocallyWeighted(Learner):
    """The state of `fit_locally_weighted`. `base` is the global model."""

    base: RecursiveLSSVR
    emphasis: Scalar
    distance_share: Scalar
    neighbours: int = eqx.field(static=True)

    def observe(self, row: Row) -> tuple[Self, Estimate]:
        nodes, (column, own) = self.base.nodes, self.base.column(row)
        solution, projection = solve(nodes), project(nodes, column)
        mean, variance = moments(solution, projection, own, self.base.ridge)

        similarity = jnp.where(
            nodes.active, _similarity(row.x, nodes.points, self.distance_share), 0
        )
        similarity, near = jax.lax.top_k(similarity, self.neighbours)
        change = (self.base.ridge + nodes.slack[near]) * (1 / (1 + self.emphasis * similarity) - 1)
        # Woodbury's identity on the bordered inverse, whose block for these nodes is `block`.
        root = nodes.root[:, near]
        centred = without_bias(solution, root)
        block = centred.T @ centred
        system = jnp.eye(self.neighbours, dtype=block.dtype) + change[:, None] * block
        shift = jnp.linalg.solve(system, change * (solution.residual @ root))
        influence = projection @ centred + solution.ones @ root / solution.bias_precision
        return self, Estimate(mean - influence @ shift, variance)

    def learn(self, row: Row, memo: Any, y: Scalar) -> Self:
        return dataclasses.replace(self, base=self.base.learn(row, memo, y))

    def maintained(self) -> Self:
        return dataclasses.replace(self, base=self.base.maintained())


def fit_locally_weighted(
    x: Any,
    y: Any,
    *,
    width: Any = None,
    ridge: Any = None,
    budget: int = 100,
    num_neighbours: int = 16,
    emphasis: Any = 4.0,
    distance_share: Any = 0.7,
    threshold: Any = None,
    evict: Eviction = "oldest",
    delay: Any = 1,
    max_delay: int | None = None,
    sequence_id: Any = None,
) -> Sensor:
    """ALW-KR: `fit_recursive`, with more weight on the key nodes that resemble the present row.

    For standardised inputs, a node's similarity to the row x is
    s = distance_share exp(-|x - xᵢ|² / 2) + (1 - distance_share) max(cos(x, xᵢ), 0).
    The estimate is that of a refit in which the most similar nodes weigh 1 + emphasis s, but costs
    one solve of their number. Choose it when one smooth surface fits the process only roughly.
    The other arguments are those of `fit_recursive`.

    Args:
        num_neighbours: How many nodes are reweighted.
        emphasis: The extra weight of a node equal to the row. 0 gives the global model.
        distance_share: From 0, similarity by angle alone, to 1, by distance alone.
    """
    data = as_data(x, y, delay, max_delay, sequence_id)
    options = recursive_options(budget, evict, tune=False)
    options["neighbours"] = min(as_count(num_neighbours, "num_neighbours"), options["budget"])
    settings = {
        "kernel": as_kernel(width, None, data),
        "ridge": ridge,
        "threshold": threshold,
        "emphasis": emphasis,
        "distance_share": distance_share,
    }
    return report(train(data, _build, settings, **options), **ADVICE)


def _build(
    training: Training,
    kernel: Kernel | None,
    emphasis: Scalar,
    distance_share: Scalar,
    neighbours: int,
    **others: Any,
) -> Built:
    base, status, _ = build_recursive(training, kernel, half_life=None, **others)
    assert isinstance(base, RecursiveLSSVR)
    return Built(LocallyWeighted(base, emphasis, distance_share, neighbours), status)


def _similarity(
    x: Float[Array, " inputs"], points: Float[Array, "nodes inputs"], distance_share: Scalar
) -> Column:
    closeness = jnp.exp(-jnp.sum((points - x[None]) ** 2, axis=1) / 2)
    cosine = points @ x * jax.lax.rsqrt(jnp.sum(points**2, axis=1) * jnp.sum(x**2) + 1e-20)
    return distance_share * closeness + (1 - distance_share) * jnp.maximum(cosine, 0)
