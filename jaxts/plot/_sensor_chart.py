"""A soft sensor's estimates beside its assays."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from jaxts._core import Prediction, as_vector
from jaxts.plot._axes import new_axes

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

    def per_row(values: Any, name: str) -> np.ndarray:
        if np.shape(values) != mean.shape:
            raise ValueError(f"`{name}` must have shape {mean.shape}, but has {np.shape(values)}.")
        return np.asarray(values)

    axis = np.arange(len(mean)) if times is None else per_row(times, "times")
    assays, truth = (
        None if values is None else per_row(as_vector(values, name), name)
        for values, name in ((assays, "assays"), (truth, "truth"))
    )
    lower, upper = map(np.asarray, prediction.interval(level))

    ax = new_axes() if ax is None else ax
    ax.fill_between(axis, lower, upper, color="#bcd6ec", label=f"{100 * level:g}% interval")
    if truth is not None:
        ax.plot(axis, truth, color="0.2", linewidth=1, linestyle="--", label="truth")
    ax.plot(axis, mean, color="#0b3d6b", linewidth=1.2, label="estimate")
    if assays is not None:
        ax.plot(axis, assays, ".", color="#d1541f", markersize=6, label="assay")
    if times is None:
        ax.set_xlabel("row")
    if label is not None:
        ax.set_ylabel(label, parse_math=False)
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=4, frameon=False)
    return ax
