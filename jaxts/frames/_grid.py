"""A time-stamped log onto a regular grid."""

from collections.abc import Hashable
from typing import Any

import pandas as pd

from jaxts.frames._log import read_log
from jaxts.frames._native import to_library, to_pandas
from jaxts.frames._regular import Combine, regular_rows
from jaxts.frames._stamps import has_time_index, indexed_by_time


def to_grid(
    data: Any,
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
) -> Any:
    """Sort a pandas or Polars log and put it on a regular grid, with gaps for absent rows.

    The result is in the same library and goes straight into any model. Its times are the index in
    pandas and the first column in Polars, where plain numbers take the name `time_index`, so that
    no model reads them as a variable. The cost is linear in the rows of a sorted log.

    Args:
        data: The log.
        step: A pandas frequency such as "10min", "MS" or "B", or a number for numeric times. By
            default the commonest step, which may be days, months, quarters or years on the
            calendar. Business days are never assumed: without "B", weekends are gaps.
        time: The column of stamps, or a list of columns such as a date and a time of day. By
            default the time index, or else the only column of dates, durations or ISO 8601 text.
        date_format: The form of stamps that are not ISO 8601, such as "%d/%m/%Y %H:%M". Several
            columns are joined by spaces.
        timezone: The zone of stamps that are local clock times, or to convert the others to.
        combine: How to merge the values in [a grid point, the next one), or in the period that a
            month end closes. Without it, repeated and off-grid stamps are refused.
        tolerance: How far a stamp may be moved to the nearest grid point, such as "2s".
        missing: Values that mean a gap, such as -200 or ["Bad", -9999], or a mapping from columns
            to those.
        variable: For a long table, the column that names what each row measures.
        value: The one column of readings to keep. A long table needs it.
    """
    source, library = to_pandas(data, "data")
    frame = indexed_by_time(source.to_frame() if source.ndim == 1 else source, time, [variable])
    labelled = frame.index.inferred_type == "string" or frame.index.name is not None
    if time is None and not has_time_index(frame) and not (labelled and date_format):
        raise ValueError(
            "There is no time index, and no column of dates in the form YYYY-MM-DD. Name the "
            f"column of time stamps with `time`; the columns are {list(frame.columns)}."
        )
    log = read_log(
        frame, variable=variable, value=value, date_format=date_format, timezone=timezone
    )
    table, (times,), _ = regular_rows(log, step, combine, tolerance, missing)
    table.index = times
    if isinstance(data, pd.Series):
        return table.iloc[:, 0].rename(data.name)
    return to_library(table, library)
