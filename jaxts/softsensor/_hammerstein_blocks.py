"""Reading the static map and the linear dynamics out of a Hammerstein model."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts._core import Scaling, compiled, masked_mean
from jaxts.softsensor._hammerstein_learner import Hammerstein
from jaxts.softsensor._hammerstein_model import eliminate
from jaxts.softsensor._nodes import KeyNodes, Scalar
from jaxts.softsensor._reading import at_rows, learner_of
from jaxts.softsensor._sensor import Sensor

# Below these shares of |b|, b₀ cannot set the scale and Σ b cannot set the offset.
_LEAST_LEAD, _LEAST_GAIN = 0.1, 0.02
_ROWS_AT_ONCE = 64


class LinearPart(NamedTuple):
    """The coefficients of y(t - 1), y(t - 2), … and those of f(u(t)), f(u(t - 1)), …."""

    a: Float[Array, " output_lags"]
    b: Float[Array, " input_lags+1"]


def linear_part(model: Sensor) -> LinearPart:
    """The dynamics that `fit_hammerstein` has found, as `a` and `b`.

    Only the products of b and f are determined, so b₀ is 1. If b₀ is under a tenth of |b|, as
    with dead time, b has unit length instead, and its largest entry is positive.
    """
    learner = learner_of(model, Hammerstein, "fit_hammerstein")
    return _linear_part(learner.nodes, lags=learner.lags)


def static_map(model: Sensor, x: Any) -> Float[Array, " rows"]:
    """The f of `fit_hammerstein` at each row of `x`, on the scale that `linear_part` fixes.

    If b sums to 0, no offset in f can reach the output, and f is given a mean of 0.
    """
    learner = learner_of(model, Hammerstein, "fit_hammerstein")
    return at_rows(_static_map, model, x, learner, model.target)


@compiled
def _linear_part(nodes: KeyNodes, *, lags: int) -> LinearPart:
    return LinearPart(*_separate(nodes, lags, level=0)[:2])


def _static_map(x: Float[Array, "rows inputs"], learner: Hammerstein, target: Scaling) -> Array:
    blocks = _separate(learner.nodes, learner.lags, target.offset / target.scale)
    mapped = _expansion(learner.kernel.located(x), learner.nodes, blocks.weights)
    return target.scale * (blocks.offset + jnp.sum(mapped, axis=1))


def _expansion(
    located: Float[Array, "rows inputs+1"], nodes: KeyNodes, weights: Float[Array, "nodes lags"]
) -> Float[Array, "rows lags"]:
    """For each lag, the weighted sum of the kernel between a row and the nodes' inputs."""
    # With the nodes last, the long axis is the one that vectorises.
    inputs, weights = nodes.points.reshape(*weights.shape, -1).T, weights.T
    centring = jnp.sum(weights * inputs[-1], axis=1)

    def at(u: Array) -> Array:
        squares = jnp.sum((inputs[:-1] - u[:-1, None, None]) ** 2, axis=0)
        return jnp.sum(weights * jnp.exp(-squares / 2), axis=1) - u[-1] * centring

    return jax.lax.map(at, located, batch_size=_ROWS_AT_ONCE)


class _Blocks(NamedTuple):
    """a, b, and f(u) = offset + Σ weights[node, lag] kernel(u, the node's input at that lag)."""

    a: Float[Array, " output_lags"]
    b: Float[Array, " lags"]
    weights: Float[Array, "nodes lags"]
    offset: Scalar


def _separate(nodes: KeyNodes, lags: int, level: Any) -> _Blocks:
    """The best bⱼ f for the gⱼ at the nodes' inputs, for an output measured from `-level`."""
    fit = eliminate(nodes)
    alpha, a = fit.residual @ nodes.root, fit.coefficients[:-1]
    inputs = nodes.points.reshape(len(alpha), lags, -1)[:, 0]
    g = _expansion(inputs, nodes, jnp.repeat(alpha[:, None], lags, axis=1))
    means = masked_mean(g, nodes.active[:, None])
    g = nodes.active.astype(g.dtype)[:, None] * (g - means[None])
    unit = jnp.linalg.eigh(g.T @ g)[1][:, -1]
    largest = unit[jnp.argmax(jnp.abs(unit))]
    scale = jnp.where(jnp.abs(unit[0]) > _LEAST_LEAD, unit[0], jnp.sign(largest))
    constant = fit.coefficients[-1] + jnp.sum(means) + level * (1 - jnp.sum(a))
    has_gain = jnp.abs(jnp.sum(unit)) > _LEAST_GAIN
    offset = jnp.where(has_gain, constant / jnp.where(has_gain, jnp.sum(unit), 1), 0) - unit @ means
    return _Blocks(a, unit / scale, scale * alpha[:, None] * unit[None], scale * offset)
