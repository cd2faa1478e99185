"""Screening the rows of a running process."""

import dataclasses
import enum
import functools
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Names,
    as_count,
    compiled_for_one_use,
    end_codes,
    has_failed,
    is_traced,
    report,
    storable,
    unnamed,
    void_if_failed,
)
from jaxts.screening._blame import blame_lasting, blame_sudden, unconfirmed
from jaxts.screening._blocks import choose_rows
from jaxts.screening._episodes import Episodes, Kind, Signs, follow_episodes, no_episodes
from jaxts.screening._false_readings import false_readings
from jaxts.screening._fit import Model
from jaxts.screening._inputs import check_model, matched_table, query_status, sequence_starts
from jaxts.screening._limits import FEW_ROWS
from jaxts.screening._memory import run_lengths
from jaxts.screening._stream import stream

MAX_FAULTS = 8
_LONGEST_PATIENCE = 1000


class Verdict(enum.IntEnum):
    """What a row shows."""

    UNOBSERVED = -1
    NORMAL = 0
    SENSOR = 1
    PROCESS = 2


@storable("screening.State")
class State(eqx.Module):
    """What `screen` remembers of earlier rows. Its size does not grow."""

    last: Float[Array, " channels"]
    run: Int[Array, " channels"]
    averages: Float[Array, " signals"]
    clock: Int[Array, ""]
    episodes: Episodes
    sequence: Int[Array, ""]
    """A code for the last row's `sequence_id`, or -1."""


@storable("screening.Result")
class Result(eqx.Module):
    """The findings for each row. Columns are in the order of the series that was screened.

    Attributes:
        alarm: Whether the row is abnormal.
        verdict: A `Verdict`.
        ambiguous: Whether a sensor verdict is unconfirmed, because the other cells say little about
            the faulty one, or because another cell is about as much to blame.
        score: The worst statistic over its limit, so above 1 where there is an alarm.
        distance: The squared Mahalanobis distance of the cells that are observed, less those that
            are stuck or sentinels.
        sensor_fault: The faulty cells. There are some exactly where the verdict is SENSOR.
        kind: The `Kind` of a faulty cell, from its fault so far. Most faults begin as spikes.
        onset: The first cell of each fault.
        cell_score: Each cell less what the rest of its row predicts, in standard deviations.
        replaced: The faulty cells that were repaired. By default an ambiguous one is repaired only
            while its fault is a spike. The model's `sentinels` are repaired in a process event too.
        repaired: The series with the rest of the row's prediction in those cells. Gaps stay gaps.
        state: Pass it to `screen` with the rows that follow.
        names: The columns' names, or None.
    """

    alarm: Bool[Array, " rows"]
    verdict: Int[Array, " rows"]
    ambiguous: Bool[Array, " rows"]
    score: Float[Array, " rows"]
    distance: Float[Array, " rows"]
    sensor_fault: Bool[Array, "rows channels"]
    kind: Int[Array, "rows channels"]
    onset: Bool[Array, "rows channels"]
    cell_score: Float[Array, "rows channels"]
    replaced: Bool[Array, "rows channels"]
    repaired: Float[Array, "rows channels"]
    state: State
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)


def screen(
    model: Model,
    series: Any,
    *,
    max_faults: int = 2,
    repair_ambiguous: bool = False,
    state: State | None = None,
    sequence_id: Any = None,
) -> Result:
    """Find abnormal rows, tell broken sensors from real events, and repair the former.

    With precision O and g = O (x - mean), a row has the distance D = (x - mean)' g, and cell j the
    score z = g[j] / sqrt(O[j, j]). Without that cell the distance is D - z². An abnormal row that
    becomes normal when a few cells are left out has a sensor fault; any other shows a process
    event. The same test on moving averages finds small, lasting faults. A channel that goes astray
    in an event stays part of that event until it is normal again, and lasting faults that begin or
    drift together are taken to have one real cause.

    Each row's result depends on no later row, and `series` is never changed. The cost is
    O(rows channels²). Only rows with missing or suspect cells need a factorisation.

    Args:
        model: From `fit`.
        series: Evenly spaced rows, (rows, channels), NaN where missing. A frame's columns are
            matched to the model's by name.
        max_faults: How many cells of one row may be blamed by their scores. With more, the row is
            a process event.
        repair_ambiguous: Whether to repair lasting faults that the other cells cannot confirm. A
            real change that only one channel sees looks the same, and would be overwritten.
        state: The `state` of the result for the preceding rows, to screen a stream in pieces.
        sequence_id: A label per row, if the rows are several runs end to end.
    """
    check_model(model, Model, "fit")
    rows, names, order = matched_table(series, "series", model.names, model.normal.mean)
    starts = sequence_starts(series, "series", sequence_id, len(rows))
    max_faults = as_count(max_faults, "max_faults", maximum=MAX_FAULTS)
    status = query_status(model.status, rows)
    if not isinstance(repair_ambiguous, bool | np.bool_):
        raise ValueError(f"`repair_ambiguous` must be True or False, but is {repair_ambiguous!r}.")
    setup = unnamed(model), np.bool_(repair_ambiguous), status
    before = _checked_state(state, rows.shape[1], rows.dtype)
    if sequence_id is not None and len(rows):
        first, last = end_codes(sequence_id)
        if state is not None:
            earlier = before.sequence if is_traced(before) else np.asarray(before.sequence)
            starts = starts | ((np.arange(len(rows)) == 0) & (first != earlier))
        before = dataclasses.replace(before, sequence=last)
    after, found = stream(_screen_block, setup, before, (rows, starts), max_faults=max_faults)
    if order is not None:
        for field, values in found.items():
            found[field] = _reordered(values, np.argsort(order))
    result = Result(**found, state=after, status=jnp.asarray(status), names=names)
    return report(result, FEW_CALIBRATION_POINTS=FEW_ROWS)


