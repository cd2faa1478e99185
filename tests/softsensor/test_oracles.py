"""Each recursive method equals, at every row, a dense solve that is written from its definition."""

import jax
import numpy as np
import pytest
import scipy.linalg
from scipy.special import softmax

import jaxts
from jaxts import softsensor
from jaxts.kernels import Linear, Matern
from tests.softsensor.support import (
    BUDGET,
    RIDGE,
    ROWS,
    SETTINGS,
    TRAIN,
    WIDTH,
    gaussian,
    leave_one_out,
    lssvr,
    problem,
    squared_distances,
    standardised,
)

pytestmark = [pytest.mark.xdist_group("softsensor-oracles"), pytest.mark.usefixtures("float64")]

X, Y = problem()
TEST = range(TRAIN, ROWS)


@pytest.fixture
def estimates(tmp_path):
    """The estimates of the test rows, by a model that has been through a file."""

    def through_a_file(model, y=Y, **keywords):
        jaxts.save(tmp_path / "model.jaxts", model)
        model = jaxts.load(tmp_path / "model.jaxts")
        return softsensor.run(model, X[TRAIN:], y[TRAIN:], **keywords)[1].mean

    return through_a_file


def assert_equal(actual, expected, tolerance=1e-9):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)


def test_a_fading_window_with_late_and_sparse_assays_equals_a_fresh_solve(estimates):
    y = np.where(np.arange(ROWS) % 3 == 1, np.nan, Y)
    kernel = Matern(WIDTH) + Linear(4.0)
    model = softsensor.fit_recursive(
        X[:TRAIN], y[:TRAIN], kernel=kernel, ridge=RIDGE, budget=BUDGET, memory=50, delay=4
    )
    rows = np.arange(ROWS)
    gram = np.asarray(kernel(X - X[:TRAIN].mean(axis=0))) * np.exp(-abs(rows[:, None] - rows) / 50)
    expected = []
    for row in TEST:
        kept = np.flatnonzero(~np.isnan(y[: row - 3]))[-BUDGET:]
        expected.append(lssvr(gram[kept][:, kept], y[kept], gram[row, kept])[0])
    assert_equal(estimates(model, y), expected)


def test_key_nodes_are_admitted_by_their_error_and_evicted_by_their_use(estimates):
    model = softsensor.fit_recursive(
        X[:TRAIN], Y[:TRAIN], **SETTINGS, threshold=0.5, evict="least_useful"
    )
    gram, kept, expected, refused = gaussian(X, X), list(range(BUDGET)), [], 0
    for row in range(BUDGET, ROWS):
        mean, variance = lssvr(gram[kept][:, kept], Y[kept], gram[row, kept])
        expected.append(mean)
        if (Y[row] - mean) ** 2 < 0.25 * variance:
            refused += 1
        else:
            kept[np.argmin(abs(leave_one_out(gram[kept][:, kept], Y[kept])))] = row
    assert 20 < refused < 90
    assert_equal(estimates(model), expected[TRAIN - BUDGET :])


@pytest.mark.parametrize("emphasis", [0, 6])
def test_local_weights_equal_a_weighted_refit(estimates, emphasis):
    model = softsensor.fit_locally_weighted(
        X[:TRAIN], Y[:TRAIN], **SETTINGS, neighbours=5, emphasis=emphasis, distance_share=0.6
    )
    gram, scores, expected = gaussian(X, X), standardised(X), []
    directions = scores / np.linalg.norm(scores, axis=1, keepdims=True)
    similarity = 0.6 * gaussian(scores, scores, 1) + 0.4 * np.maximum(directions @ directions.T, 0)
    for row in TEST:
        kept = slice(row - BUDGET, row)
        near = similarity[row, kept]
        weights = 1 + emphasis * near * (near >= np.sort(near)[-5])
        expected.append(lssvr(gram[kept, kept], Y[kept], gram[row, kept], RIDGE / weights)[0])
    assert_equal(estimates(model), expected)


