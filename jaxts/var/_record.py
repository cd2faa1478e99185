"""The default model's record on the series at hand, by which it mends what training did not show.

Errors that keep one sign are added to the forecast, and errors that stay large widen it. Both
corrections are exactly zero until chance is an unlikely cause, so a sound model loses nothing.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxts.var._model import Row

_LEAN_GAIN, _SIZE_GAIN = 0.2, 0.1
# Each correction comes in over one of these ranges. One spike has a steadiness of `_LEAN_GAIN`.
_STEADINESS, _LEAN_IN_DEVIATIONS, _EXCESS = (0.4, 0.6), (0.9, 1.3), (1.4, 2.0)
# No error counts for more than three standard deviations of its own forecast.
_LARGEST_SQUARE = 9


class Record(NamedTuple):
    """Recent means of each variable's one-step errors.

    Attributes:
        lean: Of the errors before `shift`.
        square: Of their squares.
        expected: Of their variance, before `stretch`.
        excess: Of the squared errors after `shift`, over that variance.
    """

    lean: Row
    square: Row
    expected: Row
    excess: Row

    @property
    def shift(self) -> Row:
        """What to add to the mean."""
        tiny = jnp.finfo(self.lean.dtype).eps ** 2
        steady = _ramp(self.lean**2 / (self.square + tiny), _STEADINESS)
        large = _ramp(jnp.abs(self.lean) / jnp.sqrt(self.expected + tiny), _LEAN_IN_DEVIATIONS)
        return steady * large * self.lean

    @property
    def stretch(self) -> Row:
        """What to multiply the variance by."""
        return 1 + (self.excess - 1) * _ramp(self.excess, _EXCESS)

    def after(self, error: Row, variance: Row) -> "Record":
        """The record with one more corrected forecast. A NaN `error` leaves its variable alone."""
        scored = ~jnp.isnan(error)
        error, variance = jnp.where(scored, error, 0), jnp.where(scored, variance, 1)
        raw, square = error + self.shift, jnp.minimum(error**2 / variance, _LARGEST_SQUARE)
        newest = raw, raw**2, variance / self.stretch, square * self.stretch
        gains = _LEAN_GAIN, _LEAN_GAIN, _LEAN_GAIN, _SIZE_GAIN
        means = zip(self, newest, gains, strict=True)
        return Record(*(old + jnp.where(scored, gain * (new - old), 0) for old, new, gain in means))


def clean_record(variables: int, dtype: Any) -> Record:
    zeros = jnp.zeros(variables, dtype)
    return Record(zeros, zeros, zeros, zeros + 1)


def _ramp(value: Array, ends: tuple[float, float]) -> Array:
    return jnp.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1)
