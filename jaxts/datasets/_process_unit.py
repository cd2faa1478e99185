"""A made-up refinery unit whose tags drive each other after long delays."""

import dataclasses
import functools

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts import dbn
from jaxts._core import Scaling

# The usual level, one standard deviation, and how much of the last minute's value is kept.
_TAGS = {
    "Feed Rate": (165.0, 4.0, 0.9),
    "Fuel Gas Pressure": (2.4, 0.1, 0.85),
    "Reactor Temperature": (521.0, 2.5, 0.5),
    "Reboiler Temperature": (188.0, 1.5, 0.5),
    "Reflux Flow": (62.0, 2.0, 0.85),
    "Top Temperature": (124.0, 1.8, 0.5),
    "Tail Gas Flow": (14.0, 0.9, 0.5),
    "Ambient Temperature": (17.0, 3.0, 0.995),
}
_EFFECTS = {
    ("Fuel Gas Pressure", "Reactor Temperature", 21): 0.6,
    ("Feed Rate", "Reboiler Temperature", 12): -0.6,
    ("Reactor Temperature", "Top Temperature", 34): 0.35,
    ("Reflux Flow", "Top Temperature", 5): -0.5,
    ("Top Temperature", "Tail Gas Flow", 7): 0.35,
    ("Feed Rate", "Tail Gas Flow", 54): 0.5,
}


class ProcessUnit(eqx.Module):
    """Readings once a minute, their tags' names, and the true (parent, child, lag) between tags."""

    values: Float[Array, "length tags"]
    names: tuple[str, ...] = eqx.field(static=True)
    links: tuple[tuple[str, str, int], ...] = eqx.field(static=True)


def process_unit(key: PRNGKeyArray, length: int) -> ProcessUnit:
    """Eight linearly linked tags in engineering units, with delays of 5 to 54 minutes.

    The ambient temperature drifts and affects nothing. It is fitted to no real plant.
    """
    network = _network(jax.dtypes.canonicalize_dtype(float))
    return ProcessUnit(dbn.simulate(key, network, length).values, tuple(_TAGS), tuple(_EFFECTS))


@functools.cache
def _network(dtype: np.dtype) -> dbn.GaussianNetwork:
    memory = {(tag, tag, 1): kept for tag, (*_, kept) in _TAGS.items()}
    levels, spreads, _ = np.array(list(_TAGS.values()), dtype).T
    with jax.ensure_compile_time_eval():
        network = dbn.from_coefficients(memory | _EFFECTS, dict.fromkeys(_TAGS, 1.0))
        return dataclasses.replace(network, scaling=Scaling(*jax.device_put((levels, spreads))))
