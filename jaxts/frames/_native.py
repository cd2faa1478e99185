"""Between the user's data frame library and pandas, in which the work is done."""

from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pandas as pd

from jaxts._core import TIME_INDEX


class Library(NamedTuple):
    """Where a frame came from, and its columns of whole days, for which pandas has no type."""

    implementation: nw.Implementation
    dates: tuple[str, ...] = ()


def to_pandas(data: Any, name: str) -> tuple[Any, Library]:
    """`data` as a pandas object, and the library that it came from."""
    if isinstance(data, pd.Series | pd.DataFrame):
        return data, Library(nw.Implementation.PANDAS)
    frame = nw.from_native(data, allow_series=True, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.Series):
        frame = frame.to_frame()
    if not isinstance(frame, nw.DataFrame):
        raise ValueError(
            f"`{name}` must be a pandas or Polars data frame, not {type(data).__name__}."
        )
    # Column by column, because the libraries' own converters need PyArrow.
    columns = {cells.name: _pandas_column(cells) for cells in frame.iter_columns()}
    index = pd.Index(columns.pop(TIME_INDEX), name=TIME_INDEX) if TIME_INDEX in columns else None
    dates = tuple(column for column, kind in frame.schema.items() if kind == nw.Date)
    return pd.DataFrame(columns, index, copy=False), Library(frame.implementation, dates)


def to_library(table: Any, library: Library) -> Any:
    """A pandas table in that library. Where that has no index, the times come first."""
    backend: Any = library.implementation
    if backend.is_pandas():
        return table
    columns = {}
    if (name := table.index.name) is not None:
        times = _foreign_column(table.index, backend)
        if name in library.dates and table.index.is_normalized:
            times = times.cast(nw.Date)
        # Under its own name, a column of numbers would be taken for a variable.
        columns[name if times.dtype.is_temporal() else TIME_INDEX] = times
    columns |= {str(name): _foreign_column(cells, backend) for name, cells in table.items()}
    native = {name: cells.to_native() for name, cells in columns.items()}
    frame = nw.from_dict(native, backend=backend)
    floats = [name for name, cells in columns.items() if cells.dtype.is_float()]
    return (frame.with_columns(nw.col(floats).fill_nan(None)) if floats else frame).to_native()


def float_block(frame: Any) -> np.ndarray | None:
    """A pandas frame of one floating type as one array, which is far quicker to work on."""
    kinds = set(frame.dtypes.array)
    return frame.to_numpy() if kinds in ({np.dtype("f4")}, {np.dtype("f8")}) else None


def _pandas_column(cells: nw.Series) -> Any:
    kind = cells.dtype
    if isinstance(kind, nw.Datetime) and kind.time_zone:
        utc = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(utc, tz="UTC").tz_convert(kind.time_zone)
    if not kind.is_temporal() and cells.null_count() == len(cells):
        return np.full(len(cells), np.nan)  # An empty column of a file is read as text.
    return (cells.cast(nw.Float64) if kind.is_decimal() else cells).to_numpy()


def _foreign_column(cells: Any, backend: Any) -> nw.Series:
    array = cells.array
    if zone := getattr(array, "tz", None):
        utc = _foreign_column(pd.Index(array.tz_convert(None)), backend)
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
    if not isinstance(cells.dtype, np.dtype) or cells.dtype.kind == "O":
        return nw.new_series("", cells.to_numpy(object, na_value=None).tolist(), backend=backend)
    if cells.dtype.kind in "mM" and array.unit == "s":
        array = array.as_unit("ms")  # Polars has no coarser unit.
    return nw.new_series("", np.asarray(array), backend=backend)