def _checked_state(state: Any, channels: int, dtype: Any) -> State:
    if state is None:
        return _blank_state(channels, dtype)
    if not isinstance(state, State) or state.last.shape != (channels,):
        raise ValueError("`state` must be the `state` of an earlier result from the same model.")
    return state


@functools.lru_cache(maxsize=8)
def _blank_state(channels: int, dtype: Any) -> State:
    zeros: Any = np.zeros(3 * channels + 1, dtype)
    counts, episodes = zeros[:channels].astype(np.int32), no_episodes(channels, dtype)
    return State(zeros[:channels], counts, zeros, counts[0], episodes, counts[0] - 1)


def _reordered(values: Array, columns: np.ndarray) -> Array:
    if values.ndim == 1:
        return values
    if is_traced(values):
        return values[:, columns]
    return jax.device_put(np.asarray(values).take(columns, axis=1))


@compiled_for_one_use
def _screen_block(
    setup: tuple[Model, Array, Array], state: State, rows: Array, starts: Array, *, max_faults: int
) -> tuple[State, dict[str, Array]]:
    model, repair_ambiguous, status = setup
    channels, normal, limits = model.channels, model.normal, model.limits
    manipulated = model.manipulated
    cells = channels.read(rows)
    (last, run), runs = run_lengths(state.last, state.run, rows, starts)
    stuck = (runs > limits.run[None]) & cells.observed & (channels.varies & ~manipulated)[None]
    sentinel, outage, impossible = false_readings(
        rows, cells.values, cells.observed, channels.varies & ~manipulated, model.sentinels
    )
    # Readings that rest at abnormal values may be a shutdown, so those must face the search.
    trusted = cells.observed & ~outage & ~(stuck & (jnp.abs(cells.values) < limits.cell))
    sudden = blame_sudden(normal, limits, manipulated, cells, trusted, max_faults)
    averages, lasting = blame_lasting(limits, manipulated, state.averages, cells, sudden, starts)

    present = cells.present & ~has_failed(status)
    seen = choose_rows(sudden.event, sudden.first, sudden.last)
    cell_score = seen.score / limits.spread[None]
    standing_out = cells.observed & (jnp.abs(cell_score) > limits.cell)
    blamed = cells.observed & ~sudden.visible | lasting.suspect
    # A new sequence moves the clock on so far that every episode is over.
    patience = jnp.minimum(limits.window, _LONGEST_PATIENCE).astype(jnp.int32)
    ticks = present.astype(jnp.int32) + jnp.where(starts, patience, 0)
    signs = Signs(
        abnormal=choose_rows(sudden.event, standing_out, blamed) & present[:, None],
        stuck=stuck,
        evident=stuck | impossible,
        error=cell_score,
        recent_error=lasting.recent_score,
        sudden_event=sudden.event,
        event=present & (sudden.event | lasting.event),
        clock=state.clock + jnp.cumsum(ticks, dtype=jnp.int32),
    )
    episodes, (event, kind, onset) = follow_episodes(state.episodes, signs, patience)

    faulty = kind != np.int8(Kind.NONE)
    sensor = jnp.any(faulty, axis=1)
    verdict = jnp.where(sensor, np.int8(Verdict.SENSOR), np.int8(Verdict.NORMAL))
    verdict = jnp.where(event, np.int8(Verdict.PROCESS), verdict)
    contested = (sudden.contested | lasting.contested)[:, None]
    doubtful = faulty & ~signs.evident & (unconfirmed(normal, seen) | contested)
    # Overwriting a real change does more harm than leaving a fault that has been flagged.
    replaced = faulty & (~doubtful | (kind == np.int8(Kind.SPIKE)) | repair_ambiguous)
    replaced |= sentinel & present[:, None]

    overdue = runs.astype(rows.dtype) / limits.run.astype(rows.dtype)[None]
    # A sentinel may lie within the limits, but its row must score above 1.
    absurd = jnp.maximum(jnp.abs(cell_score) / limits.cell, 2)
    evident = jnp.max(jnp.where(outage, absurd, jnp.where(stuck, overdue, 0)), axis=1)
    found = {
        "alarm": sensor | event,
        "verdict": jnp.where(present, verdict, np.int8(Verdict.UNOBSERVED)),
        "ambiguous": jnp.any(doubtful, axis=1),
        "score": jnp.maximum(jnp.maximum(sudden.severity, lasting.severity), evident),
        "distance": sudden.first.distance,
        "sensor_fault": faulty,
        "kind": kind,
        "onset": onset,
        "cell_score": jnp.where(cells.observed, cell_score, jnp.nan),
        "replaced": replaced,
        "repaired": jnp.where(replaced, channels.scaling.restore(seen.expected), rows),
    }
    after = State(last, run, averages, signs.clock[-1], episodes, state.sequence)
    return after, void_if_failed(found, status)
