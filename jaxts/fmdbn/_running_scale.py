"""Centring, scaling and clipping by what the earlier rows showed."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxts._core import Scaling, compute_if, storable
from jaxts.fmdbn._sentinels import set_apart

_MIN_VARIANCE = 1e-12


@storable("fmdbn.RunningScale")
class RunningScale(eqx.Module):
    """Each attribute's mean and standard deviation, which is 0 until the attribute has varied."""

    offset: Float[Array, " attributes"]
    scale: Float[Array, " attributes"]
    count: Float[Array, " attributes"]
    low: Float[Array, " attributes"]
    high: Float[Array, " attributes"]
    """The standardised range so far. Values inside it, such as a rare flag's, are not clipped."""

    @property
    def varies(self) -> Bool[Array, " attributes"]:
        return self.scale > 0


class Rescaling(NamedTuple):
    """A standardised value z becomes (z - shift) / ratio."""

    shift: Float[Array, " attributes"]
    ratio: Float[Array, " attributes"]
    void: Bool[Array, " attributes"]
    """Whether the values so far have turned out to be a sentinel."""


def no_scale(attributes: int, dtype: np.dtype) -> RunningScale:
    return RunningScale(*[np.zeros(attributes, dtype)] * 5)  # pyright: ignore[reportArgumentType]


def opened(
    scale: RunningScale, x: Float[Array, "rows attributes"], clip: Float[Array, ""]
) -> RunningScale:
    """Give the attributes that first vary in `x` a scale, from medians, which a spike cannot move.

    That looks ahead within `x`, so these attributes must not inform its predictions.
    """
    observed = ~jnp.isnan(x)
    differs = (x != scale.offset[None]) | (scale.count == 0)[None]

    def from_medians() -> RunningScale:
        constant = jnp.where(scale.count > 0, scale.offset, jnp.nan)
        apart = set_apart(jnp.vstack([constant, x]), clip) & ~scale.varies[None]
        count, real = jnp.where(apart[0], 0, scale.count), observed & ~apart[1:]
        offset = jnp.where(count > 0, scale.offset, _median(x, real))
        distance = jnp.abs(jnp.where(real, x, offset[None]) - offset[None])
        spread = jnp.where(scale.varies, scale.scale, _median(distance, distance > 0))
        # A constant beside a sentinel needs a scale too, by which that is far.
        spread = jnp.where((spread == 0) & jnp.any(apart, axis=0), jnp.abs(offset) / 2, spread)
        return RunningScale(offset, spread, count, scale.low, scale.high)

    return compute_if(jnp.any(~scale.varies[None] & observed & differs), from_medians, scale)


def standardise(
    scale: RunningScale, x: Float[Array, "rows attributes"], clip: Float[Array, ""]
) -> tuple[Float[Array, "rows attributes"], Float[Array, "rows attributes"]]:
    """Standardised and clipped values, with 0 in the gaps, and each as a multiple of its bound."""
    values = Scaling(scale.offset, jnp.where(scale.varies, scale.scale, 1)).standardise(x)
    values = jnp.where(scale.varies[None] & ~jnp.isnan(values), values, 0)
    low, high = jnp.minimum(scale.low, -clip)[None], jnp.maximum(scale.high, clip)[None]
    clipped = jnp.where(values < low, low, jnp.where(values > high, high, values))
    return clipped, jax.lax.stop_gradient(values / jnp.where(values < 0, low, high))


def absorbed(
    before: RunningScale,
    scale: RunningScale,
    values: Float[Array, "attributes rows"],
    observed: Bool[Array, "attributes rows"],
) -> tuple[RunningScale, Rescaling]:
    """The scale after these standardised rows, and what that does to standardised values.

    `scale` is `before` after `opened`.
    """
    values = jnp.where(observed, values, 0)
    count = scale.count + jnp.sum(observed, axis=1, dtype=values.dtype)
    # Earlier rows have unit variance, unless they were all equal.
    earlier = jnp.where(scale.high > scale.low, scale.count, 0)
    mean = jnp.sum(values, axis=1) / jnp.maximum(count, 1)
    variance = (earlier + jnp.sum(values**2, axis=1)) / jnp.maximum(count, 1) - mean**2
    ratio = jnp.sqrt(jnp.where(variance > _MIN_VARIANCE, variance, 1))
    offset = scale.offset + scale.scale * mean
    # This is `mean`, but for the rounding of a large offset.
    shift = (offset - scale.offset) / jnp.where(scale.varies, scale.scale, 1)
    low = (jnp.minimum(scale.low, jnp.min(values, axis=1)) - shift) / ratio
    high = (jnp.maximum(scale.high, jnp.max(values, axis=1)) - shift) / ratio
    rescaling = Rescaling(shift, ratio, void=scale.count < before.count)
    return RunningScale(offset, scale.scale * ratio, count, low, high), rescaling


def _median(
    values: Float[Array, "rows attributes"], mask: Bool[Array, "rows attributes"]
) -> Float[Array, " attributes"]:
    """The lower median of the values under `mask`, or 0 if there are none."""
    count = jnp.sum(mask, axis=0, dtype=jnp.int32)
    ordered = jnp.sort(jnp.where(mask, values, jnp.inf), axis=0)
    middle = jnp.take_along_axis(ordered, jnp.maximum(count - 1, 0)[None] // 2, axis=0)[0]
    return jnp.where(count > 0, middle, 0)
