"""Judging each assay against the estimate issued for it: is it wild, and are intervals right?"""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import storable

Scalar = Float[Array, ""]

MIN_CALIBRATION = 20
FEW_ASSAYS = f"A soft sensor needs {MIN_CALIBRATION} assays; this passes once it has learned them."
# As a share of the target's variance in training.
LEAST_VARIANCE = 1e-8

_MISS_RATE, _MISS_SCORE = 0.05, 1.96
_WILD_SCORE = 6.0
# In standard deviations of the target in training.
_SENTINEL_SCORE = 30.0
_LARGEST_SQUARE = 16.0
_LEVEL_ASSAYS = 100.0
_STRETCH_RATE = 0.05
_LONGEST_COUNT = 2**30


@storable("softsensor.Calibration")
class Calibration(eqx.Module):
    """What the errors so far say of the learner's own variance.

    Attributes:
        level: The recent ratio of squared error to that variance.
        stretch: The logarithm of a further factor on the width, which holds coverage at 95%.
        assays: How many have been learned.
        rejected: How many have been dropped as wild.
        streak: How many in a row have looked wild.
        last: The latest, believed or not.
        varied: Whether the target varied in training, which gives its values a scale.
    """

    level: Scalar
    stretch: Scalar
    assays: Int[Array, ""]
    rejected: Int[Array, ""]
    streak: Int[Array, ""]
    last: Scalar
    varied: Bool[Array, ""]

    @property
    def factor(self) -> Scalar:
        """What the learner's variance is multiplied by."""
        return self.level * jnp.exp(2 * self.stretch)


@storable("softsensor.Issued")
class Issued(eqx.Module):
    """An estimate as it was given out, and the learner's own variance."""

    mean: Scalar
    std: Scalar
    variance: Scalar


def start_calibration(varied: Bool[Array, ""], dtype: Any) -> Calibration:
    none, zero = jnp.zeros((), jnp.int32), jnp.zeros((), dtype)
    return Calibration(zero + 1, zero, none, none, none, zero, varied)


def issue(calibration: Calibration, mean: Scalar, variance: Scalar, doubt: Scalar) -> Issued:
    variance = jnp.maximum(variance, LEAST_VARIANCE)
    return Issued(mean, jnp.sqrt(calibration.factor * variance + doubt), variance)


def judge(
    calibration: Calibration, issued: Issued, doubt: Scalar, y: Scalar, least_outlier: float
) -> tuple[Calibration, Scalar, Bool[Array, ""]]:
    """The calibration after an assay, the value to learn, and whether to learn it.

    A lone wild assay is dropped. If the next is wild too, the process may have moved, so it is
    clipped instead, to a limit that grows fourfold with each further one. An absurd value that
    only repeats itself is a sentinel, and is always dropped.
    """
    limit = jnp.maximum(_WILD_SCORE * issued.std, least_outlier)
    wild = jnp.abs(y - issued.mean) > limit
    sentinel = calibration.varied & (jnp.abs(y) > _SENTINEL_SCORE) & (y == calibration.last)
    believed = ~wild | ((calibration.streak > 0) & ~sentinel)
    streak = jnp.where(wild, jnp.minimum(counted(calibration.streak, ~sentinel), 8), 0)
    limit *= jnp.exp2(2 * (calibration.streak - 1).astype(y.dtype))
    tamed = jnp.where(wild, jnp.clip(y, issued.mean - limit, issued.mean + limit), y)

    error = tamed - issued.mean
    square = error**2 / (calibration.level * issued.variance + doubt)
    rate = jnp.where(believed, averaging_rate(calibration.assays + 2, _LEVEL_ASSAYS, y.dtype), 0)
    level = calibration.level * (1 + rate * (jnp.minimum(square, _LARGEST_SQUARE) - 1))
    # A smooth count of misses keeps rounding from changing later intervals.
    miss = jax.nn.sigmoid(20 * (jnp.abs(error) / issued.std - _MISS_SCORE))
    stretch = calibration.stretch + jnp.where(believed, _STRETCH_RATE * (miss - _MISS_RATE), 0)
    calibration = dataclasses.replace(
        calibration,
        level=jnp.clip(level, 1e-4, 1e12),
        stretch=jnp.clip(stretch, -0.5, 1),
        assays=counted(calibration.assays, believed),
        rejected=counted(calibration.rejected, ~believed),
        streak=streak,
        last=y,
    )
    return calibration, tamed, believed


def averaging_rate(count: Array, memory: Any, dtype: Any) -> Scalar:
    """The weight of a new value in a mean over `memory` values, which soon forgets its start."""
    return jnp.maximum(3 / (count.astype(dtype) + 3), 1 / memory)


def counted(count: Int[Array, ""], more: Any = True) -> Int[Array, ""]:
    """`count`, plus one if `more`. It stops before it can overflow."""
    return jnp.minimum(count + jnp.asarray(more).astype(count.dtype), _LONGEST_COUNT)
