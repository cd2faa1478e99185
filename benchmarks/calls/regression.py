"""Regressors, on a smooth function of 10 inputs.

The peers of the fits give a predictive variance too. That of `tune_lssvr` descends the marginal
likelihood for as many evaluations, unless it converges first.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.calls.case import Case, Peer
from benchmarks.harness import require
from jaxts import regression

INPUTS, WIDTH, RIDGE, STEPS = 10, 3.0, 0.1, 20
WIDTHS, RIDGES = np.geomspace(1, 10, 4), np.geomspace(1e-2, 10, 8)


def table(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, INPUTS))
    return x, np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2 + 0.2 * rng.normal(size=rows)


def fitting(estimator: Callable[[], Any]) -> Callable[..., Callable[[], Any]]:
    return lambda x, y: functools.partial(estimator().fit, x, y)


def gaussian_process() -> Any:
    process = require("sklearn.gaussian_process")
    return process.GaussianProcessRegressor(process.kernels.RBF(WIDTH), alpha=RIDGE, optimizer=None)


def tuned_process() -> Any:
    process, minimize = require("sklearn.gaussian_process"), require("scipy.optimize").minimize

    def descend(objective: Callable[..., Any], start: np.ndarray, bounds: Any) -> tuple[Any, Any]:
        found = minimize(objective, start, jac=True, bounds=bounds, options={"maxfun": STEPS})
        return found.x, found.fun

    kernel = process.kernels.RBF(np.full(INPUTS, WIDTH)) + process.kernels.WhiteKernel(RIDGE)
    return process.GaussianProcessRegressor(kernel, optimizer=descend)


def himalaya_grid(x: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    solve = require("himalaya.kernel_ridge").solve_kernel_ridge_cv_eigenvalues
    distances = require("sklearn.metrics").euclidean_distances
    x, y, ridges = (values.astype(np.float32) for values in (x, y[:, None], RIDGES))

    def search() -> list[Any]:
        squared = distances(x, squared=True)
        return [solve(np.exp(squared * np.float32(-0.5 / w**2)), y, ridges, cv=8) for w in WIDTHS]

    return search


@functools.cache
def fitted() -> regression.LSSVR:
    return regression.fit_lssvr(*table(250, 99), width=WIDTH, ridge=RIDGE)


def process_prediction(_model: Any, x: np.ndarray) -> Callable[[], Any]:
    return functools.partial(gaussian_process().fit(*table(250, 99)).predict, x, return_std=True)


CASES = [
    Case(
        "regression.fit_linear",
        "{} rows",
        (50, 5000),
        table,
        regression.fit_linear,
        Peer("scikit-learn", fitting(lambda: require("sklearn.linear_model").BayesianRidge())),
    ),
    Case(
        "regression.fit_rvm",
        "{} rows",
        (50, 300),
        table,
        functools.partial(regression.fit_rvm, width=WIDTH),
        Peer(
            "fastrvm",
            fitting(lambda: require("fastrvm").RVR(gamma=0.5 / WIDTH**2, fit_intercept=True)),
            largest=1000,
        ),
    ),
    Case(
        "regression.fit_lssvr",
        "{} rows",
        (50, 250),
        table,
        functools.partial(regression.fit_lssvr, width=WIDTH, ridge=RIDGE),
        Peer("scikit-learn's Gaussian process", fitting(gaussian_process)),
    ),
    Case(
        "regression.predict",
        "{} rows, from an LSSVR of 250",
        (20, 2000),
        lambda rows, seed: (fitted(), table(rows, seed)[0]),
        regression.predict,
        Peer("scikit-learn's Gaussian process", process_prediction),
    ),
    Case(
        "regression.cross_validate_lssvr",
        "{} rows, 4 widths, 8 ridges, 8 folds",
        (40, 70),
        table,
        functools.partial(regression.cross_validate_lssvr, widths=WIDTHS, ridges=RIDGES),
        Peer("himalaya", himalaya_grid),
    ),
    Case(
        "regression.tune_lssvr",
        f"{{}} rows, {STEPS} steps",
        (40, 50),
        table,
        functools.partial(regression.tune_lssvr, steps=STEPS),
        Peer("scikit-learn's Gaussian process", fitting(tuned_process)),
    ),
]
