"""Pictures of predictions. Needs Matplotlib, which the `plot` extra installs."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts._core import Prediction, as_matrix, as_vector

if TYPE_CHECKING:
    from matplotlib.axes import Axes

__all__ = ["fan_chart", "field_map"]


def fan_chart(
    history: Any,
    prediction: Prediction,
    *,
    actual: Any = None,
    times: Any = None,
    levels: Sequence[float] = (0.5, 0.8, 0.95),
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw `history`, then the forecast's median and its central intervals at `levels`.

    `actual` holds the values that followed, if they are known. `times` has one entry for each row
    of history and forecast; by default, the last row of history is step 0. Gaps stay gaps, and
    `label` names the vertical axis in plain text. Without `ax`, a new pyplot figure is made.
    """
    past = np.asarray(as_vector(history, "history"))
    median = np.asarray(prediction.quantile(0.5))
    if median.ndim != 1:
        raise ValueError(
            f"`prediction` must be one forecast of one variable, but has shape {median.shape}."
        )
    steps = np.arange(1 - len(past), len(median) + 1)
    axis = steps if times is None else np.asarray(times)
    if axis.shape != steps.shape:
        raise ValueError(
            f"`times` must have {len(steps)} entries, for the history and the forecast, "
            f"but has shape {axis.shape}."
        )
    outcome = None if actual is None else np.asarray(as_vector(actual, "actual"))
    if outcome is not None and len(outcome) != len(median):
        raise ValueError(f"`actual` must have {len(median)} values, but has {len(outcome)}.")

    ax = _new_axes() if ax is None else ax
    before, ahead = axis[: len(past)], axis[len(past) :]
    # Markers show a value that stands alone between two gaps.
    ax.plot(before, past, ".-", color="0.2", linewidth=1, markersize=3, label="history")
    for rank, level in enumerate(sorted(levels, reverse=True), start=1):
        lower, upper = map(np.asarray, prediction.interval(level))
        depth = 0.6 * rank / len(levels)
        blue = (1 - 0.9 * depth, 1 - 0.55 * depth, 1 - 0.25 * depth)
        ax.fill_between(ahead, lower, upper, color=blue, label=f"{100 * level:g}% interval")
    ax.plot(ahead, median, color="#0b3d6b", linewidth=1.5, label="median")
    if outcome is not None:
        ax.plot(ahead, outcome, ".", color="#d1541f", markersize=5, label="actual")
    if times is None:
        ax.set_xlabel("steps ahead")
    if label is not None:
        ax.set_ylabel(label, parse_math=False)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=6, frameon=False)
    return ax


def field_map(
    values: Any,
    coordinates: Any,
    *,
    limits: tuple[float, float] | None = None,
    colours: str = "gray",
    ax: Axes | None = None,
) -> Axes:
    """Draw one value at each of the `coordinates`, (points, 2), as a labelled tile.

    This is how a visual field is read: dark is damaged. `limits` fixes the ends of the Matplotlib
    colour map `colours`, so that several maps can be compared. A missing value leaves a hole.
    """
    field = np.asarray(as_vector(values, "values"))
    points = np.asarray(as_matrix(coordinates, "coordinates"))
    if points.shape != (len(field), 2) or not len(field) or not np.isfinite(points).all():
        raise ValueError(
            f"`coordinates` must hold a finite x and y for each of the {len(field)} values, "
            f"but has shape {points.shape}."
        )
    ax = _new_axes() if ax is None else ax
    from matplotlib.collections import PolyCollection

    apart = np.max(np.abs(points[:, None] - points[None]), axis=-1)
    side = apart[apart > 0].min() if apart.any() else 1.0
    corners = side / 2 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])
    shown = np.isfinite(field)
    tiles = PolyCollection(
        list(points[shown, None] + corners), array=field[shown], cmap=colours, edgecolor="0.6"
    )
    if limits is not None:
        tiles.set_clim(*limits)
    ax.add_collection(tiles)
    digits = ".0f" if np.max(np.abs(field[shown]), initial=0) >= 3 else ".2g"
    shades = tiles.to_rgba(field[shown])
    for (x, y), value, shade in zip(points[shown], field[shown], shades, strict=True):
        ink = "black" if np.mean(shade[:3]) > 0.5 else "white"
        ax.text(x, y, f"{value:z{digits}}", color=ink, fontsize=7, ha="center", va="center")
    (left, bottom), (right, top) = points.min(axis=0) - side, points.max(axis=0) + side
    ax.set(xlim=(left, right), ylim=(bottom, top), aspect="equal")
    ax.set_axis_off()
    return ax


def _new_axes() -> Axes:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError("Plots need Matplotlib: pip install matplotlib") from error
    return plt.subplots(figsize=(9, 4.5), layout="constrained")[1]
