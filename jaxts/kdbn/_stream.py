"""Forecasting as observations arrive, with interval widths recalibrated on the way."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    LocationScalePrediction,
    Values,
    array_module,
    as_count,
    as_floats,
    as_named_row,
    as_number,
    choose,
    compiled,
    has_failed,
    in_transform,
    map_in_threads,
    narrow,
    number_status,
    pad_back,
    pad_front,
    padded_length,
    report,
    storable,
    take_rows,
    void_if_failed,
    without_sentinels,
    worst,
)
from jaxts.kdbn._forecast import forecast_tables
from jaxts.kdbn._model import Method, Model
from jaxts.kdbn._questions import as_future, as_table
from jaxts.kdbn._recalibration import Widths, issue, learn, start_widths
from jaxts.kdbn._seasons import CONTEXT

MAX_STREAM_HORIZON = 1024
_ROWS_AT_ONCE = 64
# Each waiting chunk holds a whole context.
_CHUNKS_AT_ONCE = 64

# The part of a stream that the recalibration changes.
_State = tuple[LocationScalePrediction, Widths]


class _Chunk(NamedTuple):
    """Some rows after their context, the inputs known after each, and how many are real."""

    joined: Float[Array, "context+rows channels"]
    futures: Values
    count: Any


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
        stream, _ = kdbn.update(stream, 3.2)  # or NaN, for a gap
        lower, upper = stream.prediction.interval(0.95)

    Args:
        level: The coverage to hold.
        rate: How fast widths adapt. 0 turns recalibration off.

    The other arguments are those of `forecast`.
    """
    table = as_table(model, history, inputs, "history")
    horizon = as_count(horizon, "horizon", 1, MAX_STREAM_HORIZON)
    future = as_future(model, table, horizon, future_inputs)
    level = as_number(level, "level", table.dtype, low=0, high=1)
    rate = as_number(rate, "rate", table.dtype, low=0, high=1)
    past = _newest_context(model.sentinels, pad_front(table, padded_length(len(table), CONTEXT)))
    prediction, widths = _start(_forecast(model, past, future), level, rate)
    return report(Stream(model, prediction, widths, past, prediction.status))


def update(
    stream: Stream, value: Any, *, inputs: Any = None, future_inputs: Any = None
) -> tuple[Stream, LocationScalePrediction]:
    """Absorb one observation, or a gap if it is NaN, at constant cost and without refitting.

    As in `run`, the prediction returned is the one made just before `value` arrived. The forecast
    of the values after it is the new stream's `prediction`. `inputs` is the matching row of the
    other sensors, and `future_inputs` any of the `horizon` rows after it that are known.
    """
    value = as_floats(value, "value")
    if value.size != 1:
        raise ValueError(f"`value` must be one number, but has shape {value.shape}. See `run`.")
    model = _model_of(stream)
    row = None if inputs is None else as_named_row(inputs, "inputs", model.names).reshape(1, -1)
    table = as_table(model, value.reshape(1), row, "value")
    future = as_future(model, table, len(stream.widths.offset), future_inputs)
    past = _newest_context(model.sentinels, stream.past, table)
    state = stream.prediction, stream.widths
    prediction, widths = _absorb(state, past, _forecast(model, past, future))
    return report(Stream(model, prediction, widths, past, prediction.status)), stream.prediction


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
        futures = array_module(known).concatenate([known, futures[..., :1]], axis=2)
    state, past, predictions = _absorb_rows(stream, table, futures)
    predictions = take_rows(predictions, slice(rows))
    if rows:
        report(predictions)
    return report(Stream(stream.model, *state, past, state[0].status)), predictions


