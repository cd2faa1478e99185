"""Cutting series, which may be several sequences end to end, into lag windows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


def position_in_sequence(
    observed: Bool[Array, " rows"], sequence: Int[Array, " rows"]
) -> Int[Array, " rows"]:
    """How many rows each row lies after its sequence's first observation; negative before it."""
    rows = jnp.arange(len(observed), dtype=jnp.int32)
    first = jax.ops.segment_min(jnp.where(observed, rows, len(rows)), sequence, len(rows))
    return rows - first[sequence]


def spread_rows(
    usable: Bool[Array, " rows"], limit: int
) -> tuple[Int[Array, " chosen"], Bool[Array, " chosen"]]:
    """The indices of the usable rows, thinned evenly to `limit`, and which slots hold one.

    They fill the first slots, so unusable rows anywhere do not change the result.
    """
    rank = jnp.cumsum(usable, dtype=jnp.int32)
    count = rank[-1]
    slots = jnp.arange(min(limit, len(usable)), dtype=jnp.int32)
    # slots * count // limit, split so that it cannot overflow.
    thinned = slots * (count // limit) + slots * (count % limit) // limit
    wanted = jnp.where(count > limit, thinned, slots)
    return jnp.minimum(jnp.searchsorted(rank, wanted + 1), len(usable) - 1), slots < count


def windows_ending_at(
    series: Float[Array, "rows *variables"],
    sequence: Int[Array, " rows"],
    last: Int[Array, " windows"],
    length: int,
    lead: int = 0,
) -> Float[Array, "windows length *variables"]:
    """The `length` rows that end `lead` rows after each of `last`; NaN outside its sequence."""
    rows = last[:, None] + jnp.arange(lead - length + 1, lead + 1, dtype=last.dtype)[None]
    clipped = jnp.clip(rows, 0, len(series) - 1)
    inside = (rows == clipped) & (sequence[clipped] == sequence[last][:, None])
    inside = inside.reshape(inside.shape + (1,) * (series.ndim - 1))
    return jnp.where(inside, series[clipped], jnp.nan)


def interpolate(series: Float[Array, " rows"]) -> Float[Array, " rows"]:
    """Fill gaps with straight lines, the ends with the nearest value, and no data with 0."""
    observed = ~jnp.isnan(series)
    rows = jnp.arange(len(series), dtype=jnp.int32)
    before = jax.lax.cummax(jnp.where(observed, rows, -1))
    after = jax.lax.cummin(jnp.where(observed, rows, len(rows)), reverse=True)
    before, after = (
        jnp.where(before < 0, after, before),
        jnp.where(after == len(rows), before, after),
    )
    values = jnp.where(observed, series, 0)
    share = (rows - before).astype(series.dtype) / jnp.maximum(after - before, 1).astype(
        series.dtype
    )
    return values[before] + share * (values[after] - values[before])
