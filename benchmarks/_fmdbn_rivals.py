"""Other classifiers of two classes, evaluated progressively under one protocol."""

import warnings
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from benchmarks._fmdbn_sets import Task
from benchmarks.harness import require
from jaxts import fmdbn
from jaxts.baselines._reservoir import random_reservoir

FIRST_FIT, MIN_STEP, GROWTH, CLIP, UNITS = 20, 10, 0.15, 10, 50

PROTOCOL = (
    "Every rival sees the current and delayed attributes and the newest known class. It is "
    f"refitted on all rows whose targets are known, from row {FIRST_FIT} on, after every "
    f"{MIN_STEP} rows or {GROWTH:.0%} more rows, whichever is more. Attributes are standardised on"
    f" the training rows and clipped at {CLIP} standard deviations, and gaps take the mean. "
    f"Logistic regression, LDA, kNN, the SVM and the echo state network (the {UNITS}-unit "
    "reservoir of `baselines`, with a logistic readout) each have two to four settings, and use "
    "the one with the least log loss so far. The SVM's probabilities are Platt-scaled on its own "
    "earlier predictions. The naive Bayes classifiers and TAN take the Markov chain as their "
    "prior. For every method, the log loss counts a probability at row t as at least 1 / (t + 2)."
)

Matrix = Float[np.ndarray, "rows columns"]
Chances = Float[np.ndarray, " rows"]


class Split(NamedTuple):
    """Standardised attributes and newest known classes, to train on and to predict from."""

    train: Matrix
    train_newest: Int[np.ndarray, " rows"]
    targets: Int[np.ndarray, " rows"]
    test: Matrix
    test_newest: Int[np.ndarray, " ahead"]

    def inputs(self) -> tuple[Matrix, Matrix]:
        """Both parts with the newest class as one more column: -2 or 2, and 0 if unknown."""
        parts = (self.train, self.train_newest), (self.test, self.test_newest)
        train, test = (np.c_[x, np.where(u < 0, 0, 4 * u - 2)] for x, u in parts)
        return train, test

    def by_class(self) -> list[Matrix]:
        return [self.train[self.targets == c] for c in (0, 1)]


def segments(task: Task) -> Iterator[tuple[int, int]]:
    """The stretches of rows between refits."""
    start = FIRST_FIT
    while start < len(task.x):
        stop = min(start + max(MIN_STEP, int(GROWTH * start)), len(task.x))
        stop = task.warmup if start < task.warmup < stop else stop
        yield start, stop
        start = stop


def log_losses(chances: Chances, targets: np.ndarray) -> Chances:
    """Each row's loss, given its probability of class 1. Rows without a target have none."""
    right = np.where(targets == 1, chances, 1 - chances)
    return np.where(targets < 0, 0, -np.log(np.maximum(right, 1 / (np.arange(len(right)) + 2))))


def markov_chain(task: Task, lead: int) -> Chances:
    """Transition counts with add-one smoothing, updated at every row."""
    targets, newest = fmdbn.dislocate(task.labels, lead, sequence_id=task.sequence)
    counts, chances, gap = np.ones((3, 2)), np.empty(len(targets)), max(lead, 1)
    for t in range(len(targets)):
        if t >= gap and targets[t - gap] >= 0:
            counts[newest[t - gap], targets[t - gap]] += 1
        chances[t] = counts[newest[t], 1] / counts[newest[t]].sum()
    return chances


def progressive(name: str, task: Task, lead: int) -> Chances:
    """The named rival's probability of class 1 at each row."""
    targets, newest = map(np.asarray, fmdbn.dislocate(task.labels, lead, sequence_id=task.sequence))
    x = np.asarray(fmdbn.delay(task.x, sequence_id=task.sequence))
    if name == "echo state network":
        x = np.c_[x, _reservoir_states(task, newest)]
    chances, candidates, margins = np.full(len(x), 0.5), None, np.full((len(x), 2), np.nan)
    for start, stop in segments(task):
        known = np.flatnonzero(targets[: start - max(lead, 1) + 1] >= 0)
        with warnings.catch_warnings(action="ignore"):
            train, test = _standardised(x[known], x[known]), _standardised(x[start:stop], x[known])
            split = Split(train, newest[known], targets[known], test, newest[start:stop])
            if np.bincount(split.targets, minlength=2).min() < 2:
                chances[start:stop] = _chain(split)
                continue
            outputs = np.column_stack(RIVALS[name](split))
            if name == "SVM":
                margins[start:stop] = outputs
                outputs = _platt(margins[known], split, outputs)
        if candidates is None:
            candidates = np.tile(chances[:, None], outputs.shape[1])
        candidates[start:stop] = outputs
        losses = [log_losses(column, targets)[known].sum() for column in candidates.T]
        chances[start:stop] = outputs[:, np.argmin(losses)]
    return chances


def _standardised(x: Matrix, reference: Matrix) -> Matrix:
    # A first pass with the median keeps a spike from setting the scale.
    low, centre, high = np.nanquantile(reference, [0.01, 0.5, 0.99], axis=0)
    reach = np.where(high > low, CLIP * (high - low), np.inf)
    reference = np.clip(reference, centre - reach, centre + reach)
    scale = np.nanstd(reference, axis=0)
    values = (x - np.nanmean(reference, axis=0)) / np.where(scale > 0, scale, np.inf)
    return np.clip(np.nan_to_num(values), -CLIP, CLIP)


def _reservoir_states(task: Task, newest: np.ndarray) -> Matrix:
    inputs = np.c_[
        _standardised(task.x, task.x[: task.warmup]), np.where(newest < 0, 0, 2 * newest - 1)
    ]
    radius, leak, input_scale = jnp.array([0.9, 0.5, 0.5])
    reservoir = random_reservoir(
        jax.random.key(0), inputs.shape[1], UNITS, radius, leak, input_scale
    )
    return np.asarray(reservoir.run(jnp.asarray(inputs, radius.dtype))[1])


