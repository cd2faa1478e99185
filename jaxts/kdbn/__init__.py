"""Kernel dynamic Bayesian networks: prediction intervals from series with gaps."""

from jaxts.kdbn._cross_validation import cross_validate
from jaxts.kdbn._default import DefaultModel
from jaxts.kdbn._default_fit import fit
from jaxts.kdbn._forecast import Paths, forecast, sample
from jaxts.kdbn._impute import impute
from jaxts.kdbn._model import Model
from jaxts.kdbn._published import PublishedModel, fit_published
from jaxts.kdbn._stream import Stream, run, start_stream, update

__all__ = [
    "DefaultModel",
    "Model",
    "Paths",
    "PublishedModel",
    "Stream",
    "cross_validate",
    "fit",
    "fit_published",
    "forecast",
    "impute",
    "run",
    "sample",
    "start_stream",
    "update",
]
