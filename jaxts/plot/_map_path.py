"""A self-organising map, and the path of some rows across it."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts.plot._axes import new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from jaxts.screening import Map


def map_path(model: Map, position: Any, *, marked: Any = None, ax: Axes | None = None) -> Axes:
    """Shade each unit by its mean weight, and join the grid `position`s, (rows, 2), in order.

    Rows are numbered from 1, and those that the booleans in `marked` pick are drawn in red. For one
    subject's repeated tests, pass `result.position[subject]` and `result.deleted[subject]`.
    """
    path = np.asarray(position)
    if path.ndim != 2 or path.shape[1] != 2:
        raise ValueError(f"`position` must have shape (rows, 2), but has {path.shape}.")
    red = np.zeros(len(path), bool) if marked is None else np.asarray(marked, bool)
    if red.shape != (len(path),):
        raise ValueError(f"`marked` must have shape ({len(path)},), but has {red.shape}.")

    ax = new_axes() if ax is None else ax
    ax.imshow(np.asarray(model.weights)[..., np.asarray(model.known)].mean(axis=2), cmap="gray")
    rows = np.flatnonzero(path[:, 0] >= 0)
    # Rows on one unit stand in a ring, so that all can be read.
    angle = 2 * np.pi * rows / max(len(path), 1)
    ys, xs = path[rows, 0] - 0.36 * np.cos(angle), path[rows, 1] + 0.36 * np.sin(angle)
    ax.plot(xs, ys, color="#1f77b4", linewidth=1)
    for row, x, y in zip(rows, xs, ys, strict=True):
        disc = {"boxstyle": "circle,pad=0.1", "color": "#d1541f" if red[row] else "#1f77b4"}
        ax.text(x, y, str(row + 1), color="white", fontsize=7, ha="center", va="center", bbox=disc)
    ax.set(xticks=[], yticks=[])
    return ax
