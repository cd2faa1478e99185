"""Cutting series, which may be several sequences end to end, into lag windows."""

import numbers
import zlib
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core._inputs import Values
from jaxts._core._transforms import is_traced


def as_sequence_id(labels: Any, rows: int) -> Values:
    """One integer per row that changes where a new sequence starts. Labels may be text."""
    if labels is None:
        return np.zeros(rows, np.int32)
    labels = jnp.asarray(labels) if is_traced(labels) else np.asarray(labels)
    if labels.shape != (rows,):
        raise ValueError(f"`sequence_id` must have shape ({rows},), but has {labels.shape}.")
    starts = labels[1:] != labels[:-1]
    if not isinstance(labels, np.ndarray):
        return jnp.cumsum(jnp.pad(starts, (1, 0)), dtype=jnp.int32)
    if np.any(labels != labels):
        raise ValueError("`sequence_id` has missing labels. Give every row one.")
    if starts.sum() >= max(len(set(labels.tolist())), 1):
        raise ValueError(
            "`sequence_id` returns to an earlier label. Sort the rows by sequence, then by time."
        )
    return np.cumsum(np.pad(starts, (1, 0)), dtype=np.int32)[:rows]


def sequence_code(label: Any) -> Any:
    """31 bits that depend on the label alone, so that a sequence can go on in a later call."""
    if is_traced(label):
        return label.astype(jnp.int32) & (2**31 - 1)
    number = float(label) if isinstance(label, numbers.Real) else np.nan
    if abs(number) < 2**31 and number.is_integer():
        return int(number) & (2**31 - 1)
    return zlib.crc32(str(label).encode(errors="replace")) >> 1


def end_codes(labels: Any) -> tuple[Values, ...]:
    """The `sequence_code` of the first and of the last label."""
    if is_traced(labels):
        return tuple(sequence_code(jnp.asarray(labels))[np.array([0, -1])])
    return tuple(np.array(list(map(sequence_code, np.asarray(labels)[[0, -1]])), np.int32))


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
