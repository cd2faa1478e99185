"""Forecasting as observations arrive, with interval widths recalibrated on the way."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    LocationScalePrediction,
    Status,
    Values,
    as_count,
    as_floats,
    as_named_row,
    as_probability,
    choose,
    compiled,
    flag,
    has_failed,
    is_traced,
    narrow,
    pad_back,
    pad_front,
    padded_length,
    report,
    storable,
    take_rows,
    void_if_failed,
    worst,
)
from jaxts.kdbn._forecast import as_future, as_table, forecast_checked
from jaxts.kdbn._model import Method, Model
from jaxts.kdbn._recalibration import Widths, issue, learn, start_widths
from jaxts.kdbn._seasons import CONTEXT

MAX_STREAM_HORIZON = 1024
_ROWS_AT_ONCE = 128


@storable("kdbn.Stream")
class Stream(eqx.Module):
    """The state of a running forecast. Its size never grows.

    Attributes:
        prediction: The recalibrated forecast of the next values.
        widths: The state of the recalibration.
    """

    model: Model
    prediction: LocationScalePrediction
    widths: Widths
    past: Float[Array, "context channels"]
    status: Int[Array, ""]


def start_stream(
    model: Model,
    history: Any,
    horizon: int,
    *,
    level: Any = 0.95,
    rate: Any = 0.011,
    inputs: Any = None,
    future_inputs: Any = None,
) -> Stream:
    """Begin forecasting `horizon` steps ahead from the end of `history`.

    Each miss widens the intervals of its step and each hit narrows them, so that in the long run
    the share of misses stays within a tenth of 1 - `level`, if a stretch of 0.4 to 100 is enough.

        stream = kdbn.start_stream(model, history, 12)
        stream = kdbn.update(stream, 3.2)  # or NaN, for a gap
        lower, upper = stream.prediction.interval(0.95)

    Args:
        level: The coverage to hold.
        rate: How fast widths adapt. 0 turns recalibration off.

    The other arguments are those of `forecast`.
    """
    table = as_table(model, history, inputs, "history")
    horizon = as_count(horizon, "horizon", 1, MAX_STREAM_HORIZON)
    future = as_future(model, table, horizon, future_inputs)
    level, rate = (
        as_probability(level, "level", table.dtype),
        as_probability(rate, "rate", table.dtype),
    )
    if level.shape or rate.shape:
        raise ValueError("`level` and `rate` must each be one number. Use `jax.vmap` for several.")
    table = pad_front(table, padded_length(len(table), CONTEXT))
    return report(_start(model, table, future, level, rate))


def update(stream: Stream, value: Any, *, inputs: Any = None, future_inputs: Any = None) -> Stream:
    """Absorb one observation, or a gap if it is NaN, at constant cost and without refitting.

    `inputs` is the matching row of the other sensors, and `future_inputs` any of the `horizon`
    rows after it that are known.
    """
    value = as_floats(value, "value")
    if value.size != 1:
        raise ValueError(f"`value` must be one number, but has shape {value.shape}. See `run`.")
    model = _model_of(stream)
    row = None if inputs is None else as_named_row(inputs, "inputs", model.names).reshape(1, -1)
    table = as_table(model, value.reshape(1), row, "value")
    future = as_future(stream.model, table, len(stream.widths.offset), future_inputs)
    return report(_update(stream, table, future))


def run(
    stream: Stream, series: Any, *, inputs: Any = None, future_inputs: Any = None
) -> tuple[Stream, LocationScalePrediction]:
    """Absorb many rows, with the result of `update` on each in turn but much faster.

    Entry [t, h] of the prediction is the forecast of `series[t + h]` made just before
    `series[t]` arrived. `future_inputs[t]` holds the inputs known for the rows after t.
    """
    table = as_table(_model_of(stream), series, inputs, "series")
    rows, horizon, channels = len(table), len(stream.widths.offset), table.shape[1]
    futures = np.full((rows, horizon, channels), np.nan, table.dtype)
    if future_inputs is not None:
        known = narrow(as_floats(future_inputs, "future_inputs"), "future_inputs", table.dtype)
        if known.shape != (rows, horizon, channels - 1):
            raise ValueError(
                f"`future_inputs` must have shape {(rows, horizon, channels - 1)}, which is rows "
                f"by horizon by inputs, but has {known.shape}."
            )
        futures = (jnp if is_traced(known) else np).concatenate([known, futures[..., :1]], axis=2)
    length = max(rows, 1) if is_traced(table) else padded_length(rows, 16, per_octave=2)
    table, futures = (pad_back(array, length) for array in (table, futures))
    stream, predictions = _run(stream, table, futures, np.int32(rows))
    predictions = take_rows(predictions, slice(rows))
    if rows:
        report(predictions)
    return report(stream), predictions


def _model_of(stream: Stream) -> Model:
    if not isinstance(stream, Stream):
        raise ValueError(f"`stream` must come from `kdbn.start_stream`, not be {type(stream)}.")
    return stream.model


def _context(table: Array, latest: Array, end: Array | int) -> Float[Array, "context channels"]:
    """The rows before `end`. After a longer outage, the first holds the last observation."""
    past = jax.lax.dynamic_slice_in_dim(table, end - CONTEXT, CONTEXT)
    return past.at[0].set(table[jnp.minimum(latest[end - 1], end - CONTEXT)])


def _latest_observation(table: Array) -> Int[Array, " rows"]:
    rows = jnp.arange(len(table), dtype=jnp.int32)
    latest = jax.lax.cummax(jnp.where(jnp.isnan(table[:, -1]), -1, rows))
    return jnp.where(latest < 0, rows, latest)


@compiled
def _start(model: Model, table: Values, future: Values, level: Values, rate: Values) -> Stream:
    table = jnp.asarray(table)
    past = _context(table, _latest_observation(table), len(table))
    prediction = forecast_checked(model, past, future, method=Method())
    settings = jnp.stack([level, rate])
    status = worst(
        prediction.status, flag(~((settings >= 0) & (settings <= 1)), Status.BAD_SETTING)
    )
    widths = start_widths(prediction, *settings)
    prediction = void_if_failed(dataclasses.replace(prediction, status=status))
    return Stream(model, prediction, widths, past, status)


@compiled
def _update(stream: Stream, row: Values, future: Values) -> Stream:
    return _run(stream, row, jnp.asarray(future)[None], np.int32(1))[0]


@compiled
def _run(
    stream: Stream, table: Values, futures: Values, count: Any
) -> tuple[Stream, LocationScalePrediction]:
    # Forecasts do not depend on the widths, so only the cheap recalibration is sequential.
    everything = jnp.concatenate([stream.past, table])
    latest = _latest_observation(everything)

    def forecast(inputs: tuple[Array, Array]) -> LocationScalePrediction:
        past = _context(everything, latest, CONTEXT + inputs[0] + 1)
        return forecast_checked(stream.model, past, inputs[1], method=Method())

    def step(state: Stream, inputs: tuple) -> tuple[Stream, LocationScalePrediction]:
        row, value, raw = inputs
        return choose(row < count, _absorb(state, value, raw), state), state.prediction

    rows = jnp.arange(len(table), dtype=jnp.int32)
    batch = min(_ROWS_AT_ONCE, len(rows)) if len(rows) > 1 else None
    raw = jax.lax.map(forecast, (rows, futures), batch_size=batch)
    light = dataclasses.replace(stream, model=None, past=None)
    light, predictions = jax.lax.scan(step, light, (rows, everything[CONTEXT:, -1], raw))
    past = _context(everything, latest, CONTEXT + count)
    return dataclasses.replace(light, model=stream.model, past=past), predictions


def _absorb(stream: Stream, value: Array, raw: LocationScalePrediction) -> Stream:
    widths, prediction = issue(learn(stream.widths, value), raw)
    # A failure stays, so that the end of a batched run still shows it. A doubt is about one row.
    status = worst(raw.status, jnp.where(has_failed(stream.status), stream.status, 0))
    prediction = void_if_failed(dataclasses.replace(prediction, status=status))
    return dataclasses.replace(stream, prediction=prediction, widths=widths, status=status)
