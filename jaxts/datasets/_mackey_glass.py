"""The Mackey-Glass delay equation."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import as_count, as_number, compiled
from jaxts.datasets._lengths import simulated_rows

_GAIN = 0.2
_DECAY = 0.1
_STEPS_PER_SAMPLE = 4

Stretch = Float[Array, " points"]


def mackey_glass(
    key: PRNGKeyArray,
    length: int,
    noise_variance: Any = 0.001,
    *,
    delay: int = 17,
    transient: int = 500,
) -> Float[Array, " length"]:
    """A chaotic series, sampled at unit steps, plus white Gaussian noise.

    dx/dt = 0.2 x(t - delay) / (1 + x(t - delay)¹⁰) - 0.1 x(t)

    The past is a constant that `key` draws, and the first `transient` samples are dropped. One key
    gives the same path at any `noise_variance`, so 0 recovers the truth behind a noisy series.
    The integration is of fourth order, in quarter steps, and its cost is linear in `length`.
    """
    return simulated_rows(
        _simulate,
        key,
        as_number(noise_variance, "noise_variance", low=0),
        length=length,
        delay=as_count(delay, "delay"),
        transient=as_count(transient, "transient", minimum=0),
    )


@compiled
def _simulate(
    key: PRNGKeyArray, variance: Float[Array, ""], *, length: int, delay: int, transient: int
) -> Float[Array, " length"]:
    start_key, noise_key = jax.random.split(key)
    # The range leaves out the equilibrium at 1, from which the path would escape only slowly.
    start = jax.random.uniform(start_key, (), variance.dtype, 0.3, 0.9)
    past = jnp.full(delay * _STEPS_PER_SAMPLE + 1, start)
    stretches = -(-(transient + length) // delay)
    _, samples = jax.lax.scan(_advance_one_delay, (past, jnp.zeros_like(past)), length=stretches)
    noise = jax.random.normal(noise_key, (length,), variance.dtype)
    return samples.ravel()[transient : transient + length] + jnp.sqrt(variance) * noise


def _advance_one_delay(
    past: tuple[Stretch, Stretch], _: None
) -> tuple[tuple[Stretch, Stretch], Float[Array, " delay"]]:
    """Over one delay the feedback is known, so the equation is linear: decay plus an integral."""
    values, slopes = past
    step = 1 / _STEPS_PER_SAMPLE
    decay = math.exp(-_DECAY * step)
    # Cubic Hermite midpoints keep Simpson's rule at fourth order.
    midpoints = (values[:-1] + values[1:]) / 2 + step * (slopes[:-1] - slopes[1:]) / 8
    ends, middle = _feedback(values), _feedback(midpoints)
    inflow = step / 6 * (decay * ends[:-1] + 4 * math.sqrt(decay) * middle + ends[1:])
    last, earlier = jax.lax.scan(lambda x, added: (decay * x + added, x), values[-1], inflow)
    path = jnp.append(earlier, last)
    return (path, ends - _DECAY * path), earlier[::_STEPS_PER_SAMPLE]


def _feedback(delayed: Array) -> Array:
    return _GAIN * delayed / (1 + delayed**10)
