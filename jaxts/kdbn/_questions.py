"""From a model and the user's history to checked tables, and from a prediction back."""

from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxts._core import (
    LocationScalePrediction,
    Names,
    Status,
    Values,
    as_count,
    as_series,
    check_aligned,
    flag,
    judged,
    pad_front,
    padded_length,
    without_sentinels,
    worst,
)
from jaxts.kdbn._cells import memory
from jaxts.kdbn._data import MAX_HORIZON, as_sensors, join, of_series
from jaxts.kdbn._model import Model
from jaxts.kdbn._seasons import CONTEXT

Approximation = Literal["linearised", "exact"]


class _Shape(NamedTuple):
    """What a model expects of its data. Read once, as a plain call is mostly Python overhead."""

    inputs: int
    dtype: Any
    names: Names


def _shape_of(model: Model) -> _Shape:
    if not isinstance(model, Model):
        raise ValueError(
            f"`model` must come from `kdbn.fit` or `kdbn.fit_published`, not be {type(model)}."
        )
    scale = model.scaling.scale
    *batch, channels = scale.shape
    if batch:
        raise ValueError("`model` is a batch of models. Use it under `jax.vmap`.")
    return _Shape(channels - 1, scale.dtype, model.names)


def as_table(
    model: Model, series: Any, inputs: Any, name: str, sequence: Values | None = None
) -> Values:
    """The series and its inputs as one table, checked against the model."""
    shape = _shape_of(model)
    values = as_series(series, name, shape.dtype, sequence)
    if inputs is None and not shape.inputs:
        return values[:, None]
    if inputs is None:
        raise ValueError(
            f"The model was fitted with {shape.inputs} inputs, so it needs `inputs`. "
            "Pass NaN for any that are missing."
        )
    table = join(_as_inputs(inputs, "inputs", shape, sequence), values, name)
    check_aligned(inputs, "inputs", series, name)
    return table


def as_question(
    model: Model, history: Any, horizon: int, inputs: Any, future_inputs: Any
) -> tuple[Values, Values]:
    """The past and the future as tables. A concrete past is cut or padded to a standard length."""
    past = as_table(model, history, inputs, "history")
    horizon = as_count(horizon, "horizon", maximum=MAX_HORIZON)
    future = as_future(model, past, horizon, future_inputs)
    if not isinstance(past, np.ndarray):
        return past, future
    order = model.max_order
    if len(past) <= order:
        return pad_front(past, order), future
    oldest = len(past) - CONTEXT
    if oldest > 0:
        for column, count in zip(past.T, memory(order, past.shape[1]), strict=True):
            needed = np.flatnonzero(~np.isnan(column))[-count:]
            oldest = min(oldest, needed.min(initial=len(past)) - order)
        past = past[max(0, oldest) :]
    return pad_front(past, padded_length(len(past), CONTEXT)), future


def as_future(model: Model, past: Values, horizon: int, future_inputs: Any) -> Values:
    """The table that continues `past`, NaN but for the inputs that are known."""
    unknown = np.full((horizon, past.shape[1]), np.nan, past.dtype)
    if future_inputs is None:
        return unknown
    known = _as_inputs(future_inputs, "future_inputs", _shape_of(model))
    if len(known) != horizon:
        raise ValueError(
            f"`future_inputs` must have one row per step, {horizon}, but has {len(known)}. "
            "Pad it with NaN where the inputs are not known."
        )
    return join(known, unknown[:, -1], "horizon")


def _as_inputs(inputs: Any, name: str, shape: _Shape, sequence: Values | None = None) -> Values:
    sensors = as_sensors(inputs, name, shape.dtype, sequence, shape.names)
    if sensors.shape[1] != shape.inputs:
        raise ValueError(
            f"`{name}` has {sensors.shape[1]} columns, but the model was fitted with "
            f"{shape.inputs} inputs."
        )
    return sensors


def is_exact(approximation: str, name: str) -> bool:
    if approximation not in ("linearised", "exact"):
        raise ValueError(f'`{name}` must be "linearised" or "exact", but is {approximation!r}.')
    return approximation == "exact"


def standardised(model: Model, *tables: Values) -> tuple[list[Array], Int[Array, ""]]:
    """The tables in the model's units, and the status that results inherit."""
    status = worst(model.status, *(flag(jnp.isinf(t), Status.INFINITE_INPUT) for t in tables))
    readings = (without_sentinels(jnp.asarray(table), model.sentinels) for table in tables)
    return [model.scaling.standardise(table) for table in readings], status


def finished(
    model: Model, prediction: LocationScalePrediction, status: Array
) -> LocationScalePrediction:
    """A prediction in the model's units brought to the data's, and judged."""
    return judged(prediction.rescaled(of_series(model.scaling)), status)
