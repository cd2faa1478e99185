"""Online recalibration: each step's intervals are stretched by what its misses have shown.

log stretch = offset + tilt (log width - usual log width)

The offset holds the coverage. The tilt evens it out between narrow and wide intervals, without
which narrowing them all to mend the coverage can worsen the interval score.
"""

import dataclasses
import math

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts._core import LocationScalePrediction, storable

# A stuck sensor is never missed, so without a floor its intervals would shrink for ever.
_OFFSET_LIMITS = (math.log(0.4), math.log(100))
_MAX_TILT = 0.6
_MAX_RELATIVE_LOG_WIDTH = 1.5
_USUAL_WIDTH_GAIN = 0.003
# Chasing chance runs of misses costs score. So small offsets are ignored, and a miss rate within
# this share of its target lets the offset return to zero.
_IGNORED_OFFSET = 0.04
_TOLERANCE = 0.1


@storable("kdbn.Widths")
class Widths(eqx.Module):
    offset: Float[Array, " horizon"]
    tilt: Float[Array, " horizon"]
    usual_log_width: Float[Array, " horizon"]
    issued: Float[Array, "3 horizon horizon"]
    """The lower end, upper end and relative log width of past intervals, by age and step."""
    forecasts: Float[Array, ""]
    level: Float[Array, ""]
    rate: Float[Array, ""]


def start_widths(first: LocationScalePrediction, level: Array, rate: Array) -> Widths:
    zeros = jnp.zeros_like(first.mean)
    issued = jnp.full((3, len(zeros), len(zeros)), jnp.nan, zeros.dtype)
    return issue(Widths(zeros, zeros, zeros, issued, jnp.zeros_like(rate), level, rate), first)[0]


def issue(widths: Widths, raw: LocationScalePrediction) -> tuple[Widths, LocationScalePrediction]:
    """Stretch a new forecast, and remember its intervals until they can be checked."""
    lower, upper = raw.interval(0.95)
    log_width = jnp.log(jnp.maximum(upper - lower, jnp.finfo(lower.dtype).tiny))
    gain = jnp.maximum(1 / (widths.forecasts + 1), _USUAL_WIDTH_GAIN)
    usual = widths.usual_log_width + gain * (log_width - widths.usual_log_width)
    relative = jnp.clip(log_width - usual, -_MAX_RELATIVE_LOG_WIDTH, _MAX_RELATIVE_LOG_WIDTH)
    offset = widths.offset - jnp.clip(widths.offset, -_IGNORED_OFFSET, _IGNORED_OFFSET)
    prediction = raw.widened(jnp.exp(offset + widths.tilt * relative))
    newest = jnp.stack([*prediction.interval(widths.level), relative])
    issued = jnp.concatenate([newest[:, None], widths.issued[:, :-1]], axis=1)
    changes = {"usual_log_width": usual, "issued": issued, "forecasts": widths.forecasts + 1}
    return dataclasses.replace(widths, **changes), prediction


def learn(widths: Widths, value: Float[Array, ""]) -> Widths:
    """Check every interval that was about this value. A gap teaches nothing."""
    lower, upper, relative = jnp.diagonal(widths.issued, axis1=1, axis2=2)
    rate = jnp.where(jnp.isnan(value) | jnp.isnan(lower), 0, widths.rate)
    target, relative = 1 - widths.level, jnp.nan_to_num(relative)
    surplus = ((value < lower) | (value > upper)).astype(value.dtype) - target
    offset = widths.offset + rate * (surplus - _TOLERANCE * target * jnp.sign(widths.offset))
    # Wide intervals weigh more in the interval score, so they count for more here.
    tilt = widths.tilt + rate / 2 * surplus * relative * jnp.exp(relative / 2)
    return dataclasses.replace(
        widths, offset=jnp.clip(offset, *_OFFSET_LIMITS), tilt=jnp.clip(tilt, -_MAX_TILT, _MAX_TILT)
    )
