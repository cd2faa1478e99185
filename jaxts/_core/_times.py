"""Times that a method takes as an argument, which need not be evenly spaced."""

from typing import Any, Literal

import numpy as np

from jaxts._core._inputs import Values, as_vector
from jaxts._core._time_index import as_time_index
from jaxts._core._transforms import is_traced

TimeKind = Literal["numbers", "dates", "durations"]

_EPOCH = np.datetime64("1970-01-01", "us")
_DAY = np.timedelta64(86_400_000_000, "us")


def as_times(times: Any, name: str) -> tuple[Values, TimeKind]:
    """One number per row, NaN where missing. Dates become days since 1970, in UTC if zoned."""
    if is_traced(times):
        return as_vector(times, name), "numbers"
    stamps = np.asarray(times)
    if stamps.dtype.kind in "OUT":
        stamps = _parsed(stamps, name)
    if stamps.dtype.kind == "M":
        return as_vector((stamps - _EPOCH) / _DAY, name), "dates"
    if stamps.dtype.kind == "m":
        return as_vector(stamps / _DAY, name), "durations"
    return as_vector(times, name).astype(float), "numbers"


def from_days(days: np.ndarray, kind: TimeKind) -> np.ndarray:
    """The inverse of `as_times`."""
    if kind == "numbers":
        return days
    return days * _DAY + _EPOCH if kind == "dates" else days * _DAY


def _parsed(cells: np.ndarray, name: str) -> np.ndarray:
    """Objects or ISO text as NumPy's dates or durations, if that is what they are."""
    import pandas as pd

    index = as_time_index(pd.Index(cells.ravel().tolist()), name)
    if index is None:
        return cells
    if getattr(index, "tz", None) is not None:
        index = index.tz_convert(None)
    return index.to_numpy().reshape(cells.shape)
