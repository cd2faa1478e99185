"""The default sensor and the stream around it. One fit is shared, since each shape compiles."""

import jax
import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts import datasets, metrics, softsensor

pytestmark = pytest.mark.xdist_group("softsensor")

TRAIN, DELAY = 1000, 8
PLANT = jax.device_get(datasets.drifting(jax.random.key(0), 1600))
ASSAYS = np.where(np.arange(1600) % 4 == 0, PLANT.y, np.nan)
X, Y, TRUTH = PLANT.x[TRAIN:], ASSAYS[TRAIN:], PLANT.truth[TRAIN:]


def fitted(x=PLANT.x, y=ASSAYS, **keywords):
    return softsensor.fit(x[:TRAIN], y[:TRAIN], **{"delay": DELAY} | keywords)


@pytest.fixture(scope="module")
def model():
    return fitted()


@pytest.fixture(scope="module")
def clean(model):
    return estimates(model, X, Y)


def estimates(model, x, y, **keywords):
    return jax.device_get(softsensor.run(model, x, y, **keywords)[1])


def spoilt(values, where, value):
    values = values.copy()
    values[where] = value
    return values


def test_it_beats_the_last_assay_and_a_frozen_model_with_honest_intervals(model, clean):
    last_assay = pd.Series(ASSAYS).shift(DELAY).ffill()[TRAIN:]
    error = metrics.rmse(TRUTH, clean)
    assert error < 0.5 * metrics.rmse(TRUTH, last_assay)
    assert error < 0.9 * metrics.rmse(TRUTH, estimates(model, X, None))
    assert 0.9 < metrics.picp(PLANT.y[TRAIN:], clean) < 0.99


def test_it_finds_the_inputs_that_matter_and_their_dead_times(model):
    relevance = np.asarray(softsensor.lag_relevance(model))
    assert relevance.sum() == pytest.approx(1, abs=1e-4)
    assert relevance[:, 3:].sum() < 0.15
    assert 5 <= relevance[:, 0].argmax() <= 10
    assert 10 <= relevance[:, 1].argmax() <= 20


def test_a_stream_in_chunks_and_through_a_file_equals_one_pass(model, clean, tmp_path):
    means = []
    for rows in np.split(np.arange(len(X)), [1, 1, 6, 301]):
        model, part = softsensor.run(model, X[rows], Y[rows])
        jaxts.save(tmp_path / "sensor.jaxts", model)
        model = jaxts.load(tmp_path / "sensor.jaxts")
        means.append(part.mean)
    np.testing.assert_array_equal(np.concatenate(means), clean.mean)


def test_each_assay_first_informs_the_row_that_its_own_delay_names(model):
    delays = np.random.default_rng(0).integers(1, 40, len(X))
    before = estimates(model, X, Y, delay=delays).mean
    for row in (40, 44, 48):
        after = estimates(model, X, spoilt(Y, row, Y[row] + 0.2), delay=delays).mean
        assert np.flatnonzero(after != before)[0] == row + delays[row]


@pytest.mark.parametrize("rows", [[100], slice(100, 260)], ids=["one", "stuck"])
@pytest.mark.parametrize("wild", [-9999, 3e38])
def test_wild_values_count_as_missing(model, rows, wild):
    for result, expected in [
        ((spoilt(X, (rows, 0), wild), Y), (spoilt(X, (rows, 0), np.nan), Y)),
        ((X, spoilt(Y, rows, wild)), (X, spoilt(Y, rows, np.nan))),
    ]:
        np.testing.assert_array_equal(
            estimates(model, *result).mean, estimates(model, *expected).mean
        )


def test_outlying_assays_in_training_and_later_cost_little(clean):
    rng = np.random.default_rng(0)
    assays = ASSAYS + 8 * rng.normal(size=1600).astype(np.float32) * (rng.random(1600) < 0.04)
    result = estimates(fitted(y=assays), X, assays[TRAIN:])
    assert metrics.rmse(TRUTH, result) < 1.4 * metrics.rmse(TRUTH, clean)


def test_sentinels_in_training_are_reported_and_taken_as_gaps(clean):
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        result = estimates(fitted(spoilt(PLANT.x, (slice(300, 380), 1), -9999)), X, Y)
    assert metrics.rmse(TRUTH, result) < 1.2 * metrics.rmse(TRUTH, clean)


def test_a_flow_that_is_sometimes_shut_off_is_no_sentinel():
    running = np.arange(1600) % 200 >= 30
    x = spoilt(PLANT.x, (slice(None), 4), running * (100 + PLANT.x[:, 4]))
    y = ASSAYS + 4 * running.astype(np.float32)
    result = estimates(fitted(x, y), x[TRAIN:], y[TRAIN:])
    assert metrics.rmse(TRUTH + 4 * running[TRAIN:], result) < 0.8


def test_a_missing_input_widens_the_interval_by_how_much_it_matters(model, clean):
    gap = slice(200, 260)
    needed, idle = (estimates(model, spoilt(X, (gap, i), np.nan), Y) for i in (0, 4))
    assert np.mean(needed.std[gap]) > 1.3 * np.mean(idle.std[gap])
    assert np.mean(idle.std[gap]) > np.mean(clean.std[gap])
    assert np.mean(abs(needed.mean - TRUTH)[gap] < 1.96 * needed.std[gap]) > 0.85


def test_a_lasting_jump_in_the_target_is_followed(model):
    jump = np.where(np.arange(len(X)) >= 100, np.float32(20), 0)
    result = estimates(model, X, Y + jump)
    assert metrics.rmse((TRUTH + jump)[300:], result.mean[300:]) < 1.5


def test_inputs_far_outside_the_training_range_give_wide_intervals(model, clean):
    result = estimates(model, X + np.float32(12), None)
    assert np.median(result.std) > 3 * np.median(clean.std)
    assert np.max(abs(result.mean - TRUTH)) < 50


def test_a_target_of_pure_noise_gets_its_mean_and_spread():
    noise = 3 + np.random.default_rng(0).normal(size=1600).astype(np.float32)
    result = estimates(fitted(y=noise), X, noise[TRAIN:])
    assert np.sqrt(np.mean((result.mean - 3) ** 2)) < 0.2
    assert np.median(result.std) == pytest.approx(1, abs=0.2)


@pytest.mark.parametrize("value", [np.nan, 2.5], ids=["empty", "constant"])
def test_an_input_that_never_varied_is_ignored(value):
    model = fitted(spoilt(PLANT.x, (slice(None), 3), value))
    np.testing.assert_array_equal(
        estimates(model, X, Y).mean, estimates(model, spoilt(X, (slice(None), 3), 7), Y).mean
    )


def test_few_assays_are_a_doubt_that_passes():
    with pytest.warns(jaxts.StatusWarning, match="20 assays"):
        model = fitted(y=spoilt(ASSAYS, slice(0, 960), np.nan))
        model, _ = softsensor.run(model, X, Y)
    assert model.status == jaxts.Status.OK
    assert estimates(model, X, Y).status == jaxts.Status.OK


def test_a_new_batch_forgets_the_last_ones_inputs(model):
    batch = np.where(np.arange(len(X)) < 300, "first", "second")
    plain, changed = (
        estimates(model, x, None, sequence_id=batch).mean for x in (X, spoilt(X, 298, X[298] + 1))
    )
    np.testing.assert_array_equal(np.flatnonzero(plain != changed), [298, 299])
