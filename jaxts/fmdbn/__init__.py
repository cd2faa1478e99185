"""FMDBN: a first-order Markov dynamic Bayesian network classifier with continuous attributes."""

from jaxts.fmdbn._classification import Classification
from jaxts.fmdbn._fit import fit, fit_published, progressive, progressive_published
from jaxts.fmdbn._model import Model
from jaxts.fmdbn._new_rows import predict, run, update
from jaxts.fmdbn._transformations import bins, delay, dislocate, preprocess, rises, turns

__all__ = [
    "Classification",
    "Model",
    "bins",
    "delay",
    "dislocate",
    "fit",
    "fit_published",
    "predict",
    "preprocess",
    "progressive",
    "progressive_published",
    "rises",
    "run",
    "turns",
    "update",
]
