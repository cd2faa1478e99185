"""Screening.

Rows have 52 channels, and one in 200 of those screened has a spike. No library gives verdicts or
repairs, so `fit`, `calibrate` and `screen` stand beside Mahalanobis distance with a held-out limit,
which is only their first step. No peer takes gaps or sentinels. `screen_repeats` stands beside the
median of the repeats, which judges no test, and `faults` beside finding the runs of flagged cells,
which names none.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks._screening_rivals import (
    CHANNELS,
    DRIVERS,
    PASSES,
    held_out_limit,
    mahalanobis,
    minisom,
    plant,
    principal_statistics,
)
from benchmarks.calls.case import Case, Floor, Peer
from benchmarks.harness import require
from jaxts import screening

FITTED, SCREENED, SUBJECTS = (200, 3000), (200, 10_000), (20, 200)
REPEATS, UNITS = 6, 64
ROWS, COHORT = "{} rows", f"{{}} subjects, {REPEATS} tests each"
NORMAL = plant(FITTED[0], seed=100)

Call = Callable[[], Any]
fit_pca = functools.partial(screening.fit_pca, num_components=DRIVERS)
sklearn_pca = functools.partial(principal_statistics, components=DRIVERS)


@functools.cache
def fitted(fit: Callable[..., Any]) -> Any:
    return fit(cohort(SUBJECTS[0], 100) if fit is screening.fit_repeats else NORMAL)


def normal_rows(rows: int, seed: int) -> tuple[np.ndarray]:
    return (plant(rows, seed),)


def spiky(rows: int, seed: int) -> np.ndarray:
    values = plant(rows, seed)
    struck = np.arange(100, rows, 200)
    values[struck, struck % CHANNELS] += 20
    return values


def cohort(subjects: int, seed: int) -> np.ndarray:
    """Tests of which one in ten has a lapse."""
    rng = np.random.default_rng(seed)
    tests = 3 * plant(subjects, seed)[:, None] + rng.normal(size=(subjects, REPEATS, CHANNELS))
    return tests - 10 * (
        (rng.random((subjects, REPEATS, 1)) < 0.1) & (rng.random(tests.shape) < 0.25)
    )


def with_model(fit: Callable[..., Any], data: Callable[[int, int], np.ndarray]) -> Callable:
    return lambda size, seed: (fitted(fit), data(size, seed))


def screened(rows: int, seed: int) -> tuple[screening.Result, np.ndarray]:
    series = spiky(rows, seed)
    return screening.screen(fitted(screening.fit), series), series


def with_limits(fit: Callable[..., Any]) -> Peer:
    def prepare(rows: np.ndarray) -> Call:
        fit(NORMAL)  # Importing the peer is not timed.
        return lambda: (fit(rows), held_out_limit(rows, fit))

    return Peer("scikit-learn", prepare)


def statistics(fit: Callable[..., Any]) -> Peer:
    return Peer("scikit-learn", lambda _, rows: functools.partial(fit(NORMAL), rows))


def sklearn_limit(_: screening.Model, rows: np.ndarray) -> Call:
    distance = mahalanobis(NORMAL)
    return lambda: np.quantile(distance(rows), 0.99)


def batch_minisom(rows: np.ndarray) -> Call:
    require("minisom")
    return lambda: minisom(rows, online=False)


def sklearn_nearest(model: screening.Map, rows: np.ndarray) -> Call:
    nearest = require("sklearn.metrics").pairwise_distances_argmin_min
    units = np.asarray(model.weights, float).reshape(UNITS, CHANNELS)
    return lambda: nearest(rows, units)


def scipy_runs(result: screening.Result, _: np.ndarray) -> Call:
    ndimage, faulty = require("scipy.ndimage"), np.asarray(result.sensor_fault)
    return lambda: ndimage.find_objects(ndimage.label(faulty, [[0, 1, 0]] * 3)[0])


def numpy_gaps(result: screening.Result, series: np.ndarray) -> Call:
    replaced = np.asarray(result.replaced)
    return lambda: np.where(replaced, np.nan, series)


CASES = [
    Case("screening.fit", ROWS, FITTED, normal_rows, screening.fit, with_limits(mahalanobis)),
    Case(
        "screening.calibrate",
        ROWS,
        FITTED,
        with_model(screening.fit, plant),
        screening.calibrate,
        Peer("scikit-learn", sklearn_limit),
    ),
    Case(
        "screening.screen",
        ROWS,
        SCREENED,
        with_model(screening.fit, spiky),
        screening.screen,
        statistics(mahalanobis),
    ),
    Case(
        "screening.faults",
        ROWS,
        SCREENED,
        screened,
        lambda result, _: screening.faults(result),
        Peer("SciPy", scipy_runs),
        traceable=False,
        takes_frames=False,
    ),
    Case(
        "screening.as_gaps", ROWS, SCREENED, screened, screening.as_gaps, Peer("NumPy", numpy_gaps)
    ),
    Case("screening.fit_pca", ROWS, FITTED, normal_rows, fit_pca, with_limits(sklearn_pca)),
    Case(
        "screening.screen_pca",
        ROWS,
        SCREENED,
        with_model(fit_pca, spiky),
        screening.screen_pca,
        statistics(sklearn_pca),
    ),
    Case(
        "screening.fit_map",
        f"{{}} rows, {UNITS} units",
        (100, 500),
        normal_rows,
        screening.fit_map,
        Peer("MiniSom", batch_minisom),
    ),
    Case(
        "screening.project",
        f"{{}} rows, {UNITS} units",
        SCREENED,
        with_model(screening.fit_map, plant),
        screening.project,
        Peer("scikit-learn", sklearn_nearest),
    ),
    Case(
        "screening.fit_repeats",
        COHORT,
        SUBJECTS,
        lambda subjects, seed: (cohort(subjects, seed),),
        screening.fit_repeats,
        Floor(
            f"the map's {PASSES} passes, 2 tests x locations x units each",
            lambda subjects: PASSES * 2 * subjects * REPEATS * CHANNELS * UNITS,
        ),
        takes_frames=False,
    ),
    Case(
        "screening.screen_repeats",
        COHORT,
        SUBJECTS,
        with_model(screening.fit_repeats, cohort),
        screening.screen_repeats,
        Peer("NumPy", lambda _, tests: lambda: np.median(tests, axis=1)),
        takes_frames=False,
    ),
]
