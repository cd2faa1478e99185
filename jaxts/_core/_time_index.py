"""A data frame's time stamps: a pandas index, or the one column of times in a Polars frame."""

import sys
import warnings
from typing import Any

import numpy as np

TIME_INDEX = "time_index"
"""The name that marks a Polars column of plain numbers as times."""

_ISO_DATE = r"\d{4}-(?:0[1-9]|1[0-2])(?:$|-\d\d(?:$|[T ]\d\d:))"
# Numeric times are often rounded, as decimal years are.
STEP_TOLERANCE = 0.05


def time_column(data: Any, name: str) -> str | None:
    """The column that serves a Polars frame as its time index, if it has one."""
    # Whoever holds such a frame has imported its library; nobody else should pay for that.
    polars = sys.modules.get("polars")
    if polars is None or not isinstance(data, polars.DataFrame):
        return None
    columns = [c for c, kind in data.schema.items() if kind.is_temporal() or c == TIME_INDEX]
    if len(columns) > 1:
        raise ValueError(f"`{name}` has several columns of times, {columns}. Keep only one.")
    return columns[0] if columns else None


def check_time_index(data: Any, name: str, sequence: Any = None) -> None:
    """Raise if `data` has a time index that is unsorted, repeated or uneven within a sequence."""
    index = _time_index(data, name)
    if index is None or _rises_evenly(index):
        return
    starts = np.flatnonzero(np.diff(sequence)) + 1 if isinstance(sequence, np.ndarray) else []
    for start, stop in zip([0, *starts], [*starts, len(index)], strict=True):
        part = index[start:stop]
        if not (len(starts) and _rises_evenly(part)) and (fault := _fault(part)):
            raise ValueError(
                f"The time index of `{name}` {fault}, so its rows are not evenly spaced. "
                "Put them on a regular grid with `jaxts.frames.to_grid`, or pass `times=` where "
                "the call takes it."
            )


def check_aligned(data: Any, name: str, other: Any, other_name: str, shifts: bool = False) -> None:
    """Refuse pandas objects whose rows would be paired by position against their labels.

    With `shifts`, as between lagged copies, only the same labels in another order are refused.
    """
    ours, theirs = (getattr(each, "index", None) for each in (data, other))
    if ours is None or theirs is None or callable(ours) or callable(theirs):
        return
    if ours.equals(theirs) or len(ours) != len(theirs):
        return
    if not shifts or (ours.isin(theirs).all() and theirs.isin(ours).all()):
        raise ValueError(
            f"`{name}` and `{other_name}` have different indexes. Align them first, or pass an "
            "array to pair the rows by position."
        )


def is_iso_text(index: Any) -> bool:
    """Whether a pandas index holds dates that were read from a file and never parsed."""
    return index.inferred_type == "string" and bool(index.str.match(_ISO_DATE).all())


def implied_step(index: Any) -> Any:
    """The calendar rule, such as business days, that all stamps of a pandas index follow."""
    # pandas is changing this from text to an offset. Either will do.
    with warnings.catch_warnings(action="ignore"):
        return getattr(index, "inferred_freq", None)


def as_time_index(index: Any, name: str) -> Any:
    """A pandas index as dates or durations, or None if it holds neither."""
    import pandas as pd

    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return index
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.dtype.kind != "O":
        return None
    known = index.dropna()
    if is_iso_text(known[:1]) or is_iso_text(known[-1:]):
        stamps = pd.to_datetime(index, format="ISO8601", utc=True, errors="coerce")
        if len(invalid := index[stamps.isna() & index.notna()]):
            raise ValueError(f"Among its times `{name}` has {invalid[0]!r}, which is no date.")
        return stamps
    if known.inferred_type in ("date", "datetime"):
        return pd.to_datetime(index, utc=known.inferred_type == "datetime")
    return None


def _time_index(data: Any, name: str) -> Any:
    if column := time_column(data, name):
        import pandas as pd

        if data[column].dtype == sys.modules["polars"].Time:
            raise ValueError(f"Column {column!r} of `{name}` has no dates. Add them, or drop it.")
        index, zone = (
            pd.Index(data[column].to_numpy()),
            getattr(data[column].dtype, "time_zone", None),
        )
        return pd.DatetimeIndex(index, tz="UTC").tz_convert(zone) if zone else index
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.Series | pandas.DataFrame):
        return None
    return as_time_index(data.index, name)


def _rises_evenly(index: Any) -> bool:
    if index.dtype.kind in "iuf":
        steps = np.diff(np.asarray(index, float))
        return len(steps) > 0 and np.ptp(steps) < STEP_TOLERANCE * steps.min()
    if index.freq is not None:
        return index.freq.n > 0
    steps = np.diff(index.asi8)
    return len(steps) > 1 and steps.min() == steps.max() > 0


def _fault(index: Any) -> str | None:
    """What is wrong with an index that does not rise evenly, unless it follows the calendar."""
    if index.hasnans:
        return "has missing stamps"
    if index.has_duplicates:
        return f"repeats {index[index.duplicated()][0]}"
    if not index.is_monotonic_increasing:
        return "is not sorted"
    if len(index) < 3:
        return None
    return None if implied_step(index) or _is_monthly(index) else "has uneven steps"


def _is_monthly(index: Any) -> bool:
    """Whether stamps fall on one day of evenly spaced months, for which pandas has no rule."""
    if not hasattr(index, "month"):
        return False
    months = np.diff(12 * index.year + index.month)
    return not np.ptp(index.day) and months.min() == months.max() > 0
