"""The default sensor and the stream around it. One fit is shared, since each shape compiles."""

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn.kernel_ridge import KernelRidge

import jaxts
from jaxts import datasets, metrics, softsensor

pytestmark = pytest.mark.xdist_group("softsensor")

TRAIN, DELAY = 1000, 8
# The fewest that compile nothing new.
FEWER_ROWS = 257
PLANT = jax.device_get(datasets.drifting(jax.random.key(0), 1600))
ASSAYS = np.where(np.arange(1600) % 4 == 0, PLANT.y, np.nan)
X, Y, TRUTH = PLANT.x[TRAIN:], ASSAYS[TRAIN:], PLANT.truth[TRAIN:]


def fitted(x=PLANT.x, y=ASSAYS, rows=TRAIN):
    return softsensor.fit(x[TRAIN - rows : TRAIN], y[TRAIN - rows : TRAIN], delay=DELAY)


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
    for rows in np.split(np.arange(60), [1, 1, 6, 31]):
        model, part = softsensor.run(model, X[rows], Y[rows])
        jaxts.save(tmp_path / "sensor.jaxts", model)
        model = jaxts.load(tmp_path / "sensor.jaxts")
        means.append(part.mean)
    np.testing.assert_array_equal(np.concatenate(means), clean.mean[:60])


def test_each_assay_first_informs_the_row_that_its_own_delay_names(model):
    x, y, delays = X[:60], Y[:60], np.random.default_rng(0).integers(1, 40, 60)
    before = estimates(model, x, y, delay=delays).mean
    for row in (8, 12, 16):
        after = estimates(model, x, spoilt(y, row, y[row] + 0.2), delay=delays).mean
        assert np.flatnonzero(after != before)[0] == row + delays[row]


@pytest.mark.parametrize(
    ("rows", "wild"), [([4], 3e38), (slice(4, 64), -9999)], ids=["one", "stuck"]
)
def test_wild_values_count_as_missing(model, rows, wild):
    x, y = X[:80], Y[:80]
    for result, expected in [
        ((spoilt(x, (rows, 0), wild), y), (spoilt(x, (rows, 0), np.nan), y)),
        ((x, spoilt(y, rows, wild)), (x, spoilt(y, rows, np.nan))),
    ]:
        np.testing.assert_array_equal(
            estimates(model, *result).mean, estimates(model, *expected).mean
        )


def test_outlying_assays_in_training_and_later_cost_little(clean):
    rng = np.random.default_rng(0)
    assays = ASSAYS + 8 * rng.normal(size=1600).astype(np.float32) * (rng.random(1600) < 0.04)
    result = estimates(fitted(y=assays), X, assays[TRAIN:])
    assert metrics.rmse(TRUTH, result) < 1.4 * metrics.rmse(TRUTH, clean)


def test_a_flow_that_is_seldom_shut_off_is_no_gap_and_still_counts_while_it_runs(clean):
    off = np.isin(np.arange(1600), np.r_[500:508, 1200:1240])
    x = spoilt(PLANT.x, (slice(None), 0), ~off * (100 + PLANT.x[:, 0]))
    y, truth = (values - 4 * off.astype(np.float32) for values in (ASSAYS, PLANT.truth))
    errors = estimates(fitted(x, y), x[TRAIN:1240], y[TRAIN:1240]).mean - truth[TRAIN:1240]
    assert np.sqrt(np.mean(errors[:200] ** 2)) < 1.3 * metrics.rmse(TRUTH[:200], clean.mean[:200])
    assert np.sqrt(np.mean(errors[200:] ** 2)) < 1.7


def test_a_first_shut_off_is_a_reading_from_its_second_row():
    x = spoilt(PLANT.x, (slice(None), 0), 100 + PLANT.x[:, 0])
    model = fitted(x, rows=FEWER_ROWS)
    zero, gap = (
        estimates(model, spoilt(x[TRAIN:][:4], (slice(None), 0), value), None).mean
        for value in (0, np.nan)
    )
    np.testing.assert_array_equal(zero == gap, [True, False, False, False])


def test_sharply_switching_laws_of_the_present_inputs_are_followed():
    x, y, truth, _ = jax.device_get(datasets.multimode(jax.random.key(0), 800))
    x = np.pad(x, ((0, 0), (0, 2)))
    result = estimates(softsensor.fit(x[:600], y[:600]), x[600:], y[600:])
    rival = KernelRidge(alpha=0.1, kernel="rbf").fit(x[500:600], y[500:600]).predict(x[600:])
    assert metrics.rmse(truth[600:], result) < 0.8 * metrics.rmse(truth[600:], rival)


def test_a_missing_input_widens_the_interval_by_how_much_it_matters(model, clean):
    gap = slice(200, 260)
    needed, idle = (estimates(model, spoilt(X[:260], (gap, i), np.nan), Y[:260]) for i in (0, 4))
    assert np.mean(needed.std[gap]) > 1.3 * np.mean(idle.std[gap])
    assert np.mean(idle.std[gap]) > np.mean(clean.std[gap])
    assert np.mean(abs(needed.mean[gap] - TRUTH[gap]) < 1.96 * needed.std[gap]) > 0.85


def test_a_lasting_jump_in_the_target_is_followed(model):
    jump = np.where(np.arange(len(X)) >= 100, np.float32(20), 0)
    result = estimates(model, X, Y + jump)
    assert metrics.rmse((TRUTH + jump)[300:], result.mean[300:]) < 1.5


def test_inputs_far_outside_the_training_range_give_wide_intervals(model, clean):
    result = estimates(model, X[:150] + np.float32(12), None)
    assert np.median(result.std) > 3 * np.median(clean.std)
    assert np.max(abs(result.mean - TRUTH[:150])) < 50


@pytest.mark.parametrize("value", [np.nan, 2.5], ids=["empty", "constant"])
def test_an_input_that_never_varied_is_ignored(value):
    model = fitted(spoilt(PLANT.x, (slice(None), 3), value), rows=FEWER_ROWS)
    plain, changed = (estimates(model, x[:20], Y[:20]) for x in (X, spoilt(X, (slice(None), 3), 7)))
    np.testing.assert_array_equal(plain.mean, changed.mean)


def test_few_assays_are_a_doubt_that_passes():
    with pytest.warns(jaxts.StatusWarning, match="20 assays"):
        model = fitted(y=spoilt(ASSAYS, slice(0, 960), np.nan), rows=FEWER_ROWS)
        model, _ = softsensor.run(model, X[:60], Y[:60])
    assert model.status == jaxts.Status.OK
    assert estimates(model, X[60:70], Y[60:70]).status == jaxts.Status.OK


def test_a_new_batch_forgets_the_last_ones_inputs(model):
    batch = np.where(np.arange(40) < 20, "first", "second")
    plain, changed = (
        estimates(model, x[:40], None, sequence_id=batch).mean
        for x in (X, spoilt(X, 18, X[18] + 1))
    )
    np.testing.assert_array_equal(np.flatnonzero(plain != changed), [18, 19])
