"""JAX models for short, noisy, drifting time series with gaps."""

from jaxts import datasets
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
    "datasets",
    "load",
    "save",
]
