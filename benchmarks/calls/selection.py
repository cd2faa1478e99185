"""Folds, grids and searches, round a ridge regression or a last-value forecast."""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxts
from benchmarks.calls.case import Case, Peer
from benchmarks.calls.regression import table
from benchmarks.harness import require
from jaxts import NormalPrediction, metrics, regression, selection

RIDGES = np.geomspace(0.1, 100, 8)
HORIZON, CONTEXT, STEPS = 12, 24, 50


def folds_case(ours: Callable[..., Any], splitter: str) -> Case:
    def prepare(observed: np.ndarray) -> Callable[[], Any]:
        theirs = getattr(require("sklearn.model_selection"), splitter)(8)
        return lambda: list(theirs.split(observed))

    return Case(
        f"selection.{ours.__name__}",
        "{} rows, 8 folds",
        (100, 5000),
        lambda rows, _seed: (np.ones(rows, bool),),
        ours,
        Peer("scikit-learn", prepare),
    )


def held_out_error(data: Any, train: jax.Array, test: jax.Array, ridge: jax.Array) -> jax.Array:
    x, y = data
    model = regression.fit_linear(x, jnp.where(train, y, jnp.nan), ridge=ridge)
    return metrics.rmse(jnp.where(test, y, jnp.nan), regression.predict(model, x))


def cross_validate(x: Any, y: Any) -> selection.CrossValidation:
    folds = selection.contiguous_folds(len(y))
    return selection.cross_validate(held_out_error, (x, y), {"ridge": RIDGES}, folds)


def grid_search(x: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    search = require("sklearn.model_selection").GridSearchCV(
        require("sklearn.linear_model").Ridge(), {"alpha": RIDGES}, cv=8, refit=False
    )
    return functools.partial(search.fit, x, y)


def scale_error(data: Any, scales: jax.Array) -> jax.Array:
    x, y = data
    return jnp.mean((jnp.abs(x) @ scales - jnp.abs(y)) ** 2)


def tune(x: Any, y: Any) -> selection.Tuning:
    return selection.tune(scale_error, (x, y), {"scales": np.ones(x.shape[1])}, steps=STEPS)


def optax_loop(x: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    optax, data = require("optax"), jax.device_put((x, y))
    adam = optax.adam(0.1)

    @jax.jit
    def step(logs: jax.Array, memory: Any, data: Any) -> tuple[jax.Array, Any]:
        updates, memory = adam.update(
            jax.grad(lambda s: scale_error(data, jnp.exp(s)))(logs), memory
        )
        return logs + updates, memory

    def descend() -> jax.Array:
        logs = jnp.zeros(x.shape[1])
        memory = adam.init(logs)
        for _ in range(STEPS):
            logs, memory = step(logs, memory, data)
        return logs

    return descend


def walk(rows: int, seed: int) -> tuple[np.ndarray]:
    return (np.random.default_rng(seed).normal(size=rows).cumsum(),)


def last_value(_model: None, history: jax.Array, horizon: int) -> NormalPrediction:
    spread = jnp.std(jnp.diff(history)) * jnp.sqrt(jnp.arange(1.0, horizon + 1))
    return NormalPrediction(jnp.full(horizon, history[-1]), spread, jnp.int32(0))


def backtest(series: Any) -> selection.Backtest:
    return selection.backtest(
        lambda _rows: None, last_value, series, HORIZON, start=CONTEXT, context=CONTEXT
    )


def numpy_backtest(series: np.ndarray) -> Callable[[], Any]:
    growth = np.sqrt(np.arange(1.0, HORIZON + 1))

    def forecast(history: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.full(HORIZON, history[-1]), np.std(np.diff(history)) * growth

    return lambda: [forecast(series[t - CONTEXT : t]) for t in range(CONTEXT, len(series))]


def axes(members: int, _seed: int) -> tuple[list[float], list[float]]:
    return np.linspace(1, 2, members // 10).tolist(), np.linspace(1, 2, 10).tolist()


def parameter_grid(widths: list[float], ridges: list[float]) -> Callable[[], Any]:
    grid = require("sklearn.model_selection").ParameterGrid
    return lambda: list(grid({"width": widths, "ridge": ridges}))


def random_grid(key: jax.Array, count: int) -> dict[str, Any]:
    return selection.random_grid(key, count, width=selection.LogUniform(0.1, 10), order=[1, 2, 3])


def parameter_sampler(_key: jax.Array, count: int) -> Callable[[], Any]:
    sampler = require("sklearn.model_selection").ParameterSampler
    settings = {"width": require("scipy.stats").loguniform(0.1, 10), "order": [1, 2, 3]}
    return lambda: list(sampler(settings, count, random_state=0))


@functools.cache
def swept() -> Callable[[jax.Array], jax.Array]:
    x, y = table(100, 0)
    return lambda ridge: regression.fit_linear(x, y, ridge=ridge).coefficients


def jitted_vmap(ridges: np.ndarray) -> Callable[[], Any]:
    return functools.partial(jax.jit(jax.vmap(swept())), ridges)


ON_HOST = {"traceable": False, "takes_frames": False}
CASES = [
    folds_case(selection.contiguous_folds, "KFold"),
    folds_case(selection.rolling_origin, "TimeSeriesSplit"),
    Case(
        "selection.cross_validate",
        "{} rows, 8 ridges, 8 folds",
        (50, 500),
        table,
        cross_validate,
        Peer("scikit-learn", grid_search),
    ),
    Case(
        "selection.tune",
        f"{{}} rows, 10 settings, {STEPS} steps",
        (50, 1000),
        table,
        tune,
        Peer("a loop of jitted Optax steps", optax_loop),
    ),
    Case(
        "selection.backtest",
        f"{{}} rows, {HORIZON} steps",
        (100, 2000),
        walk,
        backtest,
        Peer("a NumPy loop", numpy_backtest),
    ),
    Case(
        "selection.grid",
        "{} members",
        (100, 10_000),
        axes,
        lambda widths, ridges: selection.grid(width=widths, ridge=ridges),
        Peer("scikit-learn", parameter_grid),
        **ON_HOST,
    ),
    Case(
        "selection.random_grid",
        "{} members",
        (100, 1000),
        lambda count, seed: (jax.random.key(seed), count),
        random_grid,
        Peer("scikit-learn", parameter_sampler),
        **ON_HOST,
    ),
    Case(
        "jaxts.sweep",
        "{} fits to 100 rows",
        (100, 2000),
        lambda count, _seed: (np.geomspace(0.1, 100, count),),
        lambda ridges: jaxts.sweep(swept(), ridges, progress=False),
        Peer("a jitted `vmap`", jitted_vmap),
        **ON_HOST,
    ),
]
