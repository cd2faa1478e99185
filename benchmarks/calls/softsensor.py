"""Soft sensors.

Streams have five inputs and an assay on every row. `fit` is beside the kernel RLS tracker (KRLS-T)
in NumPy, with the search for lags and settings that it has [below](#softsensor). `run`, `update`
and `learn` use the sensor of `fit`, which is eight filters of 167 states. Their peer does less: it
is one KRLS-T of 100 nodes, with no interval. [Further below](#softsensor_speed) they use the sensor
of `fit_recursive`. The other fits are given their width and ridge. No peer screens its data or
calibrates, and that of `fit_adaptive_local` neither projects nor reweights.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

from benchmarks._soft_numpy import RIDGE, WIDTH, bordered_inverse, numpy_stream, stream
from benchmarks._soft_rivals import BUDGET, just_in_time, krls_tracker, rival_estimates
from benchmarks.calls.case import Case, Floor, Peer
from jaxts import softsensor

SIZES, TRAIN = (300, 1000), 300
SETTINGS = {"width": WIDTH, "ridge": RIDGE}
LAGS = {"output_lags": 2, "input_lags": 2}
# Three products with the square root of the inverse, and a rank-one update of it.
PER_EXCHANGE = 8

Call = Callable[[], Any]


def fit_multimode(x: Any, y: Any) -> softsensor.Sensor:
    return softsensor.fit_multimode(x, y, np.arange(len(x)) // 50 % 2, num_modes=2, **SETTINGS)


FITS: dict[str, Callable[..., softsensor.Sensor]] = {
    "fit": softsensor.fit,
    "fit_recursive": functools.partial(softsensor.fit_recursive, **SETTINGS),
    "fit_hammerstein": functools.partial(softsensor.fit_hammerstein, **SETTINGS, **LAGS),
    "fit_locally_weighted": functools.partial(softsensor.fit_locally_weighted, **SETTINGS),
    "fit_time_weighted": functools.partial(
        softsensor.fit_time_weighted, **SETTINGS, time_width=500
    ),
    "fit_multimode": fit_multimode,
    "fit_adaptive_local": functools.partial(softsensor.fit_adaptive_local, **SETTINGS),
}


@functools.cache
def fitted(method: str) -> softsensor.Sensor:
    return FITS[method](*stream(TRAIN, 99))


def fit_case(method: str, rival: Peer | Floor) -> Case:
    return Case(f"softsensor.{method}", "{} rows", SIZES, stream, FITS[method], rival)


def exchanges(count: int, nodes: int) -> Floor:
    formula = f"{PER_EXCHANGE * count} x {nodes}² a row"
    return Floor(formula, lambda rows: rows * PER_EXCHANGE * count * nodes**2)


def with_sensor(method: str) -> Callable[[int, int], tuple[Any, ...]]:
    return lambda rows, seed: (fitted(method), *stream(rows, seed))


def repeated(read: Callable[[softsensor.Sensor], Any], method: str, floor: Floor) -> Case:
    """For a function whose work no size of data changes."""
    return Case(
        f"softsensor.{read.__name__}",
        "{} calls",
        (1, 10),
        lambda calls, _: (fitted(method), calls),
        lambda model, calls: [read(model) for _ in range(calls)],
        floor,
        traceable=False,
        takes_frames=False,
    )


def tuned_tracker(x: np.ndarray, y: np.ndarray) -> Call:
    return lambda: rival_estimates(x, y, 1, len(y), ["KRLS-T"])


def tracker(_: Any, x: np.ndarray, y: np.ndarray) -> Call:
    lagged = np.hstack([np.roll(x, lag, axis=0) for lag in range(7)])
    # It learns an assay when the next row comes, so it needs one row more.
    lagged, y = np.vstack([lagged, lagged[:1]]), np.append(y, 0)
    return lambda: krls_tracker(lagged, y, 1, 0, 2, 0.01, 0.999)


def recursive_numpy(x: np.ndarray, y: np.ndarray) -> Call:
    first, later = (x[:BUDGET], y[:BUDGET]), (x[BUDGET:], y[BUDGET:])
    return lambda: numpy_stream(bordered_inverse(first[0]), *first, *later)


def local_numpy(x: np.ndarray, y: np.ndarray) -> Call:
    return lambda: just_in_time(x / WIDTH, y, 1, 1, RIDGE, 400)


def expansion_numpy(_: Any, x: np.ndarray, __: np.ndarray) -> Call:
    """The 200 nodes' kernels at three lags and the 64 that centre them, with the weights given."""
    points, weights = stream(3 * 200 + 64)
    return lambda: np.exp(cdist(x, points, "sqeuclidean") / (-2 * WIDTH**2)) @ weights


def votes_numpy(model: Any, x: np.ndarray, _: np.ndarray) -> Call:
    points, memberships = map(np.asarray, (model.learner.nodes.points, model.learner.memberships))
    return lambda: softmax(-5.6 * cdist(x, points, "sqeuclidean"), axis=1) @ memberships


def update_each(model: softsensor.Sensor, x: np.ndarray, y: np.ndarray) -> softsensor.Sensor:
    for row, assay in zip(x, y, strict=True):
        model, _ = softsensor.update(model, row, assay)
    return model


def learn_each(model: softsensor.Sensor, _: np.ndarray, y: np.ndarray) -> softsensor.Sensor:
    for index, assay in enumerate(y):
        model = softsensor.learn(model, assay, age=1 + index % model.max_delay)
    return model


def one_by_one(name: str, call: Callable[..., Any]) -> Case:
    return Case(
        f"softsensor.{name}",
        "{} calls",
        (10, 50),
        with_sensor("fit"),
        call,
        Peer("NumPy KRLS-T", tracker),
        traceable=False,
        takes_frames=False,
    )


CASES = [
    fit_case("fit", Peer("NumPy KRLS-T, tuned", tuned_tracker, largest=1000)),
    fit_case("fit_recursive", Peer("NumPy and BLAS", recursive_numpy)),
    fit_case("fit_hammerstein", exchanges(1, 200)),
    fit_case("fit_locally_weighted", exchanges(1, 100)),
    fit_case("fit_time_weighted", exchanges(3, 164)),
    fit_case("fit_multimode", exchanges(2, 100)),
    fit_case("fit_adaptive_local", Peer("NumPy just-in-time LSSVR", local_numpy)),
    Case(
        "softsensor.run",
        "{} rows",
        (30, 500),
        with_sensor("fit"),
        softsensor.run,
        Peer("NumPy KRLS-T", tracker),
    ),
    one_by_one("update", update_each),
    one_by_one("learn", learn_each),
    Case(
        "softsensor.static_map",
        "{} rows",
        (50, 1000),
        with_sensor("fit_hammerstein"),
        lambda model, x, _: softsensor.static_map(model, x),
        Peer("SciPy, given the weights", expansion_numpy),
    ),
    Case(
        "softsensor.mode_probabilities",
        "{} rows",
        (50, 1000),
        with_sensor("fit_multimode"),
        lambda model, x, _: softsensor.mode_probabilities(model, x),
        Peer("SciPy", votes_numpy),
    ),
    repeated(
        softsensor.linear_part,
        "fit_hammerstein",
        Floor("60 x 200² a call", lambda n: n * 60 * 200**2),
    ),
    repeated(softsensor.lag_relevance, "fit", Floor("15,000 a call", lambda n: n * 15_000)),
]
