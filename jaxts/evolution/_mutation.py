"""Changing genes at random. Each operator maps (key, members) to members.

A random number costs more than most uses of a gene, so at low rates these operators draw the
positions to change, instead of one number for every gene.
"""

import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float, Integer, PRNGKeyArray

from jaxts._core import Values, as_floats, as_positive, as_probability, is_traced
from jaxts.evolution._population import Members

Mutation = Callable[[PRNGKeyArray, Members], Members]

# The most values among which a float32 draw chooses evenly.
_MAX_CHOICES = 2**20


class _Rate(eqx.Module):
    """The chance that a number mutates, and a static bound on it that fixes shapes."""

    value: Values
    bound: float = eqx.field(static=True)

    def __init__(self, rate: Any) -> None:
        self.value = as_probability(rate, "rate")
        if self.value.ndim:
            raise ValueError(f"`rate` must be one number, but has shape {self.value.shape}.")
        # Rounding up lets nearby rates share a compilation.
        exponent = 0 if is_traced(self.value) else math.frexp(float(self.value))[1]
        self.bound = min(2.0**exponent, 1.0)

    def apply(self, key: PRNGKeyArray, members: Array, change: Callable[..., Array]) -> Array:
        """Replace chosen numbers by `change(old, uniform draws, pick)`.

        `pick` takes a setting with one entry per number of a member to the chosen numbers.
        """
        if not eqx.is_array(members):
            raise ValueError(
                f"This mutation needs the members as one array, not a {type(members).__name__}. "
                "For a pytree, pass a `mutation` of your own that calls it on each array."
            )
        flat = jnp.reshape(members, (len(members), -1))
        size, length = flat.shape
        rate = jnp.asarray(self.value, jnp.float32)
        slots = math.ceil(self.bound * length) + 1

        def spread(setting: Values) -> Array:
            return jnp.broadcast_to(setting, members.shape[1:]).reshape(length)

        if 3 * slots > length or length > _MAX_CHOICES:
            chance, draw = jax.random.uniform(key, (2, size, length), jnp.float32)
            changed = change(flat, draw, lambda setting: spread(setting)[None])
            return jnp.where(chance < rate, changed, flat).reshape(members.shape)

        # A slot falls past the end, and is dropped, so often that each number mutates at `rate`.
        reach = -1 / jnp.expm1(jnp.log1p(-jnp.maximum(rate, 1e-30)) / slots)
        place, draw = jax.random.uniform(key, (2, size, slots), jnp.float32)
        place = jnp.where(rate > 0, jnp.minimum(place * reach, length), length).astype(jnp.int32)
        member = jnp.arange(size, dtype=jnp.int32)[:, None]
        changed = change(flat[member, place], draw, lambda setting: spread(setting)[place])
        return flat.at[member, place].set(changed, mode="drop").reshape(members.shape)


class BitMutation(eqx.Module):
    """Flips each bit, a boolean or an integer 0 or 1, with probability `rate`."""

    rate: _Rate

    def __init__(self, rate: Any) -> None:
        self.rate = _Rate(rate)

    def __call__(
        self, key: PRNGKeyArray, members: Bool[Array, "size *genes"] | Integer[Array, "size *genes"]
    ) -> Array:
        return self.rate.apply(key, members, lambda old, *_: (old == 0).astype(old.dtype))


class IntegerMutation(eqx.Module):
    """Changes each integer with probability `rate`, within `low` to `high` inclusive.

    A new value is drawn evenly, which suits labels. With `local`, the old value takes a step up or
    down whose logarithm is even from 1 to the whole range, which suits quantities: it is what
    flipping one bit of a binary code does. The bounds broadcast against one member.
    """

    rate: _Rate
    low: Values
    high: Values
    local: bool = eqx.field(static=True)

    def __init__(self, rate: Any, low: Any, high: Any, *, local: bool = False) -> None:
        self.rate, self.local = _Rate(rate), local
        bounds = _as_bounds(low, high)
        if not is_traced(bounds):
            if not all(np.all((np.abs(b) < 2**30) & (b == np.round(b))) for b in bounds):
                raise ValueError("`low` and `high` must be whole numbers below 2**30 in size.")
            if np.any(bounds[1] - bounds[0] >= _MAX_CHOICES):
                raise ValueError(f"`low` to `high` may span at most {_MAX_CHOICES} values.")
        self.low, self.high = (bound.astype(np.int32) for bound in bounds)

    def __call__(self, key: PRNGKeyArray, members: Integer[Array, "size *genes"]) -> Array:
        def change(old: Array, draw: Array, pick: Callable[[Values], Array]) -> Array:
            low, high = pick(self.low), pick(self.high)
            choices = (high - low + 1).astype(draw.dtype)
            if self.local:
                signed = 2 * draw - 1
                jump = jnp.copysign(jnp.exp(jnp.abs(signed) * jnp.log(choices)), signed)
                new = old.astype(jnp.int32) + jump.astype(jnp.int32)
            else:
                new = low + (draw * choices).astype(jnp.int32)
            return jnp.clip(new, low, high).astype(old.dtype)

        return self.rate.apply(key, members, change)


class GaussianMutation(eqx.Module):
    """Adds normal noise of deviation `scale` to each number with probability `rate`.

    Results are clipped to `low` and `high`. These and `scale` broadcast against one member.
    """

    rate: _Rate
    scale: Values
    low: Values
    high: Values

    def __init__(self, rate: Any, scale: Any, low: Any = -math.inf, high: Any = math.inf) -> None:
        self.rate, self.scale = _Rate(rate), as_positive(scale, "scale")
        self.low, self.high = (b.astype(self.scale.dtype) for b in _as_bounds(low, high))

    def __call__(self, key: PRNGKeyArray, members: Float[Array, "size *genes"]) -> Array:
        def change(old: Array, draw: Array, pick: Callable[[Values], Array]) -> Array:
            if not jnp.issubdtype(old.dtype, jnp.floating):
                raise ValueError(
                    f"`GaussianMutation` needs floats, but the members are {old.dtype}."
                )
            scale, low, high = (
                pick(s).astype(old.dtype) for s in (self.scale, self.low, self.high)
            )
            # Half a step centres the draws and keeps them off zero, whose quantile is infinite.
            noise = ndtri(draw + 2**-24).astype(old.dtype)
            return jnp.clip(old + scale * noise, low, high)

        return self.rate.apply(key, members, change)


def _as_bounds(low: Any, high: Any) -> tuple[Values, Values]:
    bounds = as_floats(low, "low"), as_floats(high, "high")
    if not is_traced(bounds) and not np.all(bounds[0] <= bounds[1]):
        raise ValueError(f"`low` must not exceed `high`, but they are {low} and {high}.")
    return bounds
