"""Noise that is correlated must not pass for shape."""

import numpy as np
import pytest
from scipy.interpolate import BSpline
from scipy.linalg import toeplitz

from jaxts import trends
from jaxts.trends._noise import autoregressions
from jaxts.trends._problem import prepare
from tests.trends.support import HOURS, SEQUENCES, autoregression, penicillin


def drifting(condition, correlation, seed):
    return penicillin(condition, noise=0) + autoregression(correlation, seed=seed)


def test_the_refit_is_generalised_least_squares():
    y = drifting("normal", 0.9, 0)
    problem, rows, _ = prepare(HOURS, y, "BC", None, None)
    models, unit = autoregressions(problem, rows), float(problem.units.residual)
    knots = np.pad(np.linspace(1, 400, 65), 3, mode="edge")
    design = BSpline.design_matrix(HOURS, knots, 3).toarray()
    for index, correlation, share in [(0, 0, 1), (5, 0.5, 1), (9, 0.9, 1), (17, 0.9, 0.4)]:
        covariance = share * toeplitz(correlation ** np.arange(400)) + (1 - share) * np.eye(400)
        factor = np.linalg.cholesky(covariance)
        _, (sse,), *_ = np.linalg.lstsq(np.linalg.solve(factor, design), np.linalg.solve(factor, y))
        assert unit**2 * models.sse[index] == pytest.approx(sse, rel=1e-3)
        assert models.volume[index] == pytest.approx(2 * np.log(np.diag(factor)).sum(), abs=0.01)


@pytest.mark.parametrize("kept", [HOURS > 0, HOURS % 4 == 1, HOURS <= 120])
@pytest.mark.parametrize("correlation", [0.5, 0.9, 0.98])
def test_a_sound_batch_raises_no_alarm(correlation, kept):
    for seed in range(10):
        y = np.where(kept, drifting("normal", correlation, seed), np.nan)
        assert not trends.diagnose(HOURS, y, ["BC"]).alarm


def test_faults_are_still_named_and_a_gross_one_raises_the_alarm():
    # The aeration fault is about as large as the slow swings, so it is sometimes missed.
    for condition, least in {"normal": 6, "aeration": 3, "feed_ramp": 6}.items():
        found = [trends.diagnose(HOURS, drifting(condition, 0.9, s), SEQUENCES) for s in range(6)]
        assert sum(diagnosis.name == condition for diagnosis in found) >= least
        assert not any(diagnosis.alarm for diagnosis in found)
    assert trends.diagnose(HOURS, drifting("feed_ramp", 0.9, 0), ["BC"]).alarm


def test_drift_beneath_white_noise_is_no_fault_but_an_unlisted_fault_still_alarms():
    batches = [(drifting("normal", 0.9, s) + penicillin("normal", s + 50)) / 2 for s in range(20)]
    found = [trends.diagnose(HOURS, y, SEQUENCES) for y in batches]
    assert sum(diagnosis.name == "normal" for diagnosis in found) >= 18
    assert sum(bool(diagnosis.alarm) for diagnosis in found) <= 1
    assert all(trends.diagnose(HOURS, penicillin("aeration", s), ["BC"]).alarm for s in range(5))


def test_few_knots_do_not_pass_for_correlated_noise():
    sparse = [np.where(HOURS % 12 == 4, penicillin("aeration", s), np.nan) for s in range(10)]
    assert sum(trends.diagnose(HOURS, y, SEQUENCES).name == "aeration" for y in sparse) >= 8


def test_slow_swings_do_not_call_for_a_freer_sequence():
    for seed in range(4):
        assert trends.diagnose(HOURS, drifting("normal", 0.9, seed), ["BC", "U", "Q"]).best == 0


def test_a_given_noise_or_another_order_of_rows_changes_nothing():
    y, order = drifting("normal", 0.9, 0), np.random.default_rng(0).permutation(400)
    assert not trends.diagnose(HOURS, y, ["BC"], noise=0.02).alarm
    expected = float(trends.diagnose(HOURS, y, ["BC"]).p_value)
    assert trends.diagnose(HOURS[order], y[order], ["BC"]).p_value == pytest.approx(expected, 0.01)


def test_intervals_still_cover():
    truth, covered = np.array([46.5, 174, 264]), []
    for seed in range(10):
        start, end = trends.posterior(HOURS, drifting("feed_ramp", 0.9, seed), "BCDA").interval()
        covered.append((start <= truth) & (truth <= end))
    assert (np.mean(covered, axis=0) >= 0.8).all()


def test_dense_rows_are_judged_in_blocks():
    # On 8 intervals, each block holds 7 rows.
    for seed in range(10):
        y = 0.01 * HOURS + autoregression(0.6, seed=seed)
        assert not trends.diagnose(HOURS, y, ["G"], knots=8).alarm
    assert trends.diagnose(HOURS, y + 0.1 * np.sin(HOURS / 30), ["G"], knots=8).alarm
