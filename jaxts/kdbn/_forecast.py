"""Forecasts, imputations and sample paths, from either kind of model."""

import functools
from typing import Any, Literal, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    LocationScalePrediction,
    Names,
    Status,
    Values,
    as_count,
    as_series,
    check_aligned,
    compiled,
    flag,
    in_chunks,
    is_traced,
    judged,
    non_finite,
    pad_front,
    padded_length,
    report,
    take_rows,
    void_if_failed,
    worst,
)
from jaxts.kdbn._cells import memory
from jaxts.kdbn._data import MAX_HORIZON, as_sensors, join, of_series
from jaxts.kdbn._model import Method, Model
from jaxts.kdbn._seasons import CONTEXT

Approximation = Literal["linearised", "exact"]

MAX_SAMPLED_CELLS = 2**28


class Paths(NamedTuple):
    """Joint draws of the future, one per row of `values`."""

    values: Float[Array, "samples horizon"]
    status: Int[Array, ""]


def forecast(
    model: Model,
    history: Any,
    horizon: int,
    *,
    inputs: Any = None,
    future_inputs: Any = None,
    stage_one: Approximation = "linearised",
    stage_two: Approximation = "linearised",
) -> LocationScalePrediction:
    """The distribution of each of the `horizon` values that follow `history`.

    Stage 1 infers the missing values in the history, and stage 2 carries that uncertainty
    forward. Every pattern of gaps shares one compilation, so `jax.vmap` batches histories.

        p = kdbn.forecast(model, history, 12)
        lower, upper = p.interval(0.95)

    Args:
        model: From `fit` or `fit_published`.
        history: Any number of values up to now, NaN where missing. With none observed, the
            result is the model's prior.
        horizon: The number of steps ahead.
        inputs: The other sensors over the same rows, if the model was fitted with any.
        future_inputs: Their values over the horizon, NaN where not known.
        stage_one: How kernel nodes treat uncertain parents in the history. "exact" takes the
            kernels' expectations in closed form, at about ten times the cost.
        stage_two: The same for the future. Choose "exact" for chaos at long horizons.
    """
    past, future = as_question(model, history, horizon, inputs, future_inputs)
    method = Method(_is_exact(stage_one, "stage_one"), _is_exact(stage_two, "stage_two"))
    return report(_forecast(model.pruned, past, future, method=method))


def impute(
    model: Model, series: Any, *, inputs: Any = None, stage_one: Approximation = "linearised"
) -> LocationScalePrediction:
    """The distribution of every value of `series`, given the observations on both sides of it.

    Observed values come back as they are, with a standard deviation of zero. The cost is linear
    in the length. The keywords are those of `forecast`.
    """
    table = as_table(model, series, inputs, "series")
    rows, method = len(table), Method(_is_exact(stage_one, "stage_one"))
    if rows == 0:
        raise ValueError("`series` is empty, so there is nothing to impute.")
    if is_traced(table, model):
        return _impute(model.pruned, table, method=method)
    padded = _impute(model.pruned, pad_front(table, padded_length(rows, 256)), method=method)
    return report(take_rows(padded, slice(-rows, None)))


def sample(
    key: Array,
    model: Model,
    history: Any,
    horizon: int,
    num_samples: int = 1000,
    *,
    inputs: Any = None,
    future_inputs: Any = None,
) -> Paths:
    """Joint sample paths of the future, for questions such as a total or a maximum.

    A published model draws the missing values from stage 1, then each step from its node. The
    default model has the marginals of `forecast`, tied together as its linear network ties its
    own errors. The other arguments are those of `forecast`.
    """
    past, future = as_question(model, history, horizon, inputs, future_inputs)
    cells = future.size + model.max_order * future.shape[1]
    count = as_count(num_samples, "num_samples", maximum=MAX_SAMPLED_CELLS // cells)
    return report(_sample(key, model.pruned, past, future, num_samples=count))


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


def as_table(model: Model, series: Any, inputs: Any, name: str) -> Values:
    """The series and its inputs as one table, checked against the model."""
    shape = _shape_of(model)
    values = as_series(series, name, shape.dtype)
    if inputs is None and not shape.inputs:
        return values[:, None]
    if inputs is None:
        raise ValueError(
            f"The model was fitted with {shape.inputs} inputs, so it needs `inputs`. "
            "Pass NaN for any that are missing."
        )
    table = join(_as_inputs(inputs, "inputs", shape), values, name)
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
    observed = np.flatnonzero(~np.isnan(past[:, -1]))
    oldest_needed = observed[-memory(order)] - order if len(observed) >= memory(order) else 0
    past = past[max(0, min(oldest_needed, len(past) - CONTEXT)) :]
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


def _as_inputs(inputs: Any, name: str, shape: _Shape) -> Values:
    sensors = as_sensors(inputs, name, shape.dtype, names=shape.names)
    if sensors.shape[1] != shape.inputs:
        raise ValueError(
            f"`{name}` has {sensors.shape[1]} columns, but the model was fitted with "
            f"{shape.inputs} inputs."
        )
    return sensors


def _is_exact(approximation: str, name: str) -> bool:
    if approximation not in ("linearised", "exact"):
        raise ValueError(f'`{name}` must be "linearised" or "exact", but is {approximation!r}.')
    return approximation == "exact"


def standardised(model: Model, *tables: Values) -> tuple[list[Array], Int[Array, ""]]:
    """The tables in the model's units, and the status that results inherit."""
    status = worst(model.status, *(flag(jnp.isinf(t), Status.INFINITE_INPUT) for t in tables))
    return [model.scaling.standardise(jnp.asarray(table)) for table in tables], status


def finished(
    model: Model, prediction: LocationScalePrediction, status: Array
) -> LocationScalePrediction:
    """A prediction in the model's units brought to the data's, and judged."""
    return judged(prediction.rescaled(of_series(model.scaling)), status)


@compiled
def forecast_checked(
    model: Model, past: Values, future: Values, *, method: Method
) -> LocationScalePrediction:
    (past, future), status = standardised(model, past, future)
    if not model.num_inputs:
        future = jnp.full_like(future, jnp.nan)  # A constant, so the compiler can drop it.
    return finished(model, model.forecast_table(past, future, method), status)


@compiled
def _forecast(
    model: Model, past: Values, future: Values, *, method: Method
) -> LocationScalePrediction:
    return in_chunks(functools.partial(forecast_checked, method=method), model, past, future)


@compiled
def _impute(model: Model, table: Values, *, method: Method) -> LocationScalePrediction:
    (standard,), status = standardised(model, table)
    prediction = finished(model, model.impute_table(standard, method), status)
    return void_if_failed(prediction.with_known(jnp.asarray(table[:, -1])))


@compiled
def _sample(key: Array, model: Model, past: Values, future: Values, *, num_samples: int) -> Paths:
    (past, future), status = standardised(model, past, future)
    values, doubts = model.sample_table(key, past, future, num_samples)
    values = of_series(model.scaling).restore(values)
    return void_if_failed(Paths(values, worst(status, doubts, non_finite(values))))
