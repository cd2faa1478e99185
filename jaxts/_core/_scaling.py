"""Standardising data with gaps."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts._core._storable import storable


def masked_mean(values: Array, mask: Bool[Array, "..."], axis: int | None = 0) -> Array:
    """The mean of the values under `mask`, or 0 if there are none. The others may be NaN."""
    mask = jnp.broadcast_to(mask, values.shape)
    count = jnp.sum(mask, axis=axis, dtype=values.dtype)
    return jnp.sum(jnp.where(mask, values, 0), axis=axis) / jnp.maximum(count, 1)


def masked_range(values: Array, mask: Bool[Array, "..."], axis: int = 0) -> tuple[Array, Array]:
    """The least and the greatest of the values under `mask`, or inf and -inf if there are none."""
    low = jnp.min(values, axis=axis, where=mask, initial=jnp.inf)
    return low, jnp.max(values, axis=axis, where=mask, initial=-jnp.inf)


def safe_sqrt(values: Array) -> Array:
    """The square root, with value and gradient 0 at and below zero. NaN stays NaN."""
    vanishes = values <= 0
    return jnp.where(vanishes, 0, jnp.sqrt(jnp.where(vanishes, 1, values)))


@storable("Scaling")
class Scaling(eqx.Module):
    """Maps each column to zero mean and unit variance, and back."""

    offset: Float[Array, "*variables"]
    scale: Float[Array, "*variables"]

    def standardise(self, values: Array) -> Array:
        """Missing and infinite values come back as NaN, with no effect on any gradient."""
        finite = jnp.isfinite(values)
        offset, scale = (jnp.broadcast_to(a, values.shape) for a in (self.offset, self.scale))
        return jnp.where(finite, (jnp.where(finite, values, offset) - offset) / scale, jnp.nan)

    def restore(self, values: Array) -> Array:
        """The inverse of `standardise`."""
        offset, scale = (jnp.broadcast_to(a, values.shape) for a in (self.offset, self.scale))
        return offset + scale * values


def fit_scaling(values: Float[Array, "rows *variables"]) -> Scaling:
    """The mean and standard deviation of each column's finite values.

    A constant column standardises to exact zeros. Its scale is tiny but positive.
    """
    finite = jnp.isfinite(values)
    # Working from the largest value keeps a constant exact and an offset out of the sums.
    top = jnp.max(values, axis=0, where=finite, initial=-jnp.inf, keepdims=True)
    top = jax.lax.stop_gradient(jnp.where(jnp.isfinite(top), top, 0))
    below = jnp.where(finite, values, top) - top
    # Dividing by the range keeps the squares from overflowing.
    span = jax.lax.stop_gradient(-jnp.min(below, axis=0, keepdims=True))
    unit = below / jnp.where(span > 0, span, 1)
    mean = masked_mean(unit, finite)
    std = span[0] * safe_sqrt(masked_mean((unit - mean[None]) ** 2, finite))
    rounding = jnp.finfo(values.dtype).eps * jnp.where(top[0] == 0, 1, jnp.abs(top[0]))
    return Scaling(top[0] + span[0] * mean, jnp.where(std > 0, std, rounding))
