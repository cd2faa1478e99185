"""JAX models for short, noisy, drifting time series with gaps."""

import importlib
from typing import TYPE_CHECKING, Any

from jaxts import (
    baselines,
    datasets,
    dbn,
    evolution,
    fmdbn,
    kdbn,
    kernels,
    metrics,
    plot,
    regression,
    screening,
    selection,
    softsensor,
    trends,
    var,
)
from jaxts._core import (
    JohnsonPrediction,
    NormalPrediction,
    Prediction,
    Status,
    StatusError,
    StatusWarning,
)
from jaxts.selection import sweep
from jaxts.storage import ModelFileError, load, save

if TYPE_CHECKING:
    from jaxts import frames

__all__ = [
    "JohnsonPrediction",
    "ModelFileError",
    "NormalPrediction",
    "Prediction",
    "Status",
    "StatusError",
    "StatusWarning",
    "baselines",
    "datasets",
    "dbn",
    "evolution",
    "fmdbn",
    "frames",
    "kdbn",
    "kernels",
    "load",
    "metrics",
    "plot",
    "regression",
    "save",
    "screening",
    "selection",
    "softsensor",
    "sweep",
    "trends",
    "var",
]


def __getattr__(name: str) -> Any:
    # `frames` needs pandas, which takes as long to import as JAX.
    if name == "frames":
        return importlib.import_module("jaxts.frames")
    raise AttributeError(f"module 'jaxts' has no attribute {name!r}")
