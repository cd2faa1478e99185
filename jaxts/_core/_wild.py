"""Training values that cannot belong to the process, such as a sentinel of -9999."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core._scaling import masked_mean
from jaxts._core._status import Status, flag

# In widths of the range of all the other values.
_DISTANCE = 10
# A shorter range says too little about what the process can do.
_MIN_OTHERS = 20
_RARE_SHARE = 0.002
# One huge value hides a large one.
_ROUNDS = 2


def without_wild_values(
    table: Float[Array, "rows variables"], zero: Any = 0
) -> tuple[Float[Array, "rows variables"], Int[Array, ""]]:
    """`table` with its wild values as gaps, and WILD_VALUES if there were any.

    Values are wild if a void ten times the range of the others parts them from those, and they
    are either rare or all the same. Heavy tails leave no such void, and real bursts vary.
    Zero is never wild, since a flow reads it when shut off. In a shifted table it is at `zero`.
    """
    kept = finite = jnp.isfinite(table)
    for _ in range(_ROUNDS):
        kept &= ~_are_wild(jnp.where(kept, table, 0), kept)
    wild = finite & ~kept & (table != zero)
    return jnp.where(wild, jnp.nan, table), flag(wild, Status.WILD_VALUES)


def _are_wild(
    table: Float[Array, "rows variables"], seen: Bool[Array, "rows variables"]
) -> Bool[Array, "rows variables"]:
    def bounds(where: Array) -> tuple[Array, Array]:
        low = jnp.min(table, axis=0, where=where, initial=jnp.inf, keepdims=True)
        return low, jnp.max(table, axis=0, where=where, initial=-jnp.inf, keepdims=True)

    def far_from(others: Array) -> Array:
        low, high = bounds(others)
        reach = _DISTANCE * (high - low)
        return seen & (high > low) & ((table < low - reach) | (table > high + reach))

    def count(where: Array) -> Array:
        return jnp.sum(where, axis=0, dtype=table.dtype)

    # Unlike quantiles, this needs no sort. It finds the bulk if that holds 3 values in 4.
    small = table * 2.0**-32  # The largest float is a common sentinel, and sums would overflow.
    deviation = jnp.abs(small - masked_mean(small, seen)[None])
    far = far_from(seen & (deviation <= 2 * masked_mean(deviation, seen)[None]))
    others = seen & ~far
    apart = jnp.all(far == far_from(others), axis=0) & (count(others) >= _MIN_OTHERS)
    alike = jnp.equal(*bounds(far))[0]
    return far & (apart & (alike | (count(far) <= 2 + _RARE_SHARE * count(seen))))[None]
