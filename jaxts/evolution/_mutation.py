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
from jaxtyping import Array, Bool, Float, Int, Integer, PRNGKeyArray

from jaxts._core import (
    Status,
    Values,
    as_count,
    as_floats,
    as_number,
    as_positive,
    flag,
    is_traced,
    number_status,
    worst,
)
from jaxts.evolution._population import Members

Mutation = Callable[[PRNGKeyArray, Members], Members]

# The most values among which a float32 draw chooses evenly.
_MAX_CHOICES = 2**20


class _Rate(eqx.Module):
    """The chance that a number mutates, and a static bound on it that fixes shapes."""

    value: Values
    bound: float = eqx.field(static=True)

    def __init__(self, rate: Any) -> None:
        self.value = as_number(rate, "rate", low=0, high=1)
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

    @jax.jit
    def __call__(
        self, key: PRNGKeyArray, members: Bool[Array, "size *genes"] | Integer[Array, "size *genes"]
    ) -> Array:
        return self.rate.apply(key, members, lambda old, *_: (old == 0).astype(old.dtype))


class IntegerMutation(eqx.Module):
    """Changes each integer with probability `rate`, within `low` to `high` inclusive.

    A new value is drawn evenly, which suits labels. With `jumps`, (smallest, largest), the old
    value moves up or down by an amount whose logarithm is even between those, which suits
    quantities. The bounds broadcast against one member, and stop at the ends of its type.
    """

    rate: _Rate
    low: Values
    high: Values
    jumps: tuple[int, int] | None = eqx.field(static=True)

    def __init__(
        self, rate: Any, low: Any, high: Any, *, jumps: tuple[int, int] | None = None
    ) -> None:
        self.rate, self.jumps = _Rate(rate), None if jumps is None else _as_jumps(jumps)
        bounds = _as_bounds(low, high)
        if not is_traced(bounds):
            if not all(np.all((np.abs(b) < 2**30) & (b == np.round(b))) for b in bounds):
                raise ValueError("`low` and `high` must be whole numbers below 2**30 in size.")
            if np.any(bounds[1] - bounds[0] >= _MAX_CHOICES):
                raise ValueError(f"`low` to `high` may span at most {_MAX_CHOICES} values.")
        self.low, self.high = (bound.astype(np.int32) for bound in bounds)

    @jax.jit
    def __call__(self, key: PRNGKeyArray, members: Integer[Array, "size *genes"]) -> Array:
        def change(old: Array, draw: Array, pick: Callable[[Values], Array]) -> Array:
            low, high = (pick(_representable(b, old.dtype)) for b in (self.low, self.high))
            if self.jumps is None:
                new = low + (draw * (high - low + 1).astype(draw.dtype)).astype(jnp.int32)
            else:
                (smallest, largest), signed = self.jumps, 2 * draw - 1
                size = smallest * jnp.exp(jnp.abs(signed) * math.log((largest + 1) / smallest))
                jump = jnp.copysign(jnp.minimum(size, largest), signed)
                new = old.astype(jnp.int32) + jump.astype(jnp.int32)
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

    @jax.jit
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


def mutation_status(mutation: Mutation) -> Int[Array, ""]:
    """The traced twin of the constructors' checks, for the built-in mutations in a pytree."""
    built_in = BitMutation | IntegerMutation | GaussianMutation
    statuses: list[Any] = [Status.OK]
    for part in jax.tree.leaves(mutation, is_leaf=lambda node: isinstance(node, built_in)):
        if isinstance(part, built_in):
            statuses.append(number_status(jnp.asarray(part.rate.value), 0, 1))
        if isinstance(part, IntegerMutation | GaussianMutation):
            low, high = jnp.broadcast_arrays(part.low, part.high)
            statuses.append(flag(~(low <= high), Status.BAD_SETTING))
        if isinstance(part, GaussianMutation):
            statuses.append(number_status(jnp.asarray(part.scale)))
    return worst(*statuses)


def _representable(bound: Values, dtype: Any) -> Values:
    """A bound past the end of a narrow integer type would wrap round."""
    if not jnp.issubdtype(dtype, jnp.integer):
        return bound
    limits = jnp.iinfo(dtype)
    return jnp.clip(bound, max(limits.min, -(2**30)), min(limits.max, 2**30))


def _as_jumps(jumps: Any) -> tuple[int, int]:
    if np.shape(jumps) != (2,):
        raise ValueError(f"`jumps` must be the smallest and the largest jump, but is {jumps!r}.")
    smallest = as_count(jumps[0], "jumps")
    return smallest, as_count(jumps[1], "jumps", smallest, _MAX_CHOICES)


def _as_bounds(low: Any, high: Any) -> tuple[Values, Values]:
    bounds = as_floats(low, "low"), as_floats(high, "high")
    if not is_traced(bounds) and not np.all(bounds[0] <= bounds[1]):
        raise ValueError(f"`low` must not exceed `high`, but they are {low} and {high}.")
    return bounds
