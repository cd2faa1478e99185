"""Readings that must not shape a sensor: sentinels, which it remembers, and stray extremes."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import without_wild_values

Table = Float[Array, "rows columns"]
Sentinels = Float[Array, "2 *columns"]

MOST_STRAYS = 32

# In ranges of the central 98% of a column.
_FENCE = 3


def find_sentinels(table: Table, zero: Any) -> tuple[Table, Sentinels, Int[Array, ""]]:
    """`table` without wild values, each column's least and greatest of them, and a status.

    A column that has none gets the ends of the floating-point range.
    """
    kept, status = without_wild_values(table, zero)
    wild, values = jnp.isfinite(table) & jnp.isnan(kept), jax.lax.stop_gradient(table)
    largest = jnp.finfo(table.dtype).max
    lowest = jnp.min(values, axis=0, where=wild, initial=largest)
    highest = jnp.max(values, axis=0, where=wild, initial=-largest)
    return kept, jnp.stack([lowest, highest]), status


def without_sentinels(values: Array, sentinels: Sentinels | None) -> Array:
    """`values` with gaps for the sentinels that `find_sentinels` gave."""
    if sentinels is None:
        return values
    # Under a transform the origin is taken off after narrowing, which rounds differently.
    reach = 4 * jnp.finfo(values.dtype).eps * jnp.abs(sentinels)
    same = jnp.abs(values[:, None] - sentinels[None]) <= reach[None]
    return jnp.where(jnp.any(same, axis=1), jnp.nan, values)


def without_strays(table: Table) -> Table:
    """Gaps for the few values that would ruin the scaling. The sensor still meets them as rows."""
    values = jax.lax.stop_gradient(table).T
    finite = jnp.isfinite(values)
    count = jnp.sum(finite, axis=1, dtype=jnp.int32, keepdims=True)
    rank = jnp.where(count < 8, 0, jnp.minimum(1 + count // 100, MOST_STRAYS - 1))

    def upper(values: Array) -> Array:
        largest, _ = jax.lax.top_k(jnp.where(finite, values, -jnp.inf), MOST_STRAYS)
        return jnp.take_along_axis(largest, rank, axis=1)

    low, high = -upper(-values), upper(values)
    margin = jnp.where(high > low, _FENCE * (high - low), jnp.inf)
    stray = (values < low - margin) | (values > high + margin)
    return jnp.where((finite & ~stray).T, table, jnp.nan)
