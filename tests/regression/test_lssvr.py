import jax
import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF

from jaxts import StatusWarning, regression, selection

rng = np.random.default_rng(0)
X = rng.normal(size=(61, 2))
Y = np.sin(2 * X[:, 0]) + 0.1 * rng.normal(size=61)
NEW = 1.5 * rng.normal(size=(8, 2))
WIDTHS, RIDGES = np.array([0.5, 1.0, 4.0]), np.array([1e-3, 1e-1])


def bordered(x, y, new, width, ridge):
    """The mean and the unscaled variance, from the textbook system with a row for the bias."""
    ones = np.ones((len(x), 1))
    system = np.block([[RBF(width)(x) + ridge * np.eye(len(x)), ones], [ones.T, np.zeros((1, 1))]])
    features = np.column_stack([RBF(width)(new, x), np.ones(len(new))])
    solved = np.linalg.solve(system, features.T).T
    return solved[:, :-1] @ y, 1 + ridge - np.sum(solved * features, axis=1)


def refitted_error(y, width, ridge, gap):
    folds = jax.device_get(selection.contiguous_folds(~np.isnan(y), 4, gap=gap))
    errors = [
        y[test] - bordered(X[train], y[train], X[test], width, ridge)[0]
        for train, test in zip(folds.train, folds.test, strict=True)
    ]
    return np.mean(np.concatenate(errors) ** 2)


def test_predictions_match_the_bordered_system():
    prediction = regression.predict(regression.fit_lssvr(X, Y, width=1.0, ridge=0.05), NEW)
    mean, variance = bordered(X, Y, NEW, 1.0, 0.05)
    left_out = [bordered(np.delete(X, i, 0), np.delete(Y, i), X[[i]], 1.0, 0.05) for i in range(61)]
    amplitude = np.mean([(y - m) ** 2 / v for y, (m, v) in zip(Y, left_out, strict=True)])
    np.testing.assert_allclose(prediction.mean, mean, atol=1e-4)
    np.testing.assert_allclose(prediction.std**2, amplitude * variance, rtol=1e-3)


def test_the_defaults_fit():
    mean = regression.predict(regression.fit_lssvr(X, Y), X[:8]).mean
    np.testing.assert_allclose(mean, np.sin(2 * X[:8, 0]), atol=0.2)


def test_a_ridge_too_small_for_float32_warns():
    with pytest.warns(StatusWarning, match="ridge is too small"):
        regression.fit_lssvr(X, Y, width=0.5, ridge=2e-5)


def cross_validate(y, widths=WIDTHS):
    return regression.cross_validate_lssvr(X, y, widths=widths, ridges=RIDGES, folds=4, gap=3)


def test_the_fold_formula_equals_refitting():
    y = np.where(np.arange(61) % 13 == 2, np.nan, Y)
    expected = np.array([[refitted_error(y, w, r, gap=3) for r in RIDGES] for w in WIDTHS])
    result = cross_validate(y)
    np.testing.assert_allclose(result.scores, expected, rtol=5e-3)
    i, j = np.unravel_index(expected.argmin(), expected.shape)
    assert result.best == {"width": WIDTHS[i], "ridge": np.float32(RIDGES[j])}


def test_the_scores_have_the_gradient_of_refitting():
    gradient = jax.jit(jax.grad(lambda w: cross_validate(Y, w).scores[0, 1]))(np.ones(1))
    above, below = (refitted_error(Y, 1 + h, RIDGES[1], gap=3) for h in (1e-5, -1e-5))
    assert gradient[0] == pytest.approx((above - below) / 2e-5, rel=1e-2)


def test_tuning_widens_an_irrelevant_input():
    result = regression.tune_lssvr(X, Y, folds=4)
    width, ridge = np.asarray(result.best["kernel"].width), float(result.best["ridge"])
    assert width[1] > 5 * width[0]
    assert result.losses.min() == pytest.approx(refitted_error(Y, width, ridge, gap=0), rel=1e-2)
    assert result.losses.min() < result.losses[0] / 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: cross_validate(Y, 1.0), "`widths`"),
        (lambda: cross_validate(np.where(np.arange(61) < 3, Y, np.nan)), "Each fold"),
        (lambda: regression.tune_lssvr(np.zeros(9000), np.zeros(9000)), "limit"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
