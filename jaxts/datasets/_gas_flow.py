"""A simulated flow of blast furnace gas."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import compiled
from jaxts.datasets._lengths import simulated_rows

# Flows are in km³/h and times in minutes.
_BASE_FLOW = 480.0
_STOVE_FLOWS = (85.0, 100.0, 92.0)
_CHANGEOVER_EVERY = 40.0
_CHANGEOVER_LASTS = 12.0
_TIMING_JITTER = 0.25
_VALVE_LAG = 2.0
_DRIFT_STD = 15.0
_DRIFT_MEMORY = 90.0
_SENSOR_STD = 5.0
_TRANSIENT = 300


def gas_flow(key: PRNGKeyArray, length: int) -> Float[Array, " length"]:
    """A **simulated** one-minute flow of blast furnace gas into a network, in km³/h.

    flow = 480 + slow drift + gas released by a stove + sensor noise

    Three hot-blast stoves burn part of the furnace's gas. About every 40 minutes, give or take
    1.6, the next one changes over and burns none for 12 minutes, so the flow swings up by about
    90 and back through a lag of 2 minutes. The numbers are plausible, and fitted to no real plant.
    The cost is linear in `length`.
    """
    return simulated_rows(_simulate, key, length=length)


@compiled
def _simulate(key: PRNGKeyArray, *, length: int) -> Float[Array, " length"]:
    clock_key, noise_key = jax.random.split(key)
    stove_flows = jnp.array(_STOVE_FLOWS)
    cycle = len(_STOVE_FLOWS) * _CHANGEOVER_EVERY
    persistence = math.exp(-1 / _DRIFT_MEMORY)

    def minute(state: tuple[Array, ...], noise: Array) -> tuple[tuple[Array, ...], Array]:
        clock, released, drift = state
        clock = (clock + 1 + _TIMING_JITTER * noise[0]) % cycle
        stove, since_changeover = jnp.divmod(clock, _CHANGEOVER_EVERY)
        idle = jnp.where(since_changeover < _CHANGEOVER_LASTS, stove_flows[stove.astype(int)], 0)
        released = idle + math.exp(-1 / _VALVE_LAG) * (released - idle)
        drift = persistence * drift + _DRIFT_STD * math.sqrt(1 - persistence**2) * noise[1]
        return (clock, released, drift), _BASE_FLOW + drift + released + _SENSOR_STD * noise[2]

    start = (jax.random.uniform(clock_key, maxval=cycle), jnp.zeros(()), jnp.zeros(()))
    _, flow = jax.lax.scan(minute, start, jax.random.normal(noise_key, (_TRANSIENT + length, 3)))
    return flow[_TRANSIENT:]
