"""A network with linear nodes. Inference in it is an exact Kalman filter, a block at a time."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxts._core import Gaussian, compute_if, condition, storable
from jaxts.kdbn._cells import banded, per_cell
from jaxts.kdbn._smoothing import Link, no_link, smooth


@storable("kdbn.LinearNetwork")
class LinearNetwork(eqx.Module):
    """Next block = transition @ this block + a draw from `step`."""

    transition: Float[Array, "size size"]
    step: Gaussian
    start: Gaussian
    """The block before the first observation."""

    def advance(self, belief: Gaussian) -> Gaussian:
        """The next block. The first columns of its root are the noise of `belief`."""
        return Gaussian(
            self.transition @ belief.mean + self.step.mean,
            jnp.hstack([self.transition @ belief.root, self.step.root]),
        )


def from_nodes(
    coefficients: Float[Array, "channels size"],
    intercept: Float[Array, " channels"],
    noise_std: Float[Array, " channels"],
    start: Gaussian,
) -> LinearNetwork:
    """Unroll one regression per channel, each on the cells before it, over a block."""
    size = coefficients.shape[1]
    on_previous, on_current = jnp.split(banded(per_cell(coefficients, size)), 2, axis=1)
    identity = jnp.eye(size, dtype=coefficients.dtype)
    response = solve_triangular(identity - on_current, identity, lower=True)
    step = Gaussian(
        response @ per_cell(intercept, size), response * per_cell(noise_std, size)[None]
    )
    return LinearNetwork(response @ on_previous, step, start)


def filter_history(
    network: LinearNetwork, blocks: Float[Array, "blocks size"], relevant: Bool[Array, " blocks"]
) -> tuple[Gaussian, Float[Array, "blocks size"]]:
    """The belief about the last block, and each observed cell's standardised one-step error."""

    def step(belief: Gaussian, inputs: tuple[Array, Array]) -> tuple[Gaussian, Array]:
        block, needed = inputs
        skipped = belief, jnp.full_like(block, jnp.nan)
        return compute_if(needed, lambda: condition(network.advance(belief), block)[:2], skipped)

    return jax.lax.scan(step, network.start, (blocks, relevant & _has_begun(blocks)))


def predict(
    network: LinearNetwork, belief: Gaussian, future: Float[Array, "blocks size"], any_known: bool
) -> tuple[Float[Array, " cells"], Float[Array, " cells"]]:
    """The mean and variance of the cells that follow, given those of `future` that are known."""

    def step(belief: Gaussian, block: Array) -> tuple[Gaussian, tuple[Array, Array]]:
        ahead = network.advance(belief)
        if any_known:
            ahead = condition(ahead, block).posterior
        return ahead if any_known else ahead.compact(), (ahead.mean, ahead.variance)

    mean, variance = jax.lax.scan(step, belief, future)[1]
    return mean.ravel(), variance.ravel()


def mean_path(network: LinearNetwork, block: Float[Array, " size"], blocks: int) -> Array:
    """The expected cells of the `blocks` blocks after a complete one."""

    def step(block: Array, _: None) -> tuple[Array, Array]:
        ahead = network.transition @ block + network.step.mean
        return ahead, ahead

    return jax.lax.scan(step, block, length=blocks)[1].ravel()


def sample_errors(
    key: Array,
    network: LinearNetwork,
    belief: Gaussian,
    future: Float[Array, "blocks size"],
    num_samples: int,
) -> Float[Array, "cells samples"]:
    """Joint draws of the deviations from the mean that `predict` gives."""
    noise = jax.random.normal(key, (len(future) + 1, future.shape[1], num_samples), future.dtype)

    def step(state: tuple[Gaussian, Array], inputs: tuple[Array, Array]) -> tuple:
        (belief, drawn), (block, fresh) = state, inputs
        update = condition(network.advance(belief), block)
        drawn = update.gain.T @ jnp.vstack([drawn, fresh])
        return (update.posterior, drawn), update.posterior.root @ drawn

    return jax.lax.scan(step, (belief, noise[0]), (future, noise[1:]))[1].reshape(-1, num_samples)


def smooth_history(
    network: LinearNetwork, blocks: Float[Array, "blocks size"]
) -> tuple[Float[Array, " cells"], Float[Array, " cells"], Float[Array, " cells"]]:
    """Every cell's mean and variance given all the others, and its one-step error."""
    size = blocks.shape[1]

    def step(belief: Gaussian, inputs: tuple[Array, Array]) -> tuple:
        block, begun = inputs

        def absorb() -> tuple:
            update = condition(network.advance(belief), block)
            rest = update.rest[:size]
            link = Link(update.shift[:size], update.gain[:size], rest @ rest.T)
            return update.posterior, link, update.innovations

        result = compute_if(begun, absorb, (belief, no_link(belief), block))
        return result[0], result

    beliefs, links, errors = jax.lax.scan(step, network.start, (blocks, _has_begun(blocks)))[1]
    mean, variance = smooth(beliefs, links)
    return mean.ravel(), variance.ravel(), errors.ravel()


def _has_begun(blocks: Float[Array, "blocks size"]) -> Bool[Array, " blocks"]:
    return jnp.cumsum(jnp.any(~jnp.isnan(blocks), axis=1)) > 0
