"""Forecasts and simulations, from any of the models."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts._core import (
    Prediction,
    Status,
    Values,
    as_count,
    as_matrix,
    check_time_index,
    compiled,
    flag,
    is_traced,
    judged,
    narrow,
    non_finite,
    report,
    safe_sqrt,
    take_rows,
    void_if_failed,
    without_wild_values,
    worst,
)
from jaxts.var._data import MAX_CELLS, padded
from jaxts.var._filter import run_filter, steady_cholesky
from jaxts.var._model import Model
from jaxts.var._times import as_times, elapsed_since_previous

_FAILURES = {
    "BAD_SETTING": "Times must increase, and a model with a `power` needs positive values.",
    "SOLVE_FAILED": "An unstable model overflows at long horizons: see `var.is_stable`.",
}


class Path(NamedTuple):
    """One simulated future."""

    values: Float[Array, "length variables"]
    status: Int[Array, ""]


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
    values = _as_history(model, history, times)
    horizon = as_count(horizon, "horizon", maximum=MAX_CELLS // 32 // model.num_variables)
    rows, elapsed = _extended(model, values, horizon, times, future_times)
    return report(_last_rows(model, rows, elapsed, horizon, horizon), **_FAILURES)


def one_step(model: Model, history: Any, *, times: Any = None) -> Prediction:
    """The distribution of every row of `history` given the rows before it, in one pass.

    On the training series this gives the in-sample errors. On another, it gives a rolling
    forecast with the model held fixed.
    """
    values = _as_history(model, history, times)
    if not len(values):
        raise ValueError("`history` is empty, so there is nothing to predict.")
    rows, elapsed = _extended(model, values, 0, times, None)
    return report(_last_rows(model, rows, elapsed, 0, len(values)), **_FAILURES)


def simulate(
    key: PRNGKeyArray, model: Model, length: int, *, history: Any = None, times: Any = None
) -> Path:
    """One path of `length` typical steps with Gaussian noise. Use `jax.vmap` over keys for more.

    It continues `history`, whose gaps are drawn too, or else starts from the training mean.
    """
    check_model(model)
    if history is None:
        history = np.zeros((0, model.num_variables))
        times = None if model.typical_step is None else np.zeros(0)
    values = _as_history(model, history, times)
    length = as_count(length, "length", maximum=MAX_CELLS // model.num_variables)
    rows, elapsed = _extended(model, values, 0, times, None)
    return report(_simulate(key, model, padded(rows), padded(elapsed), length=length), **_FAILURES)


def check_model(model: Any) -> None:
    if not isinstance(model, Model):
        raise ValueError(f"`model` must come from a `var.fit` function, not be {type(model)}.")
    if model.status.ndim:
        raise ValueError("`model` is a batch of models. Use it under `jax.vmap`.")


def _as_history(model: Model, history: Any, times: Any) -> Values:
    check_model(model)
    values = as_matrix(history, "history")
    if values.shape[1] != model.num_variables:
        raise ValueError(
            f"`history` must have shape (rows, {model.num_variables}), as the model's training "
            f"data did, but has {values.shape}."
        )
    if times is None:
        check_time_index(history, "history")
    return narrow(values, "history", model.scaling.scale.dtype)


def _extended(
    model: Model, values: Values, horizon: int, times: Any, future_times: Any
) -> tuple[Values, Values]:
    """The history followed by `horizon` missing rows, and the time before each row."""
    timed = model.typical_step is not None
    if timed and times is None:
        raise ValueError("The model was fitted with `times`, so it needs the history's `times`.")
    if not timed and not (times is None and future_times is None):
        raise ValueError("`times` and `future_times` need a model from `var.fit(..., times=)`.")
    xp = jnp if is_traced(values) else np
    rows = xp.concatenate([values, np.full((horizon, values.shape[1]), np.nan, values.dtype)])
    if not timed:
        return rows, np.full(len(rows), np.nan, values.dtype)
    past = as_times(times, "times", len(values))
    future = np.full(horizon, np.nan, past.dtype)
    if future_times is not None:
        future = as_times(future_times, "future_times", horizon)
    stamps = (jnp if is_traced(past, future) else np).concatenate([past, future])
    name = "times" if future_times is None else "times`, then `future_times"
    return rows, elapsed_since_previous(stamps, name, rows)


def _last_rows(model: Model, rows: Values, elapsed: Values, horizon: int, count: int) -> Prediction:
    if not is_traced(model, rows):
        rows, elapsed = padded(rows), padded(elapsed)
    return take_rows(_predict(model, rows, elapsed, np.int32(horizon)), slice(-count, None))


def _standardised(model: Model, rows: Values, elapsed: Values) -> tuple[Array, Array, Array]:
    """The rows and the steps in the model's units, and the status that results inherit."""
    values, status = model.standardise(jnp.asarray(rows))
    step = 1 if model.typical_step is None else model.typical_step
    usable = jnp.isfinite(elapsed) & (elapsed > 0)
    backwards = flag(~usable & ~jnp.isnan(elapsed), Status.BAD_SETTING)
    return values, jnp.where(usable, elapsed, step) / step, worst(model.status, status, backwards)


@compiled
def _predict(model: Model, rows: Values, elapsed: Values, horizon: Array) -> Prediction:
    # A sensor that had wild values will have more. Judging them would let `one_step` look ahead.
    screened = (model.status == Status.WILD_VALUES) & (horizon > 0)
    rows = jnp.where(screened, without_wild_values(jnp.asarray(rows))[0], rows)
    rows, elapsed, status = _standardised(model, rows, elapsed)
    ahead = jnp.arange(len(rows), dtype=jnp.int32) >= len(rows) - horizon
    _, mean, variance = run_filter(model, rows, elapsed, ahead)
    return judged(model.distribution(mean, jnp.sqrt(variance), status))


@compiled
def _simulate(
    key: PRNGKeyArray, model: Model, rows: Values, elapsed: Values, *, length: int
) -> Path:
    rows, elapsed, status = _standardised(model, rows, elapsed)
    belief, _, _ = run_filter(model, rows, elapsed, jnp.zeros(len(rows), bool))
    state_key, noise_key = jax.random.split(key)
    variances, axes = jnp.linalg.eigh(jax.lax.stop_gradient(belief.covariance))
    shift = axes @ (safe_sqrt(variances) * jax.random.normal(state_key, axes.shape[:1], axes.dtype))
    one = jnp.ones((), rows.dtype)

    def advance(known: tuple[Any, Array], normal: Array) -> tuple[tuple[Any, Array], Array]:
        row = model.predict(*known, one) + steady_cholesky(model.noise(*known, one)) @ normal
        return (model.remember(*known, row, one), model.absorb(*known, row, one)), row

    normals = jax.random.normal(noise_key, (length, model.num_variables), rows.dtype)
    start = belief.memory, belief.state + shift.reshape(belief.state.shape)
    values = model.restore(jax.lax.scan(advance, start, normals)[1])
    return void_if_failed(Path(values, worst(status, non_finite(values))))
