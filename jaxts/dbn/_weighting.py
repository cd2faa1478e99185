"""Posteriors of a discrete network, by likelihood weighting."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxts.dbn._network import DiscreteNetwork
from jaxts.dbn._paths import Paths, Sampler, start_paths
from jaxts.dbn._posterior import Budget, Posterior, Sums, gather, no_sums
from jaxts.dbn._prediction import state_moments

PATHS = 4096

_PILOT_PATHS = 1024
# Pilot runs from different states must come this close. The warm-up is 2.5 times as long, which
# leaves about 0.15^2.5, or 1%, of any error in the start.
_MIXED = 0.15
_WARM_UP_FACTOR = 2.5
# The longest warm-up, in steps times variables. Those not behind the evidence get a share of it.
_LONGEST_WARM_UP = 2**18
_BYSTANDERS_SHARE = 0.25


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

    def weigh(key: PRNGKeyArray, start: Paths, sums: Sums, earlier: Array) -> tuple[Sums, Array]:
        """Take `start` through the evidence once more. `earlier` is each path's weight so far."""
        seed_key, filter_key = jax.random.split(key)
        start = start._replace(seeds=jax.random.bits(seed_key, start.seeds.shape, jnp.uint32))
        paths, logs, origin = sampler.run_through(filter_key, start, observed[::-1], jnp.int32(0))
        log_scale = jnp.maximum(sums.log_scale, jnp.max(logs))
        own, earlier = jnp.exp(logs - log_scale), earlier * jnp.exp(sums.log_scale - log_scale)
        total = earlier.at[origin].add(own)
        # Over the passes, the second row adds up to the square of each origin's total weight.
        weights = jnp.stack([own, own * (earlier + total)[origin]])
        lags = jnp.arange(len(observed), dtype=jnp.int32)
        weighted = jax.lax.map(lambda lag: tally(paths.latest(lag), weights), lags).swapaxes(0, 1)
        return sums.plus(Sums(log_scale, weights.sum(axis=1), weighted, empty.unweighted)), total

    def draw(key: PRNGKeyArray, share: Array) -> Sums:
        start_key, pass_key = jax.random.split(key)
        start = start_paths(start_key, model, max(len(observed), model.max_lag), PATHS)
        start = sampler.run(start, steps)
        prior = tally(start.latest(0), jnp.ones((1, PATHS), dtype))[0]
        # Rare evidence gets several tries from each start, for up to the cost of the warm-up.
        tries = jnp.minimum(1 / (4 * share), (steps // len(observed)).astype(dtype))
        return jax.lax.fori_loop(
            np.int32(0),
            jnp.maximum(tries.astype(jnp.int32), 1),
            lambda index, state: weigh(jax.random.fold_in(pass_key, index), start, *state),
            (empty._replace(unweighted=prior), jnp.zeros(PATHS, dtype)),
        )[0]

    empty = no_sums((*observed.shape, model.tables.shape[-1]), jnp.zeros_like(model.frequencies))
    sums, drawn = gather(sample_key, draw, empty, PATHS, budget)
    probabilities, errors = sums.average()
    probabilities /= jnp.sum(probabilities, axis=-1, keepdims=True)
    mean, std = state_moments(probabilities, model.discretiser.typical)
    return Posterior(
        probabilities=probabilities,
        standard_error=errors,
        prior=sums.unweighted / drawn.astype(dtype),
        mean=mean,
        std=std,
        divergence=None,
        effective_samples=sums.effective_samples,
        num_samples=drawn,
        warm_up=steps,
        unsettled=unsettled,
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
