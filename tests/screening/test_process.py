import jax
import numpy as np
import pytest
from scipy import stats

import jaxts
from jaxts import datasets, screening
from jaxts.screening import Kind, Verdict
from tests.screening.support import CHANNELS, MIX, NORMAL, fitted, plant, screen

pytestmark = pytest.mark.xdist_group("screening")

COVARIANCE = np.cov(NORMAL.T, ddof=0)
MEAN = NORMAL.mean(axis=0)


def covariance(rows, columns):
    ridge = float(fitted().ridge) * np.diag(np.diag(COVARIANCE))
    return (COVARIANCE + ridge)[np.ix_(rows, columns)]


def regression(row, cell, given):
    """The mean and standard deviation of one cell given some others."""
    links = covariance([cell], given)[0]
    weights = np.linalg.solve(covariance(given, given), links)
    variance = covariance([cell], [cell]).item() - weights @ links
    return MEAN[cell] + weights @ (row - MEAN)[given], np.sqrt(variance)


def test_scores_and_distances_equal_dense_marginals_for_any_number_of_gaps():
    series = plant(120, 2)
    rng = np.random.default_rng(0)
    for index, row in enumerate(series):
        row[rng.permutation(CHANNELS)[: index % CHANNELS]] = np.nan
    model = fitted()
    result = screen(series, model)
    for index in np.flatnonzero(~result.alarm):
        row, seen = series[index], np.flatnonzero(~np.isnan(series[index]))
        offset = (row - MEAN)[seen]
        distance = offset @ np.linalg.solve(covariance(seen, seen), offset)
        assert result.distance[index] == pytest.approx(distance, rel=1e-3, abs=1e-3)
        mean, deviation = np.transpose([regression(row, j, seen[seen != j]) for j in seen])
        scores = (result.cell_score[index] * np.asarray(model.limits.spread))[seen]
        np.testing.assert_allclose(scores, (row[seen] - mean) / deviation, atol=2e-3)
    assert result.alarm.sum() < 5
    np.testing.assert_array_equal(result.repaired[~result.alarm], np.float32(series[~result.alarm]))

    series = plant(120, 2)
    series[7, [1, 4, 9]] = 8, -9999, np.nan
    repaired = screen(series, model).repaired[7]
    sound = np.setdiff1d(np.arange(CHANNELS), [1, 4, 9])
    expected = [regression(series[7], cell, sound)[0] for cell in (1, 4)]
    np.testing.assert_allclose(repaired[[1, 4]], expected, atol=1e-3)


@pytest.mark.exhaustive
def test_a_given_ridge_is_added_to_the_correlations():
    expected = np.linalg.inv(np.corrcoef(NORMAL.T) + 0.5 * np.eye(CHANNELS))
    np.testing.assert_allclose(
        screening.fit(NORMAL, ridge=0.5).normal.precision, expected, atol=1e-4
    )


def test_normal_rows_have_chi_square_distances_and_few_alarms():
    series = plant(20_000, 3)
    result = screen(series)
    assert stats.kstest(result.distance, stats.chi2(CHANNELS).cdf).statistic < 0.04
    assert 0.001 < result.alarm.mean() < 0.015
    np.testing.assert_array_equal(result.alarm, result.score > 1)
    np.testing.assert_array_equal(result.sensor_fault.any(axis=1), result.verdict == Verdict.SENSOR)
    series[np.random.default_rng(0).random(series.shape) < 0.3] = np.nan
    assert 0.001 < screen(series[:5000]).alarm.mean() < 0.015


def test_gaps_in_training_are_marginalised():
    rows = NORMAL.copy()
    # Missing where another sensor is high, which biases any estimate that ignores the gaps.
    rows[NORMAL[:, np.argsort(MIX[:, 0] @ MIX)[-2]] > 0.3, 0] = np.nan
    rows[np.random.default_rng(0).random(rows.shape) < 0.1] = np.nan
    model = screening.fit(rows)
    assert abs(np.nanmean(rows[:, 0]) - MEAN[0]) > 0.2
    np.testing.assert_allclose(model.channels.scaling.restore(model.normal.mean), MEAN, atol=0.04)
    np.testing.assert_allclose(model.redundancy, fitted().redundancy, atol=0.04)


