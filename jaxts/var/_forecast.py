"""Forecasts, from any of the models."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxts._core import (
    Prediction,
    Values,
    as_count,
    compiled,
    compute_if,
    judged,
    report,
    take_rows,
    unnamed,
    worst,
)
from jaxts.var._data import MAX_CELLS, zero_filled
from jaxts.var._filter import run_filter
from jaxts.var._history import (
    FAILURES,
    as_history,
    extended,
    in_model_units,
    relevant_part,
    screened,
)
from jaxts.var._linear import LinearModel, shifted
from jaxts.var._model import Model


def forecast(
    model: Model, history: Any, horizon: int, *, times: Any = None, future_times: Any = None
) -> Prediction:
    """The distribution of each variable at each of the `horizon` steps after `history`.

    Gaps are marginalised by a Kalman filter. The cost is linear in rows, and cubic in variables
    for the rows that follow a gap and for the horizon. A `LinearModel` reads back only as far as
    its last lags without a gap.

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
    values = as_history(model, history, times)
    horizon = as_count(horizon, "horizon", maximum=MAX_CELLS // 32 // model.num_variables)
    if times is None and future_times is not None:
        raise ValueError("`future_times` needs a model from `var.fit(..., times=)`.")
    model = unnamed(model)

    def filtered() -> Prediction:
        rows, elapsed = extended(model, relevant_part(model, values), horizon, times, future_times)
        predicted = _predict(model, screened(model, rows), elapsed, np.int32(horizon))
        return _last_rows(predicted, count=horizon)

    if not isinstance(model, LinearModel) or len(values) < len(model.weights):
        return report(filtered(), **FAILURES)
    lags = values[-len(model.weights) :]
    if isinstance(lags, np.ndarray):
        gappy = np.isnan(lags).any()
        result = filtered() if gappy else _extrapolate(model, lags, horizon=horizon)
    else:
        direct = _extrapolate(model, values, horizon=horizon)
        result = compute_if(jnp.isnan(lags).any(), filtered, direct)
    return report(result, **FAILURES)


def one_step(model: Model, history: Any, *, times: Any = None) -> Prediction:
    """The distribution of every row of `history` given the rows before it, in one pass.

    On the training series this gives the in-sample errors. On another, it gives a rolling
    forecast with the model held fixed. Of wild values it skips only the default model's
    `sentinels`, since telling any other from a jump takes later rows.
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


@compiled
def _extrapolate(model: LinearModel, history: Values, *, horizon: int) -> Prediction:
    """The forecast from lags that have no gap: the sum of the responses to each step's noise."""
    values, status = model.standardise(jnp.asarray(history))
    lags = zero_filled(values[::-1][: len(model.weights)])
    shocks = jnp.zeros_like(model.weights).at[0].set(jnp.eye(len(model.bias), dtype=lags.dtype))

    def advance(known: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], tuple[Array, Array]]:
        lags, responses, variance = known
        mean = model.weighted(lags) + model.bias
        variance += jnp.sum(responses[0] @ model.noise_covariance * responses[0], axis=1)
        later = shifted(lags, mean), shifted(responses, model.weighted(responses)), variance
        return later, (mean, variance)

    start = lags, shocks, jnp.zeros_like(model.bias)
    _, (mean, variance) = jax.lax.scan(advance, start, length=horizon)
    return judged(model.distribution(mean, jnp.sqrt(variance), worst(model.status, status)))


@compiled
def _last_rows(prediction: Prediction, *, count: int) -> Prediction:
    """Apart from `_predict`, so that a new horizon compiles only this."""
    return jax.tree.map(lambda leaf: leaf[-count:] if leaf.ndim else leaf, prediction)
