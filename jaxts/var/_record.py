"""The default model's record on the series at hand, by which it mends what training did not show.

Errors that keep one sign are added to the forecast, and errors that stay large widen it. Both
corrections are exactly zero within the usual reach of chance, so a sound model seldom gets them.
"""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array

from jaxts.var._model import Row

_LEAN_GAIN, _SIZE_GAIN = 0.2, 0.1
# Each correction comes in over one of these ranges. One spike has a steadiness of `_LEAN_GAIN`.
_STEADINESS, _LEAN_IN_DEVIATIONS, _EXCESS = (0.4, 0.6), (0.9, 1.3), (1.8, 2.4)
# No error counts for more than three standard deviations of its own forecast.
_LARGEST_SQUARE = 9
# What a step into the unknown leaves of a shift that carries the forecast away.
_FADING = 0.7
_TINY = 1e-10


class Record(NamedTuple):
    """Recent means of each variable's one-step errors.

    Attributes:
        lean: Of the errors before `shift`.
        square: Of their squares.
        expected: Of their variance, before `stretch`.
        excess: Of the squared errors after `shift`, over that variance.
        trust: The share of `shift` that has not faded since the last error.
    """

    lean: Row
    square: Row
    expected: Row
    excess: Row
    trust: Row

    @property
    def shift(self) -> Row:
        """What to add to the mean."""
        steady = _ramp(self.lean**2 / (self.square + _TINY), _STEADINESS)
        large = _ramp(jnp.abs(self.lean) / jnp.sqrt(self.expected + _TINY), _LEAN_IN_DEVIATIONS)
        return self.trust * steady * large * self.lean

    @property
    def stretch(self) -> Row:
        """What to multiply the variance by."""
        return 1 + (self.excess - 1) * _ramp(self.excess, _EXCESS)

    def after(self, error: Row, variance: Row, move: Row) -> "Record":
        """The record after a forecast that lay `move` above the recent level.

        Where `error` is NaN, a shift that holds the forecast at that level stays. Where the
        forecast would move away even without it, it fades, or a passing ramp would become a trend.
        """
        scored = ~jnp.isnan(error)
        error, variance = jnp.where(scored, error, 0), jnp.where(scored, variance, 1)
        raw, square = error + self.shift, jnp.minimum(error**2 / variance, _LARGEST_SQUARE)
        newest = raw, raw**2, variance / self.stretch, square * self.stretch
        gains = _LEAN_GAIN, _LEAN_GAIN, _LEAN_GAIN, _SIZE_GAIN
        means = [
            old + jnp.where(scored, gain * (new - old), 0)
            for old, new, gain in zip(self[:-1], newest, gains, strict=True)
        ]
        faded = jnp.where(move * self.shift > self.shift**2, _FADING * self.trust, self.trust)
        return Record(*means, trust=jnp.where(scored, 1, faded))


def clean_record(variables: int, dtype: Any) -> Record:
    zeros = jnp.zeros(variables, dtype)
    return Record(zeros, zeros, zeros, zeros + 1, zeros + 1)


def _ramp(value: Array, ends: tuple[float, float]) -> Array:
    return jnp.clip((value - ends[0]) / (ends[1] - ends[0]), 0, 1)
