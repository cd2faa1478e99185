"""Values that stand for a gap, such as -200 or "Bad"."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from jaxts.frames._stamps import require_columns


def without_sentinels(frame: Any, missing: Any) -> Any:
    """`frame` with gaps in place of the values that `missing` lists, for all columns or by name."""
    if missing is None:
        return frame
    for name in missing if isinstance(missing, Mapping) else ():
        require_columns(frame, missing=name)
    cleaned = frame.copy(deep=False)
    for position, (name, cells) in enumerate(frame.items()):
        if (masked := with_gaps(cells, name, missing)) is not cells:
            cleaned.isetitem(position, masked)
    return cleaned


def with_gaps(cells: Any, name: Any, missing: Any) -> Any:
    """One column without its sentinels, and as numbers if nothing else is left."""
    given = missing.get(name) if isinstance(missing, Mapping) else missing
    sentinels = list(given) if pd.api.types.is_list_like(given) else [given] * (given is not None)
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
    # Each sentinel is rounded to the column's own precision.
    marks = np.asarray(pd.to_numeric(sentinels, errors="coerce"), numbers.dtype)
    found = np.isin(numbers, marks)
    if not found.any():
        return cells
    return pd.Series(np.where(found, np.nan, numbers), cells.index, copy=False)
