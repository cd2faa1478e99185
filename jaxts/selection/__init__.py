"""Choosing settings on held-out data, and sweeping over many of them."""

from jaxts.selection._backtest import Backtest, backtest
from jaxts.selection._cross_validation import CrossValidation, cross_validate, rank_grid
from jaxts.selection._folds import Folds, contiguous_folds, rolling_origin
from jaxts.selection._grids import LogUniform, Uniform, grid, random_grid
from jaxts.selection._sweep import sweep
from jaxts.selection._tuning import Tuning, tune

__all__ = [
    "Backtest",
    "CrossValidation",
    "Folds",
    "LogUniform",
    "Tuning",
    "Uniform",
    "backtest",
    "contiguous_folds",
    "cross_validate",
    "grid",
    "random_grid",
    "rank_grid",
    "rolling_origin",
    "sweep",
    "tune",
]
