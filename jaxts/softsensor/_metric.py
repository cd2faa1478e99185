"""How far apart two rows are for the default sensor's Gaussian process."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float

from jaxts._core import masked_mean, spread_rows
from jaxts.softsensor._lags import Features, Sample

# The kernel's width in standard deviations, if one feature had all the relevance.
_SMOOTH_WIDTH, _SHARP_WIDTH = 1.2, 0.5
_STRETCHES, _HALF_ROWS = 8, 192
_NOISE = 0.05
# Held-out errors are noisy, and the smooth metric extrapolates better.
_CLEAR_GAIN = 0.8


def choose_metric(
    sample: Sample, relevance: Features, present: Bool[Array, " features"]
) -> Features:
    """What each feature is multiplied by to give a point.

    That is a smooth kernel on all the lags, unless a sharp one on the `present` inputs alone is
    clearly better on held-out stretches of the sample.
    """
    now = jnp.where(present, jnp.sqrt(relevance), 0)
    now /= jnp.maximum(jnp.sum(now), 1e-30)
    metrics = jnp.stack([jnp.sqrt(relevance) / _SMOOTH_WIDTH, jnp.sqrt(now) / _SHARP_WIDTH])
    smooth, sharp = _held_out_errors(sample, relevance, metrics)
    return jnp.where(sharp < _CLEAR_GAIN * smooth, metrics[1], metrics[0])


def _held_out_errors(
    sample: Sample, relevance: Features, metrics: Float[Array, "trials features"]
) -> Float[Array, " trials"]:
    """The mean absolute error, on every other stretch, of a linear part plus a process."""
    index = jnp.arange(len(sample.y), dtype=jnp.int32)
    count = jnp.maximum(jnp.sum(sample.filled, dtype=jnp.int32), 1)
    held_out = index * _STRETCHES // count % 2 == 1
    halves = jnp.stack([~held_out, held_out]) & sample.filled[None]
    rows, (trains, tests) = jax.vmap(lambda half: spread_rows(half, _HALF_ROWS))(halves)
    x, (y, wanted), size = sample.features[rows.ravel()], sample.y[rows], len(trains)
    linear = 1 + (x * relevance[None]) @ x[:size].T

    def error(metric: Features) -> Array:
        points = x * metric[None]
        halved = jnp.sum(points**2, axis=1) / 2
        curved = jnp.exp(points @ points[:size].T - halved[:, None] - halved[None, :size])
        own, across = jnp.split(jnp.where(trains[None], linear + curved, 0), 2)
        own = jnp.where(trains[:, None], own, 0) + _NOISE * jnp.eye(size, dtype=y.dtype)
        return masked_mean(jnp.abs(across @ cho_solve(cho_factor(own), y) - wanted), tests)

    return jax.lax.map(error, metrics)
