"""A history and its times, from what the user holds to the rows that the filter reads."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxts._core import (
    Status,
    Values,
    array_module,
    as_matrix,
    check_aligned,
    check_time_index,
    column_names,
    compiled,
    compute_if,
    is_traced,
    matching_order,
    narrow,
    without_wild_values,
    worst,
)
from jaxts.var._data import padded
from jaxts.var._default import DefaultModel
from jaxts.var._linear import LinearModel
from jaxts.var._model import Model
from jaxts.var._times import as_row_times, elapsed_since_previous, in_typical_steps

# Explanations of the failures that a history can cause.
FAILURES = {
    "BAD_SETTING": "Times must increase, and a model with a `power` needs positive values.",
    "SOLVE_FAILED": "An unstable model overflows at long horizons: see `var.is_stable`.",
}


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise ValueError(f"`model` must come from a `var.fit` function, not be {type(model)}.")
    if model.status.ndim:
        raise ValueError("`model` is a batch of models. Use it under `jax.vmap`.")


def as_history(model: Model, history: Any, times: Any) -> Values:
    check_model(model)
    # Results have the model's order of variables, so reordering the history would mislabel them.
    if matching_order(column_names(history, "history"), model.names, "history") is not None:
        raise ValueError(
            "`history` has its columns in another order than the model was fitted on. "
            "Pass `history[list(model.names)]`."
        )
    values = as_matrix(history, "history")
    if values.shape[1] != model.num_variables:
        raise ValueError(
            f"`history` must have shape (rows, {model.num_variables}), as the model's training "
            f"data did, but has {values.shape}."
        )
    if times is None and model.typical_step is not None:
        raise ValueError("The model was fitted with `times`, so it needs the history's `times`.")
    if times is not None and model.typical_step is None:
        raise ValueError("`times` needs a model from `var.fit(..., times=)`.")
    if times is None:
        check_time_index(history, "history")
    check_aligned(history, "history", times, "times")
    return narrow(values, "history", model.scaling.scale.dtype)


def relevant_part(model: Model, values: Values) -> Values:
    """A linear model's history from its last lags without a gap, which hide all before them."""
    if not isinstance(model, LinearModel) or not isinstance(values, np.ndarray):
        return values
    lags, gaps = len(model.weights), np.flatnonzero(np.isnan(values)) // values.shape[1]
    edges = np.concatenate([[-1], gaps, [len(values)]])
    ends = edges[1:][np.diff(edges) > lags]
    return values[ends[-1] - lags :] if len(ends) else values


def extended(
    model: Model, values: Values, horizon: int, times: Any, future_times: Any
) -> tuple[Values, Values]:
    """The history followed by `horizon` missing rows, and the time before each, both padded."""
    xp = array_module(values)
    rows = xp.concatenate([values, np.full((horizon, values.shape[1]), np.nan, values.dtype)])
    elapsed = np.full(len(rows), np.nan, values.dtype)
    if times is not None:
        past = as_row_times(times, "times", len(values))
        future = np.full(horizon, np.nan, past.dtype)
        if future_times is not None:
            future = as_row_times(future_times, "future_times", horizon)
        stamps = array_module(past, future).concatenate([past, future])
        name = "times" if future_times is None else "times`, then `future_times"
        elapsed = elapsed_since_previous(stamps, name, rows)
    if is_traced(model.status, rows) and len(rows):
        return rows, elapsed
    return padded(rows), padded(elapsed)


def screened(model: Model, rows: Values) -> Values:
    """`rows` without new wild values if the model met any, since such a sensor will have more."""
    if not isinstance(model, DefaultModel):
        return rows
    status = model.status if is_traced(model.status) else np.asarray(model.status)
    return compute_if(status == Status.WILD_VALUES, lambda: _tamed(rows), rows)


@compiled
def _tamed(rows: Array) -> Array:
    return without_wild_values(rows)[0]


def in_model_units(model: Model, rows: Values, elapsed: Values) -> tuple[Array, Array, Array]:
    """The standardised rows and steps, and the status that results inherit."""
    values, status = model.standardise(jnp.asarray(rows))
    steps, backwards = in_typical_steps(
        elapsed, 1 if model.typical_step is None else model.typical_step
    )
    return values, steps, worst(model.status, status, backwards)
