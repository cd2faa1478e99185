"""A table of stamped readings, sorted into one run of stamps for each series and variable."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxts.frames._stamps import as_stamps, as_ticks, in_zone, require_columns
from jaxts.frames._steps import majority


class Groups(NamedTuple):
    """The distinct cells of a column in order of first appearance, and each row's among them."""

    codes: Int[np.ndarray, " rows"]
    names: Any


class Log(NamedTuple):
    """Rows in order of series, then variable, then time. `readings` has the stamps as its index."""

    readings: Any
    series: Groups | None
    variables: Groups | None
    continues: Bool[np.ndarray, " rows-1"]
    """Whether the next row is of the same series and variable."""
    periods: Any
    """The frequency of stamps that were given as periods."""


def read_log(
    frame: Any,
    *,
    by: Any = None,
    variable: Any = None,
    value: Any = None,
    date_format: str | None = None,
    timezone: str | None = None,
) -> Log:
    """The log in a frame that is indexed by its stamps."""
    if frame.index.hasnans:
        # Spreadsheets leave empty rows at the end.
        frame = frame[frame.index.notna() | frame.notna().any(axis=1).to_numpy()]
    stamps, periods = as_stamps(frame.index, date_format), getattr(frame.index.dtype, "freq", None)
    series = None if by is None else grouped(frame, by=by)
    variables = None if variable is None else grouped(frame, variable=variable)
    if variable is not None or value is not None:
        require_columns(frame, value=value)
        frame = frame[[value]]
    elif by is not None:
        frame = frame.drop(columns=by)

    runs, order = np.zeros(len(frame), np.int8), None
    for groups in filter(None, [series, variables]):
        runs = runs.astype(int) * len(groups.names) + groups.codes
    if np.any(runs[1:] < runs[:-1]):
        # Narrow integers are sorted in linear time.
        order = np.argsort(runs.astype(np.min_scalar_type(runs.max())), kind="stable")
        runs, stamps = runs[order], stamps[order]
    continues = runs[1:] == runs[:-1]
    if timezone is not None:
        first, *others = (in_zone(stamps[rows], timezone) for rows in slices(runs))
        stamps = first.append(others)
    ticks = as_ticks(stamps)
    if np.any((ticks[1:] < ticks[:-1]) & continues):
        _warn_of_mistyped(stamps, continues)
        by_time = np.lexsort((ticks, runs))
        stamps, order = stamps[by_time], by_time if order is None else order[by_time]
    if order is not None:
        frame = frame.take(order)
        series, variables = (g and g._replace(codes=g.codes[order]) for g in (series, variables))
    readings = frame if stamps is frame.index else frame.set_axis(stamps)
    return Log(readings, series, variables, continues, periods)


def grouped(frame: Any, **argument: Any) -> Groups:
    """The groups of the one column that `argument` names."""
    require_columns(frame, **argument)
    (name,) = argument.values()
    codes, names = pd.factorize(frame[name])
    if codes.min(initial=0) < 0:
        raise ValueError(f"Row {codes.argmin()} has nothing in {name!r}.")
    return Groups(codes, pd.Index(np.asarray(names), name=name))


def slices(codes: np.ndarray) -> list[slice]:
    """The stretches of equal codes."""
    edges = [0, *(np.flatnonzero(codes[1:] != codes[:-1]) + 1).tolist(), len(codes)]
    return list(map(slice, edges[:-1], edges[1:]))


def _warn_of_mistyped(stamps: Any, continues: Bool[np.ndarray, " rows-1"]) -> None:
    """A row that fills the one gap between its neighbours in an orderly log has a wrong stamp."""
    gaps = np.diff(as_ticks(stamps))
    if not (step := majority(gaps)):
        return
    into, out_of = gaps[:-1], gaps[1:]
    lone = (into + out_of == 2 * step) & (abs(into - step) > abs(step))
    if len(rows := np.flatnonzero(lone & continues[:-1] & continues[1:])):
        before, stamp, after = stamps[rows[0] : rows[0] + 3]
        warnings.warn(
            f"{len(rows)} time stamps look wrong, first {stamp}, which was logged between {before} "
            f"and {after}. Their rows have been moved to the times given. Correct the stamps, or "
            "sort the log to confirm them.",
            stacklevel=4,
        )
