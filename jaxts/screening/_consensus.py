"""Which of a subject's repeated tests agree with each other."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import masked_mean, storable
from jaxts.screening._normal import normal_score
from jaxts.screening._training import quantile

_KNOTS = 8
# One wild location, in squared standard deviations, counts for no more than this.
_LARGEST_SQUARE = 16
# Of the overall variance, so that perfectly repeatable levels still have some.
_LEAST_NOISE = 1e-4
# The part of the false alarms that goes to the absolute limit, which only noisy subjects reach.
_ABSOLUTE_SHARE = 0.1


@storable("screening.NoiseCurve")
class NoiseCurve(eqx.Module):
    """The variance of a test at evenly spaced levels. In a visual field, damage is noisy."""

    low: Float[Array, ""]
    high: Float[Array, ""]
    variances: Float[Array, " knots"]

    def place(self, levels: Array) -> tuple[Array, Array]:
        """The knot below each level, and how far that level lies towards the next."""
        share = jnp.clip((levels - self.low) / (self.high - self.low), 0, 1) * (_KNOTS - 1)
        knot = jnp.minimum(jnp.floor(share), _KNOTS - 2)
        return knot.astype(jnp.int32), share - knot

    def at(self, levels: Array) -> Array:
        knot, onward = self.place(levels)
        return (1 - onward) * self.variances[knot] + onward * self.variances[knot + 1]


@storable("screening.OutlierLimits")
class OutlierLimits(eqx.Module):
    """A test is an outlier if it is noisy for its subject, or noisier than any subject should be.

    Attributes:
        relative: The limit of its score less that of the subject's other stable tests.
        absolute: The limit of the score itself.
    """

    relative: Float[Array, ""]
    absolute: Float[Array, ""]

    def excess(self, scores: Array, stable: Array) -> Float[Array, "subjects repeats"]:
        """The larger of the two scores over its limit."""
        return jnp.maximum(_relative(scores, stable) / self.relative, scores / self.absolute)


def _relative(scores: Array, stable: Array) -> Array:
    """Scores less the mean of the others', shrunk as if there were one more test with score 0."""
    weight = stable.astype(scores.dtype)
    others = jnp.sum(weight * scores, axis=1, keepdims=True) - weight * scores
    return scores - others / (jnp.sum(weight, axis=1, keepdims=True) - weight + 1)


def fit_outlier_limits(scores: Array, trusted: Array, false_alarm: Array) -> OutlierLimits:
    """From the middle of the scores, which the errors that were trusted hardly move."""

    def limit(scores: Array, rate: Array) -> Array:
        levels = ndtr(jnp.arange(2, dtype=rate.dtype))
        middle, upper = quantile(scores.ravel(), trusted.ravel(), levels)
        return jnp.maximum(middle - ndtri(rate) * (upper - middle), -ndtri(rate))

    rates = jnp.stack([false_alarm, _ABSOLUTE_SHARE * false_alarm])
    return OutlierLimits(*jax.vmap(limit)(jnp.stack([_relative(scores, trusted), scores]), rates))


class Change(NamedTuple):
    """Each test against the mean of the subject's other stable tests.

    Attributes:
        level: That mean.
        step: The test less the mean, or 0 where they are not `comparable`.
        inflation: The step's variance over that of one test.
    """

    level: Float[Array, "*subjects repeats locations"]
    step: Float[Array, "*subjects repeats locations"]
    inflation: Float[Array, "*subjects repeats locations"]
    comparable: Bool[Array, "*subjects repeats locations"]

    def squares(self, noise: NoiseCurve) -> Array:
        """The squared steps in standard deviations, capped."""
        return jnp.minimum(self.step**2 / (self.inflation * noise.at(self.level)), _LARGEST_SQUARE)

    def score(self, noise: NoiseCurve) -> Float[Array, "*subjects repeats"]:
        """How far each test is from the others, as a normal score."""
        freedom = jnp.sum(self.comparable, axis=-1, dtype=self.step.dtype)
        return normal_score(jnp.sum(self.squares(noise), axis=-1), freedom)


def change(values: Array, observed: Array, stable: Bool[Array, "*subjects repeats"]) -> Change:
    weight = (observed & stable[..., None]).astype(values.dtype)
    others = jnp.sum(weight, axis=-2, keepdims=True) - weight
    comparable, others = observed & (others > 0), jnp.maximum(others, 1)
    level = (jnp.sum(weight * values, axis=-2, keepdims=True) - weight * values) / others
    return Change(level, jnp.where(comparable, values - level, 0), 1 + 1 / others, comparable)


def fit_noise_curve(found: Change, trusted: Bool[Array, "subjects repeats"]) -> NoiseCurve:
    used = found.comparable & trusted[..., None]
    low, high = (
        jnp.min(found.level, where=used, initial=0),
        jnp.max(found.level, where=used, initial=0),
    )
    curve = NoiseCurve(low, jnp.maximum(high, low + 1e-3), jnp.zeros(_KNOTS, low.dtype))
    knot, onward = curve.place(found.level)

    def by_knot(values: Array) -> Array:
        values = jnp.where(used, values, 0)
        return curve.variances.at[knot].add((1 - onward) * values).at[knot + 1].add(onward * values)

    # A knot with few cells leans on the overall variance.
    squares = found.step**2 / found.inflation
    overall = masked_mean(squares, used, axis=None)
    variances = (by_knot(squares) + 5 * overall) / (by_knot(jnp.ones_like(squares)) + 5)
    return NoiseCurve(curve.low, curve.high, jnp.maximum(variances, _LEAST_NOISE))


def near_medoid(
    position: Int[Array, "subjects repeats 2"],
    taken: Bool[Array, "subjects repeats"],
    radius: Array,
) -> Bool[Array, "subjects repeats"]:
    """The tests near the middle of each subject's path on the map, or all if those are few."""
    steps = (position[:, :, None] - position[:, None]).astype(radius.dtype)
    apart = jnp.sqrt(jnp.sum(steps**2, axis=-1))
    total = jnp.where(taken, jnp.sum(apart, axis=2, where=taken[:, None]), jnp.inf)
    medoid = jnp.argmin(total, axis=1)[:, None, None]
    near = taken & (jnp.take_along_axis(apart, medoid, axis=1)[:, 0] <= radius)
    count, tests = (jnp.sum(mask, axis=1, keepdims=True) for mask in (near, taken))
    return jnp.where((count >= 3) & (2 * count > tests), near, taken)


def without_outliers(
    values: Array, observed: Array, stable: Array, noise: NoiseCurve, limits: OutlierLimits
) -> Bool[Array, "subjects repeats"]:
    """Drop each subject's worst test until the rest agree. One outlier makes all look bad."""
    values, noise, limits = jax.lax.stop_gradient((values, noise, limits))

    def drop_worst(state: tuple[Array, Array]) -> tuple[Array, Array]:
        stable = state[0]
        found = change(values, observed, stable)
        outlying = stable & (limits.excess(found.score(noise), stable) > 1)
        # Without the cap, under which a gross error and the tests that it drags along would tie.
        size = masked_mean(found.step**2 / noise.at(found.level), found.comparable, axis=2)
        worst = jnp.argmax(jnp.where(outlying, size, -1), axis=1)
        spare = jnp.sum(stable, axis=1, keepdims=True) > 2
        dropped = jax.nn.one_hot(worst, stable.shape[1], dtype=bool) & outlying & spare
        return stable & ~dropped, jnp.any(dropped)

    return jax.lax.while_loop(lambda state: state[1], drop_worst, (stable, jnp.asarray(True)))[0]
