"""Scores of predictions.

The peers of the scores neither skip missing targets nor check the bounds' order.
"""

from collections.abc import Callable
from typing import Any

import jax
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


def predicted(rows: int, seed: int) -> tuple[np.ndarray, NormalPrediction]:
    y, mean, std = scored(rows, seed)
    return y, jax.device_put(NormalPrediction(mean, std, np.int32(0)))


def interval_case(score: Callable[..., Any], theirs: Callable[..., Any]) -> Case:
    def prepare(y: np.ndarray, lower: np.ndarray, upper: np.ndarray) -> Callable[[], Any]:
        mapie = require("mapie.metrics.regression")
        intervals = np.stack([lower, upper], axis=1)[..., None]
        return lambda: theirs(mapie, y, intervals)

    def call(y: Any, lower: Any, upper: Any) -> Any:
        return score(y, (lower, upper))

    peer = Peer("MAPIE", prepare)
    return Case(f"metrics.{score.__name__}", "{} intervals", SIZES, bounded, call, peer)


def sklearn_rmse(y: np.ndarray, mean: np.ndarray, _std: np.ndarray) -> Callable[[], Any]:
    score = require("sklearn.metrics").root_mean_squared_error
    return lambda: score(y, mean)


def scoringrules_interval(y: np.ndarray, *bounds: np.ndarray) -> Callable[[], Any]:
    score = require("scoringrules").interval_score
    return lambda: score(y, *bounds, 0.05).mean()


def scoringrules_crps(y: np.ndarray, prediction: NormalPrediction) -> Callable[[], Any]:
    score, (mean, std) = require("scoringrules").crps_normal, _parameters(prediction)
    return lambda: score(y, mean, std).mean()


def scipy_interval(_y: np.ndarray, prediction: NormalPrediction) -> Callable[[], Any]:
    normal, (mean, std) = require("scipy.stats").norm, _parameters(prediction)
    return lambda: normal.interval(0.95, mean, std)


def _parameters(prediction: NormalPrediction) -> tuple[np.ndarray, np.ndarray]:
    return np.asarray(prediction.mean), np.asarray(prediction.std)


CASES = [
    Case(
        "metrics.rmse",
        "{} values",
        SIZES,
        scored,
        lambda y, mean, _std: metrics.rmse(y, mean),
        Peer("scikit-learn", sklearn_rmse),
    ),
    interval_case(metrics.picp, lambda mapie, y, ends: mapie.regression_coverage_score(y, ends)),
    interval_case(
        metrics.nmpiw, lambda mapie, y, ends: mapie.regression_mean_width_score(ends) / np.ptp(y)
    ),
    interval_case(
        metrics.cwc,
        lambda mapie, y, ends: mapie.coverage_width_based(y, *ends[..., 0].T, 10, 0.95),
    ),
    Case(
        "metrics.interval_score",
        "{} intervals",
        SIZES,
        bounded,
        lambda y, lower, upper: metrics.interval_score(y, (lower, upper)),
        Peer("scoringrules", scoringrules_interval),
    ),
    Case(
        "metrics.crps",
        "{} Gaussians",
        SIZES,
        predicted,
        metrics.crps,
        Peer("scoringrules", scoringrules_crps),
    ),
    Case(
        "Prediction.interval",
        "{} Gaussians",
        SIZES,
        predicted,
        lambda _y, prediction: prediction.interval(0.95),
        Peer("SciPy", scipy_interval),
        traceable=False,
        takes_frames=False,
    ),
]
