"""Many series of unequal length, such as batches or patients, as one array."""

import dataclasses
import math
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Float, Int

from jaxts._core import as_vector, own_rows
from jaxts.frames._log import read_log
from jaxts.frames._native import Library, to_pandas
from jaxts.frames._regular import Combine, regular_rows
from jaxts.frames._stamps import has_time_index, indexed_by_time, require_columns

_MAX_CELLS = 2**28


@dataclasses.dataclass(frozen=True, eq=False)
class Panel:
    """Series that end in the same row. Shorter ones start with gaps, which change no result.

    Attributes:
        values: For `jax.vmap` or `jaxts.sweep`.
        names: Each series' label, as a pandas index.
        columns: The variables' names.
        times: Each series' own stamps, without its padding.
        step: The step of all the series.
        library: The data frame library that it came from.
    """

    values: Float[np.ndarray, "series rows variables"]
    names: pd.Index
    columns: tuple[Hashable, ...]
    times: tuple[pd.Index, ...]
    step: Any
    library: Library

    @property
    def lengths(self) -> Int[np.ndarray, " series"]:
        """The number of rows in each series."""
        return np.array([len(times) for times in self.times])

    @property
    def concatenated(self) -> Float[np.ndarray, "all_rows variables"]:
        """The series end to end, to fit one model to all of them with `sequence_id`."""
        return self.values[own_rows(self.lengths)]

    @property
    def sequence_id(self) -> Int[np.ndarray, " all_rows"]:
        """The series that each row of `concatenated` belongs to."""
        return np.repeat(np.arange(len(self.times)), self.lengths)


def to_panel(
    data: Any,
    by: Hashable,
    step: Any = None,
    *,
    time: Hashable | list[Hashable] | None = None,
    date_format: str | None = None,
    timezone: str | None = None,
    combine: Combine | None = None,
    tolerance: Any = None,
    missing: Any = None,
    variable: Hashable | None = None,
    value: Hashable | None = None,
) -> Panel:
    """Split a table by the column `by`, and put every series on a grid with one common `step`.

    The other arguments are those of `to_grid`. If the table has no times, each row is one step.
    """
    frame, library = to_pandas(data, "data")
    require_columns(frame, by=by)
    frame = indexed_by_time(frame, time, [by, variable])
    if time is None and not has_time_index(frame):
        if any(s is not None for s in (step, date_format, timezone, combine, tolerance, variable)):
            raise ValueError("`data` has no times. Name the column of time stamps with `time`.")
        frame = frame.dropna(how="all")
        frame, step = frame.set_axis(frame.groupby(by, dropna=False).cumcount().to_numpy()), 1
    log = read_log(
        frame, by=by, variable=variable, value=value, date_format=date_format, timezone=timezone
    )
    table, times, step = regular_rows(log, step, combine, tolerance, missing)

    lengths = np.array([len(own) for own in times])
    shape = len(lengths), int(lengths.max()), table.shape[1]
    if math.prod(shape) > _MAX_CELLS:
        raise ValueError(
            f"A panel of shape {shape} passes the limit of {_MAX_CELLS:,} values. "
            "Look for a stray time stamp, or give a longer `step`."
        )
    values, own = np.full(shape, np.nan), own_rows(lengths)
    for position, (name, cells) in enumerate(table.items()):
        values[..., position][own] = as_vector(cells, str(name))
    assert log.series is not None
    return Panel(values, log.series.names, tuple(table.columns), tuple(times), step, library)
