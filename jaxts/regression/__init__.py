"""Regression with predictive variance: linear ridge, the RVM and least-squares SVR."""

from jaxts.regression._linear import LinearModel, fit_linear
from jaxts.regression._lssvr import LSSVR, fit_lssvr
from jaxts.regression._lssvr_selection import cross_validate_lssvr, tune_lssvr
from jaxts.regression._predict import Regressor, predict
from jaxts.regression._rvm import RVM, fit_rvm, rvm_variance

__all__ = [
    "LSSVR",
    "RVM",
    "LinearModel",
    "Regressor",
    "cross_validate_lssvr",
    "fit_linear",
    "fit_lssvr",
    "fit_rvm",
    "predict",
    "rvm_variance",
    "tune_lssvr",
]