@pytest.mark.parametrize("kind", ["spike", "bias", "drift", "stuck", "noisy"])
def test_a_fault_is_located_named_and_repaired(kind):
    truth = plant(600, 4)
    length = 1 if kind == "spike" else 60
    series, faulty = jax.device_get(
        datasets.inject_fault(
            jax.random.key(0), truth, kind, channel=3, start=100, length=length, size=4.0
        )
    )
    result = screen(series)
    (fault,) = [f for f in screening.faults(result) if f.column == 3 and 100 <= f.start < 160]
    assert (fault.kind, fault.ambiguous) == (Kind[kind.upper()], False)
    assert fault.stop <= 100 + length + 8
    assert result.sensor_fault[faulty].mean() > 0.75
    assert result.sensor_fault[~faulty].sum() < 10
    assert np.std((result.repaired - truth)[faulty]) < 0.35
    assert abs(np.mean((result.repaired - truth)[faulty])) < 0.35


def test_a_small_lasting_bias_is_found_by_the_moving_average():
    series = plant(600, 5)
    series[100:300, 2] += 0.7
    lasting, alone = screen(series), screen(series, screening.fit(NORMAL, window=1))
    assert lasting.sensor_fault[120:300, 2].mean() > 0.6 > 0.5 > alone.alarm[120:300].mean()
    assert np.mean(lasting.verdict == Verdict.PROCESS) < 0.03


def test_events_that_the_sensors_agree_on_are_not_repaired():
    series = plant(600, 6)
    series[100:150] += 12 * MIX[0]
    series[300:400] = -10  # A shutdown, in which every reading rests.
    result = screen(series)
    for rows in (slice(100, 150), slice(300, 400)):
        assert (result.verdict[rows] == Verdict.PROCESS).all()
        np.testing.assert_array_equal(result.repaired[rows], np.float32(series[rows]))
    assert result.alarm[175:300].sum() < 5


def test_a_channel_that_goes_astray_in_an_event_stays_part_of_it():
    series = plant(600, 7)
    series[100:103] += 12 * MIX[0] + np.resize([3, -3], CHANNELS)
    series[100:300, 5] += 5
    series[400:500, 5] += 5
    result = screen(series)
    assert (result.verdict[100:300] == Verdict.PROCESS).all()
    assert not result.replaced[100:300].any()
    assert result.replaced[400:500, 5].mean() > 0.95
    assert [f.start for f in screening.faults(result) if f.column == 5 and f.cells > 5] == [400]


def test_a_sensor_fault_outlives_a_later_event():
    series = plant(600, 7)
    series[100:300, 5] += 5
    series[200:210] += 12 * MIX[0]
    result = screen(series)
    assert (result.verdict[200:210] == Verdict.PROCESS).all()
    assert result.replaced[240:300, 5].mean() > 0.95


def test_faults_that_begin_or_drift_together_have_one_cause():
    series = plant(1000, 7)
    series[50:100, [1, 5]] += 5
    series[200:400, 1] += np.linspace(0, 20, 200)
    series[260:400, 5] += np.linspace(0, 10, 140)
    series[500:700, 1] += 5
    series[600:700, 5] += 5
    series[800:850, [1, 5]] = -9999
    result = screen(series)
    for rows in (slice(52, 100), slice(320, 400)):
        assert (result.verdict[rows] == Verdict.PROCESS).all()
    for rows in (slice(600, 700), slice(800, 850)):
        assert result.replaced[rows, [1, 5]].mean() > 0.95


def test_a_drift_that_only_just_passes_the_limit_is_told_from_a_small_bias():
    def share_named_drift(shape):
        series = plant(4000, 11)
        series[:, 2] += np.resize(np.pad(shape, 30), len(series))
        found = [f for f in screening.faults(screen(series)) if f.column == 2 and f.cells > 2]
        assert len(found) > 30
        return np.mean([fault.kind == Kind.DRIFT for fault in found])

    assert share_named_drift(np.linspace(0, 1.5, 40)) > 0.7
    assert share_named_drift(np.full(40, 0.9)) < 0.15


def test_a_manipulated_variable_is_never_blamed():
    series = plant(600, 7)
    series[100:150, 5] += 5
    series[300:400, 5] = series[300, 5]
    assert screen(series).sensor_fault[100:150, 5].mean() > 0.95
    result = screen(series, screening.fit(NORMAL, manipulated=[5]))
    assert (result.verdict[100:150] == Verdict.PROCESS).all()
    assert not result.sensor_fault[:, 5].any()


