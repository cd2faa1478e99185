"""Forecasts and sample paths, from either kind of model."""

import functools
from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import (
    LocationScalePrediction,
    Values,
    as_count,
    compiled,
    in_chunks,
    non_finite,
    report,
    void_if_failed,
    worst,
)
from jaxts.kdbn._data import of_series
from jaxts.kdbn._model import Method, Model
from jaxts.kdbn._questions import Approximation, as_question, finished, is_exact, standardised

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
    method = Method(is_exact(stage_one, "stage_one"), is_exact(stage_two, "stage_two"))
    return report(forecast_tables(model.pruned, past, future, method=method))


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


@compiled
def forecast_tables(
    model: Model, past: Values, future: Values, *, method: Method
) -> LocationScalePrediction:
    """`forecast` from checked tables."""
    return in_chunks(functools.partial(_forecast, method=method), model, past, future)


@compiled
def _forecast(
    model: Model, past: Values, future: Values, *, method: Method
) -> LocationScalePrediction:
    (past, future), status = standardised(model, past, future)
    if not model.num_inputs:
        future = jnp.full_like(future, jnp.nan)  # A constant, so the compiler can drop it.
    return finished(model, model.forecast_table(past, future, method), status)


@compiled
def _sample(key: Array, model: Model, past: Values, future: Values, *, num_samples: int) -> Paths:
    (past, future), status = standardised(model, past, future)
    values, doubts = model.sample_table(key, past, future, num_samples)
    values = of_series(model.scaling).restore(values)
    return void_if_failed(Paths(values, worst(status, doubts, non_finite(values))))
