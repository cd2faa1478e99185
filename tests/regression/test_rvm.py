import jax
import numpy as np
import pytest
from sklearn.gaussian_process.kernels import RBF

from jaxts import kernels, regression

rng = np.random.default_rng(0)
X = np.sort(rng.uniform(-10, 10, 256))
NOISE = rng.normal(size=256)
Y = np.sinc(X / np.pi) + 0.1 * NOISE
GRID = np.linspace(-9, 9, 64)


def fit(x, y, **options):
    return regression.fit_rvm(x, y, **{"width": 2.0, "max_basis": 16} | options)


def error(model):
    return np.sqrt(np.mean((regression.predict(model, GRID).mean - np.sinc(GRID / np.pi)) ** 2))


def test_it_recovers_the_function_and_the_noise_with_few_centres():
    model = fit(X, Y)
    assert error(model) < 0.03
    assert np.sqrt(model.noise_variance) == pytest.approx(0.1, rel=0.1)
    assert model.active.sum() <= 8
    assert not np.asarray(model.weights)[~model.active].any()


def test_the_fit_is_the_dense_posterior_at_a_fixed_point_of_the_evidence():
    model = jax.device_get(fit(X, Y))
    centres = model.centres[model.active] + model.origin
    design = np.column_stack([np.ones(len(X)), RBF(2.0)(X[:, None], centres)])
    keep = np.r_[True, model.active]
    weights = np.r_[model.bias, model.weights][keep]
    covariance = (model.uncertainty.T.astype(float) @ model.uncertainty)[keep][:, keep]
    # At the evidence's maximum, a weight's prior variance is its posterior second moment.
    precision = np.diag(np.r_[0, 1 / (weights**2 + covariance.diagonal())[1:]])
    expected = np.linalg.inv(design.T @ design / model.noise_variance + precision)
    np.testing.assert_allclose(covariance, expected, atol=0.01 * expected.max())
    np.testing.assert_allclose(weights, expected @ design.T @ Y / model.noise_variance, atol=1e-3)

    # No far-field variance is added on the training rows.
    variance = model.noise_variance + np.sum(design @ covariance * design, axis=1)
    np.testing.assert_allclose(regression.predict(model, X).std ** 2, variance, rtol=1e-3)


def test_far_from_the_data_the_variance_is_the_targets_own():
    assert np.all(regression.predict(fit(X, Y), GRID + 100).std > 0.95 * Y.std())


@pytest.mark.parametrize(
    ("x", "y"),
    [(X, 3 + NOISE), (X, np.full(256, 3.0)), (0 * X, Y), (X, np.where(X[2] > X, Y, np.nan))],
    ids=["noise", "constant target", "constant input", "two rows"],
)
def test_without_signal_only_the_bias_remains(x, y):
    model = fit(x, y)
    assert not model.active.any()
    assert model.bias == pytest.approx(np.nanmean(y), abs=1e-5)
    assert model.noise_variance == pytest.approx(np.nanvar(y, ddof=1), rel=1e-4, abs=1e-12)
    assert model.noise_variance > 0


@pytest.mark.parametrize("width", [1e-4, 0.3, 2.0, 30.0, 1e6])
def test_noise_free_data_is_safe_at_any_width(width):
    clean = np.sinc(X / np.pi)
    prediction = regression.predict(fit(X, clean, width=width), X)
    assert np.mean(np.abs(prediction.mean - clean) < 3 * prediction.std) > 0.95


def test_sample_weights_are_noise_precisions():
    std = np.where(np.arange(256) % 2, 1.0, 0.02)
    model = fit(X, np.sinc(X / np.pi) + std * NOISE, sample_weight=4 / std**2)
    assert model.noise_variance == pytest.approx(4, rel=0.2)
    assert error(model) < 0.015


def test_epoch_seconds_give_the_answer_of_tidy_units():
    model = fit(1.7e9 + 10 * X, Y, width=20.0)
    expected = regression.predict(fit(X, Y), GRID).mean
    np.testing.assert_allclose(
        regression.predict(model, 1.7e9 + 10 * GRID).mean, expected, atol=1e-3
    )


def test_the_default_width_fits():
    assert error(fit(X, Y, width=None)) < 0.035


def test_a_linear_term_carries_a_trend_outside_the_data():
    model = fit(X, Y + X, width=None, kernel=kernels.Matern(3.0) + kernels.Linear(3.0))
    np.testing.assert_allclose(regression.predict(model, [-30, 30]).mean, [-30, 30], rtol=0.1)


def test_width_and_kernel_exclude_each_other():
    with pytest.raises(ValueError, match="not both"):
        fit(X, Y, kernel=kernels.Linear())
