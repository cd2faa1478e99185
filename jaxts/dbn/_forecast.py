"""Forecasts of tables and of linear weights."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxts._core import (
    NormalPrediction,
    Prediction,
    Status,
    as_count,
    compiled,
    flag,
    judged,
    report,
    void_if_failed,
    without_wild_values,
    worst,
)
from jaxts.dbn._history import FAILURES, after_history, is_whole, recent_rows
from jaxts.dbn._linear import drift, impulse_responses, last_window, propagate
from jaxts.dbn._network import DiscreteNetwork, GaussianNetwork, Network
from jaxts.dbn._paths import Paths, Sampler, append, table_rows
from jaxts.dbn._prediction import StatePrediction
from jaxts.dbn._problem import MAX_CELLS
from jaxts.dbn._steady import stabilised


def forecast(model: Network, history: Any, horizon: int, *, num_samples: int = 4096) -> Prediction:
    """The distribution of each variable at each of the `horizon` steps after `history`.

    A continuous network gives a `NormalPrediction` in closed form, with any unstable loop damped
    about the latest values. A discrete one gives a `StatePrediction` with `probabilities` by state.
    They are integrals over a fixed set of `num_samples` paths, with errors of about
    0.5 / √num_samples at most; `simulate` draws random paths. Gaps in the last 2 `max_lag` + 128
    rows are marginalised, and older rows are not used.

    The cost is O(horizon variables paths).
    """
    rows = recent_rows(model, history)
    count = len(model.names)
    if isinstance(model, GaussianNetwork):
        horizon = as_count(horizon, "horizon", maximum=MAX_CELLS // (count * max(count, 512)))
        return report(_forecast_values(model, rows, horizon=horizon), **FAILURES)
    horizon = as_count(horizon, "horizon", maximum=MAX_CELLS // (32 * count))
    most = 16 * MAX_CELLS // (count * (model.max_lag + 16))
    paths = as_count(num_samples, "num_samples", maximum=most)
    return report(
        _forecast_states(model, rows, horizon=horizon, paths=paths, whole=is_whole(model, rows)),
        OUTSIDE_TRAINING_RANGE="Tables forecast only values that they have seen.",
        **FAILURES,
    )


@compiled
def _forecast_values(model: GaussianNetwork, rows: Array, *, horizon: int) -> NormalPrediction:
    tame, wild = without_wild_values(rows)
    window = last_window(model, model.scaling.standardise(tame))
    model = stabilised(model, window[-1, :, 0])
    future = propagate(model, drift(model, horizon, window.shape[-1]), window)
    variance = jnp.cumsum(jnp.sum(impulse_responses(model, horizon) ** 2, axis=-1), axis=0)
    std = jnp.sqrt(variance + jnp.sum(future[..., 1:] ** 2, axis=-1)) * model.scaling.scale[None]
    mean = model.scaling.restore(future[..., 0])
    far = flag(model.discretiser.is_far_outside(mean), Status.OUTSIDE_TRAINING_RANGE)
    return judged(NormalPrediction(mean=mean, std=std, status=model.status_with(rows)), wild, far)


@compiled
def _forecast_states(
    model: DiscreteNetwork, rows: Array, *, horizon: int, paths: int, whole: bool
) -> StatePrediction:
    sampler = Sampler(model)
    start, status = after_history(jax.random.key(0), sampler, rows, paths, whole)
    tables = model.tables.reshape(-1, model.tables.shape[-1])

    def step(own: Paths, _: None) -> tuple[Paths, Array]:
        # Averaging the tables' rows instead of the draws is exact until a drawn parent is needed.
        rows = table_rows(model, own)
        return append(own, sampler.draw(own, rows)), jnp.mean(tables[rows], axis=1)

    probabilities = jax.lax.scan(step, start, length=horizon)[1]
    typical = model.discretiser.typical
    far = model.discretiser.is_far_outside(rows[-model.max_lag :])
    status = worst(status, flag(far, Status.OUTSIDE_TRAINING_RANGE))
    prediction = StatePrediction(  # pyright: ignore[reportCallIssue]
        probabilities=probabilities, typical=typical, status=status
    )
    return void_if_failed(prediction)
