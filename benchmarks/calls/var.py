"""Vector autoregressions.

No other tool has the model of `var.fit`, so it stands beside the least squares with order
selection that it replaces, which does far less: `var.fit` scores 144 candidates for each variable
at four origins, and fits the variance and the tails. statsmodels fits Holt's gains by L-BFGS,
not by a genetic search. evosax searches as long and evaluates as many chromosomes as VARGA, at a
fixed order. The NumPy peers check no input, and that of Yule-Walker allows no gaps. Forecasts and
analyses use a least-squares model, except in the row that names the default one.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks._var_rivals import BOUND, evosax_search, simulated, total_errors, yule_walker
from benchmarks.calls.case import Case, Floor, Peer
from benchmarks.harness import require
from jaxts import var
from jaxts._core import is_traced

VARIABLES, ORDER, MAX_ORDER, HORIZON, GENERATIONS = 5, 2, 8, 8, 100
ROWS = (100, 500)
VISITS, POINTS = 12, 20
SIDES = (3, 12)
OF_SIZE = f"{{}} variables, order {ORDER}"

Call = Callable[[], Any]


def series(rows: int, seed: int) -> tuple[np.ndarray]:
    return (simulated(1, rows, 0.8, VARIABLES, seed + 1)[0],)


def keyed(rows: int, seed: int) -> tuple[Any, ...]:
    return jax.random.key(seed), *series(rows, seed)


def eyes(count: int, seed: int) -> tuple[np.ndarray]:
    rng = np.random.default_rng(seed)
    levels, slopes = rng.normal(size=(2, count, 1, POINTS))
    noise = rng.normal(size=(count, VISITS, POINTS))
    return (25 + 4 * levels + 0.1 * slopes * np.arange(VISITS)[:, None] + noise,)


def ragged(count: int, seed: int) -> tuple[list[np.ndarray]]:
    return ([eye[i % 8 :] for i, eye in enumerate(eyes(count, seed)[0])],)


@functools.cache
def least_squares() -> var.LinearModel:
    return var.fit_least_squares(*series(ROWS[0], 0), ORDER)


@functools.cache
def default() -> var.DefaultModel:
    return var.fit(*series(ROWS[0], 0))


def with_model(rows: int, seed: int) -> tuple[Any, ...]:
    return least_squares(), *series(rows, seed)


def with_gaps(rows: int, seed: int) -> tuple[Any, ...]:
    (history,) = series(rows, seed)
    missing = np.random.default_rng(seed).random(history.shape) < 0.01
    return least_squares(), np.where(missing, np.nan, history)


def coefficients(variables: int, seed: int) -> tuple[np.ndarray]:
    shape = (ORDER, variables, variables)
    return (np.random.default_rng(seed).normal(0, 0.4 / np.sqrt(variables), shape),)


@functools.cache
def known_model(variables: int, seed: int) -> tuple[Any, ...]:
    model = var.from_coefficients(*coefficients(variables, seed))
    return model, np.asarray(model.weights)


def analysis(name: str, call: Callable[[var.LinearModel], Any], peer: Peer) -> Case:
    def own(model: var.LinearModel, weights: Any) -> Any:
        # A batch shares the model, and varies only the array beside it.
        return call(dataclasses.replace(model, weights=weights) if is_traced(weights) else model)

    return Case(name, OF_SIZE, SIDES, known_model, own, peer, takes_frames=False)


def radius(model: var.LinearModel, weights: np.ndarray) -> float:
    companion = np.eye(ORDER * weights.shape[1], k=-weights.shape[1])
    companion[: weights.shape[1]] = np.hstack(list(weights))
    return np.abs(np.linalg.eigvals(companion)).max()


def statsmodels(call: Callable[[Any], Any]) -> Peer:
    def prepare(rows: np.ndarray) -> Call:
        model = require("statsmodels.tsa.api").VAR
        return lambda: call(model(rows))

    return Peer("statsmodels", prepare)


def process(model: var.LinearModel) -> Any:
    parts = (np.asarray(a, float) for a in (model.coefficients, model.intercept, model.covariance))
    weights, intercept, covariance = parts
    module = require("statsmodels.tsa.vector_ar.var_model")
    return module.VARProcess(weights, intercept[:, None], covariance, _params_info={"k_trend": 1})


def of_process(call: Callable[..., Any]) -> Peer:
    def prepare(model: var.LinearModel, *others: Any) -> Call:
        return functools.partial(call, process(model), *others)

    return Peer("statsmodels", prepare)


def forecast_interval(model: var.LinearModel, history: np.ndarray) -> Call:
    fitted = require("statsmodels.tsa.api").VAR(history).fit(ORDER)
    return lambda: fitted.forecast_interval(history[-ORDER:], HORIZON)


def holt(key: Any, rows: np.ndarray) -> Call:
    model = require("statsmodels.tsa.api").Holt
    options = {"initialization_method": "known", "initial_trend": 0}
    return lambda: [model(x[1:], initial_level=x[0], **options).fit() for x in rows.T]


def evosax(key: Any, rows: np.ndarray) -> Call:
    standard = ((rows - rows.mean(axis=0)) / rows.std(axis=0)).astype(np.float32)
    # VARGA evaluates its 64 parents as well as their children.
    shape = (2 * 64, ORDER * VARIABLES**2)
    search = evosax_search(total_errors(standard, ORDER), shape, BOUND / VARIABLES, GENERATIONS)
    return functools.partial(jax.jit(functools.partial(search, (0.03, 0.1, 0.5))), key)


def kalman_filter(model: var.LinearModel, history: np.ndarray) -> Call:
    peer, size = process(model), ORDER * VARIABLES
    kalman = require("statsmodels.tsa.statespace.kalman_filter").KalmanFilter(
        VARIABLES,
        size,
        VARIABLES,
        design=np.eye(VARIABLES, size),
        transition=np.vstack([np.hstack(peer.coefs), np.eye(size - VARIABLES, size)]),
        selection=np.eye(size, VARIABLES),
        state_cov=peer.sigma_u,
        state_intercept=np.pad(peer.intercept, (0, size - VARIABLES)),
    )
    kalman.initialize_known(np.zeros(size), np.eye(size))
    kalman.bind(history)
    return kalman.filter


def numpy_stack(members: list[np.ndarray]) -> np.ndarray:
    stacked = np.full((len(members), max(map(len, members)), POINTS), np.nan)
    for place, member in zip(stacked, members, strict=True):
        place[-len(member) :] = member
    return stacked


def scipy_neighbourhood(points: np.ndarray) -> Call:
    distances = require("scipy.spatial.distance").cdist

    def call() -> np.ndarray:
        squared = distances(points, points, "sqeuclidean")
        np.fill_diagonal(squared, np.inf)
        weights = np.exp(-squared / (2 * 1.25**2 * np.median(squared.min(axis=1))))
        return weights / weights.sum(axis=1, keepdims=True)

    return call


def numpy(call: Callable[..., Any]) -> Peer:
    return Peer("NumPy", lambda *arguments: functools.partial(call, *arguments))


def fitting(name: str, work: str, call: Callable[..., Any], peer: Peer) -> Case:
    return Case(name, f"{{}} rows of {VARIABLES}{work}", ROWS, series, call, peer)


BY_AIC = statsmodels(lambda model: model.fit(MAX_ORDER, ic="aic"))
UP_TO = f", orders to {MAX_ORDER}"

CASES = [
    fitting("var.fit", UP_TO, var.fit, BY_AIC),
    Case(
        "var.fit_cohort",
        f"{{}} series of {VISITS} rows of {POINTS}",
        (6, 40),
        eyes,
        var.fit_cohort,
        # Moments of 61 regressors and 21 shared terms, then 30 ridge systems and their scores.
        Floor("32,000 a row + 100 million", lambda count: 32_000 * count * VISITS + 1e8),
        takes_frames=False,
    ),
    fitting(
        "var.fit_least_squares",
        UP_TO,
        lambda rows: var.fit_least_squares(rows, max_order=MAX_ORDER),
        BY_AIC,
    ),
    fitting(
        "var.select_order",
        UP_TO,
        lambda rows: var.select_order(rows, MAX_ORDER),
        statsmodels(lambda model: model.select_order(MAX_ORDER)),
    ),
    fitting(
        "var.fit_yule_walker",
        UP_TO,
        lambda rows: var.fit_yule_walker(rows, max_order=MAX_ORDER),
        numpy(lambda rows: yule_walker(rows, MAX_ORDER)),
    ),
    fitting("var.fit_noise", "", var.fit_noise, numpy(lambda x: (x.mean(axis=0), np.cov(x.T)))),
    Case(
        "var.fit_varga",
        f"{{}} rows of {VARIABLES}, {GENERATIONS} generations",
        (25, 100),
        keyed,
        lambda key, rows: var.fit_varga(key, rows, max_order=ORDER, generations=GENERATIONS),
        Peer("evosax", evosax),
    ),
    Case(
        "var.fit_holt_winters",
        f"{{}} rows of {VARIABLES}",
        (25, 100),
        keyed,
        lambda key, rows: var.fit_holt_winters(key, rows, norm="squared"),
        Peer("statsmodels", holt),
    ),
    Case(
        "var.forecast",
        f"{HORIZON} steps after {{}} rows of {VARIABLES}",
        ROWS,
        with_model,
        lambda model, history: var.forecast(model, history, HORIZON),
        Peer("statsmodels", forecast_interval),
    ),
    Case(
        "var.forecast, default model",
        f"{HORIZON} steps after {{}} rows of {VARIABLES}",
        ROWS,
        lambda rows, seed: (default(), *series(rows, seed)),
        lambda model, history: var.forecast(model, history, HORIZON),
        # Ahead of the history, the covariance of 50 cells meets 5 variables in three products.
        Floor("1,000 a row + 75,000 a step", lambda rows: 1000 * rows + 75_000 * HORIZON),
    ),
    Case(
        "var.one_step",
        f"{{}} rows of {VARIABLES}, 1% missing",
        ROWS,
        with_gaps,
        var.one_step,
        Peer("statsmodels' Kalman filter", kalman_filter),
    ),
    Case(
        "var.simulate",
        f"{{}} rows of {VARIABLES}",
        ROWS,
        # An array carries the length, which must be static.
        lambda rows, seed: (least_squares(), jax.random.key(seed), np.zeros((rows, 0))),
        lambda model, key, rows: var.simulate(key, model, len(rows)),
        of_process(lambda peer, key, rows: peer.simulate_var(len(rows))),
        takes_frames=False,
    ),
    analysis(
        "var.impulse_response",
        lambda model: var.impulse_response(model, 20, orthogonal=True),
        of_process(lambda peer, weights: peer.orth_ma_rep(20)),
    ),
    analysis("var.spectral_radius", var.spectral_radius, numpy(radius)),
    analysis("var.is_stable", var.is_stable, of_process(lambda peer, weights: peer.is_stable())),
    Case(
        "var.from_coefficients",
        OF_SIZE,
        SIDES,
        coefficients,
        var.from_coefficients,
        Floor("4 a coefficient", lambda variables: 4 * ORDER * variables**2),
        takes_frames=False,
    ),
    Case(
        "var.stack",
        f"{{}} series of up to {VISITS} rows of {POINTS}",
        (10, 100),
        ragged,
        var.stack,
        numpy(numpy_stack),
        traceable=False,
        takes_frames=False,
    ),
    Case(
        "var.neighbourhood",
        "{} points",
        (20, 50),
        lambda points, seed: (np.random.default_rng(seed).random((points, 2)),),
        var.neighbourhood,
        Peer("SciPy", scipy_neighbourhood),
        traceable=False,
    ),
]
