"""Training values that cannot belong to the process, such as a sentinel of -9999."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core._scaling import masked_mean, masked_range
from jaxts._core._status import Status, flag
from jaxts._core._transforms import is_traced

Table = TypeVar("Table", bound=np.ndarray | Array)

# In widths of the range of all the other values.
_DISTANCE = 10
_SENTINEL_DISTANCE = 0.1
# A shorter range says too little about what the process can do.
_MIN_OTHERS = 20
_RARE_SHARE = 0.002
_MIN_REPEATS = 3
_TIED_SHARE = 0.02
# One huge value hides a large one.
_ROUNDS = 2


def without_wild_values(
    table: Float[Array, "rows variables"], zero: Any = 0
) -> tuple[Float[Array, "rows variables"], Int[Array, ""]]:
    """`table` with its wild values as gaps, and WILD_VALUES if there were any.

    Values are wild if a void ten times the range of the others parts them from those, and they
    are either rare or all the same. Heavy tails leave no such void, and real bursts vary.
    A void of one range is enough for a negative value that recurs exactly, where the others vary.
    A logger has one sentinel, so in the other columns a tenth of their range is void enough for it.
    Zero is never wild, since a flow reads it when shut off. In a shifted table it is at `zero`.
    """
    kept = finite = jnp.isfinite(table)
    for _ in range(_ROUNDS):
        kept &= ~_are_wild(jnp.where(kept, table, 0), kept)
    zero = jnp.reshape(jnp.asarray(zero, table.dtype), (1, -1))
    wild = finite & ~kept & (table != zero)
    wild |= _negative_code(table, finite & ~wild, zero)
    if table.shape[1] > 1:
        wild |= _same_sentinel(table, finite & ~wild, wild, zero)
    return jnp.where(wild, jnp.nan, table), flag(wild, Status.WILD_VALUES)


def find_sentinels(
    table: Float[Array, "rows variables"], zero: Any = 0
) -> tuple[Float[Array, "rows variables"], Float[Array, "2 variables"], Int[Array, ""]]:
    """`without_wild_values`, and each column's least and greatest of them for a model to keep.

    A short history cannot tell a sentinel from a jump. A column that has none gets the ends of the
    floating-point range.
    """
    kept, status = without_wild_values(table, zero)
    wild, values = jnp.isfinite(table) & jnp.isnan(kept), jax.lax.stop_gradient(table)
    largest = jnp.finfo(table.dtype).max
    return kept, jnp.clip(jnp.stack(masked_range(values, wild)), -largest, largest), status


def without_sentinels(values: Table, sentinels: Float[Array, "2 *variables"] | None) -> Table:
    """`values` with gaps for what `find_sentinels` gave. Models from older files have None."""
    if sentinels is None:
        return values
    xp: Any = np if isinstance(values, np.ndarray) and not is_traced(sentinels) else jnp
    known = xp.asarray(sentinels)
    # Under a transform an origin is taken off after narrowing, which rounds differently.
    reach = 4 * xp.finfo(values.dtype).eps * abs(known)
    with np.errstate(over="ignore"):
        same = abs(values[:, None] - known[None]) <= reach[None]
    return xp.where(same[:, 0] | same[:, 1], np.nan, values)


def _are_wild(
    table: Float[Array, "rows variables"], seen: Bool[Array, "rows variables"]
) -> Bool[Array, "rows variables"]:
    def far_from(others: Array) -> Array:
        low, high = _bounds(table, others)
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
    alike = jnp.equal(*_bounds(table, far))[0]
    return far & (apart & (alike | (count(far) <= 2 + _RARE_SHARE * count(seen))))[None]


def _negative_code(table: Array, seen: Array, zero: Array) -> Array:
    """A column's least value, if it is a code such as -200 and no reading."""
    low, high = _bounds(table, seen)
    others = seen & (table > low)
    inner, _ = _bounds(table, others)
    at_low, at_inner, at_high, rest = (
        jnp.sum(where, axis=0, dtype=table.dtype, keepdims=True)
        for where in (seen & ~others, others & (table == inner), others & (table == high), others)
    )
    # A set point or a noise-free cycle repeats its other extremes too.
    measured = (rest >= _MIN_OTHERS) & (at_inner + at_high <= 2 + _TIED_SHARE * rest)
    coded = (low < zero) & (at_low >= _MIN_REPEATS) & (inner - low > high - inner) & measured
    return seen & ~others & coded


def _same_sentinel(table: Array, seen: Array, wild: Array, zero: Array) -> Array:
    """The extremes of each column that stand apart, and equal a wild value of any column."""
    sentinels = jnp.concatenate([end - zero for end in _bounds(table, wild)], axis=1).T
    low, high = _bounds(table, seen)
    inner_low, inner_high = _bounds(table, seen & (table > low) & (table < high))
    reach = _SENTINEL_DISTANCE * (inner_high - inner_low)

    def at(end: Array, void: Array) -> Array:
        # Shifting the columns has rounded each in its own way.
        known = jnp.any(jnp.abs(end - zero - sentinels) < 1e-5 * jnp.abs(sentinels), 0)[None]
        return (table == end) & known & (reach > 0) & (void > reach)

    return seen & (at(low, inner_low - low) | at(high, high - inner_high))


def _bounds(table: Array, where: Array) -> tuple[Array, Array]:
    """`masked_range` as rows, which broadcast against the table."""
    low, high = masked_range(table, where)
    return low[None], high[None]