@pytest.mark.parametrize(("smoothing", "time_width"), [(0.5, 20), (0, 1e9)])
def test_the_semi_supervised_model_minimises_its_objective(estimates, smoothing, time_width):
    rows, window = np.arange(ROWS), 6
    y, (batch, position) = np.where(rows % 2 == 0, Y, np.nan), np.divmod(rows, 50)
    model = softsensor.fit_time_weighted(
        X[:TRAIN],
        y[:TRAIN],
        **SETTINGS,
        time_width=time_width,
        smoothing=smoothing,
        window=window,
        sequence_id=batch[:TRAIN],
    )
    gram = gaussian(X, X) * gaussian(position[:, None], position[:, None], time_width)
    expected = []
    for row in TEST:
        laplacian, assayed = np.zeros((ROWS, ROWS)), np.zeros(ROWS)
        assayed[np.flatnonzero(~np.isnan(y[:row]))[-BUDGET:]] = 1
        for a in range(row - window + 1, row + 1):
            for b in a - window + np.argsort(gram[a, a - window : a])[-2:]:
                laplacian[np.ix_([a, b], [a, b])] += gram[a, b] * np.array([[1, -1], [-1, 1]])
        # Where the gradient vanishes, for f = gram @ alpha + bias at all rows.
        curvature = np.diag(assayed) + smoothing * laplacian
        system = np.block(
            [[curvature @ gram + RIDGE * np.eye(ROWS), assayed[:, None]], [np.ones(ROWS), 0]]
        )
        solution = np.linalg.solve(system, np.append(assayed * np.nan_to_num(y), 0))
        expected.append(np.append(gram[row], 1) @ solution)
    assert_equal(estimates(model, y, sequence_id=batch[TRAIN:]), expected)


@pytest.mark.parametrize("sharing", [0, 0.3, 1])
def test_the_multi_kernel_model_equals_a_dense_filter(estimates, sharing):
    mode = (X[:, 0] > 0).astype(int)
    labels = np.array(["low", "rich"])[mode[:TRAIN]]
    model = softsensor.fit_multimode(X[:TRAIN], Y[:TRAIN], labels, **SETTINGS, sharing=sharing)
    base, scores = gaussian(X, X), standardised(X)
    closeness = -squared_distances(scores, scores) / (2 * (0.5 * BUDGET ** (-1 / 7)) ** 2)
    member, kept, priors, expected = np.eye(2)[mode], list(range(BUDGET)), [], []
    for row in range(BUDGET, ROWS):
        gram = base[kept][:, kept] * (sharing + (1 - sharing) * member[kept] @ member[kept].T)
        columns = base[row, kept] * (sharing + (1 - sharing) * member[kept].T)
        means, variances = np.array([lssvr(gram, Y[kept], column) for column in columns]).T
        prior = softmax(closeness[row, kept]) @ member[kept] + 1e-6
        priors.append(prior / prior.sum())
        expected.append(priors[-1] @ means)
        if row >= TRAIN:
            fit = (Y[row] - means) ** 2 / variances + np.log(variances)
            member[row] = softmax(np.log(prior) - fit / 2)
        modes = member[kept].argmax(axis=1)
        kept.pop(np.argmax(modes == np.bincount(modes).argmax()))
        kept.append(row)
    assert_equal(estimates(model), expected[TRAIN - BUDGET :], 1e-8)
    found = softsensor.mode_probabilities(model, X[TRAIN : TRAIN + 1])
    assert_equal([found["low"][0], found["rich"][0]], priors[TRAIN - BUDGET])


