"""Posteriors of a linear-Gaussian network, from its covariances with the evidence."""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import safe_sqrt
from jaxts.dbn._evidence import Known
from jaxts.dbn._linear import impulse_responses, propagate
from jaxts.dbn._network import GaussianNetwork
from jaxts.dbn._posterior import Budget, Posterior, Sums, gather, no_sums
from jaxts.dbn._steady import settling_steps, steady

_PATHS = 512
_IMPOSSIBLE_DEVIATIONS = 1e4


def of_weights(
    key: PRNGKeyArray,
    model: GaussianNetwork,
    known: Known,
    num_values: int,
    depth: int,
    budget: Budget,
    warm_up: int | None,
) -> Posterior:
    """Exact conditioning on values. Known states are integrated over by the GHK simulator."""
    dtype = model.noise.dtype
    steps = settling_steps(model) if warm_up is None else warm_up
    variance, covariance, unsettled = _unrolled(steady(model), known, steps, depth)
    mean = jnp.broadcast_to(model.levels, variance.shape)
    nodes = known.lags, known.variables
    # A gap stands in as noise that has nothing to do with the network.
    seen = known.states >= 0
    covariance = jnp.where(seen[None, None], covariance, 0)
    among = jnp.where(seen[:, None], covariance[nodes], jnp.eye(len(seen), dtype=dtype))
    jitter = 16 * float(jnp.finfo(dtype).eps) * jnp.diag(jnp.diag(among))
    lower = jnp.linalg.cholesky(among + jitter)
    loading = solve_triangular(lower, covariance.reshape(-1, len(lower)).T, lower=True)
    left = safe_sqrt(variance - jnp.sum(loading**2, axis=0).reshape(variance.shape))

    offset, scale = model.scaling.offset, model.scaling.scale
    edges = (model.discretiser.edges - offset[:, None]) / scale[:, None]
    bounds = jnp.pad(edges, ((0, 0), (1, 1)), constant_values=((0, 0), (-np.inf, np.inf)))
    values = jnp.where(jnp.isnan(known.values), offset[known.variables], known.values)
    targets = (values - offset[known.variables]) / scale[known.variables] - mean[nodes]
    fixed = solve_triangular(lower[:num_values, :num_values], targets[:num_values], lower=True)
    low, high = (bounds[known.variables, known.states + side] - mean[nodes] for side in (0, 1))
    exact = num_values == len(lower)
    size = 1 if exact else _PATHS

    def shares(centre: Array, spread: Array) -> Float[Array, "variables states paths"]:
        spread = jnp.maximum(spread, 1e-12)[:, None, None]
        return jnp.diff(ndtr((bounds[..., None] - centre[:, None]) / spread), axis=1)

    def draw(key: PRNGKeyArray, _: Array | None) -> Sums:
        noise, log_weights = _within(key, lower, fixed, low, high, size)
        log_scale = jnp.max(log_weights, initial=jnp.finfo(dtype).min)
        own = jnp.exp(log_weights - log_scale)
        weights = jnp.stack([own, own**2])

        def at_lag(given: tuple[Array, Array, Array]) -> Array:
            own_loading, own_mean, spread = given
            shift = own_loading.T @ noise
            moments = jnp.stack([shift, shift**2], axis=1)
            averaged = jnp.concatenate([shares(own_mean[:, None] + shift, spread), moments], 1)
            return averaged @ weights.T

        by_lag = loading.reshape(len(lower), *mean.shape).swapaxes(0, 1)
        weighted = jnp.moveaxis(jax.lax.map(at_lag, (by_lag, mean, left)), -1, 0)
        return Sums(log_scale, jnp.sum(weights, axis=1), weighted, jnp.zeros((), dtype))

    empty = no_sums((*mean.shape, model.discretiser.width + 2), jnp.zeros((), dtype))
    sums, drawn = (
        (draw(key, None), jnp.int32(0)) if exact else gather(key, draw, empty, size, budget)
    )
    average, errors = sums.average()
    shift, square = average[..., -2], average[..., -1]
    remaining = jnp.maximum(left**2 + square - shift**2, 0)
    kept = jnp.maximum(remaining / variance, jnp.finfo(dtype).eps)
    effective = jnp.full((), math.inf, dtype) if exact else sums.effective_samples
    return Posterior(
        probabilities=average[..., :-2],
        standard_error=errors[..., :-2] * (0 if exact else 1),
        prior=shares(mean[0, :, None], jnp.sqrt(variance[0]))[..., 0],
        mean=model.scaling.restore(mean + shift),
        std=safe_sqrt(remaining) * scale[None],
        divergence=(shift**2 / variance + kept - 1 - jnp.log(kept)) / 2,
        effective_samples=jnp.where(jnp.any(jnp.abs(fixed) > _IMPOSSIBLE_DEVIATIONS), 0, effective),
        num_samples=drawn,
        warm_up=jnp.int32(steps),
        unsettled=unsettled & (warm_up is None),
    )


def _unrolled(model: GaussianNetwork, known: Known, warm_up: int, depth: int) -> tuple[Array, ...]:
    """By lag: variances, and covariances with the known nodes. Then what is unsettled."""
    steps = warm_up + depth + 1
    responses = impulse_responses(model, steps)
    variance = jnp.cumsum(jnp.sum(responses**2, axis=-1), axis=0)
    # A node's covariances are the response to each shock's own covariance with that node.
    delay = jnp.arange(steps, dtype=jnp.int32)[::-1, None] - known.lags[None]
    effect = jnp.where(delay[..., None] >= 0, responses[delay, known.variables[None]], 0)
    shocks = effect.swapaxes(1, 2) * model.noise[None, :, None]
    unsettled = variance[-1] > 1.1 * variance[steps // 2]
    return variance[::-1][: depth + 1], propagate(model, shocks)[::-1][: depth + 1], unsettled


def _within(
    key: PRNGKeyArray, lower: Array, fixed: Array, low: Array, high: Array, size: int
) -> tuple[Float[Array, "nodes paths"], Float[Array, " paths"]]:
    """Standard normal noise that puts `lower @ noise` in its ranges, and each draw's log weight."""
    dtype = lower.dtype
    noise = jnp.zeros((len(lower), size), dtype).at[: len(fixed)].set(fixed[:, None])

    def place(noise: Array, node: Array) -> tuple[Array, Array]:
        ends = jnp.stack([low[node], high[node]])[:, None] - (lower[node] @ noise)[None]
        ends /= lower[node, node]
        # The lower tail has the digits.
        side = jnp.where(ends[0] > 0, -1, 1).astype(dtype)[None]
        first, second = ndtr(side * ends)
        uniform = jax.random.uniform(jax.random.fold_in(key, node), (size,), jnp.float32)
        level = jnp.clip(first + uniform.astype(dtype) * (second - first), 1e-37, 1 - 1e-7)
        return noise.at[node].set(side[0] * ndtri(level)), jnp.log(jnp.abs(second - first))

    noise, terms = jax.lax.scan(place, noise, jnp.arange(len(fixed), len(lower), dtype=jnp.int32))
    return noise, jnp.sum(terms, axis=0)
