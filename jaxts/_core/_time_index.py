"""Refuse a pandas time index that cannot be read as evenly spaced."""

import sys
from typing import Any

import numpy as np


def check_time_index(data: Any, name: str, sequence: Any = None) -> None:
    """Raise if `data` has a time index that is unsorted, repeated or uneven within a sequence."""
    # Whoever holds a pandas object has imported pandas; nobody else should pay for it.
    pandas = sys.modules.get("pandas")
    if pandas is None or not isinstance(data, pandas.Series | pandas.DataFrame):
        return
    index = data.index
    if isinstance(index, pandas.PeriodIndex):
        index = index.to_timestamp()
    elif index.inferred_type in ("date", "datetime"):
        index = pandas.to_datetime(index, utc=index.inferred_type == "datetime")
    if not isinstance(index, pandas.DatetimeIndex | pandas.TimedeltaIndex):
        return
    starts = np.flatnonzero(np.diff(sequence)) + 1 if isinstance(sequence, np.ndarray) else []
    for start, stop in zip([0, *starts], [*starts, len(index)], strict=True):
        fault = _fault(index[start:stop])
        if fault:
            raise ValueError(
                f"The time index of `{name}` {fault}, so its rows are not evenly spaced. "
                "Put them on a regular grid with `jaxts.frames.to_grid`."
            )


def _fault(index: Any) -> str | None:
    if index.hasnans:
        return "has missing stamps"
    if index.has_duplicates:
        return f"repeats {index[index.duplicated()][0]}"
    if not index.is_monotonic_increasing:
        return "is not sorted"
    if len(index) < 3 or index.freq is not None or index.inferred_freq is not None:
        return None
    return None if len(set(np.diff(index.asi8))) == 1 else "has uneven steps"
