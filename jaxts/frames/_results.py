"""Results back into data frames, with the dates and names of the data that they came from."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from jaxts._core import Prediction, check_time_index
from jaxts.frames._native import to_library, to_pandas
from jaxts.frames._panel import Panel
from jaxts.frames._stamps import as_stamps, holds_times, indexed_by_time
from jaxts.frames._steps import following

Columns = dict[str, np.ndarray]


def from_forecast(
    prediction: Prediction, history: Any, *, levels: Sequence[float] = (0.95,)
) -> Any:
    """A forecast as a table whose dates continue those of `history`, a frame or a `Panel`.

    The columns are `mean`, `std`, and for a level of 0.95, `lower_95` and `upper_95`. With several
    variables or series the table is long, and a column names each row's.
    """
    summary = _summary(prediction, levels)
    if isinstance(history, Panel):
        return _panel_table(summary, history, following)
    frame, library = _indexed(history, "history")
    check_time_index(frame, "history")
    if frame.empty:
        raise ValueError("`history` has no rows, so there are no dates to continue.")
    times = following(frame.index, len(summary["mean"]))
    return to_library(_table(summary, times, frame.columns), library)


def from_rows(result: Any, data: Any, *, levels: Sequence[float] = (0.95,)) -> Any:
    """A result with one row for each row of `data`, a frame or a `Panel`, under its dates.

    A `Prediction` gives the table of `from_forecast`. An array of the data's shape, such as
    repaired values, takes its column names; one value per row gives the column `value`.
    """
    predicted = isinstance(result, Prediction)
    summary = _summary(result, levels) if predicted else {"value": np.asarray(result)}
    if isinstance(data, Panel):
        _require_rows(summary, data.values.shape[:2])
        return _panel_table(summary, data, lambda times, _: times)
    frame, library = _indexed(data, "data")
    _require_rows(summary, frame.shape[:1])
    if not predicted and np.shape(result) == frame.shape:
        return to_library(pd.DataFrame(summary["value"], frame.index, frame.columns), library)
    return to_library(_table(summary, frame.index, frame.columns), library)


def _indexed(data: Any, name: str) -> tuple[Any, Any]:
    frame, library = to_pandas(data, name)
    frame = indexed_by_time(pd.DataFrame(frame), None)
    if (
        frame.index.dtype.kind == "O"
        and holds_times(frame.index)
        and not hasattr(frame.index, "freq")
    ):
        frame = frame.set_axis(as_stamps(frame.index, None))
    return frame, library


def _summary(prediction: Prediction, levels: Sequence[float]) -> Columns:
    columns = {"mean": prediction.mean, "std": prediction.std}
    for level in np.atleast_1d(levels):
        percent = f"{100 * level:g}"
        columns[f"lower_{percent}"], columns[f"upper_{percent}"] = prediction.interval(level)
    return {name: np.asarray(values) for name, values in columns.items()}


def _require_rows(summary: Columns, rows: tuple[int, ...]) -> None:
    shape = next(iter(summary.values())).shape
    if shape[: len(rows)] != rows:
        raise ValueError(
            f"`result` has shape {shape}, but the rows of `data` have shape {rows}. "
            "For the rows after them, use `frames.from_forecast`."
        )


def _table(summary: Columns, times: Any, variables: Sequence[Any]) -> Any:
    shape = next(iter(summary.values())).shape
    if len(shape) == 1:
        return pd.DataFrame(summary, times)
    if shape[1:] != (len(variables),):
        raise ValueError(
            f"The result has shape {shape}, which does not match the columns {list(variables)}. "
            "For a batch, pass the `Panel` that it came from."
        )
    columns = {name: values.ravel() for name, values in summary.items()}
    return pd.DataFrame(
        {"variable": list(variables) * len(times), **columns}, times.repeat(shape[1])
    )


def _panel_table(summary: Columns, panel: Panel, times_of: Callable[[Any, int], Any]) -> Any:
    shape = next(iter(summary.values())).shape
    if len(shape) < 2 or shape[0] != len(panel.times):
        raise ValueError(f"The result has shape {shape}, but the panel {len(panel.times)} series.")
    tables = []
    for series, (name, own) in enumerate(zip(panel.names, panel.times, strict=True)):
        times = times_of(own, shape[1])
        unpadded = {column: values[series, -len(times) :] for column, values in summary.items()}
        tables.append(_table(unpadded, times, panel.columns))
        tables[-1].insert(0, panel.names.name, name)
    return to_library(pd.concat(tables), panel.library)
