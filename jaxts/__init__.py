"""JAX models for short, noisy, drifting time series with gaps."""

from jaxts import (
    baselines,
    datasets,
    evolution,
    frames,
    kdbn,
    kernels,
    metrics,
    plot,
    regression,
    selection,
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
from jaxts.storage import ModelFileError, load, save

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
    "evolution",
    "frames",
    "kdbn",
    "kernels",
    "load",
    "metrics",
    "plot",
    "regression",
    "save",
    "selection",
    "trends",
    "var",
]