def _absorb_rows(
    stream: Stream, table: Values, futures: Values
) -> tuple[_State, Float[Array, "context channels"], LocationScalePrediction]:
    """Plain calls go a chunk at a time, so that one compilation serves every length."""
    rows, traced = len(table), in_transform(stream, table, futures)
    padded = _ROWS_AT_ONCE * max(1, -(-rows // _ROWS_AT_ONCE))
    table, futures = pad_back(table, padded), pad_back(futures, padded)
    model, length = stream.model.pruned, padded if traced else _ROWS_AT_ONCE
    state, past, parts = (stream.prediction, stream.widths), stream.past, []

    def forecast(chunk: _Chunk) -> LocationScalePrediction:
        return _forecast_each(model, chunk.joined, chunk.futures)

    for start in range(0, padded, _CHUNKS_AT_ONCE * length):
        chunks = []
        for first in range(start, padded, length)[:_CHUNKS_AT_ONCE]:
            own, count = slice(first, first + length), np.int32(min(rows - first, length))
            joined, past = _joined(model.sentinels, past, table[own], count)
            chunks.append(_Chunk(joined, futures[own], count))
        # Forecasts do not depend on the widths, so only the cheap recalibration is sequential.
        raws = map(forecast, chunks) if traced else map_in_threads(forecast, chunks)
        for chunk, raw in zip(chunks, raws, strict=True):
            state, part = _recalibrate_each(state, chunk.joined, raw, chunk.count)
            parts.append(part)
    whole = jax.tree.map(lambda *a: np.concatenate(a), *parts) if parts[1:] else parts[0]
    return state, past, whole


def _model_of(stream: Stream) -> Model:
    if not isinstance(stream, Stream):
        raise ValueError(f"`stream` must come from `kdbn.start_stream`, not be {type(stream)}.")
    return stream.model


def _forecast(model: Model, past: Array, future: Values) -> LocationScalePrediction:
    # A call of its own shares its compilation with `forecast`.
    return forecast_tables(model.pruned, past, future, method=Method())


def _context(table: Array, latest: Array, end: Array | int) -> Float[Array, "context channels"]:
    """The rows before `end`. After a longer outage, the first holds a channel's last value."""
    past = jax.lax.dynamic_slice_in_dim(table, end - CONTEXT, CONTEXT)
    oldest = jnp.minimum(latest[end - 1], end - CONTEXT)
    return past.at[0].set(jnp.take_along_axis(table, oldest[None], axis=0)[0])


def _latest_observation(table: Array) -> Int[Array, "rows channels"]:
    rows = jnp.arange(len(table), dtype=jnp.int32)[:, None]
    latest = jax.lax.cummax(jnp.where(jnp.isnan(table), -1, rows))
    return jnp.where(latest < 0, rows, latest)


@compiled
def _newest_context(sentinels: Array | None, *tables: Values) -> Float[Array, "context channels"]:
    table = without_sentinels(jnp.concatenate(tables), sentinels)
    return _context(table, _latest_observation(table), len(table))


@compiled
def _start(first: LocationScalePrediction, level: Array, rate: Array) -> _State:
    status = worst(first.status, number_status(level, 0, 1), number_status(rate, 0, 1))
    return _with_status(first, status), start_widths(first, level, rate)


@compiled
def _absorb(state: _State, rows: Array, raw: LocationScalePrediction) -> _State:
    """Learn from the last of `rows`, and issue `raw`, the forecast that follows it."""
    previous, widths = state
    widths, prediction = issue(learn(widths, rows[-1, -1]), raw)
    # A failure stays, so that the end of a batched run still shows it. A doubt is about one row.
    status = worst(raw.status, jnp.where(has_failed(previous.status), previous.status, 0))
    return _with_status(prediction, status), widths


def _with_status(prediction: LocationScalePrediction, status: Array) -> LocationScalePrediction:
    return void_if_failed(dataclasses.replace(prediction, status=status))


@compiled
def _joined(
    sentinels: Array | None, past: Array, table: Array, count: Array
) -> tuple[Float[Array, "context+rows channels"], Float[Array, "context channels"]]:
    """The past followed by the new rows, and the past that the first `count` of those leave."""
    joined = jnp.concatenate([past, without_sentinels(table, sentinels)])
    return joined, _context(joined, _latest_observation(joined), CONTEXT + count)


@compiled
def _forecast_each(model: Model, joined: Array, futures: Array) -> LocationScalePrediction:
    latest = _latest_observation(joined)

    def forecast(row: Array, future: Array) -> LocationScalePrediction:
        return _forecast(model, _context(joined, latest, CONTEXT + row + 1), future)

    rows = jnp.arange(len(futures), dtype=jnp.int32)
    return jax.lax.map(lambda case: forecast(*case), (rows, futures), batch_size=_ROWS_AT_ONCE)


@compiled
def _recalibrate_each(
    state: _State, joined: Array, raw: LocationScalePrediction, count: Array
) -> tuple[_State, LocationScalePrediction]:
    def step(state: _State, inputs: tuple) -> tuple[_State, LocationScalePrediction]:
        row, values, raw = inputs
        return choose(row < count, _absorb(state, values[None], raw), state), state[0]

    table = joined[CONTEXT:]
    return jax.lax.scan(step, state, (jnp.arange(len(table), dtype=jnp.int32), table, raw))
