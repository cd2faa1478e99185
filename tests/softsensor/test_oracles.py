"""Each recursive method equals, at every row, a dense solve that is written from its definition."""

import jax
import numpy as np
import pytest
import scipy.linalg
from scipy.special import softmax

import jaxts
from jaxts import metrics, softsensor
from jaxts.kernels import Linear, Matern
from tests.softsensor.support import (
    BUDGET,
    RIDGE,
    ROWS,
    SETTINGS,
    SHAPES,
    TRAIN,
    WIDTH,
    gaussian,
    leave_one_out,
    lssvr,
    problem,
    squared_distances,
    standardised,
)

X, Y = problem()
TEST = range(TRAIN, ROWS)


@pytest.fixture(params=["float32", pytest.param("float64", marks=pytest.mark.exhaustive)])
def precision(request):
    with jax.enable_x64(request.param == "float64"):
        yield request.param


@pytest.fixture
def check(precision, tmp_path):
    """Compares the estimates of the test rows, by a model that has been through a file."""

    def through_a_file(model, expected, y=Y, tolerance=1e-9, **keywords):
        jaxts.save(tmp_path / "model.jaxts", model)
        model = jaxts.load(tmp_path / "model.jaxts")
        means = softsensor.run(model, X[TRAIN:], y[TRAIN:], **keywords)[1].mean
        assert means.dtype == precision
        tolerance = tolerance if precision == "float64" else 1e-4
        np.testing.assert_allclose(means, expected, rtol=0, atol=tolerance)

    return through_a_file


def fitted(method, y=Y, **keywords):
    return getattr(softsensor, method)(
        X[:TRAIN], y[:TRAIN], **SETTINGS, **SHAPES[method], **keywords
    )


def beside(method):
    """Runs a test in the process that has compiled this row of the contract."""
    return pytest.mark.xdist_group(f"softsensor.{method}")


def test_a_fading_window_with_late_and_sparse_assays_equals_a_fresh_solve(check):
    y = np.where(np.arange(ROWS) % 3 == 1, np.nan, Y)
    kernel = Matern(WIDTH) + Linear(4.0)
    model = softsensor.fit_recursive(
        X[:TRAIN], y[:TRAIN], kernel=kernel, ridge=RIDGE, budget=BUDGET, half_life=50, delay=4
    )
    rows = np.arange(ROWS)
    gram = np.asarray(kernel(X - X[:TRAIN].mean(axis=0))) * 0.5 ** (abs(rows[:, None] - rows) / 50)
    expected = []
    for row in TEST:
        kept = np.flatnonzero(~np.isnan(y[: row - 3]))[-BUDGET:]
        expected.append(lssvr(gram[kept][:, kept], y[kept], gram[row, kept])[0])
    check(model, expected, y)


def test_key_nodes_are_admitted_by_their_error_and_evicted_by_their_use(check):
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
    check(model, expected[TRAIN - BUDGET :])


@beside("fit_locally_weighted")
@pytest.mark.parametrize("emphasis", [0, 6])
def test_local_weights_equal_a_weighted_refit(check, emphasis):
    model = fitted("fit_locally_weighted", emphasis=emphasis, distance_share=0.6)
    gram, scores, expected = gaussian(X, X), standardised(X), []
    directions = scores / np.linalg.norm(scores, axis=1, keepdims=True)
    similarity = 0.6 * gaussian(scores, scores, 1) + 0.4 * np.maximum(directions @ directions.T, 0)
    for row in TEST:
        kept = slice(row - BUDGET, row)
        near = similarity[row, kept]
        weights = 1 + emphasis * near * (near >= np.sort(near)[-5])
        expected.append(lssvr(gram[kept, kept], Y[kept], gram[row, kept], RIDGE / weights)[0])
    check(model, expected)


@beside("fit_time_weighted")
@pytest.mark.parametrize(("smoothing", "time_width"), [(0.5, 20), (0, 1e9)])
def test_the_semi_supervised_model_minimises_its_objective(check, smoothing, time_width):
    rows, window = np.arange(ROWS), SHAPES["fit_time_weighted"]["window"]
    y, (batch, position) = np.where(rows % 2 == 0, Y, np.nan), np.divmod(rows, 50)
    settings = {"time_width": time_width, "smoothing": smoothing}
    model = fitted("fit_time_weighted", y, **settings, sequence_id=batch[:TRAIN])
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
    check(model, expected, y, sequence_id=batch[TRAIN:])


@beside("fit_multimode")
@pytest.mark.parametrize("sharing", [0, 0.3, 1])
def test_the_multi_kernel_model_equals_a_dense_filter(check, sharing):
    mode = (X[:, 0] > 0).astype(int)
    model = fitted("fit_multimode", mode=mode[:TRAIN], sharing=sharing)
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
    check(model, expected[TRAIN - BUDGET :], tolerance=1e-8)
    found = softsensor.mode_probabilities(model, X[TRAIN : TRAIN + 1])
    np.testing.assert_allclose([found[0][0], found[1][0]], priors[TRAIN - BUDGET], atol=1e-5)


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


@beside("fit_adaptive_local")
@pytest.mark.parametrize("supervision", [0, 0.8])
def test_the_adaptive_local_model_equals_an_eigenproblem_and_refits(check, supervision):
    y = Y + 1.5 * (np.arange(ROWS) % 9 == 0)
    model = fitted("fit_adaptive_local", y, supervision=supervision)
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
    check(model, expected, y, 1e-5)


@beside("fit_hammerstein")
def test_the_hammerstein_model_equals_the_system_with_explicit_centring(check):
    model = fitted("fit_hammerstein", threshold=0)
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
    check(model, expected)


@beside("fit_multimode")
def test_modes_keep_their_own_labels_and_chosen_settings_fit_signal_but_not_noise():
    mode = np.where(X[:TRAIN, 0] > 0, "rich", None)
    mode[X[:TRAIN, 0] < -0.3] = 9
    model = softsensor.fit_multimode(X[:TRAIN], Y[:TRAIN], mode, budget=BUDGET)
    found = softsensor.mode_probabilities(model, [[2, 5, -1], [-2, 5, -1]])
    assert list(found) == [9, "rich"]
    np.testing.assert_allclose(found["rich"], [1, 0], atol=0.1)
    assert metrics.rmse(Y[TRAIN:], softsensor.run(model, X[TRAIN:], Y[TRAIN:])[1]) < 0.5 * Y.std()
    noise = np.random.default_rng(0).normal(size=ROWS)
    model = softsensor.fit_multimode(X[:TRAIN], noise[:TRAIN], mode, budget=BUDGET)
    assert np.std(softsensor.run(model, X[TRAIN:], noise[TRAIN:])[1].mean) < 0.5


@pytest.mark.exhaustive
@pytest.mark.parametrize("method", SHAPES)
def test_every_method_chooses_its_settings_in_float32_under_strict_promotion(method, float64):
    def fit(x, y):
        more = {"fit_recursive": {"tune": True}, "fit_multimode": {"mode": x[:, 0] > 0}}
        return getattr(softsensor, method)(x, y, **SHAPES[method], **more.get(method, {}))

    with jax.numpy_dtype_promotion("strict"), jax.numpy_rank_promotion("raise"):
        model = jax.eval_shape(fit, X.astype(np.float32), Y.astype(np.float32))
    assert {leaf.dtype.name for leaf in jax.tree.leaves(model)} == {"float32", "int32", "bool"}
