"""VARGA's fitness: minus the one-step error, output by output."""

from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts.var._chromosome import ZERO, Chromosome, decode
from jaxts.var._data import Panel, zero_filled
from jaxts.var._search import Norm, loss


class Problem(NamedTuple):
    """The one-step forecasts to be scored, with time last. Unscored cells have zero weight."""

    lags: Float[Array, "regressors rows"]
    targets: Float[Array, "variables rows"]
    weight: Float[Array, "variables rows"]
    bound: Float[Array, ""]
    link_cost: Float[Array, " variables"] | None

    def errors(self, chromosome: Chromosome) -> Float[Array, "variables rows"]:
        rows = chromosome.genes.reshape(len(self.targets), -1)
        return self.targets - decode(rows, self.bound) @ self.lags

    def scores(self, chromosome: Chromosome, norm: Norm) -> Float[Array, " variables"]:
        total = jnp.sum(self.weight * loss(self.errors(chromosome), norm), axis=1)
        if self.link_cost is None:
            return -total
        links = jnp.sum(chromosome.genes != ZERO, axis=(1, 2), dtype=total.dtype)
        return -total - self.link_cost * links


def pose(
    panel: Panel,
    scored: Bool[Array, "rows variables"],
    importance: Float[Array, " variables"],
    bound: Float[Array, ""],
    sparsity: Float[Array, ""] | None,
    max_order: int,
    norm: Norm,
) -> Problem:
    """Build the lag matrix once. Lags before the start stand at the mean, so all orders compare."""
    lags = zero_filled(panel.lags(panel.values, max_order)).reshape(len(scored), -1).T
    targets, weight = zero_filled(panel.values).T, jnp.where(scored, importance[None], 0).T
    link_cost = None
    if sparsity is not None:
        rows = jnp.maximum(jnp.sum(scored, axis=0, dtype=weight.dtype), 1)
        link_cost = sparsity * jnp.sum(weight * loss(targets, norm), axis=1) / rows
    return Problem(lags, targets, weight, bound, link_cost)
