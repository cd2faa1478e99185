"""From raw inputs to complete rows: wild values are dropped and gaps are filled."""

import dataclasses

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import Scaling, masked_mean, storable

Inputs = Float[Array, " inputs"]

# A jump, in training ranges, and the rows for which it must last before it is believed.
_SUSPECT_JUMP, _SUSPECT_ROWS = 2, 2
_ABSURD_JUMP, _ABSURD_ROWS = 10, 50
_LARGEST_SCORE = 1e4
_LEVEL_RATE = 1 / 500
_LONG_LAG = 8
# Beyond this a reading is a rare shut-off, which says nothing of how the input wanders.
_USUAL_SCORE = 30


@storable("softsensor.InputScreen")
class InputScreen(eqx.Module):
    """Each input's habits and present state, in standard deviations of its training values.

    A missing input relaxes from its last value to its recent `level`, as an AR(1) would.

    Attributes:
        used: Whether it varied in training. The others are ignored.
        span: Its range in training.
        persistence: Its correlation from one row to the next.
        sensitivity: The share of the target's variance that rides on it.
        value, variance: Its present estimate.
        last: Its last reading that was believed.
        raw: Its last reading, believed or not.
        streak: How many suspect readings it has given in a row.
    """

    scaling: Scaling
    used: Bool[Array, " inputs"]
    span: Inputs
    persistence: Inputs
    sensitivity: Inputs
    value: Inputs
    variance: Inputs
    level: Inputs
    last: Inputs
    raw: Inputs
    streak: Int[Array, " inputs"]


def start_screen(
    scaling: Scaling, x: Float[Array, "rows inputs"], sensitivity: Inputs
) -> InputScreen:
    """The screen for standardised training inputs."""
    known = ~jnp.isnan(x)
    span = jnp.max(x, 0, where=known, initial=0) - jnp.min(x, 0, where=known, initial=0)
    zero = jnp.zeros_like(span)
    return InputScreen(
        scaling=scaling,
        used=span > 0,
        span=span,
        persistence=_persistence(jnp.where(known, x, 0), jnp.abs(x) < _USUAL_SCORE),
        sensitivity=jnp.where(span > 0, sensitivity, 0),
        value=zero,
        variance=zero + 1,
        level=zero,
        last=zero,
        raw=zero,
        streak=jnp.zeros(len(span), jnp.int32),
    )


def screened(screen: InputScreen, raw: Inputs, zero: Inputs, first: Bool[Array, ""]) -> InputScreen:
    """The screen after one row, which may be the `first` of a sequence. 0 is shifted to `zero`."""
    present = jnp.isfinite(raw) & screen.used
    score = (jnp.where(present, raw, 0) - screen.scaling.offset) / screen.scaling.scale
    score = jnp.clip(jnp.where(present, score, 0), -_LARGEST_SCORE, _LARGEST_SCORE)
    jump = jnp.minimum(jnp.abs(score - screen.last), jnp.abs(score))
    suspect = jump > _SUSPECT_JUMP * screen.span
    # Zero is what a flow reads when it is shut off.
    absurd = (jump > _ABSURD_JUMP * screen.span) & (raw != zero)
    # An absurd reading that never changes is a sentinel, however long it lasts.
    news = present & ~(absurd & (score == screen.raw))
    streak = jnp.where(news, jnp.where(suspect, screen.streak + 1, 0), screen.streak)
    needed = jnp.where(absurd, _ABSURD_ROWS, _SUSPECT_ROWS)
    believed = present & (~suspect | (streak >= needed.astype(jnp.int32)))

    kept = jnp.where(first, 0, screen.persistence)
    value = jnp.where(believed, score, screen.level + kept * (screen.value - screen.level))
    return dataclasses.replace(
        screen,
        value=value,
        variance=jnp.where(believed, 0, 1 + kept**2 * (screen.variance - 1)),
        level=screen.level + _LEVEL_RATE * (value - screen.level),
        last=jnp.where(believed, score, screen.last),
        raw=jnp.where(present, score, screen.raw),
        streak=jnp.where(believed, 0, streak),
    )


def _persistence(x: Float[Array, "rows inputs"], known: Bool[Array, "rows inputs"]) -> Inputs:
    """The lower of what neighbouring and distant readings suggest, since smooth inputs run on."""
    rows = jnp.arange(len(x), dtype=jnp.int32)[:, None]
    before = jax.lax.cummax(jnp.where(known, rows, -1))[:-1]
    paired = known[1:] & (before >= 0)
    change = x[1:] - jnp.take_along_axis(x, jnp.maximum(before, 0), axis=0)
    gap = masked_mean((rows[1:] - before).astype(x.dtype), paired)
    near = masked_mean(change**2, paired) / jnp.maximum(gap, 1)
    distant = known[_LONG_LAG:] & known[:-_LONG_LAG]
    far = masked_mean((x[_LONG_LAG:] - x[:-_LONG_LAG]) ** 2, distant) / _LONG_LAG
    return jnp.clip(1 - jnp.maximum(near, far) / 2, 0, 0.9999)
