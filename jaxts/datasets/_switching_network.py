"""Attributes from a Gaussian forest whose parameters switch with a Markov class."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxts._core import as_count, as_number, compiled, take_rows
from jaxts.datasets._lengths import standard_length

_TRANSIENT = 50
_MAX_ATTRIBUTES, _MAX_CLASSES = 512, 64


class SwitchingNetwork(NamedTuple):
    """A simulated series, with the truth behind it."""

    x: Float[Array, "length attributes"]
    labels: Int[Array, " length"]
    probabilities: Float[Array, "length classes"]
    """The true model's P(labels[t] | labels[t - 1], x[t], x[t - 1]), which nothing can beat."""
    arcs: Bool[Array, "attributes attributes 2"]
    """Indexed by parent, child and lag."""


def switching_network(
    key: PRNGKeyArray,
    length: int,
    num_attributes: int = 6,
    num_classes: int = 2,
    *,
    stay: Any = 0.8,
    separation: Any = 0.5,
) -> SwitchingNetwork:
    """Simulate a random network of the kind that `fmdbn` learns.

    x[t, i] = m[c, i] + a[c, i] x[t - 1, i] + b[c, i] (another attribute) + s[c, i] noise

    The class c stays as it is with probability `stay`. Most attributes have their own lag, and most
    have another parent, current or delayed. `separation` is the standard deviation of the classes'
    intercepts, beside noise of about 1. The cost is O(length classes attributes²).
    """
    length = as_count(length, "length")
    stay = as_number(stay, "stay", None, low=0, high=1)
    *series, arcs = _simulate(
        key,
        stay,
        as_number(separation, "separation", stay.dtype),
        length=standard_length(length, (key, stay, separation)),
        attributes=as_count(num_attributes, "num_attributes", maximum=_MAX_ATTRIBUTES),
        classes=as_count(num_classes, "num_classes", 2, _MAX_CLASSES),
    )
    return SwitchingNetwork(*take_rows(series, slice(length)), arcs=arcs)


@compiled
def _simulate(
    key: PRNGKeyArray,
    stay: Float[Array, ""],
    separation: Float[Array, ""],
    *,
    length: int,
    attributes: int,
    classes: int,
) -> SwitchingNetwork:
    keys, dtype, rows = jax.random.split(key, 4), stay.dtype, _TRANSIENT + length
    index, identity = jnp.arange(attributes), jnp.eye(attributes, dtype=dtype)
    own, kind, choice, sign = jax.random.uniform(keys[0], (4, attributes), dtype)
    # An earlier attribute as the other parent rules out cycles, and keeps the process stable.
    parent = (choice * index.astype(dtype)).astype(index.dtype)
    other = (index[None] == parent[:, None]) & (index > 0)[:, None]
    current: Array = other & (kind < 0.6)[:, None]
    mixed: Array = other & (kind > 0.75)[:, None]
    lagged: Array = (identity > 0) & (own < 0.75)[:, None]

    mean, memory, strength, spread = jax.random.uniform(
        keys[1], (4, classes, attributes), dtype, -1
    )
    mean, spread = 3**0.5 * separation * mean, 1 + 0.25 * spread
    slope: Array = (jnp.sign(sign - 0.5)[None] * (0.7 + 0.2 * strength))[..., None]
    whitening = identity[None] - jnp.where(current[None], slope, 0)
    own_slope: Array = 0.5 + 0.2 * memory[..., None]
    delayed = jnp.where(lagged[None], own_slope, jnp.where(mixed[None], slope, 0))
    mixing = jnp.linalg.inv(whitening)

    transition = jnp.where(jnp.eye(classes, dtype=bool), stay, (1 - stay) / (classes - 1))

    def step(carry: tuple[Array, Array], draws: tuple[Array, Array]) -> tuple[tuple, tuple]:
        (previous, before), (chance, noise) = carry, draws
        label = jnp.sum(chance > jnp.cumsum(transition[previous])[:-1], dtype=jnp.int32)
        expected = mean + delayed @ before
        x = mixing[label] @ (expected[label] + spread[label] * noise)
        density = -jnp.sum(((whitening @ x - expected) / spread) ** 2 / 2 + jnp.log(spread), axis=1)
        return (label, x), (x, label, jax.nn.softmax(jnp.log(transition[previous]) + density))

    chances = jax.random.uniform(keys[2], (rows,), dtype)
    noise = jax.random.normal(keys[3], (rows, attributes), dtype)
    _, series = jax.lax.scan(step, (jnp.int32(0), jnp.zeros(attributes, dtype)), (chances, noise))
    x, labels, probabilities = (array[_TRANSIENT:] for array in series)
    return SwitchingNetwork(
        x, labels, probabilities, jnp.stack([current.T, (lagged | mixed).T], -1)
    )
