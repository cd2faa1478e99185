"""A rolling-origin backtest for any forecaster."""

import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts._core import (
    Prediction,
    Status,
    StatusWarning,
    Values,
    array_module,
    as_count,
    as_floats,
    check_resolution,
    check_time_index,
    compiled,
    is_traced,
    narrow,
    pad_back,
    pad_front,
    padded_length,
    windows_ending_at,
)

MAX_VALUES = 2**27


class Backtest(NamedTuple):
    """Forecasts beside what happened. Score them with `metrics.rmse(actual, prediction)`.

    Attributes:
        origins: The first row that each forecast is about.
        actual: NaN where missing or past the end of the series.
        prediction: With one `status` for each origin.
    """

    origins: Int[Array, " origins"]
    actual: Float[Array, "origins horizon *variables"]
    prediction: Prediction


def backtest(
    fit: Callable[..., Any],
    forecast: Callable[..., Prediction],
    series: Any,
    horizon: int,
    *,
    start: int,
    step: int = 1,
    context: int = 1024,
    refit_every: int | None = None,
    target: int | None = None,
    key: PRNGKeyArray | None = None,
    batch_size: int = 128,
) -> Backtest:
    """Forecast from every `step`-th row from `start` on, using only the rows before each.

        result = selection.backtest(kdbn.fit, kdbn.forecast, series, 12, start=1500)
        metrics.picp(result.actual, result.prediction, axis=0)  # coverage by step

    A forecast that fails is NaN and keeps its status; a plain call warns of it and goes on.

    Args:
        fit: `fit(rows)` returns a model. Its rows always have one shape, with NaN in front.
        forecast: `forecast(model, history, horizon)` returns a `Prediction`. It is vmapped.
        series: Evenly spaced rows, of one variable or several.
        horizon: The number of steps ahead.
        start: The first origin, and so the number of rows in the first fit.
        step: The rows between origins.
        context: The rows of history that each forecast gets.
        refit_every: Fit again after this many origins. By default there is one fit.
        target: The column that is forecast, if the others are only inputs.
        key: If given, `fit` and `forecast` each take a key of their own as first argument.
        batch_size: How many forecasts are vmapped together.
    """
    values = as_floats(series, "series")
    if values.ndim not in (1, 2):
        raise ValueError(f"`series` must have shape (rows,) or (rows, variables): {values.shape}.")
    check_time_index(series, "series")
    check_resolution(values, "series")
    values = narrow(values, "series")
    horizon, context = as_count(horizon, "horizon"), as_count(context, "context")
    start = as_count(start, "start", maximum=len(values) - 1)
    origins = np.arange(start, len(values), as_count(step, "step"), dtype=np.int32)
    size = len(origins) if refit_every is None else as_count(refit_every, "refit_every")
    groups = [origins[first : first + size] for first in range(0, len(origins), size)]
    slots, batch_size = _slots(len(groups[0]), as_count(batch_size, "batch_size"))
    if max(len(origins) * horizon, batch_size * context) * values[0].size > MAX_VALUES:
        raise ValueError(
            f"Origins times `horizon`, and `batch_size` times `context`, may each be at most "
            f"{MAX_VALUES:,} values. Raise `step`, or lower the others."
        )
    outcomes = values
    if target is not None:
        table = values.reshape(len(values), -1)
        outcomes = table[:, as_count(target, "target", 0, table.shape[1] - 1)]

    length = padded_length(len(values))
    values, outcomes = pad_back(values, length), pad_back(outcomes, length)
    parts = []
    for group in groups:
        rows = pad_front(values[: group[0]], int(groups[-1][0]))
        model = fit(*_key_for(key, 2 * group[0]), rows)
        # Repeating the last origin gives every group one shape, and so one compilation.
        padded = np.pad(group, (0, slots - len(group)), mode="edge")
        prediction = _forecast(forecast, model, values, padded, key, horizon, context, batch_size)
        actual = _rows_before(outcomes, padded, length=horizon, lead=horizon)
        parts.append(_leading((actual, prediction), len(group)))
    xp = array_module(parts)
    actual, prediction = jax.tree.map(lambda *leaves: xp.concatenate(leaves), *parts)
    actual = _in_shape_of(prediction, actual)
    _warn_of_doubts(prediction)
    return Backtest(*jax.device_put((origins, actual, prediction)))


def _slots(origins: int, most_at_once: int) -> tuple[int, int]:
    """A standard number of origins that is a whole number of batches, and the batch size."""
    slots = padded_length(origins, 1, per_octave=8)
    batches = -(-slots // most_at_once)
    batch_size = -(-slots // batches)
    return batches * batch_size, batch_size


def _leading(tree: Any, count: int) -> Any:
    return jax.tree.map(lambda leaf: (leaf if is_traced(leaf) else np.asarray(leaf))[:count], tree)


def _key_for(key: PRNGKeyArray | None, use: Any) -> tuple[PRNGKeyArray, ...]:
    return () if key is None else (jax.random.fold_in(key, use),)


@compiled
def _rows_before(values: Array, origins: Array, *, length: int, lead: int = 0) -> Array:
    return windows_ending_at(values, jnp.zeros(len(values), jnp.int32), origins, length, lead - 1)


@eqx.filter_jit
def _forecast(
    forecast: Callable[..., Prediction],
    model: Any,
    values: Values,
    origins: Values,
    key: PRNGKeyArray | None,
    horizon: int,
    context: int,
    batch_size: int,
) -> Prediction:
    def from_origin(origin: Array) -> Prediction:
        history = _rows_before(values, origin[None], length=context)[0]
        prediction = forecast(*_key_for(key, 2 * origin + 1), model, history, horizon)
        if not isinstance(prediction, Prediction):
            raise ValueError(f"`forecast` must return a `Prediction`, not {type(prediction)}.")
        return prediction

    return jax.lax.map(from_origin, origins, batch_size=batch_size)


def _in_shape_of(prediction: Prediction, actual: Values) -> Values:
    mean = prediction.mean
    if mean.size != actual.size:
        raise ValueError(
            f"`forecast` gives shape {mean.shape[1:]}, but the rows that follow have "
            f"{actual.shape[1:]}. If it forecasts one column, name it in `target`."
        )
    return actual.reshape(mean.shape)


def _warn_of_doubts(prediction: Prediction) -> None:
    if is_traced(prediction.status):
        return
    for code, count in zip(*np.unique(prediction.status, return_counts=True), strict=True):
        if code != Status.OK:
            message = f"In {count} of {len(prediction.status)} forecasts: {Status(code).message}"
            warnings.warn(message, StatusWarning, stacklevel=3)
