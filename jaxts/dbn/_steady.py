"""The long-run behaviour of a linear-Gaussian network.

Each child is fitted alone, so the loops of a network learnt from drifting or tightly controlled
data are often unstable, or swing far wider than the data did. Such a network predicts the next rows
well, but its forecasts run away, and it has no steady state from which to explain or simulate.
"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import compute_if
from jaxts.dbn._linear import impulse_responses, propagate
from jaxts.dbn._network import GaussianNetwork

# A variable's long-run variance may lie between these multiples of that of its training rows.
_LEAST_SHARE, _MOST_EXCESS = 0.1, 1.5
# Damping starts at 2^-_DOUBLINGS a step, and doubles up to a half.
_DOUBLINGS = 12
# Growth is measured over the later half of so many blocks of steps.
_BLOCKS, _BLOCK = 16, 64


class _Damping(NamedTuple):
    damping: Float[Array, " variables"]
    variance: Float[Array, " variables"]
    changed: Bool[Array, ""]
    following: Float[Array, ""]


def settling_steps(model: GaussianNetwork) -> int:
    """The longest run whose impulse responses are worth their memory."""
    return max(8 * model.max_lag, min(8192, 2**24 // len(model.noise) ** 2))


def steady(model: GaussianNetwork) -> GaussianNetwork:
    """`model` about its training means, with each loop made to keep to the data's spread."""
    frozen, ancestors = jax.lax.stop_gradient(model), _ancestors(model.parents)
    looped, wanted = _in_loop(model.parents, ancestors), frozen.spreads**2

    def damped(network: GaussianNetwork, damping: Array) -> GaussianNetwork:
        weights = _shrunk(network, looped, 1 - damping)
        bias = network.levels - jnp.sum(weights * network.levels[network.parents], axis=1)
        return dataclasses.replace(network, weights=weights, bias=bias)

    def tighten(state: _Damping) -> _Damping:
        responses = impulse_responses(damped(frozen, state.damping), settling_steps(model))
        variance = jnp.sum(responses**2, axis=(0, 2))
        wide = ~(variance <= _MOST_EXCESS * wanted) & jnp.any(looped, axis=1)
        damping = jnp.where(wide, state.following, state.damping)
        return _Damping(damping, variance, jnp.any(wide), 2 * state.following)

    least = jnp.asarray(2.0**-_DOUBLINGS, wanted.dtype)
    start = _Damping(jnp.zeros_like(wanted), wanted, jnp.asarray(True), least)
    found = jax.lax.while_loop(lambda s: s.changed & (s.following < 1), tighten, start)
    # A clean cycle has next to no noise to keep it going. What it drives recovers with it.
    faint = found.variance < _LEAST_SHARE * wanted
    source = faint & ~jnp.any(ancestors & ~ancestors.T & faint[None], axis=1)
    noise = model.noise * jnp.sqrt(jnp.where(source, wanted / found.variance, 1))
    return dataclasses.replace(damped(model, found.damping), noise=noise)


def stabilised(model: GaussianNetwork, latest: Float[Array, " variables"]) -> GaussianNetwork:
    """`model` with each loop that grows made to die away as fast, about the `latest` values.

    The first step hardly changes, and a trend levels off, as in damped exponential smoothing.
    """
    ancestors = _ancestors(model.parents)
    together, looped = ancestors & ancestors.T, _in_loop(model.parents, ancestors)
    alone = dataclasses.replace(model, weights=jnp.where(looped, model.weights, 0))
    may_grow = jnp.any(jnp.sum(jnp.abs(alone.weights), axis=1) > 1)
    growth = compute_if(may_grow, lambda: _growth(alone, together), jnp.zeros_like(latest))
    weights = _shrunk(model, looped, jnp.exp(-2 * jnp.where(growth > 0, growth, 0)))
    bias = model.bias + jnp.sum((model.weights - weights) * latest[model.parents], axis=1)
    return dataclasses.replace(model, weights=weights, bias=bias)


def _growth(model: GaussianNetwork, together: Array) -> Float[Array, " variables"]:
    """The log spectral radius of each variable's loop, by power iteration."""
    steps, shape = max(_BLOCK, model.max_lag), (len(together), 1)
    no_shocks = jnp.zeros((steps, *shape), model.noise.dtype)

    def run_block(past: Array, _: None) -> tuple[Array, Array]:
        rows = propagate(model, no_shocks, past)
        own = jnp.sum(jnp.abs(rows), axis=(0, 2))
        size = jnp.sum(jnp.where(together, own[None], 0), axis=1) + 1e-12
        return rows[-model.max_lag :] / size[None, :, None], jnp.log(size)

    # A chirp stirs every frequency.
    start = jnp.asarray(np.cos(np.arange(model.max_lag * len(together)) ** 2.0), no_shocks.dtype)
    _, rises = jax.lax.scan(run_block, start.reshape(-1, *shape), length=_BLOCKS)
    return jnp.mean(rises[_BLOCKS // 2 :], axis=0) / steps


def _shrunk(model: GaussianNetwork, looped: Array, kept: Float[Array, " variables"]) -> Array:
    """The weights, with which a response that goes round a loop keeps only this share a step."""
    return model.weights * jnp.where(looped, kept[:, None] ** model.lags.astype(kept.dtype), 1)


def _ancestors(parents: Int[Array, "variables slots"]) -> Bool[Array, "variables variables"]:
    """[variable, ancestor]. Each counts as its own."""
    every = jnp.arange(len(parents), dtype=jnp.int32)

    def widen(_: Array, found: Array) -> Array:
        return found.astype(jnp.float32) @ found.astype(jnp.float32) > 0

    near = jnp.any(jnp.column_stack([every, parents])[..., None] == every[None, None], axis=1)
    return jax.lax.fori_loop(0, len(parents).bit_length(), widen, near)


def _in_loop(parents: Array, ancestors: Array) -> Bool[Array, "variables slots"]:
    """The links whose child is an ancestor of their parent."""
    return (parents >= 0) & ancestors[parents, jnp.arange(len(parents), dtype=jnp.int32)[:, None]]
