"""The recursive core in float32, and the ways of feeding a sensor."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts import metrics, softsensor
from tests.softsensor.support import BUDGET, SETTINGS, TRAIN, gaussian, lssvr, problem

pytestmark = pytest.mark.xdist_group("softsensor.fit_recursive")

X, Y = problem()


def fitted(**keywords):
    return softsensor.fit_recursive(X[:TRAIN], Y[:TRAIN], **SETTINGS | keywords)


def test_a_long_stream_stays_at_the_fresh_solve_in_constant_memory():
    rng, model = np.random.default_rng(1), fitted()
    x = X[rng.integers(len(X), size=5_000)] + 0.3 * rng.normal(size=(5_000, 3))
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


def test_single_updates_and_late_learning_equal_run_and_match_a_row_by_name():
    frame = pd.DataFrame(X, columns=["feed", "reflux", "steam"])
    sensor = model = softsensor.fit_recursive(frame[:TRAIN], Y[:TRAIN], **SETTINGS, max_delay=4)
    late, means = model, []
    for row in range(TRAIN, TRAIN + 12):
        sensor, prompt = softsensor.update(sensor, X[row], Y[row], delay=3)
        late, told = softsensor.update(late, frame.iloc[row, ::-1], delay=3)
        late = softsensor.learn(late, Y[row - 2] if row >= TRAIN + 2 else np.nan, age=3)
        means.append([prompt.mean, told.mean])
    _, expected = softsensor.run(model, X[TRAIN:], Y[TRAIN:], delay=3)
    np.testing.assert_allclose(np.transpose(means), [expected.mean[:12]] * 2, atol=1e-5)
    assert late.names == ("feed", "reflux", "steam")


def test_epoch_seconds_are_an_input_like_any_other():
    minutes = np.column_stack([X[:, :2], np.arange(len(X))])
    seconds = minutes * [1, 1, 60] + [0, 0, 1.7e9]
    estimates = [
        softsensor.run(
            softsensor.fit_recursive(x[:TRAIN], Y[:TRAIN], **SETTINGS | {"width": [1, 2, width]}),
            x[TRAIN:],
            Y[TRAIN:],
        )[1].mean
        for x, width in ((minutes, 50), (seconds, 3000))
    ]
    np.testing.assert_allclose(*estimates, atol=1e-4)


def test_a_sentinel_that_training_met_stays_a_gap_however_near_the_data_it_is():
    rows = np.arange(len(X)) % 10 == 3

    def estimates(value):
        # Only the first column shows it up. It is within twice the range of the others.
        x = np.where(rows[:, None], value, X * [1, 100, 1] + [0, 400, 0])
        y = np.where(rows, value, 100 * Y)
        model = softsensor.fit_recursive(x[:TRAIN], y[:TRAIN], **SETTINGS | {"width": [1, 200, 1]})
        return softsensor.run(model, x[TRAIN:], y[TRAIN:])[1].mean

    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        np.testing.assert_allclose(estimates(-200), estimates(np.nan), atol=0.01)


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