def test_more_faults_than_allowed_are_an_event():
    series = plant(600, 8)
    series[50, :2] += 20
    series[200, :3] += 20
    result = screen(series)
    assert list(np.flatnonzero(result.sensor_fault[50])) == [0, 1]
    assert result.verdict[200] == Verdict.PROCESS


def faulty_run():
    series = plant(1500, 9)
    series[1000:1100, 1] += np.linspace(0, 5, 100)
    series[190:193] += np.resize([5, -5], CHANNELS)
    series[190:240, 4] += 5
    series[180:260, 6] = series[180, 6]
    series[np.random.default_rng(0).random(series.shape) < 0.05] = np.nan
    return series


def test_a_stream_in_pieces_equals_one_pass(tmp_path):
    series = faulty_run()
    whole, state, pieces = screen(series), None, []
    for rows in np.split(series, [183, 184, 185, 260, 1050]):
        pieces.append(screening.screen(fitted(), rows, state=state))
        jaxts.save(tmp_path / "result.jaxts", pieces[-1])
        state = jaxts.load(tmp_path / "result.jaxts").state
    assert {Kind.STUCK, Kind.DRIFT} <= set(whole.kind.ravel())
    for field in ("verdict", "kind", "onset", "ambiguous", "replaced", "score", "repaired"):
        joined = np.concatenate([getattr(piece, field) for piece in pieces])
        np.testing.assert_allclose(joined, getattr(whole, field), atol=1e-4)


@pytest.mark.exhaustive
def test_no_rows_leave_the_state_alone():
    state = screen(faulty_run()[:200]).state
    result = screen(NORMAL[:0], state=state)
    assert screening.faults(result) == []
    jax.tree.map(np.testing.assert_array_equal, result.state, state)


def test_sequences_do_not_remember_each_other():
    series = faulty_run()
    labels = np.repeat(["a", "b", "c"], [200, 850, 450])
    whole = screen(series, sequence_id=labels)
    apart = [screen(rows) for rows in np.split(series, [200, 1050])]
    for field in ("verdict", "kind", "onset", "score"):
        joined = np.concatenate([getattr(piece, field) for piece in apart])
        np.testing.assert_allclose(joined, getattr(whole, field), atol=1e-4)


def test_a_separate_run_sets_the_limits():
    noisier = 1.3 * plant(3000, 10)
    model = screening.calibrate(fitted(), noisier[:1000])
    assert screen(noisier[1000:], model).alarm.mean() < 0.015 < 0.2 < screen(noisier).alarm.mean()


def test_a_channel_that_keeps_warming_up_gets_slack_and_the_others_do_not():
    run = plant(2000, 12)
    run[:, 0] = np.linspace(0, 10, 2000) + 0.3 * np.random.default_rng(0).normal(size=2000)
    run[1500, :2] += 0, 3
    run[1700, 0] += 50
    with pytest.warns(jaxts.StatusWarning, match="slack"):
        model = screening.fit(run[:1000])
        result = screen(run[1000:], model)
    assert np.flatnonzero(model.slack).tolist() == [0]
    assert result.alarm.mean() < 0.02
    assert result.sensor_fault[[500, 700], [1, 0]].all()


def test_a_slow_driver_that_all_sensors_follow_gets_no_slack():
    assert not np.any(screening.fit(NORMAL + np.linspace(0, 8, 1000)[:, None] * MIX[:1]).slack)


def test_a_run_too_short_for_its_wandering_warns():
    with pytest.warns(jaxts.StatusWarning, match="slow channels"):
        screening.fit(np.cumsum(NORMAL, axis=0))


def test_a_run_that_starts_with_a_piece_is_still_a_new_run():
    series, run = plant(200, 9), np.repeat(["first", "second"], 100)
    series[50:100] += 8 * np.random.default_rng(0).normal(size=CHANNELS)
    series[100:, 3] += 3
    whole = screen(series, sequence_id=run)
    state = screen(series[:100], sequence_id=run[:100]).state
    piece = screen(series[100:], sequence_id=run[100:], state=state)
    assert (piece.verdict == Verdict.SENSOR).mean() > 0.9
    np.testing.assert_array_equal(piece.verdict, whole.verdict[100:])