def dense_projection(x, y, supervision):
    x, others = x - x.mean(axis=0), ~np.eye(len(x), dtype=bool)
    in_x, in_y = squared_distances(x, x), (y[:, None] - y) ** 2
    distances = (1 - supervision) * in_x / in_x[others].mean()
    similarity = others * np.exp(-distances - supervision * in_y / in_y[others].mean())
    linked = similarity >= np.sort(similarity)[:, [-10]]
    similarity *= linked | linked.T
    spread = x.T @ np.diag(similarity.sum(axis=1)) @ x
    spread += 1e-3 * np.trace(spread) / 3 * np.eye(3)
    return scipy.linalg.eigh(spread - x.T @ similarity @ x, spread)[1][:, :2]


@pytest.mark.parametrize("supervision", [0, 0.8])
def test_the_adaptive_local_model_equals_an_eigenproblem_and_refits(estimates, supervision):
    y = Y + 1.5 * (np.arange(ROWS) % 9 == 0)
    model = softsensor.fit_adaptive_local(
        X[:TRAIN], y[:TRAIN], **SETTINGS, neighbours=12, supervision=supervision
    )
    gram, scores, expected, lowered = gaussian(X, X), standardised(X), [], 0
    for row in TEST:
        renewed = slice(row - row % BUDGET - BUDGET, row - row % BUDGET)
        projected = scores @ dense_projection(scores[renewed], y[renewed], supervision)
        apart = squared_distances(projected, projected)[row, row - BUDGET : row]
        near = row - BUDGET + np.argsort(apart)[:12]
        distances, local = squared_distances(scores, scores)[row, near], gram[near][:, near]
        ridges = first = RIDGE * np.exp(distances / (2 * distances.mean()))
        for _ in range(2):
            errors = abs(leave_one_out(local, y[near], ridges))
            ridges = first * np.maximum(errors / (2.5 * 1.483 * np.sort(errors)[5]), 1)
        lowered += np.sum(ridges > first)
        expected.append(lssvr(local, y[near], gram[row, near], ridges)[0])
    assert lowered > 20
    assert_equal(estimates(model, y), expected, 1e-5)


def test_the_hammerstein_model_equals_the_system_with_explicit_centring(estimates):
    model = softsensor.fit_hammerstein(
        X[:TRAIN], Y[:TRAIN], output_lags=2, input_lags=1, threshold=0, **SETTINGS
    )
    plain, expected = gaussian(X, X), []
    sums = plain[:, :TRAIN].sum(axis=1)
    for row in TEST:
        rows = np.arange(row - BUDGET, row + 1)
        gram = plain[rows][:, rows] + plain[rows - 1][:, rows - 1]
        border = np.column_stack([sums[rows], sums[rows - 1], Y[rows - 1], Y[rows - 2], rows**0])
        system = np.block(
            [
                [gram[:-1, :-1] + RIDGE * np.eye(BUDGET), border[:-1]],
                [border[:-1].T, np.diag([1, 1, 0, 0, 0]) * sums[:TRAIN].sum()],
            ]
        )
        solution = np.linalg.solve(system, np.append(Y[rows[:-1]], np.zeros(5)))
        expected.append(np.append(gram[-1, :-1], border[-1]) @ solution)
    assert_equal(estimates(model), expected)


METHODS = {
    "recursive": lambda x, y, **s: softsensor.fit_recursive(x, y, tune=True, **s),
    "locally weighted": softsensor.fit_locally_weighted,
    "time weighted": softsensor.fit_time_weighted,
    "multimode": lambda x, y, **s: softsensor.fit_multimode(x, y, x[:, 0] > 0, num_modes=2, **s),
    "adaptive local": softsensor.fit_adaptive_local,
    "hammerstein": lambda x, y, **s: softsensor.fit_hammerstein(
        x, y, output_lags=2, input_lags=1, **s
    ),
}


@pytest.mark.parametrize("method", METHODS)
def test_every_method_traces_in_float32_under_strict_promotion(method):
    def fit(x, y):
        return METHODS[method](x, y, budget=BUDGET)

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        model = jax.eval_shape(fit, X.astype(np.float32), Y.astype(np.float32))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(model)} == {"float32", "int32", "bool"}
