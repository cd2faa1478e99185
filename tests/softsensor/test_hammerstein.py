"""Identifying the benchmark plant in float32, in units other than its own."""

import jax
import numpy as np
import pytest
from scipy.signal import lfilter

from jaxts import datasets, metrics, softsensor

pytestmark = pytest.mark.xdist_group("softsensor")

LOG = jax.device_get(datasets.hammerstein(jax.random.key(0), 900))
X, Y, TRAIN = 5 + 2 * LOG.x, 30 + LOG.y, 400
SHAPE = {"output_lags": 6, "input_lags": 3, "budget": 128}


@pytest.fixture(scope="module")
def model():
    return softsensor.fit_hammerstein(X[:TRAIN], Y[:TRAIN], **SHAPE)


def assert_map_is(model, sign, tolerance):
    (a, b), u = softsensor.linear_part(model), np.linspace(-2, 2, 21)
    expected = sign * u**2 * np.sinc(u) + 30 * (1 - a.sum()) / b.sum()
    np.testing.assert_allclose(softsensor.static_map(model, 5 + 2 * u), expected, atol=tolerance)


def test_both_blocks_are_found(model):
    a, b = softsensor.linear_part(model)
    np.testing.assert_allclose(a, LOG.a, atol=0.06)
    np.testing.assert_allclose(b, LOG.b, atol=0.06)
    assert_map_is(model, 1, 0.05)


def test_gaps_are_bridged_with_growing_intervals(model):
    gappy = np.where(np.arange(900) // 20 % 5 == 2, np.nan, Y)
    after, result = softsensor.run(model, X[TRAIN:], gappy[TRAIN:])
    assert np.median(result.std[59::100]) > 3 * np.median(result.std[39::100])
    assert metrics.picp(Y[TRAIN:], result) > 0.88
    assert after.learner.restarts == 0


def test_a_changed_plant_restarts_the_model(model):
    change = np.where(np.arange(900) >= TRAIN, -2 * LOG.mapped, 0)
    y = Y + lfilter(LOG.b, np.append(1, -LOG.a), change).astype(np.float32)
    after, result = softsensor.run(model, X[TRAIN:], y[TRAIN:])
    assert after.learner.restarts == 1
    assert np.median(abs(result.mean - y[TRAIN:])[80:120]) < 0.08
    assert_map_is(after, -1, 0.05)


def test_the_chosen_settings_give_pure_noise_its_mean_and_level():
    noise = 5 + np.random.default_rng(0).normal(size=500).astype(np.float32)
    model = softsensor.fit_hammerstein(X[:TRAIN], noise[:TRAIN], **SHAPE)
    _, result = softsensor.run(model, X[TRAIN:500], noise[TRAIN:])
    assert np.sqrt(np.mean((result.mean - 5) ** 2)) < 0.45
    assert np.median(result.std) == pytest.approx(1, abs=0.3)
