"""Following a process whose level has left the training data's.

Both networks forecast the history less an offset, which is then added back. Otherwise a drifted
plant would be pulled towards a training mean that no longer applies.
"""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

from jaxts._core import Gaussian, masked_mean
from jaxts.kdbn._cells import past_blocks, within_memory
from jaxts.kdbn._linear import LinearNetwork, filter_history

LEVEL_DECAY = 0.92
# Older rows have weights under 1e-7.
_LEVEL_ROWS = 196
# In standard deviations of the training data's level.
_FAMILIAR_LEVELS = 2.0
# An offset of this many standard errors is as likely to be real as not.
_EVEN_ODDS = 3.0
_PRIOR_PRECISION = 1e-3
# A level that gains less than this share over a block is a random walk's, but for rounding.
_LEAST_GROWTH = 1e-3


class Drift(NamedTuple):
    level: Float[Array, " channels"]
    """The recent mean."""
    likely: Float[Array, " channels"]
    """The offset that best explains the history, times the chance that there is one."""
    variance: Float[Array, " channels"]
    """The uncertainty of `likely`."""
    applied: Float[Array, " channels"]
    """The linear network's offset. Short of a likely one, it keeps the level familiar."""
    growth_variance: Float[Array, ""]
    """What an uncertain rate of growth adds to the series' variance over a closing outage."""


def filter_with_drift(
    network: LinearNetwork, past: Float[Array, "rows channels"]
) -> tuple[Gaussian, Float[Array, " cells"], Drift]:
    """`filter_history` on the history less its drift, which is estimated on the way."""
    channels = past.shape[1]
    order = len(network.transition) // channels
    blocks = past_blocks(past, order)
    relevant = within_memory(blocks, order)
    level = _level(jnp.where(relevant[:, None], blocks, jnp.nan).reshape(-1, channels))
    guess = unfamiliar_part(network, level)

    def run(offset: Array) -> tuple[tuple[Array, Array], tuple[Array, Array]]:
        belief, errors = filter_history(network, blocks - jnp.tile(offset, order)[None], relevant)
        seen = ~jnp.isnan(errors.ravel())
        return (belief.mean, jnp.where(seen, errors.ravel(), 0)), (belief.root, seen)

    # The filter is linear in the offset, so one pass with derivatives covers every offset.
    (mean, errors), (mean_slope, error_slope), (root, seen) = jax.vmap(
        lambda direction: jax.jvp(run, (guess,), (direction,), has_aux=True),
        out_axes=(None, 1, None),
    )(jnp.eye(channels, dtype=past.dtype))
    step, variance = _least_squares(errors, error_slope, seen)
    best = guess + step
    chance = jax.nn.sigmoid((best**2 / variance - _EVEN_ODDS**2) / 2)
    step *= chance
    drift = Drift(
        level=level,
        likely=chance * best,
        variance=chance * (variance + (1 - chance) * best**2),
        applied=guess + step,
        # Under growth an offset acts as a change of rate, which compounds until the next value.
        growth_variance=(_grows(network, channels) * variance * (1 + mean_slope[-1]) ** 2)[-1],
    )
    errors = jnp.where(seen, jnp.add(errors, error_slope @ step), jnp.nan)
    return Gaussian(mean + mean_slope @ step, root), errors, drift


def _least_squares(
    errors: Float[Array, " cells"],
    slope: Float[Array, "cells channels"],
    seen: Bool[Array, " cells"],
) -> tuple[Float[Array, " channels"], Float[Array, " channels"]]:
    """The step that minimises the errors, and its variance, which grows if they stay large."""
    identity = jnp.eye(slope.shape[1], dtype=slope.dtype)
    precision = slope.T @ slope
    precision += identity * (_PRIOR_PRECISION + 1e-5 * precision)
    covariance = cho_solve((jnp.linalg.cholesky(precision), True), identity)
    step = -covariance @ (errors @ slope)
    excess = jnp.maximum(masked_mean((errors + slope @ step) ** 2, seen), 1)
    return step, excess * jnp.diag(covariance)


def unfamiliar_part(
    network: LinearNetwork, level: Float[Array, " channels"]
) -> Float[Array, " channels"]:
    """How far each channel's level lies beyond those that were common in training.

    No level is unfamiliar to a channel that grows by compounding, as nothing pulls it back.
    """
    channels, size = len(level), len(network.start.mean)
    weights = recency(size // channels, LEVEL_DECAY, level.dtype)
    weights /= jnp.sum(weights)
    centre = weights @ network.start.mean.reshape(-1, channels)
    root = jnp.tensordot(weights, network.start.root.reshape(-1, channels, size), 1)
    reach = _FAMILIAR_LEVELS * jnp.linalg.norm(root, axis=1)
    return (1 - _grows(network, channels)) * (
        level - jnp.clip(level, centre - reach, centre + reach)
    )


def _grows(network: LinearNetwork, channels: int) -> Float[Array, " channels"]:
    """1 for a channel whose own level feeds its growth, and 0 for any other."""
    gain = jnp.diag(network.transition[-channels:].reshape(channels, -1, channels).sum(axis=1))
    return jnp.clip((gain - 1) / _LEAST_GROWTH - 1, 0, 1)


def recency(length: int, decay: float, dtype: jnp.dtype) -> Float[Array, " length"]:
    """Weights that rise geometrically to 1."""
    return jnp.exp(jnp.arange(length - 1, -1, -1, dtype=dtype) * math.log(decay))


def _level(table: Float[Array, "rows channels"]) -> Float[Array, " channels"]:
    """An exponentially weighted mean that ends at each channel's last observation."""
    span, rows = min(len(table), _LEVEL_ROWS), jnp.arange(len(table), dtype=jnp.int32)

    def of_channel(values: Array) -> Array:
        last = jnp.max(jnp.where(jnp.isnan(values), 0, rows))
        start = jnp.maximum(last + 1 - span, 0)
        values = jax.lax.dynamic_slice_in_dim(values, start, span)
        age = jnp.abs(last - start - rows[:span]).astype(table.dtype)
        weights = jnp.where(jnp.isnan(values), 0, jnp.exp(age * math.log(LEVEL_DECAY)))
        return weights @ jnp.where(jnp.isnan(values), 0, values) / jnp.maximum(jnp.sum(weights), 1)

    return jax.vmap(of_channel, 1)(table)
