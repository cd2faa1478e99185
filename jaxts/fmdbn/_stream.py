"""One pass over new rows, a block at a time.

Blocks start short and grow, and their ends depend only on how many rows came before. A stream keeps
its pool as it was at the last end, with the rows since, and goes over those again when more arrive.
So any way of cutting the data into calls gives the same predictions.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Status,
    compiled,
    compute_if,
    data_status,
    flag,
    non_finite,
    storable,
    void_if_failed,
    worst,
)
from jaxts.fmdbn._block import BLOCK, NO_SEQUENCE, Rows, cut_block
from jaxts.fmdbn._pool import Design, Pool, classify, evolve
from jaxts.fmdbn._running_scale import opened
from jaxts.fmdbn._settings import Settings, settings_status
from jaxts.fmdbn._transformations import UNKNOWN, shifted

FIRST_BLOCK = 8
# A block holds this fraction of the rows before it.
_GROWTH = 8
_MIN_LABELS = 2


@storable("fmdbn.Stream")
class Stream(eqx.Module):
    """The pool at the last block's end, and what it takes to go on from there."""

    settings: Settings
    pool: Pool
    recent: Rows
    """The last max_lead + 1 + BLOCK rows."""
    pending: Int[Array, ""]
    """How many of them lie past the last block's end."""
    least: Float[Array, " attributes"]
    greatest: Float[Array, " attributes"]
    """The range of all the rows so far, in the data's units. NaN if there were no values."""


class Outcome(NamedTuple):
    """Each new row's prediction, with its target and newest known class where it is scored."""

    probabilities: Float[Array, "rows classes"]
    targets: Int[Array, " rows"]
    previous: Int[Array, " rows"]
    status: Int[Array, ""]


@compiled
def advance(
    stream: Stream,
    new: Rows,
    count: Int[Array, ""],
    restart: Bool[Array, ""],
    statuses: tuple[Int[Array, ""], ...],
    *,
    design: Design,
    learns: bool,
) -> tuple[Stream | None, Outcome]:
    """Predict the first `count` rows of `new`, whose sequences are numbered from 0."""
    settings, kept = stream.settings, len(stream.recent.x)
    fresh = stream.pool.rows + stream.pending == 0
    rows, absent = _joined(stream.recent, new if learns else _familiar(new, stream), count, restart)
    first = kept - stream.pending + jnp.where(fresh, absent, 0)
    pool, position, probabilities = _run(stream, rows, first, kept + count, design, learns)

    index = jnp.arange(len(new.x), dtype=jnp.int32)
    scored = ~fresh | (index - absent >= settings.warmup)
    targets: Array = shifted(rows.codes, settings.lead, rows.sequence, UNKNOWN)[kept:-BLOCK]
    previous = shifted(rows.codes, jnp.minimum(settings.lead, 1) - 1, rows.sequence, UNKNOWN)
    probabilities = probabilities[kept:-BLOCK]
    present = jnp.sum(jnp.any(~jnp.isnan(new.x), axis=1))
    starved = (present < FIRST_BLOCK) | (jnp.sum(new.codes != UNKNOWN) < _MIN_LABELS)
    status = worst(
        *statuses,
        settings_status(settings, design.max_lead),
        flag(jnp.isinf(new.x), Status.INFINITE_INPUT),
        jnp.where(fresh, worst(data_status(new.x), flag(starved, Status.TOO_FEW_ROWS)), 0),
        non_finite(probabilities, pool.sums),
    )
    targets = jnp.where(scored & (index >= absent), targets, UNKNOWN)
    outcome = void_if_failed(Outcome(probabilities, targets, previous[kept:-BLOCK], status))
    if not learns:
        return None, outcome
    recent = jax.tree.map(lambda array: jax.lax.dynamic_slice_in_dim(array, count, kept), rows)
    least = jnp.fmin(stream.least, jnp.nanmin(new.x, axis=0))
    greatest = jnp.fmax(stream.greatest, jnp.nanmax(new.x, axis=0))
    pending = kept + count - position
    return Stream(settings, void_if_failed(pool, status), recent, pending, least, greatest), outcome


def _familiar(new: Rows, stream: Stream) -> Rows:
    """Gaps in place of values so far out that a model that cannot learn would only be guessing."""
    width = stream.greatest - stream.least
    far = (new.x < (stream.least - width)[None]) | (new.x > (stream.greatest + width)[None])
    return Rows(jnp.where(far, jnp.nan, new.x), new.codes, new.sequence)


