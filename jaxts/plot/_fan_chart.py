"""A forecast and its intervals."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts._core import Prediction, as_vector
from jaxts.plot._axes import new_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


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

    ax = new_axes() if ax is None else ax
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
