"""Many paths of a discrete network at once, drawn forwards and weighted by what is known."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray, UInt32

from jaxts._core import compute_if
from jaxts.dbn._network import DiscreteNetwork
from jaxts.dbn._scorer import IN_BOUNDS


class Paths(NamedTuple):
    """The latest slices of each path. That of time t is at t modulo their number."""

    ring: Int[Array, "slices variables paths"]
    seeds: UInt32[Array, "variables paths"]
    time: Int[Array, ""]
    """The time of the next slice."""

    def latest(self, lag: Array | int) -> Int[Array, "variables paths"]:
        return self.ring[(self.time - 1 - lag) % len(self.ring)]


class Weighted(NamedTuple):
    """Paths, their log weights, and the first path from which each descends."""

    paths: Paths
    log_weights: Float[Array, " paths"]
    origin: Int[Array, " paths"]


def start_paths(key: PRNGKeyArray, model: DiscreteNetwork, slices: int, count: int) -> Paths:
    """Paths in which each variable has so far held one state, drawn from its frequencies."""
    seeds = jax.random.bits(key, (len(model.parents), count), jnp.uint32)
    states = _pick(_tails(model.frequencies).T[..., None], _uniform(seeds, jnp.int32(-1)))
    return Paths(jnp.broadcast_to(states, (slices, *states.shape)), seeds, jnp.int32(0))


def table_rows(model: DiscreteNetwork, paths: Paths) -> Int[Array, "variables paths"]:
    """The row of the stacked tables from which each variable's next state is drawn."""
    count, configurations, width = model.tables.shape
    digits = width ** np.arange(model.parents.shape[1], dtype=np.int32)[None, ::-1]
    places = jnp.where(model.parents >= 0, digits, 0)
    rows = (jnp.arange(count, dtype=jnp.int32) * configurations)[:, None]
    for parents, lags, place in zip(model.parents.T, model.lags.T, places.T, strict=True):
        index = (paths.time - lags) % len(paths.ring), jnp.maximum(parents, 0)
        rows += paths.ring.at[index].get(**IN_BOUNDS).astype(jnp.int32) * place[:, None]
    return rows


class Sampler:
    """Steps through a network. Made outside a loop, it sums the tables only once."""

    def __init__(self, model: DiscreteNetwork) -> None:
        self.model = model
        self.tails = _tails(model.tables).reshape(-1, model.tables.shape[-1] - 1).T

    def draw(self, paths: Paths, rows: Array) -> Int[Array, "variables paths"]:
        tails = [tail.at[rows].get(**IN_BOUNDS) for tail in self.tails]
        return _pick(tails, _uniform(paths.seeds, paths.time))

    def step(self, paths: Paths) -> Paths:
        return append(paths, self.draw(paths, table_rows(self.model, paths)))

    def run(self, paths: Paths, steps: Array | int) -> Paths:
        """`steps` more slices, with nothing known."""
        steps = jnp.asarray(steps, jnp.int32)
        return jax.lax.fori_loop(np.int32(0), steps, lambda _, own: self.step(own), paths)

    def run_through(
        self, key: PRNGKeyArray, paths: Paths, known: Int[Array, "slices variables"], first: Array
    ) -> Weighted:
        """Draw the slices of `known` from `first` on, holding its states that are not -1.

        Each multiplies its path's weight by its probability. Paths are resampled when few carry
        the weight and more is still to be known.
        """
        slices = jnp.arange(len(known), dtype=jnp.int32)
        informative = jnp.any(known >= 0, axis=1) & (slices >= first)
        order = jnp.flatnonzero(informative, size=len(known), fill_value=0).astype(jnp.int32)
        total = jnp.sum(informative, dtype=jnp.int32)
        start = paths.time - first
        log_tables = jnp.log(jax.lax.stop_gradient(self.model.tables))
        count = paths.seeds.shape[1]

        def absorb(index: Array, state: Weighted) -> Weighted:
            states = known[order[index]][:, None]
            paths = self.run(state.paths, start + order[index] - state.paths.time)
            rows = table_rows(self.model, paths)
            terms = log_tables.ravel()[rows * log_tables.shape[-1] + jnp.maximum(states, 0)]
            log_weights = state.log_weights + jnp.sum(jnp.where(states >= 0, terms, 0), axis=0)
            drawn = jnp.where(states >= 0, states.astype(jnp.int8), self.draw(paths, rows))
            state = Weighted(append(paths, drawn), log_weights, state.origin)
            needed = _is_uneven(log_weights) & (index + 1 < total)
            return compute_if(
                needed, lambda: resample(jax.random.fold_in(key, index), state), state
            )

        state = Weighted(
            paths, jnp.zeros(count, log_tables.dtype), jnp.arange(count, dtype=jnp.int32)
        )
        state = jax.lax.fori_loop(np.int32(0), total, absorb, state)
        return state._replace(paths=self.run(state.paths, start + len(known) - state.paths.time))


def append(paths: Paths, states: Int[Array, "variables paths"]) -> Paths:
    ring = jax.lax.dynamic_update_index_in_dim(paths.ring, states, paths.time % len(paths.ring), 0)
    return Paths(ring, paths.seeds, paths.time + 1)


def resample(key: PRNGKeyArray, state: Weighted) -> Weighted:
    """Systematic resampling, which keeps the total weight."""
    log_weights, count = state.log_weights, len(state.origin)
    total = jnp.asarray(jax.nn.logsumexp(log_weights))
    ends = jnp.cumsum(jnp.exp(log_weights - total))
    offset = jax.random.uniform(key, (), jnp.float32, 0.01, 0.99).astype(ends.dtype)
    chosen = jnp.searchsorted(
        ends / ends[-1], (jnp.arange(count, dtype=ends.dtype) + offset) / count
    )
    # Rounding in the running sum can pick a path of no weight. It must keep none.
    even = jnp.where(log_weights[chosen] > -jnp.inf, total - math.log(count), -jnp.inf)
    paths = state.paths._replace(ring=state.paths.ring[..., chosen])
    return Weighted(paths, even, state.origin[chosen])


def _is_uneven(log_weights: Array) -> Bool[Array, ""]:
    weights = jnp.exp(log_weights - jnp.max(log_weights))
    return 2 * jnp.sum(weights) ** 2 < len(weights) * jnp.sum(weights**2)


def _tails(probabilities: Array) -> Array:
    """P(state > k) for each k but the last. A state of probability 0 gets exactly no width."""
    *_, width = probabilities.shape
    tails = [jax.lax.stop_gradient(probabilities[..., -1])]
    for state in range(width - 2, -1, -1):
        tails.insert(0, tails[0] + jax.lax.stop_gradient(probabilities[..., state]))
    return (jnp.stack(tails[1:], axis=-1) / tails[0][..., None]).astype(jnp.float32)


def _pick(tails: Array | list[Array], uniform: Array) -> Int[Array, "variables paths"]:
    return sum(((uniform < tail).astype(jnp.int8) for tail in tails), jnp.int8(0))


def _uniform(seeds: UInt32[Array, "variables paths"], time: Array) -> Array:
    """Draws on [0, 1): a hash of each node's random seed with the time.

    JAX's generator would cost several times as much as the rest of a step.
    """
    bits = _scramble(seeds ^ _scramble(time.astype(jnp.uint32)))
    return (bits >> 8).astype(jnp.int32).astype(jnp.float32) * 2.0**-24


def _scramble(bits: Array) -> Array:
    """The finaliser of MurmurHash3."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)
