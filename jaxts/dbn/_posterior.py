"""A posterior of the unrolled network, gathered from batches of weighted samples."""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, ArrayLike, Bool, Float, Int, PRNGKeyArray

from jaxts._core import safe_sqrt

# Evidence that no sample of this many has met counts as impossible.
_PATIENCE = 65_536


class Budget(NamedTuple):
    effective_samples: ArrayLike
    max_samples: ArrayLike


class Posterior(NamedTuple):
    """By lag, except for `prior`. `unsettled` marks variables that remember the start."""

    probabilities: Float[Array, "lags variables states"]
    standard_error: Float[Array, "lags variables states"]
    prior: Float[Array, "variables states"]
    mean: Float[Array, "lags variables"]
    std: Float[Array, "lags variables"]
    divergence: Float[Array, "lags variables"] | None
    effective_samples: Float[Array, ""]
    num_samples: Int[Array, ""]
    warm_up: Int[Array, ""]
    unsettled: Bool[Array, " variables"]


class Sums(NamedTuple):
    """Σ w and Σ w f, then Σ w W and Σ w W f, in units of exp(log_scale) and its square.

    W is the weight of all the samples that share w's origin, and f anything being averaged.
    """

    log_scale: Float[Array, ""]
    weight: Float[Array, " 2"]
    weighted: Float[Array, "2 ..."]
    unweighted: Array

    @property
    def effective_samples(self) -> Float[Array, ""]:
        return self.weight[0] ** 2 / jnp.where(self.weight[1] > 0, self.weight[1], 1)

    def average(self) -> tuple[Array, Array]:
        """The weighted mean of f and, if f is a probability, its standard error."""
        mean = self.weighted[0] / self.weight[0]
        scatter = self.weighted[1] * (1 - 2 * mean) + self.weight[1] * mean**2
        return mean, safe_sqrt(scatter) / self.weight[0]

    def plus(self, other: "Sums") -> "Sums":
        log_scale = jnp.maximum(self.log_scale, other.log_scale)
        ours, theirs = self._in_units_of(log_scale), other._in_units_of(log_scale)
        return Sums(log_scale, *map(jnp.add, ours[1:], theirs[1:]))

    def _in_units_of(self, log_scale: Array) -> "Sums":
        factor = jnp.exp(self.log_scale - log_scale)
        factors = jnp.stack([factor, factor**2])
        weighted = self.weighted * factors.reshape(2, *[1] * (self.weighted.ndim - 1))
        return Sums(log_scale, self.weight * factors, weighted, self.unweighted)


def no_sums(shape: tuple[int, ...], unweighted: Array) -> Sums:
    """The sums of no samples, for an f of this shape."""
    dtype = unweighted.dtype
    least = jnp.asarray(jnp.finfo(dtype).min, dtype)
    return Sums(least, jnp.zeros(2, dtype), jnp.zeros((2, *shape), dtype), unweighted)


def gather(
    key: PRNGKeyArray,
    draw: Callable[[PRNGKeyArray, Array], Sums],
    empty: Sums,
    size: int,
    budget: Budget,
) -> tuple[Sums, Int[Array, ""]]:
    """Add up batches of `size` until they are worth enough samples; also how many were drawn.

    `draw` is told the share of its samples that the first batch was worth, or at first 1.
    """

    def wanting(state: tuple[Sums, Array, Array]) -> Array:
        sums, drawn, _ = state
        hopeful = (sums.weight[0] > 0) | (drawn < _PATIENCE)
        short = sums.effective_samples < budget.effective_samples
        return short & hopeful & (drawn < budget.max_samples)

    def add(state: tuple[Sums, Array, Array]) -> tuple[Sums, Array, Array]:
        sums, drawn, share = state
        sums = sums.plus(draw(jax.random.fold_in(key, drawn), share))
        return sums, drawn + size, jnp.where(drawn > 0, share, sums.effective_samples / size)

    start = empty, jnp.int32(0), jnp.ones_like(empty.log_scale)
    return jax.lax.while_loop(wanting, add, start)[:2]
