"""Kernel dynamic Bayesian networks: prediction intervals from series with gaps."""

from jaxts.kdbn._default import DefaultModel
from jaxts.kdbn._default_fit import fit
from jaxts.kdbn._forecast import Paths, forecast, impute, sample
from jaxts.kdbn._model import Model
from jaxts.kdbn._published import PublishedModel, fit_published

__all__ = ['DefaultModel', 'Model', 'Paths', 'PublishedModel', 'fit', 'fit_published', 'forecast', 'impute', 'sample']
