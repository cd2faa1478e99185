"""FMDBN.

The data has 6 attributes and 3 classes. No other tool learns these networks, so the peers do less:
river's `GaussianNB` is one naive Bayes classifier with no delayed values, fed from dictionaries
that are built beforehand, where the default averages 13 members and searches for a structure. It
predicts and then learns each row, but beside the fits it only learns. hmmlearn's `GaussianHMM` has
one Gaussian per class, and smooths as well as filters.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

from benchmarks.calls.case import Case, Peer
from benchmarks.harness import require
from jaxts import datasets, fmdbn

SIZES, HOST_SIZES = (200, 2000), (200, 20_000)
ATTRIBUTES, CLASSES, TRAINING_ROWS = 6, 3, 1000
EDGES = np.array([0.5, 1.0, 2.0])


@functools.cache
def _plant() -> tuple[np.ndarray, np.ndarray]:
    plant = datasets.switching_network(jax.random.key(41), 24_000, ATTRIBUTES, CLASSES)
    return np.asarray(plant.x, float), np.asarray(plant.labels)


@functools.cache
def _model(rows: int) -> fmdbn.Model:
    return fmdbn.fit(*labelled(rows, 0))


def labelled(rows: int, seed: int, after: int = 0) -> tuple[np.ndarray, ...]:
    start = after + 100 * seed
    return tuple(array[start : start + rows] for array in _plant())


def later_rows(rows: int, seed: int) -> tuple[Any, ...]:
    return _model(TRAINING_ROWS), *labelled(rows, seed, after=TRAINING_ROWS)


def next_row(seen: int, seed: int) -> tuple[Any, ...]:
    x, labels = labelled(1, seed, after=seen)
    return _model(seen), x[0], labels.reshape(())


def prices(rows: int, seed: int) -> tuple[np.ndarray]:
    return (np.random.default_rng(seed).lognormal(size=(rows, ATTRIBUTES)),)


def series(rows: int, seed: int) -> tuple[np.ndarray]:
    return (np.random.default_rng(seed).lognormal(size=rows),)


def codes(rows: int, seed: int) -> tuple[np.ndarray]:
    return (np.random.default_rng(seed).integers(CLASSES, size=rows),)


def river(x: np.ndarray, labels: np.ndarray, predicts: bool = True, start: Any = None) -> Callable:
    """A pass of river's naive Bayes, from nothing or from the classifier `start`."""
    empty = require("river.naive_bayes").GaussianNB
    rows, classes = [dict(enumerate(row)) for row in x.tolist()], labels.tolist()

    def evaluate() -> Any:
        classifier = empty() if start is None else start
        for row, label in zip(rows, classes, strict=True):
            if predicts:
                classifier.predict_proba_one(row)
            classifier.learn_one(row, label)
        return classifier

    return evaluate


def river_stream(_: fmdbn.Model, x: np.ndarray, labels: np.ndarray) -> Callable[[], Any]:
    trained = river(*labelled(TRAINING_ROWS, 0), predicts=False)()
    return river(x.reshape(-1, ATTRIBUTES), labels.ravel(), start=trained)


def hmmlearn(_: fmdbn.Model, x: np.ndarray) -> Callable[[], Any]:
    train, labels = labelled(TRAINING_ROWS, 0)
    model = require("hmmlearn.hmm").GaussianHMM(CLASSES, "full", implementation="scaling")
    model.startprob_ = np.bincount(labels) / len(labels)
    model.transmat_ = pd.crosstab(labels[:-1], labels[1:], normalize="index").to_numpy()
    model.means_ = np.stack([train[labels == c].mean(axis=0) for c in range(CLASSES)])
    model.covars_ = np.stack([np.cov(train[labels == c].T) for c in range(CLASSES)])
    return lambda: model.predict_proba(x)


def pandas(work: Callable[[Any], Any]) -> Peer:
    def prepare(values: np.ndarray) -> Callable[[], Any]:
        held = (pd.Series if values.ndim == 1 else pd.DataFrame)(values)
        return lambda: work(held)

    return Peer("pandas", prepare)


def pandas_rises(values: pd.Series) -> pd.Series:
    changes = values.diff()
    return (changes > 0).astype(float).mask(changes.isna())


def pass_case(function: Callable[..., Any], predicts: bool) -> Case:
    def call(x: Any, labels: Any) -> Any:
        return function(x, labels, num_classes=CLASSES)

    peer = Peer("river", functools.partial(river, predicts=predicts))
    return Case(f"fmdbn.{function.__name__}", "{} rows", SIZES, labelled, call, peer)


CASES = [
    pass_case(fmdbn.progressive_published, predicts=True),
    pass_case(fmdbn.fit_published, predicts=False),
    pass_case(fmdbn.progressive, predicts=True),
    pass_case(fmdbn.fit, predicts=False),
    Case("fmdbn.run", "{} rows", SIZES, later_rows, fmdbn.run, Peer("river", river_stream)),
    Case(
        "fmdbn.update",
        "one row after {}",
        SIZES,
        next_row,
        fmdbn.update,
        Peer("river", river_stream),
        takes_frames=False,
    ),
    Case(
        "fmdbn.predict",
        "{} unlabelled rows",
        SIZES,
        lambda rows, seed: later_rows(rows, seed)[:2],
        fmdbn.predict,
        Peer("hmmlearn", hmmlearn),
    ),
    Case(
        "fmdbn.preprocess",
        "growth rates of {} rows",
        HOST_SIZES,
        prices,
        lambda x: fmdbn.preprocess(x, log=True, difference=True),
        pandas(lambda frame: np.log(frame).diff()),
    ),
    Case(
        "fmdbn.delay",
        "{} rows",
        HOST_SIZES,
        prices,
        fmdbn.delay,
        pandas(lambda frame: pd.concat([frame, frame.shift()], axis=1)),
    ),
    Case(
        "fmdbn.dislocate",
        "{} labels",
        HOST_SIZES,
        codes,
        lambda labels: fmdbn.dislocate(labels, 2),
        pandas(lambda labels: (labels.shift(-2, fill_value=-1), labels)),
    ),
    Case("fmdbn.rises", "{} values", HOST_SIZES, series, fmdbn.rises, pandas(pandas_rises)),
    Case(
        "fmdbn.turns",
        "{} values",
        HOST_SIZES,
        series,
        fmdbn.turns,
        pandas(lambda values: pandas_rises(values).diff().abs()),
    ),
    Case(
        "fmdbn.bins",
        "{} values, 3 edges",
        HOST_SIZES,
        series,
        lambda values: fmdbn.bins(values, EDGES),
        Peer("NumPy", lambda values: lambda: np.searchsorted(EDGES, values)),
    ),
]
