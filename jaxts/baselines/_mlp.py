"""The Bayesian multilayer perceptron."""

from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts._core import (
    Status,
    as_count,
    as_number,
    compiled,
    interpolate,
    non_finite,
    number_status,
    report,
    spread_rows,
    storable,
    void_if_failed,
    windows_ending_at,
    worst,
)
from jaxts.baselines._nearest import NearestNeighbours, collect_windows
from jaxts.baselines._network import Network
from jaxts.baselines._paths import fit_growth
from jaxts.baselines._training import as_order, as_training_series, prepare, rows_needed

_DEFAULT_STEPS = {"svi": 4000, "nuts": 400}
_MAX_UNITS = 1024


@storable("baselines.BayesianMLP")
class BayesianMLP(eqx.Module):
    """Posterior draws stacked along axis 0. `forecast` explains `growth` and `neighbours`."""

    members: Network
    growth: Float[Array, ""]
    neighbours: NearestNeighbours
    status: Int[Array, ""]


def fit_mlp(
    key: PRNGKeyArray,
    series: Any,
    *,
    order: int = 30,
    method: Literal["svi", "nuts"] = "svi",
    sequence_id: Any = None,
    num_units: int = 30,
    prior_scale: Any = 1.0,
    steps: int | None = None,
    max_windows: int = 4096,
) -> BayesianMLP:
    """Fit a Bayesian perceptron that predicts the value after each window u of `order` values.

    x = v . tanh(W'u + b) + a . u + c + noise

    On standardised data, each weight's prior is normal with standard deviation
    1 / sqrt(its layer's inputs), times `prior_scale` for W. The linear term follows drift.

    `method="svi"` fits independent normals by `steps` (4000) Adam steps on minibatches, each
    costing O(order num_units). `method="nuts"` is the reference, and far slower: four chains warm
    up for `steps` (400) iterations and draw as many again, each of up to 127 gradients over all
    the windows, which are thinned evenly to `max_windows`. Either way, convergence is judged on
    the predictions and reported through `status`.
    """
    if method not in _DEFAULT_STEPS:
        raise ValueError(f"`method` must be 'svi' or 'nuts', but is {method!r}.")
    order = as_order(order)
    values, sequence = as_training_series(series, sequence_id)
    steps = _DEFAULT_STEPS[method] if steps is None else as_count(steps, "steps", 4)
    model = _fit(
        key,
        values,
        sequence,
        as_number(prior_scale, "prior_scale", values.dtype),
        order=order,
        method=method,
        hidden=as_count(num_units, "num_units", maximum=_MAX_UNITS),
        steps=steps,
        max_windows=as_count(max_windows, "max_windows", minimum=8),
    )
    more = f"`steps` was {steps}."
    return report(
        model,
        TOO_FEW_ROWS=rows_needed(order),
        NOT_CONVERGED=more,
        FEW_EFFECTIVE_SAMPLES=more,
        SAMPLER_FAILED=more,
    )


@compiled
def _fit(
    key: PRNGKeyArray,
    series: Float[Array, " rows"],
    sequence: Int[Array, " rows"],
    prior_scale: Float[Array, ""],
    *,
    order: int,
    method: str,
    hidden: int,
    steps: int,
    max_windows: int,
) -> BayesianMLP:
    # NumPyro is slow to import, and forecasting does not need it.
    from jaxts.baselines._mlp_posterior import Examples, sample_by_nuts, sample_by_svi

    training = prepare(series, sequence, order)
    targets, filled = spread_rows(training.is_target, max_windows)
    rows = windows_ending_at(interpolate(training.values), sequence, targets, order + 1)
    # NumPyro works in JAX's default precision, whatever the data's.
    rows = jnp.where(filled[:, None], rows, 0).astype(float)
    # The prior is the same in any orthonormal basis. Cosines nearly decorrelate a window, which
    # suits both independent normals and a diagonal mass matrix.
    cosines = jnp.asarray(_cosine_basis(order), rows.dtype)
    examples = Examples(rows[:, :-1] @ cosines, rows[:, -1], filled)
    sample = sample_by_svi if method == "svi" else sample_by_nuts
    key, replay_key = jax.random.split(key)
    members, convergence = sample(key, examples, prior_scale.astype(float), hidden, steps)
    members = eqx.tree_at(
        lambda network: (network.hidden_weights, network.linear_weights),
        members,
        (cosines[None] @ members.hidden_weights, members.linear_weights @ cosines.T),
    )
    members = jax.tree.map(lambda leaf: leaf.astype(series.dtype), members)
    # A constant's scale is so small that any weights forecast it.
    convergence = jnp.where(jnp.any(rows != 0), convergence, np.int32(Status.OK))
    growth = fit_growth(replay_key, members, training, order)
    status = worst(
        training.status, number_status(prior_scale), convergence, non_finite(members, growth)
    )
    neighbours = collect_windows(training, order, max_windows)
    return void_if_failed(BayesianMLP(members, growth, neighbours, status))


def _cosine_basis(order: int) -> Float[np.ndarray, "order order"]:
    columns = np.cos(np.pi * np.outer(np.arange(order) + 0.5, np.arange(order)) / order)
    return columns / np.linalg.norm(columns, axis=0)
