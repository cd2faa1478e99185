"""Class probabilities over time, beneath the classes that came about."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts.fmdbn import Classification
from jaxts.plot._axes import new_axes, shorten_dates, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_STRIP = 1.03, 1.11


def class_chart(
    classification: Classification,
    *,
    rows: slice = slice(None),
    times: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Stack the probabilities of an `fmdbn` result, with the true class in a strip above.

    A prediction and its target are drawn at the row where the prediction was made. `rows` picks a
    stretch to draw, and `times` has one entry for every row of the result. The strip is blank where
    a row is not scored. Without `ax`, a new pyplot figure is made.
    """
    if not isinstance(classification, Classification):
        raise ValueError(
            "`classification` must come from `fmdbn`. To draw one from `dbn.classify`, plot the "
            "columns of `frames.from_rows(classification, data)`."
        )
    probabilities = np.asarray(classification.probabilities)
    if probabilities.ndim != 2:
        raise ValueError(
            f"`classification` must be one result, but has shape {probabilities.shape}."
        )
    axis, probabilities = time_axis(times, len(probabilities))[rows], probabilities[rows]
    if len(axis) and isinstance(axis[0], str):
        raise ValueError("`times` holds text. Parse it first, as with `pandas.to_datetime`.")
    if len(axis) < 2:
        raise ValueError(f"There must be at least two `rows` to draw, but there are {len(axis)}.")

    ax = new_axes() if ax is None else ax
    from matplotlib import colormaps

    count = len(classification.classes)
    palette = colormaps["tab10"] if count <= 10 else colormaps["turbo"].resampled(count)
    # Each row is drawn up to the next one, so the last needs an end.
    edges = np.append(axis, axis[-1:] + (axis[-1:] - axis[-2:-1]))
    tops = np.pad(np.pad(probabilities.cumsum(axis=1), ((0, 1), (0, 0)), "edge"), ((0, 0), (1, 0)))
    targets = np.pad(np.asarray(classification.targets)[rows], (0, 1), constant_values=-1)
    bands = []
    for k in range(count):
        style = {"step": "post", "color": palette(k), "linewidth": 0}
        bands.append(ax.fill_between(edges, tops[:, k], tops[:, k + 1], alpha=0.75, **style))
        ax.fill_between(edges, _STRIP[0], np.where(targets == k, _STRIP[1], _STRIP[0]), **style)

    lead = int(classification.lead)
    ahead = f", {lead} row{'s' * (lead > 1)} ahead" if lead else ""
    ax.set(xlim=(edges[0], edges[-1]), ylim=(0, _STRIP[1]), ylabel=f"probability{ahead}")
    ax.set_yticks([0, 0.5, 1, sum(_STRIP) / 2], ["0", "0.5", "1", "actual"])
    shorten_dates(ax, axis)
    if times is None:
        ax.set_xlabel("row")
    # Matplotlib would hide a name that starts with "_", and typeset one with "$".
    legend = ax.legend(
        bands, ["class"] * count, loc="upper left", bbox_to_anchor=(1, 1), frameon=False
    )
    for text, name in zip(legend.get_texts(), classification.classes, strict=True):
        text.set(text=str(name), parse_math=False)
    return ax
