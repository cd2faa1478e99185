"""The long-run behaviour of a linear-Gaussian network.

Each child is fitted alone, so the loops of a network learnt from drifting or tightly controlled
data are often unstable, or swing far wider than the data did. Such a network predicts the next rows
well, but has no steady state from which to explain or simulate.
"""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts.dbn._linear import impulse_responses
from jaxts.dbn._network import GaussianNetwork

# A variable's long-run variance may be this many times that of its training rows.
_MOST_EXCESS = 1.5
# Damping starts at 2^-_DOUBLINGS a step, and doubles up to a half.
_DOUBLINGS = 12


def settling_steps(model: GaussianNetwork) -> int:
    """The longest run whose impulse responses are worth their memory."""
    return max(8 * model.max_lag, min(8192, 2**24 // len(model.noise) ** 2))


def steady(model: GaussianNetwork) -> GaussianNetwork:
    """`model` about its training means, with each loop damped to keep to the data's spread."""
    frozen, looped = jax.lax.stop_gradient(model), _in_loop(model.parents)

    def damped(network: GaussianNetwork, damping: Array) -> GaussianNetwork:
        kept = (1 - damping[:, None]) ** network.lags.astype(damping.dtype)
        weights = network.weights * jnp.where(looped, kept, 1)
        bias = network.levels - jnp.sum(weights * network.levels[network.parents], axis=1)
        return dataclasses.replace(network, weights=weights, bias=bias)

    def tighten(state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        damping, _, following = state
        responses = impulse_responses(damped(frozen, damping), settling_steps(model))
        variance = jnp.sum(responses**2, axis=(0, 2))
        wide = ~(variance <= _MOST_EXCESS * frozen.spreads**2) & jnp.any(looped, axis=1)
        return jnp.where(wide, following, damping), jnp.any(wide), 2 * following

    none: Float[Array, " variables"] = jnp.zeros_like(frozen.noise)
    start = none, jnp.asarray(True), jnp.asarray(2.0**-_DOUBLINGS, none.dtype)
    return damped(model, jax.lax.while_loop(lambda s: s[1] & (s[2] < 1), tighten, start)[0])


def _in_loop(parents: Int[Array, "variables slots"]) -> Bool[Array, "variables slots"]:
    """The links whose child is an ancestor of their parent, or is that parent."""
    children = jnp.arange(len(parents), dtype=jnp.int32)[:, None]

    def widen(_: Array, ancestors: Array) -> Array:
        return ancestors | jnp.any(ancestors[parents] & (parents >= 0)[..., None], axis=1)

    ancestors = jax.lax.fori_loop(0, len(parents), widen, children == children.T)
    return (parents >= 0) & ancestors[parents, children]
