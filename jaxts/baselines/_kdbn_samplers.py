"""Forecasting with a published KDBN by sampling, in place of variational inference."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import Status, Values, as_count, compiled, flag, judged, report, worst
from jaxts.baselines._diagnostics import chain_status, effective_sample_size
from jaxts.baselines._mixture import SampledPrediction
from jaxts.kdbn import PublishedModel
from jaxts.kdbn._cells import past_blocks, series_cells
from jaxts.kdbn._data import of_series
from jaxts.kdbn._forecast import MAX_SAMPLED_CELLS
from jaxts.kdbn._questions import as_question, standardised
from jaxts.kdbn._stage_two import sample_path

# In effective samples.
_COLLAPSED = 5
_ROUGH = 50


def likelihood_weighting(
    key: PRNGKeyArray,
    model: PublishedModel,
    history: Any,
    horizon: int,
    num_samples: int = 500,
    *,
    inputs: Any = None,
    future_inputs: Any = None,
) -> SampledPrediction:
    """The sampler that the KDBN's variational inference was made to replace.

    It draws the missing values among the history's last `order` from their nodes, weighs each
    draw by the likelihood of the observed ones, and continues it into the future. The weights
    collapse when many values are missing or the noise is low: under 50 effective samples the
    status is FEW_EFFECTIVE_SAMPLES, and under 5 it is SAMPLER_FAILED. The cost is linear in
    `num_samples`. The other arguments are those of `kdbn.forecast`.
    """
    past, future, limit = _as_question(model, history, horizon, inputs, future_inputs)
    count = as_count(num_samples, "num_samples", maximum=limit)
    return report(_likelihood_weighting(key, model, past, future, draws=count))


def nuts(
    key: PRNGKeyArray,
    model: PublishedModel,
    history: Any,
    horizon: int,
    num_samples: int = 2000,
    *,
    inputs: Any = None,
    future_inputs: Any = None,
) -> SampledPrediction:
    """The reference posterior: NUTS over the missing values among the history's last `order`.

    Four chains share `num_samples` draws, each after as many steps of warm-up. They start from
    different training windows, so a posterior with several modes shows in the status, as do
    divergences and slow mixing. The other arguments are those of `kdbn.forecast`.
    """
    past, future, limit = _as_question(model, history, horizon, inputs, future_inputs)
    count = as_count(num_samples, "num_samples", 16, limit)
    return report(_nuts(key, model, past, future, draws=count))


def _as_question(model: PublishedModel, *question: Any) -> tuple[Values, Values, int]:
    """The last block, the future, and the most draws of them that memory allows."""
    if not isinstance(model, PublishedModel):
        raise ValueError(f"`model` must come from `kdbn.fit_published`, not be {type(model)}.")
    past, future = as_question(model, *question)
    limit = MAX_SAMPLED_CELLS // (4 * (model.network.size + future.size))
    return past[-model.max_order :], future, limit


@compiled
def _likelihood_weighting(
    key: PRNGKeyArray, model: PublishedModel, past: Values, future: Values, *, draws: int
) -> SampledPrediction:
    from jaxts.baselines._kdbn_model import weighted_draws

    (past, future), status = standardised(model, past, future)
    values, (past_key, future_key) = past_blocks(past, model.max_order)[0], jax.random.split(key)
    noise = jax.random.normal(past_key, (draws, len(values)), values.dtype)
    blocks, log_weights = weighted_draws(model.network.initial, values, noise)
    weights = jax.nn.softmax(log_weights)
    effective = 1 / jnp.sum(weights**2)
    status = worst(
        status,
        flag(effective < _ROUGH, Status.FEW_EFFECTIVE_SAMPLES),
        flag(effective < _COLLAPSED, Status.SAMPLER_FAILED),
    )
    return _continued(future_key, model, values, future, blocks, weights, effective, status)


@compiled
def _nuts(
    key: PRNGKeyArray, model: PublishedModel, past: Values, future: Values, *, draws: int
) -> SampledPrediction:
    from jaxts.baselines._kdbn_model import CHAINS, nuts_draws

    (past, future), status = standardised(model, past, future)
    values, (past_key, future_key) = past_blocks(past, model.max_order)[0], jax.random.split(key)
    frozen = jax.lax.stop_gradient((model.network, values))
    chains, diverged = nuts_draws(past_key, *frozen, draws // CHAINS)
    blocks, missing = chains.reshape(-1, len(values)), jnp.isnan(values)
    effective = jnp.min(effective_sample_size(chains), where=missing, initial=len(blocks))
    status = worst(status, chain_status(chains, diverged, missing))
    weights = jnp.full(len(blocks), 1 / len(blocks), values.dtype)
    return _continued(future_key, model, values, future, blocks, weights, effective, status)


def _continued(
    key: PRNGKeyArray,
    model: PublishedModel,
    values: Float[Array, " size"],
    future: Float[Array, "horizon channels"],
    blocks: Float[Array, "draws size"],
    weights: Float[Array, " draws"],
    effective: Float[Array, ""],
    status: Array,
) -> SampledPrediction:
    """Run each drawn block into the future, and mix the distributions of its steps."""
    network, scaling = model.network, of_series(model.scaling)
    noise = jax.random.normal(key, (future.size, len(blocks)), blocks.dtype)
    path = jax.vmap(sample_path, (None, 0, None, 1), 1)(
        network.shared, blocks, future.ravel(), noise
    )
    means, stds, windows = (
        series_cells(cells, network.channels) for cells in (path.means, path.stds, blocks.T)
    )
    # Few effective draws understate their own spread, and their mean is uncertain too.
    centre = (means @ weights)[:, None]
    means = centre + (means - centre) * jnp.sqrt((effective + 1) / jnp.maximum(effective - 1, 1))
    prediction = SampledPrediction(  # pyright: ignore[reportCallIssue]
        means=scaling.restore(means),
        stds=scaling.scale * stds,
        windows=scaling.restore(windows),
        weights=weights,
        effective_samples=effective,
        status=status,
    )
    return judged(prediction, flag(network.overshoot(values) >= 1, Status.OUTSIDE_TRAINING_RANGE))
