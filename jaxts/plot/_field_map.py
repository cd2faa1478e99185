"""Values at the points of a visual field."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts._core import as_matrix, as_vector
from jaxts.plot._axes import new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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
    ax = new_axes() if ax is None else ax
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
