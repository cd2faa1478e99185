"""Scores for point forecasts, intervals and whole distributions.

Every metric takes the targets `y` first and averages over `axis`, by default all axes. Missing
targets are skipped. A NaN prediction at an observed target is not: a plain call raises, and
under a transform the score is NaN. So it is when no target is observed.

Concrete arrays are scored in NumPy, at their own precision, so a new shape compiles nothing.
"""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array, Float

from jaxts._core import (
    NormalPrediction,
    Prediction,
    Status,
    StatusError,
    Values,
    as_floats,
    as_number,
    as_positive,
    as_probability,
    check_aligned,
    column_names,
    compiled,
    in_transform,
    pointwise,
)

__all__ = ["crps", "cwc", "interval_score", "nmpiw", "picp", "rmse"]

Axis = int | tuple[int, ...] | None
Interval = Prediction | tuple[Any, Any]
Score = Float[Array, "..."]

# Quadrature nodes for the CRPS, as normal scores. Float32 cannot tell levels beyond 5 from 1.
_SCORES = np.linspace(-5, 5, 257)


def rmse(y: Any, prediction: Any, *, axis: Axis = None) -> Score:
    """sqrt(mean (y - mean)²), for a `Prediction` or an array of point forecasts."""
    targets = _Targets(y, prediction, axis)
    xp = targets.xp
    point = prediction.mean if isinstance(prediction, Prediction) else prediction
    square = targets.mean((targets.aligned(point) - targets.values) ** 2)
    # The root has no gradient at 0.
    return targets.score(xp.where(square == 0, 0, xp.sqrt(xp.where(square == 0, 1, square))))


def picp(y: Any, prediction: Interval, level: Any = 0.95, *, axis: Axis = None) -> Score:
    """Coverage: the share of targets inside their intervals, ends included.

    As in all interval metrics, `prediction` is a `Prediction`, whose central interval at `level`
    is taken, or a pair `(lower, upper)`. Bounds may be infinite.
    """
    targets = _Targets(y, (prediction, level), axis)
    return targets.score(_coverage(targets, *targets.bounds(prediction, level)))


def nmpiw(
    y: Any, prediction: Interval, level: Any = 0.95, *, data_range: Any = None, axis: Axis = None
) -> Score:
    """The mean width of the intervals over `data_range`, by default max(y) - min(y) of all `y`."""
    targets = _Targets(y, (prediction, level, data_range), axis)
    return targets.score(_relative_width(targets, *targets.bounds(prediction, level), data_range))


def cwc(
    y: Any,
    prediction: Interval,
    level: Any = 0.95,
    *,
    eta: Any = 10.0,
    data_range: Any = None,
    axis: Axis = None,
) -> Score:
    """The coverage-width criterion, NMPIW (1 + [PICP < level] exp(-eta (PICP - level))).

    It is not a proper score: intervals of no width win. Report it, but select on `interval_score`.
    """
    targets = _Targets(y, (prediction, level, eta, data_range), axis)
    xp, bounds = targets.xp, targets.bounds(prediction, level)
    shortfall = targets.level(level) - _coverage(targets, *bounds)
    steepness = as_positive(eta, "eta").astype(shortfall.dtype)
    # Coverage that equals the level but for rounding is no shortfall.
    penalty = xp.where(shortfall > 2e-7, xp.exp(steepness * shortfall), 0)
    return targets.score(_relative_width(targets, *bounds, data_range) * (1 + penalty))


def interval_score(y: Any, prediction: Interval, level: Any = 0.95, *, axis: Axis = None) -> Score:
    """The Winkler score: the mean of width + 2 / (1 - level) times the distance of a miss.

    It is proper, so true quantiles score best, and it is in the units of `y`.
    """
    targets = _Targets(y, (prediction, level), axis)
    xp, (lower, upper) = targets.xp, targets.bounds(prediction, level)
    miss = targets.mean(abs(targets.values - xp.clip(targets.values, lower, upper)))
    tails = xp.maximum(1 - targets.level(level), xp.finfo(miss.dtype).tiny)
    return targets.score(targets.mean(upper - lower) + 2 * miss / tails)


def crps(y: Any, prediction: Prediction, *, axis: Axis = None) -> Score:
    """The continuous ranked probability score: the mean of the integral of (F(x) - [y <= x])².

    It is proper and judges the whole distribution, in the units of `y`. A Gaussian has a closed
    form. Otherwise the pinball loss is integrated over 257 quantiles, to about 1 part in 1,000.
    """
    if not isinstance(prediction, Prediction):
        raise ValueError("`prediction` must be a `Prediction`, as CRPS needs a distribution.")
    targets = _Targets(y, prediction, axis)
    mean = prediction.mean
    targets.aligned(mean)
    values = targets.values.astype(mean.dtype).reshape(mean.shape)
    scores = pointwise(_pointwise_crps, prediction, values)
    return targets.score(targets.mean(targets.aligned(scores)))


@compiled
def _pointwise_crps(prediction: Prediction, y: Values) -> Array:
    if isinstance(prediction, NormalPrediction):
        error, point = y - prediction.mean, prediction.std == 0
        z = error / jnp.where(point, 1, prediction.std)
        density = jnp.exp(-(z**2) / 2) / math.sqrt(2 * math.pi)
        spread = prediction.std * (2 * density - 1 / math.sqrt(math.pi))
        return jnp.where(point, jnp.abs(error), error * (2 * ndtr(z) - 1) + spread)

    def add_node(total: Array, node: tuple[Array, Array]) -> tuple[Array, None]:
        level, weight = node
        error = y - prediction.quantile(level)
        return total + 2 * weight * jnp.maximum(level * error, (level - 1) * error), None

    weights = np.exp(-(_SCORES**2) / 2)
    nodes = ndtr(_SCORES.astype(y.dtype)), (weights / weights.sum()).astype(y.dtype)
    return jax.lax.scan(add_node, jnp.zeros_like(y), nodes)[0]


