"""The recursive core in float32, and the ways of feeding a sensor."""

import jax
import numpy as np
import pytest

import jaxts
from jaxts import metrics, softsensor
from tests.softsensor.support import BUDGET, SETTINGS, TRAIN, gaussian, lssvr, problem

pytestmark = pytest.mark.xdist_group("softsensor-recursive")

X, Y = problem()


def fitted(**keywords):
    return softsensor.fit_recursive(X[:TRAIN], Y[:TRAIN], **SETTINGS | keywords)


def test_a_long_stream_stays_at_the_fresh_solve_in_constant_memory():
    rng, model = np.random.default_rng(1), fitted()
    x = X[rng.integers(len(X), size=20_000)] + 0.3 * rng.normal(size=(20_000, 3))
    y = 3 + np.sin(x[:, 0]) + 0.3 * x[:, 1]
    later, _ = softsensor.run(model, x, y)
    assert jax.tree.map(np.shape, jax.tree.leaves(later)) == jax.tree.map(
        np.shape, jax.tree.leaves(model)
    )
    kept = x[-BUDGET:]
    means, variances = np.transpose(
        [lssvr(gaussian(kept, kept), y[-BUDGET:], k) for k in gaussian(X, kept)]
    )
    _, result = softsensor.run(later, X)
    np.testing.assert_allclose(result.mean, means, atol=1e-4)
    np.testing.assert_allclose(result.std**2, later.calibration.factor * variances, rtol=1e-3)


def test_single_updates_and_late_learning_equal_run():
    sensor = model = fitted(max_delay=4)
    late, means = model, []
    for row in range(TRAIN, TRAIN + 12):
        sensor, prompt = softsensor.update(sensor, X[row], Y[row], delay=3)
        late, told = softsensor.update(late, X[row])
        late = softsensor.learn(late, Y[row - 2] if row >= TRAIN + 2 else np.nan, age=3)
        means.append([prompt.mean, told.mean])
    _, expected = softsensor.run(model, X[TRAIN:], Y[TRAIN:], delay=3)
    np.testing.assert_allclose(np.transpose(means), [expected.mean[:12]] * 2, atol=1e-5)


def test_in_a_jitted_batch_an_inf_voids_its_own_estimates_and_leaves_the_state_sound():
    model, x = fitted(), np.stack([X[TRAIN:]] * 3)
    x[1, 5, 0], x[2, 5, 0] = np.inf, np.nan
    after, result = jax.jit(jax.vmap(softsensor.run, (None, 0, None)))(model, x, Y[TRAIN:])
    np.testing.assert_array_equal(result.status, [0, jaxts.Status.INFINITE_INPUT, 0])
    np.testing.assert_allclose(
        result.mean[0], softsensor.run(model, x[0], Y[TRAIN:])[1].mean, atol=1e-4
    )
    assert np.isnan(result.mean[1]).all()
    for leaf in jax.tree.leaves(after):
        np.testing.assert_array_equal(leaf[1], leaf[2])


def test_a_ridge_too_small_for_float32_is_raised_with_a_warning():
    with pytest.warns(jaxts.StatusWarning, match="ridge is too small"):
        _, result = softsensor.run(fitted(width=30, ridge=1e-9), X[TRAIN:], Y[TRAIN:])
    assert metrics.rmse(Y[TRAIN:], result) < np.std(Y)


def test_tuning_mends_bad_settings_and_widens_an_idle_input():
    x, y = (np.concatenate(parts) for parts in zip(*map(problem, range(1, 6)), strict=True))
    tuned, mended = softsensor.run(fitted(width=0.3, tune=True), x, y)
    _, fixed = softsensor.run(fitted(width=0.3), x, y)
    assert metrics.rmse(y[-200:], mended.mean[-200:]) < 0.4 * metrics.rmse(
        y[-200:], fixed.mean[-200:]
    )
    assert np.argmax(tuned.learner.kernel.width) == 2
