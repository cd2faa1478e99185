"""Posteriors of the unrolled network, from batches of weighted samples."""

import math
from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxts._core import safe_sqrt
from jaxts.dbn._evidence import Known
from jaxts.dbn._forecast import state_moments
from jaxts.dbn._linear import impulse_responses, propagate
from jaxts.dbn._network import DiscreteNetwork, GaussianNetwork
from jaxts.dbn._paths import Paths, Sampler, start_paths
from jaxts.dbn._steady import settling_steps, steady

PATHS = 4096

_GAUSSIAN_PATHS = 512
_PILOT_PATHS = 1024
# Pilot runs from different states must come this close. The warm-up is 2.5 times as long, which
# leaves about 0.15^2.5, or 1%, of any error in the start.
_MIXED = 0.15
_WARM_UP_FACTOR = 2.5
# The longest warm-up, in steps times variables. Those not behind the evidence get a share of it.
_LONGEST_WARM_UP = 2**18
_BYSTANDERS_SHARE = 0.25
# Evidence that no sample of this many has met counts as impossible.
_PATIENCE = 65_536
_IMPOSSIBLE_DEVIATIONS = 1e4


class Budget(NamedTuple):
    effective_samples: Float[Array, ""]
    max_samples: Int[Array, ""]


class Posterior(NamedTuple):
    """By lag, except for `prior`. `unsettled` marks variables that remember the start."""

    probabilities: Float[Array, "lags variables states"]
    standard_error: Float[Array, "lags variables states"]
    prior: Float[Array, "variables states"]
    mean: Float[Array, "lags variables"]
    std: Float[Array, "lags variables"]
    divergence: Float[Array, "lags variables"] | None
    effective_samples: Float[Array, ""]
    num_samples: Int[Array, ""]
    warm_up: Int[Array, ""]
    unsettled: Bool[Array, " variables"]


class _Sums(NamedTuple):
    """Σ w and Σ w f, then Σ w W and Σ w W f, in units of exp(log_scale) and its square.

    W is the weight of all the samples that share w's origin, and f anything being averaged.
    """

    log_scale: Float[Array, ""]
    weight: Float[Array, " 2"]
    weighted: Float[Array, "2 ..."]
    unweighted: Array

    @property
    def effective_samples(self) -> Float[Array, ""]:
        return self.weight[0] ** 2 / jnp.where(self.weight[1] > 0, self.weight[1], 1)

    def average(self) -> tuple[Array, Array]:
        """The weighted mean of f and, if f is a probability, its standard error."""
        mean = self.weighted[0] / self.weight[0]
        scatter = self.weighted[1] * (1 - 2 * mean) + self.weight[1] * mean**2
        return mean, safe_sqrt(scatter) / self.weight[0]


def _scaled(log_weights: Array, origin: Array) -> tuple[Array, Float[Array, "2 paths"]]:
    log_scale = jnp.max(log_weights, initial=jnp.finfo(log_weights.dtype).min)
    weights = jnp.exp(log_weights - log_scale)
    return log_scale, jnp.stack(
        [weights, weights * jnp.zeros_like(weights).at[origin].add(weights)[origin]]
    )


def _gather(
    key: PRNGKeyArray, draw: Callable[[PRNGKeyArray], _Sums], size: int, budget: Budget
) -> tuple[_Sums, Int[Array, ""]]:
    """Add up batches of `size` until they are worth enough samples; also how many were drawn."""

    def wanting(state: tuple[_Sums, Array]) -> Array:
        sums, drawn = state
        hopeful = (sums.weight[0] > 0) | (drawn < _PATIENCE)
        short = sums.effective_samples < budget.effective_samples
        return short & hopeful & (drawn < budget.max_samples)

    def add(state: tuple[_Sums, Array]) -> tuple[_Sums, Array]:
        both = state[0], draw(jax.random.fold_in(key, state[1]))
        log_scale = jnp.maximum(*(part.log_scale for part in both))
        old, new = (_in_units_of(log_scale, part) for part in both)
        return _Sums(log_scale, *map(jnp.add, old[1:], new[1:])), state[1] + size

    none = jax.tree.map(jnp.zeros_like, jax.eval_shape(draw, key))
    none = none._replace(log_scale=none.log_scale + jnp.finfo(none.log_scale.dtype).min)
    return jax.lax.while_loop(wanting, add, (none, jnp.int32(0)))


