"""A time-stamped log onto a regular grid."""

from collections.abc import Hashable, Mapping
from typing import Any, Literal, get_args

import numpy as np
import pandas as pd

from jaxts.frames._native import to_library, to_pandas
from jaxts.frames._stamps import as_stamps, holds_times, indexed_by_time, require_columns
from jaxts.frames._steps import closes_periods, grid_over, usual_step

Combine = Literal["mean", "median", "first", "last", "min", "max", "sum"]
COMBINERS = get_args(Combine)

_REMEDY = "Say how to merge such rows with `combine`, for example 'mean'."


def to_grid(
    data: Any,
    step: Any = None,
    *,
    time: Hashable | None = None,
    combine: Combine | None = None,
    tolerance: Any = None,
    missing: Any = None,
    timezone: str | None = None,
    variable: Hashable | None = None,
    value: Hashable | None = None,
) -> Any:
    """Sort a pandas or Polars log and put it on a regular grid, with gaps for absent rows.

    The result is in the same library and goes straight into any model. Its times are the index in
    pandas and the first column in Polars, where numeric times must be dropped before a fit, since
    they look like a variable. The cost is O(rows log rows).

    Args:
        data: The log.
        step: A pandas frequency such as "10min", "MS" or "B", or a number for numeric times. By
            default the commonest step, which may be days, months, quarters or years on the
            calendar. Business days are never assumed: without "B", weekends are gaps.
        time: The column of stamps: dates, durations, ISO 8601 text or numbers. By default the
            time index, or else the only column of times.
        combine: How to merge the values in [a grid point, the next one), or in the period that a
            month end closes. Without it, repeated and off-grid stamps are refused.
        tolerance: How far a stamp may be moved to the nearest grid point, such as "2s".
        missing: Values that mean a gap, such as -200 or ["Bad", -9999], or a mapping from columns
            to those.
        timezone: The zone of stamps that are local clock times, or to convert the others to.
        variable: For a long table, the column that names what each row measures.
        value: For a long table, the column of readings.
    """
    if combine not in (None, *COMBINERS):
        raise ValueError(f"`combine` must be one of {', '.join(COMBINERS)}, but is {combine!r}.")
    frame, library = to_pandas(data, "data")
    frame = indexed_by_time(frame, time)
    labels = frame.index
    if time is None and not holds_times(labels) and not pd.api.types.is_string_dtype(labels):
        raise ValueError(
            f"`data` must have a time index, but its index holds {labels.dtype}. "
            "Name the column of time stamps with `time`."
        )
    periods, numbers = isinstance(labels, pd.PeriodIndex), pd.api.types.is_numeric_dtype(labels)
    if periods:
        frame = frame.to_timestamp()
    if numbers:
        step, tolerance = (
            None if length is None else pd.Timedelta(seconds=float(length)).round("us")
            for length in (step, tolerance)
        )
    elif isinstance(step, int | float):
        raise ValueError(f"`step` needs a unit, as in '{step}min', but is {step!r}.")

    # Spreadsheets leave empty rows at the end.
    frame = frame[frame.index.notna() | pd.DataFrame(frame).notna().any(axis=1).to_numpy()]
    if variable is None and value is None:
        sources = [_in_time_order(without_sentinels(frame, missing), timezone)]
    else:
        sources = [
            _in_time_order(source, timezone) for source in _split(frame, variable, value, missing)
        ]
    stamps = (
        sources[0].index.append([source.index for source in sources[1:]]).unique().sort_values()
    )
    if step is None:
        # Tags that are polled in turn have one step, though their stamps interleave.
        step = usual_step(max((source.index.unique() for source in sources), key=len))
    grid = grid_over(stamps, step, tolerance)
    gridded = [_on_grid(source, grid, combine, tolerance) for source in sources]
    table = gridded[0] if variable is None else pd.concat(gridded, axis=1)

    if periods:
        table = table.to_period(labels.freq)
    if numbers:
        seconds = grid.total_seconds()
        whole = labels.dtype.kind in "iu" and not np.any(seconds % 1)
        table = table.set_axis(seconds.astype(int) if whole else seconds)
    return to_library(table, library)


