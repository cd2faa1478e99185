"""Kernel dynamic Bayesian networks.

The KDBN's series is a noisy season over an autoregression, with a tenth of its values missing, and
the horizon is 12. `fit` finds no use for kernels on it; [below](#kdbn_speed) are fits that do.
No other library has the model. The peer of the default one is an AR(24) in statsmodels with a
bare Kalman filter whose start is worked out beforehand. It does less: it has no drift, seasons,
local noise or recalibration, reads only the last 96 rows of a history, and is fitted on
interpolated gaps. Its fit includes as many held-out forecasts as `fit` calibrates on. The peer of
the published model fits the same RVMs with fastrvm, once, on interpolated gaps.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks._kalman import KalmanAR
from benchmarks._tasks import Series, interpolated, seasonal_series
from benchmarks.calls.case import Case, Peer
from benchmarks.harness import require
from jaxts import kdbn

HORIZON = 12
AR_ORDER = 24
AR_HISTORY = 96
HELD_OUT_FORECASTS = 1536
PATHS = 1000
ORDER, WIDTH = 8, 6.0
ORDERS, WIDTHS, FOLDS = (4, 8), (3.0, 6.0, 12.0), 4
TRAINING_SIZES = (300, 1000)
HISTORY_SIZES = (24, 500)

Call = Callable[[], Any]


def training(rows: int, seed: int) -> tuple[Series]:
    return (seasonal_series(rows, seed),)


@functools.cache
def model() -> kdbn.Model:
    return kdbn.fit(seasonal_series(1000, 100), HORIZON)


@functools.cache
def autoregression() -> KalmanAR:
    return KalmanAR(interpolated(seasonal_series(1000, 100)), AR_ORDER)


def question(rows: int, seed: int) -> tuple[kdbn.Model, Series]:
    return model(), seasonal_series(rows, seed)


@functools.cache
def stream(rows: int) -> kdbn.Stream:
    return kdbn.start_stream(*question(rows, 100), HORIZON)


def rehearsed_ar(series: Series) -> Call:
    origins = np.linspace(
        AR_ORDER, len(series) - 1, min(len(series) - AR_ORDER, HELD_OUT_FORECASTS)
    )

    def fit() -> Any:
        rival = KalmanAR(interpolated(series), AR_ORDER)
        histories = (series[max(0, end - 2 * AR_ORDER) : end] for end in origins.astype(int))
        return [rival.by_primed_filter(history, HORIZON) for history in histories]

    return fit


def rvm(width: float) -> Any:
    return require("fastrvm").RVR(kernel="rbf", gamma=0.5 / width**2, fit_intercept=True)


def fastrvm_nodes(series: Series) -> Call:
    rows = sliding_window_view(interpolated(series), ORDER + 1)
    return lambda: [
        rvm(WIDTH).fit(rows[:, -1 - lags : -1], rows[:, -1]) for lags in range(1, ORDER + 1)
    ]


def fastrvm_grid(series: Series) -> Call:
    rows = sliding_window_view(interpolated(series), max(ORDERS) + 1)
    folds = list(require("sklearn.model_selection").KFold(FOLDS).split(rows))

    def held_out(width: float, order: int, fold: tuple[np.ndarray, np.ndarray]) -> Any:
        x, (train, test) = rows[:, -1 - order : -1], fold
        return rvm(width).fit(x[train], rows[train, -1]).predict(x[test])

    return lambda: list(itertools.starmap(held_out, itertools.product(WIDTHS, ORDERS, folds)))


def filtered(_: Any, history: Series) -> Call:
    return functools.partial(autoregression().by_primed_filter, history[-AR_HISTORY:], HORIZON)


def smoothed(_: Any, series: Series) -> Call:
    return functools.partial(autoregression().smooth, series)


def simulated(_key: Any, _: Any, history: Series) -> Call:
    return functools.partial(autoregression().sample, history[-AR_HISTORY:], HORIZON, PATHS)


def streamed(_: Any, series: Series) -> Call:
    return functools.partial(autoregression().forecast_after_each, series, HORIZON)


CASES = [
    Case(
        "kdbn.fit",
        "{} rows",
        TRAINING_SIZES,
        training,
        lambda series: kdbn.fit(series, HORIZON),
        Peer("statsmodels", rehearsed_ar),
    ),
    Case(
        "kdbn.fit_published",
        f"{{}} rows, order {ORDER}",
        TRAINING_SIZES,
        training,
        lambda series: kdbn.fit_published(series, ORDER, WIDTH),
        Peer("fastrvm", fastrvm_nodes, largest=1000),
    ),
    Case(
        "kdbn.cross_validate",
        "{} rows, 3 widths, 2 orders, 4 folds",
        TRAINING_SIZES,
        training,
        lambda series: kdbn.cross_validate(series, WIDTHS, ORDERS, folds=FOLDS),
        Peer("fastrvm", fastrvm_grid, largest=1000),
    ),
    Case(
        "kdbn.forecast",
        "a history of {}",
        HISTORY_SIZES,
        question,
        lambda model, history: kdbn.forecast(model, history, HORIZON),
        Peer("statsmodels", filtered),
    ),
    Case(
        "kdbn.impute", "{} rows", (100, 2000), question, kdbn.impute, Peer("statsmodels", smoothed)
    ),
    Case(
        "kdbn.sample",
        f"{PATHS:,} paths after a history of {{}}",
        HISTORY_SIZES,
        lambda rows, seed: (jax.random.key(seed), *question(rows, seed)),
        lambda key, model, history: kdbn.sample(key, model, history, HORIZON, PATHS),
        Peer("statsmodels and NumPy", simulated),
    ),
    Case(
        "kdbn.start_stream",
        "a history of {}",
        HISTORY_SIZES,
        question,
        lambda model, history: kdbn.start_stream(model, history, HORIZON),
        Peer("statsmodels", filtered),
    ),
    Case(
        "kdbn.update",
        "one value after a history of {}",
        HISTORY_SIZES,
        lambda rows, seed: (stream(rows), np.random.default_rng(seed).normal(size=1)),
        kdbn.update,
        Peer("statsmodels", filtered),
    ),
    Case(
        "kdbn.run",
        "{} rows",
        (60, 1000),
        lambda rows, seed: (stream(500), seasonal_series(rows, seed)),
        kdbn.run,
        Peer("statsmodels and NumPy", streamed),
    ),
]
