"""JAX models for short, noisy, drifting time series with gaps."""

import importlib
from typing import TYPE_CHECKING, Any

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
    from jaxts import (
        baselines,
        datasets,
        dbn,
        evolution,
        fmdbn,
        frames,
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
    # Each subpackage loads on first use, so that nobody waits for the families that they skip.
    if name in __all__:
        return importlib.import_module(f"jaxts.{name}")
    raise AttributeError(f"module 'jaxts' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *globals()})
