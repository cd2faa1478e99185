"""The log density of a row's attributes under each class, with its gaps integrated out."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import choose, compute_if
from jaxts.fmdbn._block import Inputs, muted
from jaxts.fmdbn._families import Sums, families_of, regress, variables_of
from jaxts.fmdbn._structure import Structure, ancestors, current_parents

_DEGREES_OF_FREEDOM = 8


class Factors(NamedTuple):
    """Each attribute's factor of a Gaussian density is exp(-energy / 2) / sqrt(spread)."""

    energy: Float[Array, "classes *families rows"]
    spread: Float[Array, "classes *families rows"]

    def gaussian(self) -> Float[Array, "classes *families rows"]:
        """The factors' logarithms, up to a term that all classes share."""
        return -0.5 * (jnp.log(self.spread) + self.energy)

    def heavy_tailed(self) -> Float[Array, "classes *families rows"]:
        """The same with Student's tails, so that one wild value cannot outvote the others."""
        energy = (_DEGREES_OF_FREEDOM + 1) * jnp.log1p(self.energy / _DEGREES_OF_FREEDOM)
        return Factors(energy, self.spread).gaussian()


def factors_of(
    structures: Structure,
    sums: Sums,
    inputs: Inputs,
    usable: Bool[Array, " attributes"],
    valid: Bool[Array, " rows"],
    shrinkage: Float[Array, ""],
) -> Factors:
    """The factors of each structure at each row, from that row's sums and `usable` attributes."""
    variables = variables_of(families_of(structures), muted(inputs, usable))
    parents = jax.vmap(current_parents)(structures.parent)
    # A missing current parent stays in its family, and is integrated out of the whole forest.
    hidden = jnp.append(usable, False)[parents][..., None] & ~variables.other_observed
    regression = regress(sums, shrinkage, variables.lag_observed, variables.other_observed | hidden)
    residuals, variance = regression.residuals(variables), regression.variance
    observed = variables.child_observed

    # A missing leaf's factor integrates to 1.
    leaves = Factors(
        jnp.where(observed[None], residuals**2 / variance, 0),
        jnp.where(observed[None], variance, 1),
    )
    needed = jnp.any(hidden, axis=(0, 1)) & valid

    def integrated() -> Factors:
        slopes = jnp.where(hidden[None], regression.other_slope, 0)
        each = jax.vmap(_integrate, in_axes=(0, 1, 1, 1, None), out_axes=1)
        factors = each(parents, residuals, variance, slopes, observed[0])
        # The other rows keep their bits, so that a later gap changes no earlier prediction.
        return choose(needed[None, None, None], factors, leaves)

    return compute_if(jnp.any(needed), integrated, leaves)


def _integrate(
    parents: Int[Array, " attributes"],
    residuals: Float[Array, "classes attributes rows"],
    variance: Float[Array, "classes attributes rows"],
    slopes: Float[Array, "classes attributes rows"],
    observed: Bool[Array, "attributes rows"],
) -> Factors:
    """Exact Gaussian elimination along the forest, in O(n) where a dense covariance takes O(n³).

    `residuals` take the missing values as 0, and `slopes` are nonzero only towards those. Going up,
    each missing value d gathers the energy precision d² - 2 pull d from its children. Going down,
    it takes its most likely value.
    """
    order = jnp.argsort(jnp.sum(ancestors(parents), axis=1))
    # A root sends zeros, so it may as well send them to any node.
    parents = jnp.minimum(parents, len(parents) - 1)

    def up(carry: tuple[Array, Array], node: Array) -> tuple[tuple[Array, Array], None]:
        precision, pull = carry
        seen, slope = observed[node][None], slopes[:, node]
        total = jnp.where(seen, variance[:, node], 1 + precision[:, node] * variance[:, node])
        weight = jnp.where(seen, 1, precision[:, node]) / total
        force = residuals[:, node] * weight + jnp.where(seen, 0, pull[:, node]) / total
        precision = precision.at[:, parents[node]].add(slope**2 * weight)
        return (precision, pull.at[:, parents[node]].add(slope * force)), None

    zeros = jnp.zeros_like(residuals)
    (precision, pull), _ = jax.lax.scan(up, (zeros, zeros), order, reverse=True)
    stiffness = 1 + precision * variance

    def down(likeliest: Array, node: Array) -> tuple[Array, None]:
        residual = residuals[:, node] - slopes[:, node] * likeliest[:, parents[node]]
        value = (pull[:, node] * variance[:, node] - residual) / stiffness[:, node]
        return likeliest.at[:, node].set(jnp.where(observed[node][None], 0, value)), None

    likeliest, _ = jax.lax.scan(down, zeros, order)
    given_parent = residuals - slopes * likeliest[:, parents]
    missing = variance * (given_parent * precision + pull) / stiffness
    energy = jnp.where(observed[None], given_parent, missing) ** 2 / variance
    return Factors(energy, jnp.where(observed[None], variance, stiffness))
