"""What the charts share: new figures, a time axis and labels. Matplotlib is imported on use."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts._core import is_iso_text

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

ESTIMATE, OBSERVED = "#0b3d6b", "#d1541f"


def new_figure(width: float = 9, height: float = 4.5) -> Figure:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need Matplotlib: pip install matplotlib") from error
    return plt.figure(figsize=(width, height), layout="constrained")


def new_axes() -> Axes:
    return new_figure().subplots()


def time_axis(times: Any, rows: int) -> np.ndarray:
    """`times` as numbers or as dates on their own wall clock; by default, the rows' numbers."""
    if times is None:
        return np.arange(rows)
    if np.shape(times) != (rows,):
        raise ValueError(f"`times` must have {rows} entries, but has shape {np.shape(times)}.")
    import pandas as pd

    if getattr(getattr(times, "dtype", None), "time_zone", None):
        times = times.dt.replace_time_zone(None)  # Polars would hand over UTC.
    index: Any = pd.Index(times if isinstance(times, pd.Index | pd.Series) else np.asarray(times))
    if isinstance(index, pd.PeriodIndex):
        index = index.to_timestamp()
    elif index.inferred_type == "date" or is_iso_text(index):
        index = pd.to_datetime(index, format="ISO8601")
    if isinstance(index, pd.TimedeltaIndex):
        return np.asarray(index / pd.Timedelta(days=1))  # Matplotlib has no axis for durations.
    return np.asarray(index.tz_localize(None) if isinstance(index, pd.DatetimeIndex) else index)


def shorten_dates(ax: Axes, axis: np.ndarray) -> None:
    """Keep the labels of an axis of dates from running into each other."""
    from matplotlib.dates import AutoDateLocator, ConciseDateFormatter

    if axis.dtype.kind == "M":
        ax.xaxis.set_major_locator(locator := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))


def add_labels(ax: Axes, axis: np.ndarray, across: str | None, up: str | None) -> Axes:
    """Name the axes in plain text, and put the legend in a row below them."""
    shorten_dates(ax, axis)
    if across is not None:
        ax.set_xlabel(across, parse_math=False)
    if up is not None:
        ax.set_ylabel(up, parse_math=False)
    # A distance in font sizes clears the labels whatever the height of the axes.
    ax.legend(
        loc="upper center", bbox_to_anchor=(0.5, 0), borderaxespad=3.2, ncols=6, frameon=False
    )
    return ax