class _Targets:
    """The targets of one call, with 0 in their gaps, and the means of averaging over them.

    `observed` is None if the targets are known to have no gap, which spares all masking.
    """

    def __init__(self, y: Any, others: Any, axis: Axis) -> None:
        self.given, y = y, as_floats(y, "y")
        self.concrete = not in_transform(y, others)
        self.xp: Any = np if self.concrete else jnp
        self.axis = axis
        finite = self.xp.isfinite(y)
        self.values: Any = y
        self.observed: Any = None
        self.invalid: Any = False
        if self.concrete and y.size and finite.all():
            return
        self.values, self.observed = self.xp.where(finite, y, 0), ~self.xp.isnan(y)
        self.invalid = self.xp.isinf(y)
        if self.concrete and self.invalid.any():
            raise StatusError(Status.INFINITE_INPUT, "This is so for `y`.")
        if self.concrete and not np.all(self.observed.any(axis=axis)):
            raise StatusError(Status.TOO_FEW_ROWS, "A score needs at least one observed `y`.")

    def masked(self, values: Any, fill: Any = 0) -> Any:
        """`values` with `fill` where there is no target."""
        return values if self.observed is None else self.xp.where(self.observed, values, fill)

    def aligned(self, predicted: Any) -> Any:
        """Predicted values in the targets' shape, with 0 where there is no target."""
        check_aligned(self.given, "y", predicted, "prediction", shifts=True)
        ours, theirs = column_names(self.given, "y"), column_names(predicted, "prediction")
        if ours and theirs and ours != theirs and set(ours) == set(theirs):
            raise ValueError("`prediction` has the columns of `y` in another order. Reorder them.")
        values, shape = as_floats(predicted, "prediction"), self.values.shape
        if values.shape not in ((), shape, (*shape, 1)) and shape != (*values.shape, 1):
            raise ValueError(f"`y` has shape {shape}, but `prediction` has {values.shape}.")
        values = values.reshape(shape) if values.ndim else self.xp.broadcast_to(values, shape)
        values = self.masked(values)
        self._refuse(self.xp.isnan(values), "`prediction` is NaN where `y` is observed")
        return values

    def bounds(self, prediction: Interval, level: Any) -> tuple[Any, Any]:
        """The aligned ends of the intervals."""
        if isinstance(prediction, Prediction):
            prediction = prediction.interval(self.level(level))
        if not isinstance(prediction, tuple | list) or len(prediction) != 2:
            raise ValueError("`prediction` must be a `Prediction` or a pair `(lower, upper)`.")
        lower, upper = map(self.aligned, prediction)
        self._refuse(lower > upper, "`prediction` has a lower bound above its upper bound")
        return lower, upper

    def level(self, level: Any) -> Any:
        """The checked nominal coverage, at the targets' precision."""
        as_number(as_probability(level, "level"), "level", low=0)
        return self.xp.asarray(level, self.values.dtype)

    def mean(self, values: Any) -> Any:
        """The mean over the observed targets. That of booleans is their share."""
        xp, dtype = self.xp, self.values.dtype if values.dtype == bool else values.dtype
        values = self.masked(values, values.dtype.type(0))
        total = (
            xp.count_nonzero(values, self.axis) if values.dtype == bool else values.sum(self.axis)
        )
        total = xp.asarray(total, dtype)
        if self.observed is None:
            return total / (values.size // total.size)
        return total / xp.maximum(xp.asarray(xp.count_nonzero(self.observed, self.axis), dtype), 1)

    def score(self, value: Any) -> Score:
        """`value`, or NaN where it rests on no targets or on a bad prediction."""
        if self.concrete:
            return jax.device_put(value) if np.ndim(value) else _scalar_on_device(value)
        failed = self.invalid.any(axis=self.axis) | ~self.observed.any(axis=self.axis)
        return jnp.where(failed, jnp.nan, jnp.asarray(value))

    def _refuse(self, bad: Any, fault: str) -> None:
        if not self.concrete:
            self.invalid = self.invalid | bad
        elif bad.any():
            first = np.argwhere(np.atleast_1d(bad))[0].tolist()
            raise ValueError(f"{fault}, first at {first}. Check the prediction's `status`.")


# Six times as fast as `device_put`, and scalars have only one shape to compile for.
_scalar_on_device = jax.jit(lambda value: value)


def _coverage(targets: _Targets, lower: Any, upper: Any) -> Any:
    return targets.mean((lower <= targets.values) & (targets.values <= upper))


def _relative_width(targets: _Targets, lower: Any, upper: Any, data_range: Any) -> Any:
    xp, width = targets.xp, targets.mean(upper - lower)
    if data_range is not None:
        span = as_positive(data_range, "data_range").astype(width.dtype)
    else:
        span = targets.masked(targets.values, -xp.inf).max()
        span -= targets.masked(targets.values, xp.inf).min()
    if targets.concrete and np.any(span == 0):
        raise ValueError("`y` is constant, so it has no range to divide by. Pass `data_range`.")
    return xp.where(span > 0, width / xp.where(span > 0, span, 1), xp.nan)
