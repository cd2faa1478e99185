"""A forecast and its intervals."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts._core import Names, Prediction, as_matrix, as_probability, column_names
from jaxts.plot._axes import ESTIMATE, OBSERVED, add_labels, new_axes, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def fan_chart(
    history: Any,
    prediction: Prediction,
    *,
    variable: Any = None,
    actual: Any = None,
    times: Any = None,
    levels: Sequence[float] = (0.5, 0.8, 0.95),
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw `history`, then the forecast's median and its central intervals at `levels`.

    Args:
        history: The rows before the forecast. Gaps stay gaps.
        prediction: One forecast.
        variable: The name or position of the column to draw, if there are several.
        actual: The values that followed, if they are known.
        times: One entry for each row of history and forecast; durations are drawn in days. By
            default, the last row of history is step 0.
        levels: The probabilities of the intervals.
        label: The name of the vertical axis, in plain text.
        ax: Where to draw. By default, a new pyplot figure.
    """
    table = np.asarray(as_matrix(history, "history"))
    column = _position(variable, column_names(history, "history"), table.shape[1])
    as_probability(levels, "levels")
    levels = sorted(np.atleast_1d(levels).tolist(), reverse=True)
    shares = [0.5, *(end for level in levels for end in ((1 - level) / 2, (1 + level) / 2))]
    quantiles = np.asarray(prediction.quantile(np.array(shares)))
    if quantiles.ndim < 2 or quantiles.shape[2:] not in ((), table.shape[1:]):
        raise ValueError(
            f"`prediction` must be one forecast of the {table.shape[1]} columns of `history`, "
            f"but has shape {quantiles.shape[1:]}."
        )
    median, *ends = quantiles if quantiles.ndim == 2 else quantiles[..., column]
    axis = time_axis(times, len(table) + len(median))
    if times is None:
        axis += 1 - len(table)
    outcome = None if actual is None else np.asarray(as_matrix(actual, "actual"))
    if outcome is not None and outcome.shape not in [(len(median), n) for n in (1, table.shape[1])]:
        raise ValueError(f"`actual` must have {len(median)} rows, but has shape {outcome.shape}.")

    ax = new_axes() if ax is None else ax
    before, ahead = axis[: len(table)], axis[len(table) :]
    # Markers show a value that stands alone between two gaps.
    ax.plot(before, table[:, column], ".-", color="0.2", linewidth=1, markersize=3, label="history")
    # A single step has no width, so it is drawn as a bar.
    alone = len(median) == 1
    for rank, level in enumerate(levels):
        depth = 0.6 * (rank + 1) / len(levels)
        blue = (1 - 0.9 * depth, 1 - 0.55 * depth, 1 - 0.25 * depth)
        band = partial(ax.vlines, linewidth=8) if alone else ax.fill_between
        band(ahead, *ends[2 * rank : 2 * rank + 2], color=blue, label=f"{100 * level:g}% interval")
    ax.plot(ahead, median, "_" if alone else "-", color=ESTIMATE, linewidth=1.5, label="median")
    if outcome is not None:
        followed = outcome[:, column if outcome.shape[1] > 1 else 0]
        ax.plot(ahead, followed, ".", color=OBSERVED, markersize=5, label="actual")
    return add_labels(ax, axis, "steps ahead" if times is None else None, label)


def _position(variable: Any, names: Names, count: int) -> int:
    if variable is None and count == 1:
        return 0
    if names is not None and variable in names:
        return names.index(variable)
    if isinstance(variable, int | np.integer) and 0 <= variable < count:
        return int(variable)
    known = list(names or range(count))
    raise ValueError(f"`variable` must be a column of `history`, {known!r:.200}, not {variable!r}.")