def _in_units_of(log_scale: Array, sums: _Sums) -> _Sums:
    factor = jnp.exp(sums.log_scale - log_scale)
    factors = jnp.stack([factor, factor**2])
    weighted = sums.weighted * factors.reshape(2, *[1] * (sums.weighted.ndim - 1))
    return _Sums(log_scale, sums.weight * factors, weighted, sums.unweighted)


def of_tables(
    key: PRNGKeyArray,
    model: DiscreteNetwork,
    observed: Int[Array, "lags variables"],
    behind: Bool[Array, " variables"],
    budget: Budget,
    warm_up: int | None,
) -> Posterior:
    """Likelihood weighting with resampling, each path after a warm-up of its own."""
    pilot_key, sample_key = jax.random.split(key)
    sampler, dtype = Sampler(model), model.tables.dtype
    steps, unsettled = jnp.int32(warm_up or 0), jnp.zeros(len(model.parents), bool)
    if warm_up is None:
        steps, unsettled = _pilot(pilot_key, sampler, behind)

    def tally(states: Array, weights: Array) -> Float[Array, "kinds variables states"]:
        every = range(model.tables.shape[-1])
        return jnp.stack([weights @ (states == k).astype(dtype).T for k in every], axis=-1)

    def draw(key: PRNGKeyArray) -> _Sums:
        start_key, filter_key = jax.random.split(key)
        paths = start_paths(start_key, model, max(len(observed), model.max_lag), PATHS)
        paths = sampler.run(paths, steps)
        prior = tally(paths.latest(0), jnp.ones((1, PATHS), dtype))[0]
        paths, *weighting = sampler.run_through(filter_key, paths, observed[::-1], jnp.int32(0))
        log_scale, weights = _scaled(*weighting)
        lags = jnp.arange(len(observed), dtype=jnp.int32)
        weighted = jax.lax.map(lambda lag: tally(paths.latest(lag), weights), lags)
        return _Sums(log_scale, jnp.sum(weights, axis=1), weighted.swapaxes(0, 1), prior)

    sums, drawn = _gather(sample_key, draw, PATHS, budget)
    probabilities, errors = sums.average()
    probabilities /= jnp.sum(probabilities, axis=-1, keepdims=True)
    prior = sums.unweighted / drawn.astype(dtype)
    moments = state_moments(probabilities, model.discretiser.typical)
    return Posterior(
        probabilities,
        errors,
        prior,
        *moments,
        None,
        sums.effective_samples,
        drawn,
        steps,
        unsettled,
    )


