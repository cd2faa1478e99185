"""Scores of predictions."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.calls.case import Case, Peer
from benchmarks.harness import require
from jaxts import NormalPrediction, metrics

SIZES = (100, 20_000)
Z = 1.959964


def scored(rows: int, seed: int) -> tuple[np.ndarray, ...]:
    """Targets, and the means and deviations that predict them."""
    rng = np.random.default_rng(seed)
    mean, std = rng.normal(size=rows), rng.uniform(0.5, 1.5, rows)
    return mean + std * rng.normal(size=rows), mean, std


def bounded(rows: int, seed: int) -> tuple[np.ndarray, ...]:
    y, mean, std = scored(rows, seed)
    return y, mean - Z * std, mean + Z * std


def interval_case(score: Callable[..., Any], peer: Peer) -> Case:
    def call(y: Any, lower: Any, upper: Any) -> Any:
        return score(y, (lower, upper))

    return Case(f"metrics.{score.__name__}", "{} intervals", SIZES, bounded, call, peer)


def mapie(score: Callable[[Any, np.ndarray, np.ndarray], Any]) -> Peer:
    def prepare(y: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Callable[[], Any]:
        scores = require("mapie.metrics.regression")
        intervals = np.stack([lower, upper], axis=1)[..., None]
        return lambda: score(scores, y, intervals)

    return Peer("MAPIE", prepare)


def sklearn_rmse(y: np.ndarray, mean: np.ndarray, std: np.ndarray) -> Callable[[], Any]:
    score = require("sklearn.metrics").root_mean_squared_error
    return lambda: score(y, mean)


def scoringrules_crps(y: np.ndarray, mean: np.ndarray, std: np.ndarray) -> Callable[[], Any]:
    score = require("scoringrules").crps_normal
    return lambda: score(y, mean, std).mean()


def with_prediction(rows: int, seed: int) -> tuple[Any, ...]:
    y, mean, std = scored(rows, seed)
    return y, mean, std, NormalPrediction(mean, std)


CASES = [
    Case(
        "metrics.rmse",
        "{} values",
        SIZES,
        scored,
        lambda y, mean, std: metrics.rmse(y, mean),
        Peer("scikit-learn", sklearn_rmse),
    ),
    interval_case(metrics.picp, mapie(lambda m, y, i: m.regression_coverage_score(y, i))),
]
