"""Kernel regression on lags.

The task is to predict a Mackey-Glass series (noise variance 0.001) one step ahead from its last 30
values, with a Gaussian kernel of width 1.673. Errors are on 1,000 later rows. Every library is
given the same float64 NumPy arrays, except where a table says otherwise; jaxts computes in float32.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.harness import Report, Timing, measure, measure_peer, require, speedup
from jaxts import datasets, metrics, regression

ORDER, WIDTH, RIDGE = 30, 1.673, 0.1
GAMMA = 1 / (2 * WIDTH**2)
SIZES, TEST_ROWS, SEEDS = (500, 2000), 1000, 5

Pair = tuple[np.ndarray, np.ndarray]


def run(report: Report) -> None:
    rvm_against_fastrvm(report)
    lssvr_grid_against_himalaya(report)


@functools.cache
def task(rows: int, seed: int = 0) -> tuple[Pair, Pair]:
    """Training and test rows. The test rows are the same at every size."""
    series = datasets.mackey_glass(jax.random.key(seed), max(SIZES) + TEST_ROWS + ORDER)
    windows = np.lib.stride_tricks.sliding_window_view(np.asarray(series, float), ORDER + 1)
    x, y = windows[:, :-1].copy(), windows[:, -1].copy()
    return (x[:rows], y[:rows]), (x[-TEST_ROWS:], y[-TEST_ROWS:])


def rvm_against_fastrvm(report: Report) -> None:
    note = f"One plain call fits one series. Times, errors and centres are means of {SEEDS} series."
    with report.table("RVM fit against fastrvm", note) as table:
        peer = functools.partial(require("fastrvm").RVR, gamma=GAMMA, fit_intercept=True)
        for rows in SIZES:
            table.append(_rvm_row(peer, rows))


def _rvm_row(peer: Callable[[], Any], rows: int) -> dict[str, Any]:
    train, test = zip(*(task(rows, seed) for seed in range(SEEDS)), strict=True)
    ours = measure(lambda: [regression.fit_rvm(x, y, width=WIDTH) for x, y in train]).per(SEEDS)
    theirs = measure_peer(lambda: [peer().fit(x, y) for x, y in train], repeats=3).per(SEEDS)

    def error(models: list, predict: Callable) -> float:
        pairs = zip(models, test, strict=True)
        return float(np.mean([metrics.rmse(y, predict(model, x)) for model, (x, y) in pairs]))

    our_error = error(ours.result, regression.predict)
    their_error = error(theirs.result, lambda model, x: model.predict(x))
    return {
        "rows": rows,
        **ours.columns(),
        **_beside(ours, theirs),
        "RMSE": our_error,
        "peer RMSE": their_error,
        "RMSE change": f"{our_error / their_error - 1:+.1%}",
        "centres": np.mean([model.active.sum() for model in ours.result]),
        "peer centres": np.mean([model.n_relevance_ for model in theirs.result]),
    }


def lssvr_grid_against_himalaya(report: Report) -> None:
    note = (
        "16 widths, 8 ridges and 8 contiguous folds on 500 rows. himalaya gets float32 and shares "
        "one distance matrix among the widths. With a bias it scores the same model as jaxts, but "
        "must also refit each width's winner, so it is timed without both as well. The last column "
        "is the largest relative difference between the two grids of scores."
    )
    with report.table("LSSVR cross-validation against himalaya", note) as table:
        himalaya, scoring = require("himalaya.kernel_ridge"), require("himalaya.scoring")
        folds = require("sklearn.model_selection").KFold(8)
        distances = require("sklearn.metrics").euclidean_distances
        (x, y), _ = task(500)
        widths, ridges = np.geomspace(0.5, 8, 16), np.geomspace(3e-3, 10, 8)

        def their_grid(bias: bool) -> np.ndarray:
            squared = distances(x.astype(np.float32), squared=True)
            by_fold = []

            def record(truth: np.ndarray, predicted: np.ndarray) -> np.ndarray:
                # himalaya returns only the best ridge's score, so keep the others as they pass.
                score = scoring.l2_neg_loss(truth, predicted)
                by_fold.append(score * len(truth))
                return score

            for width in widths:
                himalaya.solve_multiple_kernel_ridge_random_search(
                    np.exp(squared * np.float32(-0.5 / width**2))[None],
                    y[:, None].astype(np.float32),
                    alphas=ridges.astype(np.float32),
                    score_func=record,
                    cv=folds,
                    fit_intercept=bias,
                    return_weights="dual" if bias else None,
                    n_iter=np.ones((1, 1), np.float32),
                    progress_bar=False,
                )
            return -np.reshape(by_fold, (len(widths), 8, len(ridges))).sum(axis=1) / len(y)

        ours = measure(lambda: regression.cross_validate_lssvr(x, y, widths=widths, ridges=ridges))
        for bias in (True, False):
            theirs = measure_peer(functools.partial(their_grid, bias), repeats=3)
            difference = np.max(np.abs(np.asarray(ours.result.scores) / theirs.result - 1))
            row = {"peer has a bias": bias, **ours.columns(), **_beside(ours, theirs)}
            table.append(row | {"difference": f"{difference:.2%}" if bias else None})


def _beside(ours: Timing, theirs: Timing) -> dict[str, Any]:
    return {"peer (ms)": 1e3 * theirs.seconds, "speed-up": speedup(ours, theirs)}
