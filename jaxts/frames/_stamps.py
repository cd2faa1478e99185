"""Finding and reading time stamps, whether they are dates, text or plain numbers."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from jaxts._core import TIME_INDEX, is_iso_text

_UTC_OFFSET = re.compile(r"\d[T ]\d.*(?:Z|[+-]\d\d(?::?\d\d)?)\s*$")
_QUARTER = re.compile(r"\d{4}-?Q[1-4]")
_SAMPLE = 32
# Dates that a file reader takes for numbers, by their number of digits.
_NUMERAL_DATES = {6: "%Y%m", 8: "%Y%m%d", 10: "%Y%m%d%H", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}


def indexed_by_time(frame: Any, time: Any, besides: Collection[Any] = ()) -> Any:
    """`frame` with the column or columns `time` as its index; by default its only one of times."""
    if isinstance(time, list) and len(time) > 1:
        return _indexed_by_parts(frame, time)
    time = next(iter(time), None) if isinstance(time, list) else time
    if time is None and frame.ndim == 2 and not has_time_index(frame):
        found = [
            name
            for position, (name, kind) in enumerate(
                zip(frame.columns, frame.dtypes.array, strict=True)
            )
            if name not in besides
            and (kind.kind in "mM" or (kind.kind == "O" and _are_times(frame.iloc[:, position])))
        ]
        if len(found) > 1:
            raise ValueError(f"There are several columns of times, {found}. Choose with `time`.")
        time = found[0] if found else None
    if time is None or time == frame.index.name:
        return frame
    require_columns(frame, time=time)
    return frame.set_index(time)


def has_time_index(frame: Any) -> bool:
    return frame.index.name == TIME_INDEX or _are_times(frame.index)


def require_columns(frame: Any, **arguments: Any) -> None:
    columns = getattr(frame, "columns", [])
    for argument, name in arguments.items():
        if name not in columns:
            raise ValueError(f"`{argument}` names {name!r}, but the columns are {list(columns)}.")


def as_stamps(index: Any, date_format: str | None = None) -> Any:
    """The index as dates, durations, integers or fractions."""
    if index.empty:
        raise ValueError("There are no rows to put on a grid.")
    if index.hasnans:
        raise ValueError(f"The time stamp of row {index.isna().argmax()} is missing.")
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return index
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if index.dtype.kind in "iuf" and date_format is None:
        return _as_numbers(index)
    if index.inferred_type in ("date", "datetime"):
        return pd.to_datetime(index, utc=getattr(index[0], "tzinfo", None) is not None)
    return _parsed(index if index.inferred_type == "string" else _as_text(index), date_format)


def as_ticks(stamps: Any) -> np.ndarray:
    """Plain numbers as they are, and dates and durations in their own unit."""
    return stamps.asi8 if stamps.dtype.kind in "mM" else stamps.to_numpy()


def in_zone(stamps: Any, timezone: str) -> Any:
    """Stamps in the order they were logged, which tells the two repeated autumn hours apart."""
    if not isinstance(stamps, pd.DatetimeIndex):
        raise ValueError("`timezone` applies to dates, but the time stamps are not dates.")
    try:
        if stamps.tz is not None:
            return stamps.tz_convert(timezone)
        return stamps.tz_localize(timezone, ambiguous="infer")
    except Exception as error:  # Its class depends on the version of pandas.
        raise ValueError(
            f"The time stamps cannot be read as clock times in `timezone` {timezone!r}: {error}. "
            "The hour that repeats in autumn must appear twice, in the order it was logged. For a "
            "clock that ignores daylight saving, leave `timezone` out."
        ) from error


def _are_times(cells: Any) -> bool:
    if cells.dtype.kind != "O":
        return cells.dtype.kind in "mM"
    sample = pd.Index(cells.array[:_SAMPLE]).dropna()
    if sample.empty or sample.inferred_type != "string":
        return sample.inferred_type in ("date", "datetime", "period")
    # One good stamp will do, so that a bad one is named when they are read.
    ends = (sample[0].strip(), sample[-1].strip())
    return any(_QUARTER.fullmatch(end) or is_iso_text(pd.Index([end])) for end in ends)


def _indexed_by_parts(frame: Any, names: list[Any]) -> Any:
    for name in names:
        require_columns(frame, time=name)
    first, *others = (_as_text(frame[name]) for name in names)
    return frame.drop(columns=names).set_axis(first.str.cat(others, sep=" "))


def _as_text(cells: Any) -> Any:
    # An empty row turns a column of whole numbers into floats.
    return pd.Index(pd.Series(cells).convert_dtypes().astype("string"))


def _as_numbers(index: Any) -> Any:
    numbers = np.asarray(index)
    if not np.isfinite(numbers).all():
        raise ValueError(f"The time stamp of row {np.isinf(numbers).argmax()} is infinite.")
    if numbers.dtype.kind == "f" and ((numbers != np.rint(numbers)) | (abs(numbers) > 2**62)).any():
        return pd.Index(numbers, name=index.name)
    numbers = numbers.astype(np.int64, copy=False)
    first, last = str(numbers.min()), str(numbers.max())
    form = _NUMERAL_DATES.get(len(first))
    # A count that passes a multiple of 100 soon stops being a valid date.
    if form and "19" <= first < last < "21" and first[:-2] != last[:-2] and len(numbers) > 4:
        text = numbers.astype(str)
        if all(_are_dates(part, form) for part in (text[:_SAMPLE], text)):
            raise ValueError(
                f"The times from {first} to {last} look like dates, which are not evenly spaced "
                f"as numbers. Give `date_format` as {form!r}, or subtract the first from them all."
            )
    return pd.Index(numbers, name=index.name, copy=False)


def _are_dates(text: np.ndarray, date_format: str) -> bool:
    return not pd.to_datetime(text, format=date_format, errors="coerce").hasnans


def _parsed(text: Any, date_format: str | None) -> Any:
    def parse(text: Any) -> Any:
        return pd.to_datetime(text, format=date_format or "ISO8601", utc=True, errors="coerce")

    if date_format is None and all(_QUARTER.fullmatch(stamp) for stamp in text):
        return pd.PeriodIndex(text, freq="Q").to_timestamp()
    if (stamps := parse(text)).hasnans:
        stamps = parse(text.str.strip())
    if stamps.hasnans:
        raise ValueError(
            f"The time stamp {text[stamps.isna()][0]!r} is not in the form "
            f"{date_format or 'YYYY-MM-DD hh:mm:ss'}. Give its form in `date_format`, such as "
            "'%d/%m/%Y %H:%M', since a day and a month may be either way round."
        )
    if date_format is not None:
        return stamps if "%z" in date_format.lower() else stamps.tz_localize(None)
    # An offset lengthens a stamp, so one stamp of each length tells all.
    examples = {len(stamp): stamp for stamp in np.asarray(text)}.values()
    zoned = {bool(_UTC_OFFSET.search(stamp)): stamp for stamp in examples}
    if len(zoned) > 1:
        raise ValueError(
            f"Some time stamps have a UTC offset ({zoned[True]!r}) and some have none "
            f"({zoned[False]!r}), so they cannot be compared."
        )
    return stamps if True in zoned else stamps.tz_localize(None)
