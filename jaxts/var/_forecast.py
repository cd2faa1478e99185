"""Forecasts, from any of the models."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxts._core import Prediction, Values, as_count, compiled, judged, report, take_rows, unnamed
from jaxts.var._data import MAX_CELLS
from jaxts.var._filter import run_filter
from jaxts.var._history import (
    FAILURES,
    as_history,
    check_model,
    extended,
    in_model_units,
    leading_up,
)
from jaxts.var._model import Model


def forecast(
    model: Model, history: Any, horizon: int, *, times: Any = None, future_times: Any = None
) -> Prediction:
    """The distribution of each variable at each of the `horizon` steps after `history`.

    Gaps are marginalised by a Kalman filter. The cost is linear in rows, and cubic in variables
    for the rows that follow a gap and for the horizon.

        p = var.forecast(model, history, 4)  # p.mean has shape (4, variables)
        lower, upper = p.interval(0.95)

    Args:
        model: From any of the `fit` functions.
        history: The rows up to now, NaN where missing. Pass all that you have: the default model
            and Holt-Winters read their levels from it.
        horizon: The number of steps ahead.
        times: When each row was taken, if the model was fitted with `times`.
        future_times: The times to forecast. By default, steps of the typical length.
    """
    check_model(model)
    horizon = as_count(horizon, "horizon", maximum=MAX_CELLS // 32 // model.num_variables)
    rows, elapsed = leading_up(model, history, horizon, times, future_times)
    predicted = _predict(unnamed(model), rows, elapsed, np.int32(horizon))
    return report(take_rows(predicted, slice(-horizon, None)), **FAILURES)


def one_step(model: Model, history: Any, *, times: Any = None) -> Prediction:
    """The distribution of every row of `history` given the rows before it, in one pass.

    On the training series this gives the in-sample errors. On another, it gives a rolling
    forecast with the model held fixed. Wild values are read as they stand, since telling them
    from a jump takes later rows.
    """
    values = as_history(model, history, times)
    if not len(values):
        raise ValueError("`history` is empty, so there is nothing to predict.")
    predicted = _predict(unnamed(model), *extended(model, values, 0, times, None), np.int32(0))
    return report(take_rows(predicted, slice(-len(values), None)), **FAILURES)


@compiled
def _predict(model: Model, rows: Values, elapsed: Values, horizon: Array) -> Prediction:
    values, steps, status = in_model_units(model, rows, elapsed)
    ahead = jnp.arange(len(rows), dtype=jnp.int32) >= len(rows) - horizon
    _, mean, variance = run_filter(model, values, steps, ahead)
    return judged(model.distribution(mean, jnp.sqrt(variance), status))
