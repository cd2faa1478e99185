"""JAX models for short, noisy, drifting time series with gaps."""

from jaxts._core import Prediction, Status, StatusError, StatusWarning

__all__ = ["Prediction", "Status", "StatusError", "StatusWarning"]
