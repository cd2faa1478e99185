"""Training values that are too near the rest to be wild, and too far to set a scale by."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Table = Float[Array, "rows columns"]

MOST_STRAYS = 32

# In ranges of the central 98% of a column.
_FENCE = 3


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
