"""Trend analysis.

The series is two noisy logistic steps, so BCBC, on 40 knot intervals. No library does this work, so
the peer is the same branch and bound with a parametrised cvxpy problem and Clarabel at each node.
It does less: it factorises the basis once for all calls, holds the slope only at the knots, and
returns only sums of squares. In discovery it tries only the curvatures, with up to 3 inflections
where jaxts tries up to 7.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks._trends_cvxpy import CvxpySearch
from benchmarks.calls.case import Case, Peer
from benchmarks.harness import require
from jaxts import trends

SIZES = (100, 1000)
INTERVALS = 40
NOISE = 0.02
CANDIDATES = ["BC", "BCBC", "BCDA"]


def steps(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    t = np.linspace(0, 100, rows)
    clean = 1 / (1 + np.exp((25 - t) / 5)) + 0.5 / (1 + np.exp((70 - t) / 4))
    return t, clean + NOISE * np.random.default_rng(seed).normal(size=rows)


def fit_and_times(rows: int, seed: int) -> tuple[trends.Fit, np.ndarray]:
    fit = trends.fit(*steps(SIZES[0], 0), "BCBC", knots=INTERVALS)
    return fit, np.random.default_rng(seed).uniform(0, 100, rows)


def cvxpy_fit(t: np.ndarray, y: np.ndarray, window: float = 0) -> Callable[[], Any]:
    search = CvxpySearch(t, INTERVALS, "knots")
    return lambda: search(y, "PNPN", window)


def cvxpy_posterior(t: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    # jaxts too visits every leaf within 10 of the best log likelihood.
    return cvxpy_fit(t, y, window=20 * NOISE**2)


def cvxpy_diagnosis(t: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    rising, peaked = CvxpySearch(t, INTERVALS, "knots"), CvxpySearch(t, INTERVALS, "peak")
    return lambda: (rising(y, "PN"), rising(y, "PNPN"), peaked(y, "PNP"))


def cvxpy_discovery(t: np.ndarray, y: np.ndarray) -> Callable[[], Any]:
    search, price = CvxpySearch(t, INTERVALS, "free"), NOISE**2 * np.log(len(t))

    def discover() -> float:
        least = np.inf
        for runs in ("P", "N", "PN", "NP", "PNP", "NPN", "PNPN", "NPNP"):
            sse, _ = search(y, runs, ceiling=least - price * len(runs))
            least = min(least, sse + price * len(runs))
        return least

    return discover


def scipy_spline(fit: trends.Fit, t: np.ndarray) -> Callable[[], Any]:
    spline = require("scipy.interpolate").CubicSpline(fit.knots, fit.spline.values)
    return lambda: [spline(t, derivative) for derivative in range(3)]


def search_case(function: Callable[..., Any], work: str, peer: Any, *given: Any) -> Case:
    def call(t: Any, y: Any) -> Any:
        return function(t, y, *given, knots=INTERVALS)

    name = f"trends.{function.__name__}"
    return Case(name, f"{work}, {{}} rows", SIZES, steps, call, Peer("cvxpy", peer))


CASES = [
    search_case(trends.fit, "BCBC", cvxpy_fit, "BCBC"),
    Case(
        "trends.evaluate",
        "value, slope and curvature at {} times",
        (100, 20_000),
        fit_and_times,
        trends.evaluate,
        Peer("SciPy", scipy_spline),
    ),
    search_case(trends.posterior, "BCBC", cvxpy_posterior, "BCBC"),
    search_case(trends.diagnose, "3 candidates", cvxpy_diagnosis, CANDIDATES),
    search_case(trends.diagnose_published, "3 candidates", cvxpy_diagnosis, CANDIDATES),
    search_case(trends.discover, "to 8 episodes", cvxpy_discovery),
]
