"""Joining new rows to those before them.

The blocks' ends depend only on how many rows came before. A stream keeps its pool as it was at the
last end, with the rows since, and goes over those again when more arrive. So any way of cutting the
data into calls gives the same predictions. A plain call does the joining in NumPy.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Status,
    Values,
    compiled,
    data_status,
    flag,
    in_transform,
    storable,
    void_if_failed,
    worst,
)
from jaxts.fmdbn._block import BLOCK, EMPTY, NO_SEQUENCE, Rows
from jaxts.fmdbn._loop import FIRST_BLOCK, Columns, State, in_one_scan, in_stretches
from jaxts.fmdbn._pool import Design, Pool
from jaxts.fmdbn._settings import Settings, settings_status
from jaxts.fmdbn._transformations import UNKNOWN, targets_and_newest

MIN_LABELS = 2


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
    """The range up to that end, in the data's units. NaN if there were no values."""


class Outcome(NamedTuple):
    """Each new row's prediction, with its target and newest known class where it is scored."""

    probabilities: Float[Array, "rows classes"]
    targets: Int[Array, " rows"]
    previous: Int[Array, " rows"]
    status: Int[Array, ""]


def empty_stream(settings: Settings, pool: Pool) -> Stream:
    """A stream that has had no rows, in NumPy."""
    full: Any = np.full
    rows, attributes = pool.beliefs.shape[-1] + 1 + BLOCK, len(pool.scale.count)
    unseen = full(attributes, np.nan, pool.sums.dtype)
    recent = Rows(
        full((rows, attributes), np.nan, unseen.dtype),
        *(full(rows, fill, np.int32) for fill in EMPTY[1:]),
    )
    return Stream(settings, pool, recent, full((), 0, np.int32), unseen, unseen)


def advance(
    stream: Stream,
    new: Columns,
    restart: Values,
    statuses: tuple[Values, ...],
    design: Design,
    learns: bool,
) -> tuple[Stream | None, Outcome]:
    """Predict the `new` rows, whose sequences are numbered from 0. Learning gives a new stream."""
    if in_transform(stream, new, restart, statuses):
        return _advance_traced(stream, new, restart, statuses, design=design, learns=learns)
    return _advance(np, stream, new, restart, max(map(np.asarray, statuses)), design, learns)


@compiled
def _advance_traced(
    stream: Stream,
    new: Columns,
    restart: Bool[Array, ""],
    statuses: tuple[Int[Array, ""], ...],
    *,
    design: Design,
    learns: bool,
) -> tuple[Stream | None, Outcome]:
    """`_advance`, with the checks that concrete arguments have been through already."""
    x = new[0]
    status = worst(
        *statuses,
        settings_status(stream.settings, design.max_lead),
        flag(jnp.isinf(x), Status.INFINITE_INPUT),
        jnp.where(stream.pool.rows + stream.pending == 0, data_status(x), 0),
    )
    new = jnp.where(jnp.isfinite(x), x, jnp.nan), *new[1:]
    after, outcome = _advance(jnp, stream, new, restart, status, design, learns)
    if after is not None:
        after = eqx.tree_at(lambda s: s.pool, after, void_if_failed(after.pool, outcome.status))
    return after, void_if_failed(outcome)


def _advance(
    xp: Any, stream: Stream, new: Columns, restart: Any, status: Any, design: Design, learns: bool
) -> tuple[Stream | None, Outcome]:
    (x, codes, sequence), recent = new, stream.recent
    kept, count = len(recent.x), len(x)
    numbers = stream.pool.rows, stream.pending, stream.settings.lead, stream.settings.warmup
    seen, pending, lead, warmup = map(xp.asarray, numbers)
    fresh, index = seen + pending == 0, xp.arange(count, dtype=np.int32)

    x = x if learns else _familiar(xp, x, stream)
    # A product finds the rows with a value far sooner than a reduction along them does.
    present = (~xp.isnan(x)).astype(x.dtype) @ xp.ones(x.shape[1], x.dtype) > 0
    labelled = codes != UNKNOWN
    starved = fresh & ((present.sum() < FIRST_BLOCK) | (labelled.sum() < MIN_LABELS))
    status = xp.maximum(status, xp.where(starved, np.int32(Status.TOO_FEW_ROWS), status))

    # Empty rows in front of a new sequence belong to none.
    before = xp.asarray(recent.sequence)
    starts = restart | (before[-1] == NO_SEQUENCE)
    absent = xp.where(starts, xp.where(present | labelled, index, count).min(initial=count), 0)
    sequence = before.max() + starts.astype(np.int32) + sequence
    sequence = xp.where(index < absent, NO_SEQUENCE, sequence)
    pairs = (recent.x, x), (recent.codes, codes), (before, sequence)
    rows = x, codes, sequence = tuple(map(xp.concatenate, pairs))

    state = State(stream.settings, stream.pool, stream.least, stream.greatest)
    first = kept - pending + xp.where(fresh, absent, 0)
    loop = in_stretches if xp is np else in_one_scan
    state, closed, probabilities, solved = loop(state, rows, first, kept, design, learns)

    targets, previous = targets_and_newest(codes, lead, sequence)
    scored = index - absent >= xp.where(fresh, warmup, 0)
    targets, status = xp.where(scored, targets[kept:], UNKNOWN), xp.maximum(status, solved)
    outcome: Any = Outcome(probabilities[kept:], targets, previous[kept:], status)  # pyright: ignore[reportArgumentType]
    if not learns:
        return None, outcome
    # Copies let go of the other rows.
    recent = Rows(*(part[count:].copy() for part in rows))
    pending = xp.asarray(kept + count - closed)
    return Stream(state.settings, state.pool, recent, pending, *state[2:]), outcome


def _familiar(xp: Any, x: Values, stream: Stream) -> Values:
    """Gaps in place of values so far out that a model that cannot learn would only be guessing."""
    seen = xp.vstack([stream.least, stream.greatest, stream.recent.x])
    known = ~xp.isnan(seen)
    least = seen.min(axis=0, where=known, initial=np.inf, keepdims=True)
    greatest = seen.max(axis=0, where=known, initial=-np.inf, keepdims=True)
    with np.errstate(over="ignore", invalid="ignore"):
        width = greatest - least
        return xp.where((x < least - width) | (x > greatest + width), np.nan, x)
