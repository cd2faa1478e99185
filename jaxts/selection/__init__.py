"""Choosing settings on held-out data."""

from jaxts.selection._backtest import Backtest, backtest
from jaxts.selection._cross_validation import CrossValidation, cross_validate, rank_grid
from jaxts.selection._folds import Folds, contiguous_folds, rolling_origin
from jaxts.selection._tuning import Tuning, tune

__all__ = [
    "Backtest",
    "CrossValidation",
    "Folds",
    "Tuning",
    "backtest",
    "contiguous_folds",
    "cross_validate",
    "rank_grid",
    "rolling_origin",
    "tune",
]
