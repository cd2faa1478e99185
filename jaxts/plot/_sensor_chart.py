"""A soft sensor's estimates beside its assays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts._core import Prediction, as_vector
from jaxts.plot._axes import ESTIMATE, OBSERVED, add_labels, new_axes, time_axis

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def sensor_chart(
    prediction: Prediction,
    assays: Any = None,
    *,
    truth: Any = None,
    times: Any = None,
    level: float = 0.95,
    label: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the estimate of each row from `softsensor.run`, in its central interval at `level`.

    `assays`, `truth` and `times` have one entry per row. Assays stand at the rows where they were
    sampled, which is before the sensor knew them. `label` names the vertical axis in plain text.
    Without `ax`, a new pyplot figure is made.
    """
    mean = np.asarray(prediction.mean)
    if mean.ndim != 1:
        raise ValueError(f"`prediction` must be one stream's, but has shape {mean.shape}.")

    def per_row(given: Any, name: str) -> np.ndarray | None:
        values = None if given is None else np.asarray(as_vector(given, name))
        if values is not None and len(values) != len(mean):
            raise ValueError(f"`{name}` must have {len(mean)} rows, but has {len(values)}.")
        return values

    axis = time_axis(times, len(mean))
    assays, truth = per_row(assays, "assays"), per_row(truth, "truth")
    lower, upper = map(np.asarray, prediction.interval(level))

    ax = new_axes() if ax is None else ax
    ax.fill_between(axis, lower, upper, color="#bcd6ec", label=f"{100 * level:g}% interval")
    if truth is not None:
        ax.plot(axis, truth, color="0.2", linewidth=1, linestyle="--", label="truth")
    ax.plot(axis, mean, color=ESTIMATE, linewidth=1.2, label="estimate")
    if assays is not None:
        ax.plot(axis, assays, ".", color=OBSERVED, markersize=6, label="assay")
    return add_labels(ax, axis, "row" if times is None else None, label)
