"""Many series of unequal length, such as batches or patients, as one array."""

import dataclasses
from collections import Counter
from collections.abc import Hashable
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxts._core import as_vector, is_iso_text, pad_front
from jaxts.frames._grid import to_grid, without_sentinels
from jaxts.frames._native import to_pandas
from jaxts.frames._stamps import as_stamps, holds_times, indexed_by_time, require_columns
from jaxts.frames._steps import usual_step

_MAX_CELLS = 2**28


@dataclasses.dataclass(frozen=True, eq=False)
class Panel:
    """Series that end in the same row. Shorter ones start with gaps, which change no result.

    Attributes:
        values: For `jax.vmap` or `jaxts.sweep`.
        names: Each series' label, as a pandas index.
        columns: The variables' names.
        times: Each series' own stamps, without its padding.
        library: The data frame library that it came from.
    """

    values: Float[np.ndarray, "series rows variables"]
    names: pd.Index
    columns: tuple[Hashable, ...]
    times: tuple[pd.Index, ...]
    library: nw.Implementation

    @property
    def lengths(self) -> Int[np.ndarray, " series"]:
        """The number of rows in each series."""
        return np.array([len(times) for times in self.times])

    @property
    def concatenated(self) -> Float[np.ndarray, "all_rows variables"]:
        """The series end to end, to fit one model to all of them with `sequence_id`."""
        rows_to_end = np.arange(self.values.shape[1], 0, -1)
        return self.values[rows_to_end <= self.lengths[:, None]]

    @property
    def sequence_id(self) -> Int[np.ndarray, " all_rows"]:
        """The series that each row of `concatenated` belongs to."""
        return np.repeat(np.arange(len(self.times)), self.lengths)


def to_panel(
    data: Any, by: Hashable, step: Any = None, *, time: Hashable | None = None, **options: Any
) -> Panel:
    """Split a table by the column `by`, and put every series on a grid with one common `step`.

    The other arguments are those of `to_grid`. If the table has no times, each row is one step.
    """
    frame, library = to_pandas(data, "data")
    require_columns(frame, by=by)
    frame = frame[frame.notna().any(axis=1)]
    if frame.empty:
        raise ValueError("There are no rows to put in a panel.")
    if frame[by].isna().any():
        raise ValueError(f"Row {frame[by].isna().argmax()} has nothing in {by!r}.")
    frame = indexed_by_time(frame, time)
    names, groups = zip(*frame.groupby(by, sort=False, observed=True), strict=True)
    groups = [group.drop(columns=by) for group in groups]

    if time is not None or holds_times(frame.index) or is_iso_text(frame.index):
        step = _common_step(groups) if step is None else step
        tables = [
            _gridded(*named, step, time, options) for named in zip(names, groups, strict=True)
        ]
    elif step is not None or set(options) - {"missing"}:
        raise ValueError("`data` has no times. Name the column of time stamps with `time`.")
    else:
        tables = [
            without_sentinels(g.reset_index(drop=True), options.get("missing")) for g in groups
        ]

    columns = tuple(dict.fromkeys(column for table in tables for column in table.columns))
    shape = len(tables), max(map(len, tables)), len(columns)
    if np.prod(shape) > _MAX_CELLS:
        raise ValueError(
            f"A panel of shape {shape} passes the limit of {_MAX_CELLS:,} values. "
            "Look for a stray time stamp, or give a longer `step`."
        )
    values = np.full(shape, np.nan)
    for padded, table in zip(values, tables, strict=True):
        for column, cells in table.items():
            padded[:, columns.index(column)] = pad_front(as_vector(cells, str(column)), shape[1])
    return Panel(values, pd.Index(names, name=by), columns, tuple(t.index for t in tables), library)


def _common_step(groups: list[Any]) -> Any:
    """The step of most rows. Alone, a short series with gaps would suggest a longer one."""
    votes: Counter[Any] = Counter()
    for group in groups:
        index = (
            group.index.to_timestamp() if isinstance(group.index, pd.PeriodIndex) else group.index
        )
        if len(stamps := as_stamps(index, None).unique().sort_values()) > 1:
            votes[usual_step(stamps)] += len(stamps)
    if not votes:
        raise ValueError("No series has two time stamps, so none shows a step. Give `step`.")
    step = votes.most_common(1)[0][0]
    return step.total_seconds() if pd.api.types.is_numeric_dtype(groups[0].index) else step


def _gridded(name: Any, group: Any, step: Any, time: Any, options: dict[str, Any]) -> Any:
    try:
        return to_grid(group, step, time=time, **options)
    except ValueError as error:
        raise ValueError(f"In series {name!r}: {error}") from error
