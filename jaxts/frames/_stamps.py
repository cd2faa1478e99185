"""Reading time stamps, whether they are dates, ISO text or plain numbers."""

from typing import Any

import pandas as pd

_UTC_OFFSET = r"[T ].*(?:Z|[+-]\d\d(?::?\d\d)?)$"


def indexed_by_time(frame: Any, time: Any) -> Any:
    """`frame` with the column `time` as its index; by default its only column of times."""
    if time is None and isinstance(frame, pd.DataFrame) and not holds_times(frame.index):
        found = [name for name, cells in frame.items() if holds_times(pd.Index(cells))]
        if len(found) > 1:
            raise ValueError(f"There are several columns of times, {found}. Choose with `time`.")
        time = found[0] if found else None
    if time is None or time == frame.index.name:
        return frame
    require_columns(frame, time=time)
    return frame.set_index(time)


def holds_times(index: Any) -> bool:
    kinds = pd.DatetimeIndex | pd.TimedeltaIndex | pd.PeriodIndex
    return isinstance(index, kinds) or index.dropna().inferred_type in ("date", "datetime")


def require_columns(frame: Any, **arguments: Any) -> None:
    columns = list(getattr(frame, "columns", []))
    for argument, name in arguments.items():
        if name not in columns:
            raise ValueError(f"`{argument}` names {name!r}, but the columns are {columns}.")


def as_stamps(index: Any, timezone: str | None) -> Any:
    """The index as dates or durations. A number becomes that many seconds."""
    if index.empty:
        raise ValueError("There are no rows to put on a grid.")
    if index.hasnans:
        raise ValueError(f"The time stamp of row {index.isna().argmax()} is missing.")
    if pd.api.types.is_numeric_dtype(index):
        return pd.to_timedelta(index.astype(float), unit="s").round("us")
    if index.inferred_type in ("date", "datetime"):
        zoned = getattr(index[0], "tzinfo", None) is not None
        index = pd.to_datetime(index, utc=zoned)
    elif not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        index = _parsed(index.astype(str).str.strip())
    return index if timezone is None else _in_zone(index, timezone)


def _parsed(text: Any) -> Any:
    stamps = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    if stamps.hasnans:
        raise ValueError(
            f"The time stamp {text[stamps.isna()][0]!r} is not in the form YYYY-MM-DD hh:mm:ss, "
            "so its day and month may be either way round. Parse the column with its format "
            "first, as in `pandas.to_datetime(column, format='%d/%m/%Y %H:%M')`."
        )
    zoned = text.str.contains(_UTC_OFFSET)
    if zoned.any() and not zoned.all():
        raise ValueError(
            f"Some time stamps have a UTC offset ({text[zoned][0]!r}) and some have none "
            f"({text[~zoned][0]!r}), so they cannot be compared."
        )
    return stamps if zoned.all() else stamps.tz_localize(None)


def _in_zone(stamps: Any, timezone: str) -> Any:
    if not isinstance(stamps, pd.DatetimeIndex):
        raise ValueError("`timezone` applies to dates, but the time stamps are durations.")
    if stamps.tz is not None:
        return stamps.tz_convert(timezone)
    try:
        return stamps.tz_localize(timezone, ambiguous="infer")
    except Exception as error:  # Its class depends on the version of pandas.
        raise ValueError(
            f"The time stamps cannot be read as clock times in `timezone` {timezone!r}: {error}. "
            "The hour that repeats in autumn must appear twice, in the order it was logged. For a "
            "clock that ignores daylight saving, leave `timezone` out."
        ) from error