def _chain(split: Split) -> Chances:
    counts = np.ones((3, 2))
    np.add.at(counts, (split.train_newest, split.targets), 1)
    return (counts[:, 1] / counts.sum(axis=1))[split.test_newest]


def _with_chain(split: Split, absent: Chances, present: Chances) -> list[Chances]:
    """The posterior, given the log densities of both classes."""
    special = require("scipy.special")
    return [special.expit(special.logit(_chain(split)) + present - absent)]


def _log_normal(errors: Matrix, variance: np.ndarray) -> Chances:
    return -0.5 * np.sum(errors**2 / variance + np.log(variance), axis=1)


def _gaussian_naive_bayes(split: Split) -> list[Chances]:
    model = require("sklearn.naive_bayes").GaussianNB(priors=[0.5, 0.5], var_smoothing=1e-3)
    logs = model.fit(split.train, split.targets).predict_joint_log_proba(split.test)
    return _with_chain(split, *logs.T)


def _kernel_naive_bayes(split: Split) -> list[Chances]:
    """Gaussian kernels of Silverman's width, summed on a fine grid."""
    smooth = require("scipy.ndimage").gaussian_filter1d
    edges, step = np.linspace(-CLIP, CLIP, 1001, retstep=True)

    def log_density(rows: Matrix) -> Chances:
        total = np.zeros(len(split.test))
        for column, query in zip(rows.T, split.test.T, strict=True):
            width = max(1.06 * column.std() * len(column) ** -0.2, 0.05)
            counts = smooth(np.histogram(column, edges)[0] / len(column), width / step)
            total += np.log(np.interp(query, edges[1:] - step / 2, counts) + 1e-6)
        return total

    return _with_chain(split, *map(log_density, split.by_class()))


def _tree_augmented(split: Split) -> list[Chances]:
    """Gaussian TAN: the spanning tree of greatest mutual information given the class."""
    graphs = require("scipy.sparse.csgraph")
    columns = np.arange(split.train.shape[1])

    def covariance(rows: Matrix) -> Matrix:
        return np.cov(rows.T, bias=True) + (1e-3 + 1 / len(rows)) * np.eye(len(columns))

    information = 0
    for rows in split.by_class():
        matrix = covariance(rows)
        squared = matrix**2 / np.outer(np.diag(matrix), np.diag(matrix)) - np.eye(len(columns))
        information -= len(rows) * np.log1p(-squared)
    tree = graphs.minimum_spanning_tree(np.triu(-information - 1, 1))
    parents = np.maximum(graphs.breadth_first_order(tree, 0, directed=False)[1], 0)

    def log_density(rows: Matrix) -> Chances:
        matrix, centred = covariance(rows), split.test - rows.mean(axis=0)
        slopes = np.where(columns > 0, matrix[columns, parents] / matrix[parents, parents], 0)
        variance = np.diag(matrix) - slopes * matrix[columns, parents]
        return _log_normal(centred - slopes * centred[:, parents], variance)

    return _with_chain(split, *map(log_density, split.by_class()))


def _each(models: list[Any], split: Split) -> list[Chances]:
    train, test = split.inputs()
    return [model.fit(train, split.targets).predict_proba(test)[:, 1] for model in models]


def _logistic(split: Split) -> list[Chances]:
    model = require("sklearn.linear_model").LogisticRegression
    return _each([model(C=c, solver="newton-cholesky") for c in (0.1, 0.01, 1, 10)], split)


def _discriminant(split: Split) -> list[Chances]:
    model = require("sklearn.discriminant_analysis").LinearDiscriminantAnalysis
    return _each([model(solver="lsqr", shrinkage=s) for s in (0.5, 0.1, 0.001)], split)


def _nearest(split: Split) -> list[Chances]:
    train, test = split.inputs()
    search = require("sklearn.neighbors").NearestNeighbors(n_neighbors=min(100, len(train)))
    votes = split.targets[search.fit(train).kneighbors(test, return_distance=False)]
    # One more vote, cast by the chain, keeps a unanimous neighbourhood from being certain.
    return [
        (votes[:, :k].sum(1) + _chain(split)) / (votes[:, :k].shape[1] + 1) for k in (30, 10, 100)
    ]


def _support_vectors(split: Split) -> list[Chances]:
    """Margins, which `_platt` turns into probabilities."""
    train, test = split.inputs()
    models = (require("sklearn.svm").SVC(C=c) for c in (1, 10))
    return [model.fit(train, split.targets).decision_function(test) for model in models]


def _platt(earlier: Matrix, split: Split, margins: Matrix) -> Matrix:
    made = ~np.isnan(earlier[:, 0])
    if np.bincount(split.targets[made], minlength=2).min() < 2:
        return np.tile(_chain(split)[:, None], margins.shape[1])
    model = require("sklearn.linear_model").LogisticRegression(solver="newton-cholesky")
    return np.column_stack(
        [
            model.fit(past[made, None], split.targets[made]).predict_proba(new[:, None])[:, 1]
            for past, new in zip(earlier.T, margins.T, strict=True)
        ]
    )


RIVALS: dict[str, Callable[[Split], list[Chances]]] = {
    "Gaussian naive Bayes": _gaussian_naive_bayes,
    "kernel naive Bayes": _kernel_naive_bayes,
    "TAN": _tree_augmented,
    "kNN": _nearest,
    "LDA": _discriminant,
    "SVM": _support_vectors,
    "logistic": _logistic,
    "echo state network": _logistic,
}
