"""Results back into data frames, with the dates and names of the data that they came from."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from jaxts._core import Prediction, check_time_index, own_rows
from jaxts.frames._native import Library, to_library, to_pandas
from jaxts.frames._panel import Panel
from jaxts.frames._result_columns import Columns, prediction_columns, record_columns
from jaxts.frames._stamps import as_stamps, has_time_index, indexed_by_time
from jaxts.frames._steps import following


class _Labels(NamedTuple):
    """Each row's time, and in a panel its series; the variables' names; the library."""

    times: Any
    series: Any
    variables: Sequence[Any]
    library: Library


def from_forecast(
    prediction: Prediction, history: Any, *, levels: Sequence[float] = (0.95,)
) -> Any:
    """A forecast as a table whose dates continue those of `history`, a frame or a `Panel`.

    The columns are `mean`, `std`, and for a level of 0.95, `lower_95` and `upper_95`. With several
    variables or series the table is long, and a column names each row's.
    """
    if not isinstance(prediction, Prediction):
        raise ValueError(f"`prediction` must be a `Prediction`, not {type(prediction).__name__}.")
    columns = prediction_columns(prediction, levels)
    shape = columns["mean"].shape
    if isinstance(history, Panel):
        if len(shape) < 2 or shape[0] != len(history.times):
            raise ValueError(
                f"`prediction` has shape {shape}, but the panel has {len(history.times)} series."
            )
        ahead = [following(times, shape[1], history.step) for times in history.times]
        columns = {name: np.concatenate(values) for name, values in columns.items()}
        return _long_table(columns, _panel_labels(history, ahead))
    labels = _frame_labels(history, "history")
    if labels.times.empty:
        raise ValueError("`history` has no rows, so there are no dates to continue.")
    check_time_index(pd.DataFrame(index=labels.times), "history")
    return _long_table(columns, labels._replace(times=following(labels.times, shape[0])))


def from_rows(
    result: Any,
    data: Any,
    *,
    columns: Sequence[Hashable] | None = None,
    levels: Sequence[float] = (0.95,),
    ahead: bool = False,
) -> Any:
    """A result with one row for each row of `data`, a frame or a `Panel`, under its dates.

    Args:
        result: A `Prediction` gives the table of `from_forecast`. A classification gives
            `predicted` and a `probability_<label>` for each class. The results of `screening` and
            `trends`, and a dictionary, give what they hold for each row. A vector gives `value`.
        data: What the result was computed from. For a `Panel`, the result may be of its `values`
            or of its `concatenated` rows.
        columns: Names for the second axis of an array or a `Prediction`. By default it is taken to
            run over the columns of `data`, as in repaired values.
        levels: The probabilities of the intervals.
        ahead: The second axis of the `Prediction` counts steps ahead, as from `kdbn.run`. A column
            `step` then numbers them.
    """
    if isinstance(data, Panel):
        labels = _panel_labels(data, data.times)
    else:
        labels = _frame_labels(data, "data")
    if columns is not None:
        labels = labels._replace(variables=list(columns))

    def by_row(found: Columns) -> Columns:
        return {name: _by_row(values, data, len(labels.times)) for name, values in found.items()}

    if isinstance(result, Prediction):
        return _long_table(by_row(prediction_columns(result, levels)), labels, ahead)
    if not (hasattr(result, "__array__") or isinstance(result, list)):
        return _long_table(by_row(record_columns(result)), labels)
    values = _by_row(np.array(result), data, len(labels.times))
    if values.ndim == 1:
        return _table({"value" if columns is None else columns[0]: values}, labels)
    _require_variables(values.shape, labels)
    if columns is None and not isinstance(data, Panel):
        _refuse_probabilities(values, data)
    return _table(values, labels)


def _frame_labels(data: Any, name: str) -> _Labels:
    frame, library = to_pandas(data, name)
    frame = indexed_by_time(frame, None)
    times = frame.index
    if times.dtype == object or times.inferred_type == "string":
        times = as_stamps(times) if has_time_index(frame) else times
    unnamed = "value" if getattr(frame, "name", None) is None else frame.name
    return _Labels(times, None, frame.columns if frame.ndim == 2 else [unnamed], library)


def _panel_labels(panel: Panel, times: Sequence[Any]) -> _Labels:
    series = panel.names.repeat([len(own) for own in times])
    return _Labels(times[0].append(list(times[1:])), series, panel.columns, panel.library)


def _by_row(values: np.ndarray, data: Any, rows: int) -> np.ndarray:
    """`values` with one entry for each of the data's rows, so without a panel's padding."""
    padded = data.values.shape[:2] if isinstance(data, Panel) else None
    if values.shape[:2] == padded:
        return values[own_rows(data.lengths)]
    if values.shape[:1] != (rows,):
        raise ValueError(
            f"`result` has shape {values.shape}, but the rows of `data` have shape "
            f"{padded or (rows,)}. For the rows after them, use `frames.from_forecast`."
        )
    return values


def _require_variables(shape: tuple[int, ...], labels: _Labels) -> None:
    if shape[1:] != (len(labels.variables),):
        raise ValueError(
            f"The result has shape {shape}, which does not match the columns "
            f"{list(labels.variables)}. For a batch, pass the `Panel` that it came from. "
            "`from_rows` takes other names in `columns`, and `ahead=True` for a stream's forecasts."
        )


def _refuse_probabilities(values: np.ndarray, data: Any) -> None:
    """With as many classes as variables, the shape does not tell them apart."""

    def sums_to_one(rows: np.ndarray) -> bool:
        return rows.dtype.kind == "f" and np.allclose(rows.sum(axis=1), 1, rtol=0, atol=1e-4)

    if values.shape[1] > 1 and sums_to_one(values[-1:]) and sums_to_one(values):
        frame = indexed_by_time(to_pandas(data, "data")[0], None)
        if not sums_to_one(frame.dropna().to_numpy()):
            raise ValueError(
                "The rows of `result` sum to 1, so its columns look like classes and not like the "
                "variables of `data`. Pass the whole classification, or name them in `columns`."
            )


def _long_table(columns: Columns, labels: _Labels, ahead: bool = False) -> Any:
    """A table with a row for each time, and for each variable or step if the columns have them."""
    shapes = {values.shape for values in columns.values()}
    if len(shapes) != 1:
        raise ValueError(f"The arrays of `result` must have one shape, not {sorted(shapes)}.")
    (shape,) = shapes
    if len(shape) == 1:
        return _table(columns, labels)
    if ahead:
        labels = labels._replace(variables=range(1, shape[1] + 1))
    _require_variables(shape, labels)
    names = pd.Index(labels.variables).take(np.tile(np.arange(shape[1]), shape[0]))
    cells = {"step" if ahead else "variable": names.array}
    cells |= {name: values.ravel() for name, values in columns.items()}
    series = None if labels.series is None else labels.series.repeat(shape[1])
    return _table(cells, labels._replace(times=labels.times.repeat(shape[1]), series=series))


def _table(cells: dict[Any, Any] | np.ndarray, labels: _Labels) -> Any:
    if isinstance(cells, dict):
        table = pd.DataFrame(cells, labels.times)
    else:
        table = pd.DataFrame(cells, labels.times, pd.Index(labels.variables), copy=False)
    if labels.series is not None:
        table.insert(0, labels.series.name, labels.series.array)
    return to_library(table, labels.library)