def without_sentinels(frame: Any, missing: Any) -> Any:
    """`frame` with gaps in place of the values that `missing` lists."""
    if missing is None:
        return frame
    if isinstance(frame, pd.Series):
        return _masked(
            frame, missing.get(frame.name, []) if isinstance(missing, Mapping) else missing
        )
    by_column = missing if isinstance(missing, Mapping) else dict.fromkeys(frame.columns, missing)
    frame = frame.copy()
    for name, sentinels in by_column.items():
        require_columns(frame, missing=name)
        frame[name] = _masked(frame[name], sentinels)
    return frame


def _masked(cells: Any, sentinels: Any) -> Any:
    sentinels = list(sentinels) if pd.api.types.is_list_like(sentinels) else [sentinels]
    if cells.dtype.kind == "O":
        # One word among the readings turns a whole column into text.
        text = cells.astype(str).str.strip()
        cells = cells.mask(text.isin(map(str, sentinels)))
        parsed: Any = pd.to_numeric(cells, errors="coerce")
        # Leading zeros mark identifiers, which must stay text.
        numeric = parsed.count() == cells.count() and not text.str.match(r"0\d+$").any()
        cells = parsed if numeric else cells
    for sentinel in sentinels:
        # A comparison, unlike `isin`, rounds the sentinel to the column's own precision.
        cells = cells.mask((cells == sentinel).fillna(False))
    return cells


def _split(frame: Any, variable: Any, value: Any, missing: Any) -> list[Any]:
    """One Series for each variable of a long table, in order of first appearance."""
    require_columns(frame, variable=variable, value=value)
    if frame.empty:
        raise ValueError("There are no rows to put on a grid.")
    if (unnamed := frame[variable].isna()).any():
        raise ValueError(f"The row at {frame.index[unnamed][0]} has nothing in {variable!r}.")
    groups = frame.groupby(variable, sort=False, observed=True)[value]
    return [without_sentinels(readings.rename(name), missing) for name, readings in groups]


def _in_time_order(source: Any, timezone: str | None) -> Any:
    return source.set_axis(as_stamps(source.index, timezone)).sort_index(kind="stable")


def _on_grid(source: Any, grid: Any, combine: Combine | None, tolerance: Any) -> Any:
    stamps = source.index
    if tolerance is not None:
        nearest = grid[grid.get_indexer(stamps, method="nearest")]
        stamps = nearest.where(abs(nearest - stamps) <= pd.Timedelta(tolerance), stamps)
        source = source.set_axis(stamps)
    if combine is not None:
        if closes_periods(grid.freq):
            places = grid.normalize().searchsorted(stamps.normalize())
        else:
            places = grid.searchsorted(stamps, side="right") - 1
        return _combined(source, grid[places], combine).reindex(grid)
    if stamps.has_duplicates:
        owner = (
            ""
            if getattr(source, "name", None) is None or source.ndim > 1
            else f" of {source.name!r}"
        )
        raise ValueError(
            f"The time stamp {stamps[stamps.duplicated()][0]}{owner} is repeated. {_REMEDY} "
            "If the clock went back for the winter, give `timezone`; for a long table, give "
            "`variable` and `value`."
        )
    if len(astray := stamps.difference(grid)):
        raise ValueError(
            f"{len(astray)} of {len(stamps)} time stamps lie off the grid with step "
            f"{grid.freqstr}, first {astray[0]}. {_REMEDY} If they only jitter, give `tolerance`."
        )
    return source.reindex(grid)


def _combined(source: Any, points: Any, combine: Combine) -> Any:
    text = list(pd.DataFrame(source).select_dtypes(exclude=["number", "bool"]).columns)
    if text and combine not in ("first", "last"):
        raise ValueError(
            f"The {combine} needs numbers, but {text} hold something else. Drop those columns, "
            "name their words in `missing`, or `combine` with 'first' or 'last'."
        )
    cells = source.groupby(points)
    # The sum of no readings is a gap, not zero.
    return cells.agg(combine).where(cells.count() > 0)
