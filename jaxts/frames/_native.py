"""Between the user's data frame library and pandas, in which the work is done."""

from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd


def to_pandas(data: Any, name: str) -> tuple[Any, nw.Implementation]:
    """`data` as a pandas object, and the library that it came from."""
    if isinstance(data, pd.Series | pd.DataFrame):
        return data, nw.Implementation.PANDAS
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
    columns = {column: _pandas_column(frame[column]) for column in frame.columns}
    return pd.DataFrame(columns), frame.implementation


def to_library(table: Any, library: nw.Implementation) -> Any:
    """A pandas table in that library. Where it has no index, that becomes the first column."""
    if library.is_pandas():
        return table
    if table.index.name is not None:
        table = table.reset_index()
    columns = {
        str(name): _foreign_column(cells, library).to_native() for name, cells in table.items()
    }
    return nw.from_dict(columns, backend=library).to_native()  # pyright: ignore[reportArgumentType]


def _pandas_column(cells: nw.Series) -> Any:
    if isinstance(cells.dtype, nw.Datetime) and (zone := cells.dtype.time_zone):
        utc = cells.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
        return pd.DatetimeIndex(utc, tz="UTC").tz_convert(zone)
    return cells.to_numpy()


def _foreign_column(cells: Any, library: Any) -> nw.Series:
    if zone := getattr(cells.dtype, "tz", None):
        utc = _foreign_column(cells.dt.tz_convert(None), library)
        return utc.dt.replace_time_zone("UTC").dt.convert_time_zone(str(zone))
    if not isinstance(cells.dtype, np.dtype) or cells.dtype.kind == "O":
        return nw.new_series(
            "", cells.astype(object).where(cells.notna(), None).tolist(), backend=library
        )
    if cells.dtype.kind in "mM" and cells.dt.unit == "s":
        cells = cells.dt.as_unit("ms")  # Polars has no coarser unit.
    column = nw.new_series("", cells.to_numpy(), backend=library)
    return column.fill_nan(None) if cells.dtype.kind == "f" else column
