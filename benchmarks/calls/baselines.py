"""The KDBN's rivals.

The baselines get the same series, with order 30 for the networks and 8 for the samplers.
reservoirpy fits as many reservoirs and bootstrap readouts on the same segments, without the
out-of-bag noise and the calibration. scikit-learn's perceptron takes as many Adam steps, but finds
one set of weights and no posterior. The NumPy peers simulate the same models; that of `forecast`
interpolates the gaps, and neither judges its result.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import special

from benchmarks._tasks import Series, interpolated, seasonal_series
from benchmarks.calls.case import Case, Floor, Peer
from benchmarks.harness import require
from jaxts import baselines, kdbn

HORIZON = 12
ORDER = 30
MEMBERS, UNITS, PATHS = 20, 100, 200
ADAM_STEPS, ADAM_BATCH = 4000, 128
KDBN_ORDER, BASIS = 8, 16
WEIGHTED_DRAWS, NUTS_DRAWS = 500, 1000
TRAINING_SIZES = (200, 500)
HISTORY_SIZES = (40, 500)

Call = Callable[[], Any]


def training(rows: int, seed: int) -> tuple[Any, Series]:
    return jax.random.key(seed), seasonal_series(rows, seed)


@functools.cache
def fitted(kind: str) -> Any:
    key, series = training(1000, 100)
    return {
        "esn": lambda: baselines.fit_esn(key, series),
        "nearest": lambda: baselines.fit_nearest(series),
        "kdbn": lambda: kdbn.fit_published(series, KDBN_ORDER, 6.0),
    }[kind]()


def question(kind: str) -> Callable[[int, int], tuple[Any, Any, Series]]:
    def arguments(rows: int, seed: int) -> tuple[Any, Any, Series]:
        key, history = training(rows, seed)
        history[-3] = np.nan  # Something to infer.
        return key, fitted(kind), history

    return arguments


def reservoirpy_ensemble(_: Any, series: Series) -> Call:
    nodes, values = require("reservoirpy.nodes"), interpolated(series)
    values = (values - values.mean()) / values.std()
    # As in `fit_esn`: overlapping segments of up to twice the order, each run from rest.
    starts = range(0, len(values) - ORDER, ORDER)[: 4096 // ORDER]
    segments = [values[start : start + 2 * ORDER, None] for start in starts]
    inputs = [segment[:-1] for segment in segments]
    y = np.concatenate([segment[ORDER:] for segment in segments])
    ring, rng = 0.98 * np.roll(np.eye(UNITS), 1, axis=0), np.random.default_rng(0)

    def fit_member() -> Any:
        weights, bias = 0.15 * rng.normal(size=(UNITS, 1)), 0.1 * rng.normal(size=UNITS)
        states = nodes.Reservoir(W=ring, Win=weights, bias=bias, lr=0.5).run(inputs)
        x = np.concatenate(
            [np.hstack(run)[ORDER - 1 :] for run in zip(states, inputs, strict=True)]
        )
        drawn = rng.integers(len(y), size=len(y))
        return nodes.Ridge(ridge=5e-4 * len(y) * x.var()).fit(x[drawn], y[drawn])

    return lambda: [fit_member() for _ in range(MEMBERS)]


def sklearn_perceptron(_: Any, series: Series) -> Call:
    rows = sliding_window_view(interpolated(series), ORDER + 1).astype(np.float32)
    # One pass over resampled rows has the least overhead between its steps.
    rows = rows[np.random.default_rng(0).integers(len(rows), size=ADAM_STEPS * ADAM_BATCH)]
    network = require("sklearn.neural_network").MLPRegressor(
        hidden_layer_sizes=30, activation="tanh", batch_size=ADAM_BATCH, max_iter=1, shuffle=False
    )
    return lambda: network.fit(rows[:, :-1], rows[:, -1])


def knn_imputer(series: Series) -> Call:
    imputer = require("sklearn.impute").KNNImputer(n_neighbors=8)
    return lambda: imputer.fit(sliding_window_view(series, ORDER))


def knn_imputation(_: Any, series: Series) -> Call:
    imputer = knn_imputer(seasonal_series(1000, 100))()
    windows = np.append(np.full(-len(series) % ORDER, np.nan), series).reshape(-1, ORDER)
    return lambda: imputer.transform(windows)


def numpy_paths(_: Any, model: baselines.EchoStateEnsemble, history: Series) -> Call:
    members, scaling = jax.device_get((model.members, model.neighbours.scaling))
    reservoir, rng = members.reservoir, np.random.default_rng(0)
    radius, leak = reservoir.radius[0], reservoir.leak[0]

    def step(state: np.ndarray, value: np.ndarray) -> np.ndarray:
        drive = value * reservoir.input_weights + reservoir.bias[:, None]
        return state + leak * (np.tanh(radius * np.roll(state, 1, axis=2) + drive) - state)

    def forecast() -> Any:
        window = np.float32((interpolated(history[-ORDER:]) - scaling.offset) / scaling.scale)
        state = functools.reduce(step, window, np.zeros((MEMBERS, 1, UNITS), np.float32))
        value, steps = window[-1], []
        for shock in rng.standard_normal((HORIZON, MEMBERS, PATHS // MEMBERS, 1), np.float32):
            expected = state @ members.readout[:, :-1, None] + value * members.readout[:, -1:, None]
            expected += members.intercept[:, None, None]
            value = expected + members.noise[0] * shock
            state = step(state, value)
            steps.append((expected.mean(), expected.var()))
        return steps

    return forecast


def numpy_weighting(_: Any, model: kdbn.PublishedModel, history: Series) -> Call:
    network, scaling = jax.device_get((model.network, model.scaling))
    initial = [jax.tree.map(lambda a, i=i: a[i], network.initial) for i in range(KDBN_ORDER)]
    shared, rng = jax.tree.map(lambda a: a[0], network.shared), np.random.default_rng(0)

    def node_mean(node: Any, cells: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        exponent = cells @ node.centres.T - (cells**2 @ node.parents)[:, None] / 2 - node.half_norms
        features = np.exp(exponent)
        return node.bias + features @ node.weights, features

    def forecast() -> Any:
        values = np.float32((history[-KDBN_ORDER:] - scaling.offset) / scaling.scale)
        cells = rng.standard_normal((WEIGHTED_DRAWS, KDBN_ORDER + HORIZON), np.float32)
        log_weights, steps = np.zeros(WEIGHTED_DRAWS), []
        for i, (node, value) in enumerate(zip(initial, values, strict=True)):
            mean = node_mean(node, cells[:, :KDBN_ORDER])[0]
            if np.isnan(value):
                cells[:, i] = mean + np.sqrt(node.noise_variance) * cells[:, i]
            else:
                cells[:, i] = value
                log_weights -= (value - mean) ** 2 / (2 * node.noise_variance)
        for i in range(KDBN_ORDER, KDBN_ORDER + HORIZON):
            mean, features = node_mean(shared, cells[:, i - KDBN_ORDER : i])
            doubt = shared.uncertainty[:, 0] + features @ shared.uncertainty[:, 1:].T
            std = np.sqrt(shared.noise_variance + np.sum(doubt**2, axis=1))
            cells[:, i] = mean + std * cells[:, i]
            steps.append((mean, std))
        return special.softmax(log_weights), steps

    return forecast


CASES = [
    Case(
        "baselines.fit_esn",
        f"{{}} rows, {MEMBERS} reservoirs of {UNITS} units",
        TRAINING_SIZES,
        training,
        baselines.fit_esn,
        Peer("reservoirpy", reservoirpy_ensemble),
    ),
    Case(
        "baselines.fit_mlp",
        f"{{}} rows, {ADAM_STEPS:,} steps of SVI",
        TRAINING_SIZES,
        training,
        baselines.fit_mlp,
        Peer("scikit-learn", sklearn_perceptron),
    ),
    Case(
        "baselines.forecast",
        f"{PATHS} paths of the ESN after a history of {{}}",
        HISTORY_SIZES,
        question("esn"),
        lambda key, model, history: baselines.forecast(key, model, history, HORIZON),
        Peer("NumPy", numpy_paths),
    ),
    Case(
        "baselines.fit_nearest",
        "{} rows",
        TRAINING_SIZES,
        lambda rows, seed: (seasonal_series(rows, seed),),
        baselines.fit_nearest,
        Peer("scikit-learn", knn_imputer),
    ),
    Case(
        "baselines.impute_nearest",
        "{} values, from 1,000 training rows",
        (40, 900),
        lambda rows, seed: question("nearest")(rows, seed)[1:],
        baselines.impute_nearest,
        Peer("scikit-learn", knn_imputation),
    ),
    Case(
        "baselines.likelihood_weighting",
        f"{WEIGHTED_DRAWS} draws after a history of {{}}",
        HISTORY_SIZES,
        question("kdbn"),
        lambda key, model, history: baselines.likelihood_weighting(key, model, history, HORIZON),
        Peer("NumPy", numpy_weighting),
    ),
    Case(
        "baselines.nuts",
        f"{NUTS_DRAWS:,} draws after a history of {{}}",
        HISTORY_SIZES,
        question("kdbn"),
        lambda key, model, history: baselines.nuts(key, model, history, HORIZON, NUTS_DRAWS),
        Floor(
            "2 x draws x 7 gradients x 4 order² kernels",
            lambda _: 2 * NUTS_DRAWS * 7 * 4 * KDBN_ORDER**2 * BASIS,
        ),
    ),
]
