"""Forecasting with an ensemble of one-step models, by simulation."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import (
    NormalPrediction,
    as_count,
    as_series,
    compiled,
    non_finite,
    pad_front,
    report,
    safe_sqrt,
    void_if_failed,
    without_sentinels,
    worst,
)
from jaxts.baselines._esn import EchoStateEnsemble
from jaxts.baselines._mlp import BayesianMLP
from jaxts.baselines._nearest import completions, query_status
from jaxts.baselines._paths import simulate

_MAX_HORIZON = 10_000
_MAX_PATHS = 10_000


def forecast(
    key: PRNGKeyArray,
    model: BayesianMLP | EchoStateEnsemble,
    history: Any,
    horizon: int,
    *,
    num_samples: int = 200,
) -> NormalPrediction:
    """Forecast the `horizon` values after `history`, of which the last `order` are used.

    Each path takes one member of the ensemble, fills the history's gaps from one of its nearest
    training windows, and feeds its own noisy predictions back. With f the paths' predictions,

    mean = mean(f),   variance = mean(noise²) + var(f[0]) + growth (var(f) - var(f[0]))

    so the intervals carry the uncertainty of the gaps, the weights and the steps between. The fit
    sets `model.growth` so that they widen as its errors did on the training data.
    `num_samples` is rounded up to a multiple of the members; the cost is linear in it and in
    `horizon`.
    """
    if not isinstance(model, BayesianMLP | EchoStateEnsemble):
        raise ValueError(
            f"`model` must come from `fit_mlp` or `fit_esn`, but is a {type(model).__name__}."
        )
    windows = model.neighbours.windows
    order = windows.shape[-1]
    prediction = _forecast(
        key,
        model,
        pad_front(as_series(history, "history", windows.dtype)[-order:], order),
        horizon=as_count(horizon, "horizon", maximum=_MAX_HORIZON),
        num_samples=as_count(num_samples, "num_samples", maximum=_MAX_PATHS),
    )
    return report(prediction)


@compiled
def _forecast(
    key: PRNGKeyArray,
    model: BayesianMLP | EchoStateEnsemble,
    history: Float[Array, " order"],
    *,
    horizon: int,
    num_samples: int,
) -> NormalPrediction:
    scaling, members = model.neighbours.scaling, len(model.members.noise)
    history = without_sentinels(history, model.neighbours.sentinels)
    repeats = -(-num_samples // members)
    windows = completions(model.neighbours, scaling.standardise(history))
    starts = windows[jnp.arange(members * repeats).reshape(members, repeats) % len(windows)]
    paths = simulate(key, model.members, starts, horizon)
    spread = jnp.var(paths, axis=(0, 1))
    added = model.growth * jnp.maximum(spread - spread[0], 0)
    variance = jnp.mean(model.members.noise**2) + jnp.minimum(spread, spread[0]) + added
    mean, std = jnp.mean(paths, axis=(0, 1)), safe_sqrt(variance)
    status = worst(model.status, query_status(model.neighbours, history), non_finite(mean, std))
    return void_if_failed(NormalPrediction(mean, std, status).rescaled(scaling))
