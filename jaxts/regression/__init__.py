"""Regression with predictive variance: linear ridge, the RVM and least-squares SVR."""

from jaxts.regression._predict import Regressor, predict
from jaxts.regression._rvm import RVM, fit_rvm, rvm_variance

__all__ = ["RVM", "Regressor", "fit_rvm", "predict", "rvm_variance"]
