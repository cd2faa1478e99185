"""An autoregressive series whose noise depends on its level."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import as_number, compiled
from jaxts.datasets._lengths import simulated_rows

_PERSISTENCE = 0.9
_TRANSIENT = 200


def level_dependent_noise(
    key: PRNGKeyArray, length: int, ratio: Any = 5.0
) -> Float[Array, " length"]:
    """A stationary AR(1) series that is `ratio` times as noisy at high levels as at low ones.

    x[t] = 0.9 x[t - 1] + ratio^(tanh(x[t - 1]) / 2) e[t], with e standard normal

    A `ratio` of 1 gives constant noise. Use it to check that intervals follow the noise. The cost
    is linear in `length`.
    """
    return simulated_rows(_simulate, key, as_number(ratio, "ratio"), length=length)


@compiled
def _simulate(
    key: PRNGKeyArray, ratio: Float[Array, ""], *, length: int
) -> Float[Array, " length"]:
    def step(level: Array, noise: Array) -> tuple[Array, Array]:
        return _PERSISTENCE * level + ratio ** (jnp.tanh(level) / 2) * noise, level

    noise = jax.random.normal(key, (_TRANSIENT + length,), ratio.dtype)
    _, series = jax.lax.scan(step, jnp.zeros((), ratio.dtype), noise)
    return series[_TRANSIENT:]
