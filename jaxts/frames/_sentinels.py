"""Values that stand for a gap, such as -200 or "Bad"."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxts.frames._native import float_block
from jaxts.frames._stamps import require_columns


def without_missing(frame: Any, missing: Any) -> Any:
    """`frame` with gaps in place of the values that `missing` lists, for all columns or by name."""
    if missing is None:
        return frame
    for name in missing if isinstance(missing, Mapping) else ():
        require_columns(frame, missing=name)
    if not isinstance(missing, Mapping) and (block := float_block(frame)) is not None:
        if (masked := _masked(block, _listed(missing))) is block:
            return frame
        return pd.DataFrame(masked, frame.index, frame.columns, copy=False)
    cleaned = frame.copy(deep=False)
    for position, (name, cells) in enumerate(frame.items()):
        if (masked := with_gaps(cells, name, missing)) is not cells:
            cleaned.isetitem(position, masked)
    return cleaned


def with_gaps(cells: Any, name: Any, missing: Any) -> Any:
    """One column without its sentinels, and as numbers if nothing else is left."""
    sentinels = _listed(missing.get(name) if isinstance(missing, Mapping) else missing)
    if cells.dtype.kind == "O":
        # One word among the readings turns a whole column into text.
        text = cells.astype(str).str.strip()
        cells = cells.mask(text.isin(["", *map(str, sentinels)]))
        parsed: Any = pd.to_numeric(cells, errors="coerce")
        # Leading zeros mark identifiers, which must stay text.
        if parsed.count() == cells.count() and not text.str.match(r"0\d+$").any():
            cells = parsed
    if cells.dtype.kind not in "iuf" or not sentinels:
        return cells
    numbers = cells.to_numpy(float if cells.dtype.kind != "f" else None, na_value=np.nan)
    masked = _masked(numbers, sentinels)
    return cells if masked is numbers else pd.Series(masked, cells.index, copy=False)


def _listed(sentinels: Any) -> list[Any]:
    if sentinels is None:
        return []
    return list(sentinels) if pd.api.types.is_list_like(sentinels) else [sentinels]


def _masked(numbers: np.ndarray, sentinels: list[Any]) -> np.ndarray:
    # Each sentinel is rounded to the numbers' own precision.
    for mark in np.asarray(pd.to_numeric(sentinels, errors="coerce"), numbers.dtype):
        if (found := numbers == mark).any():
            numbers = np.where(found, np.nan, numbers)
    return numbers