def _pilot(
    key: PRNGKeyArray, sampler: Sampler, behind: Array
) -> tuple[Int[Array, ""], Bool[Array, " variables"]]:
    """How long paths take to forget their start, from a group of them held in each state."""
    model = sampler.model
    count, _, width = model.tables.shape
    groups = jnp.repeat(jnp.arange(width, dtype=jnp.int32), _PILOT_PATHS)
    states = jnp.minimum(groups[None], model.discretiser.num_states[:, None] - 1).astype(jnp.int8)
    # The groups share their draws, so little but the start sets them apart.
    seeds = jnp.tile(jax.random.bits(key, (count, _PILOT_PATHS), jnp.uint32), (1, width))
    paths = Paths(jnp.broadcast_to(states, (model.max_lag, *states.shape)), seeds, jnp.int32(0))
    longest = max(32 * model.max_lag, _LONGEST_WARM_UP // max(count, 8)) / _WARM_UP_FACTOR
    patience = jnp.where(behind, int(longest), int(_BYSTANDERS_SHARE * longest))

    def spread(states: Array) -> Int[Array, " variables"]:
        grouped = states.reshape(count, width, _PILOT_PATHS)
        totals = jnp.stack([jnp.sum(grouped == k, axis=-1, dtype=jnp.int32) for k in range(width)])
        return jnp.max(jnp.ptp(totals, axis=-1), axis=0)

    def advance(state: tuple[Paths, Array]) -> tuple[Paths, Array]:
        paths = sampler.run(state[0], jnp.maximum(state[0].time // 8, max(4, model.max_lag // 2)))
        apart = jnp.max(jax.lax.map(spread, paths.ring), axis=0)
        return paths, apart > int(_MIXED * _PILOT_PATHS)

    def going(state: tuple[Paths, Array]) -> Array:
        return jnp.any(state[1] & (state[0].time < patience))

    paths, unsettled = jax.lax.while_loop(going, advance, (paths, jnp.ones(count, bool)))
    return (paths.time.astype(jnp.float32) * _WARM_UP_FACTOR).astype(jnp.int32), unsettled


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
    among = covariance[nodes]
    jitter = 16 * float(jnp.finfo(dtype).eps) * jnp.diag(jnp.diag(among))
    lower = jnp.linalg.cholesky(among + jitter)
    loading = solve_triangular(lower, covariance.reshape(-1, len(lower)).T, lower=True)
    left = safe_sqrt(variance - jnp.sum(loading**2, axis=0).reshape(variance.shape))

    offset, scale = model.scaling.offset, model.scaling.scale
    edges = (model.discretiser.edges - offset[:, None]) / scale[:, None]
    bounds = jnp.pad(edges, ((0, 0), (1, 1)), constant_values=((0, 0), (-np.inf, np.inf)))
    targets = (known.values - offset[known.variables]) / scale[known.variables] - mean[nodes]
    fixed = solve_triangular(lower[:num_values, :num_values], targets[:num_values], lower=True)
    ranges = [bounds[known.variables, known.states + side] - mean[nodes] for side in (0, 1)]
    exact = num_values == len(lower)
    size = 1 if exact else _GAUSSIAN_PATHS

    def shares(centre: Array, spread: Array) -> Float[Array, "variables states paths"]:
        spread = jnp.maximum(spread, 1e-12)[:, None, None]
        return jnp.diff(ndtr((bounds[..., None] - centre[:, None]) / spread), axis=1)

    def draw(key: PRNGKeyArray) -> _Sums:
        noise, log_weights = _within(key, lower, fixed, *ranges, size)
        log_scale, weights = _scaled(log_weights, jnp.arange(size, dtype=jnp.int32))

        def at_lag(given: tuple[Array, Array, Array]) -> Array:
            own_loading, own_mean, spread = given
            shift = own_loading.T @ noise
            moments = jnp.stack([shift, shift**2], axis=1)
            return (
                jnp.concatenate([shares(own_mean[:, None] + shift, spread), moments], 1) @ weights.T
            )

        by_lag = loading.reshape(len(lower), *mean.shape).swapaxes(0, 1)
        weighted = jnp.moveaxis(jax.lax.map(at_lag, (by_lag, mean, left)), -1, 0)
        return _Sums(log_scale, jnp.sum(weights, axis=1), weighted, jnp.zeros((), dtype))

    sums, drawn = (draw(key), jnp.int32(0)) if exact else _gather(key, draw, size, budget)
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
        ends = (jnp.stack([low[node], high[node]])[:, None] - (lower[node] @ noise)[None]) / lower[
            node, node
        ]
        # The lower tail has the digits.
        side = jnp.where(ends[0] > 0, -1, 1).astype(dtype)[None]
        first, second = ndtr(side * ends)
        uniform = jax.random.uniform(jax.random.fold_in(key, node), (size,), jnp.float32).astype(
            dtype
        )
        level = jnp.clip(first + uniform * (second - first), 1e-37, 1 - 1e-7)
        return noise.at[node].set(side[0] * ndtri(level)), jnp.log(jnp.abs(second - first))

    noise, terms = jax.lax.scan(place, noise, jnp.arange(len(fixed), len(lower), dtype=jnp.int32))
    return noise, jnp.sum(terms, axis=0)