def _joined(
    recent: Rows, new: Rows, count: Int[Array, ""], restart: Bool[Array, ""]
) -> tuple[Rows, Int[Array, ""]]:
    """The recent rows, the new and a spare block, and how many empty rows precede a new start."""
    x = jnp.where(jnp.isfinite(new.x), new.x, jnp.nan)
    index = jnp.arange(len(x), dtype=jnp.int32)
    starts = restart | (recent.sequence[-1] == NO_SEQUENCE)
    filled = jnp.any(~jnp.isnan(x), axis=1) | (new.codes != UNKNOWN)
    absent = jnp.where(starts, jnp.min(jnp.where(filled, index, count)), 0)
    sequence = jnp.max(recent.sequence) + starts.astype(jnp.int32) + new.sequence
    new = Rows(x, new.codes, jnp.where(index < absent, NO_SEQUENCE, sequence))
    spare = Rows(
        jnp.full_like(recent.x[:BLOCK], jnp.nan),
        jnp.full_like(recent.codes[:BLOCK], UNKNOWN),
        jnp.full_like(recent.sequence[:BLOCK], NO_SEQUENCE),
    )
    return jax.tree.map(lambda *parts: jnp.concatenate(parts), recent, new, spare), absent


def _run(
    stream: Stream,
    rows: Rows,
    first: Int[Array, ""],
    stop: Int[Array, ""],
    design: Design,
    learns: bool,
) -> tuple[Pool, Int[Array, ""], Float[Array, "rows classes"]]:
    """The pool after the last whole block, where that block ends, and every row's prediction."""
    settings, kept, history = stream.settings, len(stream.recent.x), design.max_lead + 1
    classes, dtype = stream.pool.counts.shape[1], rows.x.dtype

    def process(pool: Pool, position: Array, length: Array, whole: Array) -> tuple[Pool, Array]:
        window: Rows = jax.tree.map(
            lambda a: jax.lax.dynamic_slice_in_dim(a, position - history, history + BLOCK), rows
        )
        if not learns:
            block = cut_block(window, pool.scale, settings, length, kept - position, classes)
            probabilities, pool = classify(pool, block, settings)
            return pool, probabilities.T
        real = jnp.arange(BLOCK, dtype=jnp.int32)[:, None] < length
        scale = opened(pool.scale, jnp.where(real, window.x[history:], jnp.nan))
        block = cut_block(window, scale, settings, length, length, classes)
        probabilities, after = classify(pool, block, settings)
        pool = compute_if(whole, lambda: evolve(pool, after, scale, block, settings, design), pool)
        return pool, probabilities.T

    def step(carry: tuple[Pool, Array, Array, Array], _: None) -> tuple[tuple, None]:
        pool, position, closed, output = carry
        planned = _block_length(pool.rows, settings.warmup) if learns else jnp.int32(BLOCK)
        length = jnp.minimum(planned, stop - position)
        whole = length == planned
        idle = pool, jnp.zeros((BLOCK, classes), dtype)
        pool, block = compute_if(length > 0, lambda: process(pool, position, length, whole), idle)
        output = jax.lax.dynamic_update_slice_in_dim(output, block, position, axis=0)
        return (pool, position + length, jnp.where(whole, position + length, closed), output), None

    new_rows = len(rows.x) - kept - BLOCK
    steps = _most_blocks(new_rows) if learns else new_rows // BLOCK + 2
    start = stream.pool, first, first, jnp.full((len(rows.x), classes), 1 / classes, dtype)
    (pool, _, closed, output), _ = jax.lax.scan(step, start, length=steps)
    return pool, closed, output


def _block_length(seen: Int[Array, ""], warmup: Int[Array, ""]) -> Int[Array, ""]:
    length = jnp.clip(seen // _GROWTH, FIRST_BLOCK, BLOCK)
    return jnp.where((seen > 0) & (seen < warmup), jnp.minimum(length, warmup - seen), length)


def _most_blocks(rows: int) -> int:
    """How many blocks so many new rows can touch."""
    # One block may be under way, and the warm-up's end may split another.
    seen, blocks = 0, 2
    while seen < min(rows, _GROWTH * BLOCK):
        seen, blocks = seen + max(seen // _GROWTH, FIRST_BLOCK), blocks + 1
    return blocks + max(0, -(-(rows - seen) // BLOCK))
