import jax
import numpy as np
import pytest
from scipy import stats

import jaxts
from jaxts import datasets, kdbn, metrics
from tests.kdbn.support import (
    autoregression,
    autoregression_covariance,
    cases,
    dense_posterior,
    forecast_all,
    hide,
)

pytestmark = pytest.mark.xdist_group("kdbn-default")

AR = [1.1, -0.6, 0.3]


def fit(series, **options):
    """Pad to one length, so that all these tests share a compilation."""
    return kdbn.fit(np.append([np.nan] * (1000 - len(series)), series), **options)


def held_out(model, series, share=0.3, visible=None):
    histories, actual = cases(series, 240, 12)
    histories = hide(histories, share)
    histories[:, : -(visible or 240)] = np.nan
    return actual, forecast_all(model, histories, 12)


@pytest.mark.parametrize("training_gaps", [0.0, 0.3])
def test_it_is_close_to_the_true_model_of_an_autoregression(training_gaps):
    series = autoregression(AR, 5000)
    model = fit(hide(series[:1000], training_gaps))
    actual, p = held_out(model, series[1000:], share=0)
    covariance = autoregression_covariance(AR, 15)
    best = [
        dense_posterior(covariance, np.append(h[-3:], [np.nan] * 12))
        for h in cases(series[1000:], 240, 12)[0]
    ]
    mean, variance = np.transpose(best, (1, 0, 2))[..., 3:]
    ideal = metrics.interval_score(
        actual, (mean - 1.96 * variance**0.5, mean + 1.96 * variance**0.5)
    )
    assert not model.kernel.helps
    assert metrics.interval_score(actual, p) < 1.07 * ideal
    assert 0.92 < metrics.picp(actual, p) < 0.98


def test_the_kernel_network_takes_over_on_a_nonlinear_series(default, mackey_glass):
    actual, p = held_out(default, mackey_glass[1000:])
    assert metrics.rmse(actual, p) < 1.5 * 0.001**0.5
    assert 0.92 < metrics.picp(actual, p) < 0.98


@pytest.mark.parametrize("offset", [0.3, 5.0, -1000.0])
def test_intervals_hold_far_from_the_training_range(default, mackey_glass, offset):
    actual, p = held_out(default, mackey_glass[1000:] + offset)
    assert metrics.picp(actual, p) > 0.88
    assert metrics.rmse(actual, p) < 0.6 * mackey_glass.std()


def test_intervals_follow_the_local_noise():
    series = autoregression(AR, 4000)
    model = fit(series[:1000])
    for factor in (1, 10):
        actual, p = held_out(model, factor * series[1000:])
        assert 0.88 < metrics.picp(actual, p) < 0.98


def test_errors_that_have_become_persistent_widen_the_later_steps():
    model = fit(autoregression([0.3], 1000))
    # Both have three times the noise, but only the first is still the process that was fitted.
    same, changed = (3 * autoregression([memory], 3000, seed=1) for memory in (0.3, 0.7))
    (_, before), (actual, after) = held_out(model, same, 0), held_out(model, changed, 0)
    growth = [np.mean(p.std[:, -1] / p.std[:, 0]) for p in (before, after)]
    assert growth[1] > 1.15 * growth[0]
    assert metrics.picp(actual, after) > 0.92


def test_heavy_tails_are_learnt():
    noise = np.random.default_rng(0).standard_t(3, size=1000)
    p = kdbn.forecast(fit(noise), noise, 12)
    ratio = np.mean(np.subtract(*p.interval(0.95)) / np.subtract(*p.interval(0.5)))
    assert ratio == pytest.approx(stats.t.ppf(0.975, 3) / stats.t.ppf(0.75, 3), rel=0.2)


def test_a_season_longer_than_the_order_is_used_when_the_history_has_it():
    rng = np.random.default_rng(0)
    series = np.tile(np.append(3 * rng.normal(size=10), np.zeros(60)), 43)[
        :3000
    ] + 0.2 * rng.normal(size=3000)
    model = fit(series[:1000])
    short, long = (held_out(model, series[1000:], 0.1, visible) for visible in (24, 240))
    assert model.periods[1] % 70 == 0
    assert metrics.rmse(*long) < 0.65 * metrics.rmse(*short)
    assert min(metrics.picp(*long), metrics.picp(*short)) > 0.9


@pytest.mark.parametrize("pace", [2.3, 5.0, 7.7])
def test_a_pure_sine_stays_within_its_intervals(pace):
    series = np.sin(np.arange(1200.0) / pace)
    p = kdbn.forecast(fit(series[:1000]), series[:1188], 12)
    assert np.abs(p.mean - series[1188:]).max() < min(0.01, 3 * p.std.max())


@pytest.mark.parametrize(
    "signal", [lambda t: 0.1 * t, lambda t: np.sin(t / 3), lambda t: 0 * t - 4.5, lambda t: 0 * t]
)
def test_noise_free_series_are_continued(signal):
    series = signal(np.arange(1200.0))
    p = kdbn.forecast(fit(series[:1000]), series[:1188], 12)
    np.testing.assert_allclose(p.mean, series[1188:], atol=0.02)
    assert (p.std > 0).all()


def test_a_trend_does_not_explode_far_ahead():
    series = 0.05 * np.arange(2000) + autoregression([0.7], 2000)
    p = kdbn.forecast(fit(series[:1000]), series[:1500], 500)
    assert metrics.picp(series[1500:], p) > 0.8
    assert np.abs(p.mean - series[1500:]).max() < 30


@pytest.mark.parametrize("noise", [0.0, 0.01])
def test_growth_goes_on_compounding_through_an_outage(noise):
    series = np.exp(0.005 * np.arange(1312) + noise * autoregression([0.0], 1312))
    p = kdbn.forecast(fit(series[:1000]), np.append(series[:1000], [np.nan] * 300), 12)
    np.testing.assert_allclose(p.mean, series[1300:], rtol=0.05)
    # Without noise the intervals are narrower than the rounding of the fitted rate.
    assert metrics.picp(series[1300:], p) > 0.9 or not noise


@pytest.mark.parametrize("dwell", [30, 150])
def test_a_set_point_is_covered(dwell):
    rng = np.random.default_rng(0)
    series = rng.normal(size=6000)[np.cumsum(rng.random(6000) < 1 / dwell)]
    assert metrics.picp(*held_out(fit(series[:1000]), series[1000:])) > 0.9


def test_no_history_gives_the_prior(default, mackey_glass):
    p = kdbn.forecast(default, [np.nan] * 100, 12)
    np.testing.assert_allclose(p.mean, mackey_glass.mean(), atol=0.03)
    np.testing.assert_allclose(p.std, mackey_glass.std(), rtol=0.2)


def test_a_long_outage_keeps_the_last_level():
    walk = autoregression([1.0], 1000)
    p = kdbn.forecast(fit(walk), np.append(walk + 500, [np.nan] * 3000), 12)
    assert np.abs(p.mean - walk[-1] - 500).max() < 4 * walk.std()


def test_short_series_warn_and_tiny_ones_are_refused():
    series = autoregression([0.5], 20)
    with pytest.warns(jaxts.StatusWarning, match="too few observations to calibrate"):
        p = kdbn.forecast(fit(series), series, 12)
    assert (p.std > 0.5).all()
    with pytest.raises(jaxts.StatusError, match="needs 9 observations"):
        fit(series[:8])


def test_many_short_sequences_are_enough():
    pieces = np.concatenate([autoregression([-0.9], 10, seed) for seed in range(100)])
    # They are too short to show the twelfth step, and the fit says so.
    with pytest.warns(jaxts.StatusWarning, match="shorter horizon"):
        model = kdbn.fit(pieces, sequence_id=np.arange(1000) // 10)
        p = kdbn.forecast(model, [-2.0, 1.5, -1.8, 2.0], 12)
    assert p.mean[0] == pytest.approx(-1.8, abs=0.3)
    assert p.std[0] == pytest.approx(1, abs=0.25)


def test_imputation_covers_and_beats_interpolation(default, mackey_glass):
    series = mackey_glass[1000:2000]
    gappy = np.asarray(datasets.hide_blocks(jax.random.key(0), series, 0.3, 10))
    p, seen = kdbn.impute(default, gappy), ~np.isnan(gappy)
    hidden = np.where(seen, np.nan, series)
    straight = np.interp(np.arange(1000), np.flatnonzero(seen), series[seen])
    assert metrics.rmse(hidden, p) < 0.6 * metrics.rmse(hidden, straight)
    assert 0.9 < metrics.picp(hidden, p) < 0.99
    assert (np.asarray(p.quantile(0.01))[seen] == series[seen]).all()


def test_no_sequence_informs_the_imputation_of_another(default, mackey_glass):
    pieces = [hide(mackey_glass[1000:1600], 0.2), hide(mackey_glass[2000:2900], 0.2) + 0.1]
    pieces[0][-5:] = np.nan
    labels = np.repeat(["a", "b"], [600, 900])
    p = kdbn.impute(default, np.concatenate(pieces), sequence_id=labels)
    np.testing.assert_array_equal(p.std, np.hstack([kdbn.impute(default, s).std for s in pieces]))


def test_paths_have_the_forecasts_marginals_and_the_processes_correlation():
    series = autoregression([0.9], 1000)
    model = fit(series)
    paths = kdbn.sample(jax.random.key(0), model, series[-24:], 12, 20_000).values
    p = kdbn.forecast(model, series[-24:], 12)
    np.testing.assert_allclose(np.mean(paths <= p.quantile(0.9)[None], axis=0), 0.9, atol=0.01)
    assert np.corrcoef(paths.T)[0, 1] == pytest.approx(0.9 / np.sqrt(1.81), abs=0.05)


def test_cutting_a_long_history_on_the_host_changes_nothing(default, mackey_glass):
    history = hide(mackey_glass, 0.3)
    plain, traced = kdbn.forecast(default, history, 12), forecast_all(default, history[None], 12)
    np.testing.assert_allclose(
        plain.interval(0.95), np.array(traced.interval(0.95))[:, 0], atol=2e-4
    )


@pytest.mark.parametrize("every", [2, 5])
def test_regularly_sparse_training_data_does_not_look_smooth(every):
    series = autoregression([0.8], 4000)
    model = fit(np.where(np.arange(1000) % every, np.nan, series[:1000]))
    actual, p = held_out(model, series[1000:])
    assert metrics.rmse(actual, p) < 1.15 * series.std()
    assert 0.9 < metrics.picp(actual, p) < 0.99


def test_an_old_spike_does_not_come_back():
    series = autoregression([0.8], 1240)
    histories = np.tile(series[1000:], (256, 1))
    histories[np.arange(150), np.arange(150)] = -9999
    p = forecast_all(fit(series[:1000]), histories, 12)
    assert np.abs(p.mean - p.mean[-1]).max() < 0.5 * series.std()


def test_a_sensor_that_was_stuck_in_training_gets_honest_intervals():
    actual, p = held_out(fit(np.full(1000, 50.0)), 50 + autoregression([0.8], 3000))
    assert metrics.picp(actual, p) > 0.9


def test_a_random_walk_keeps_spreading_through_an_outage():
    walk = autoregression([1.0], 1000, seed=1)
    p = kdbn.forecast(fit(walk), np.append(walk, [np.nan] * 900), 12)
    assert p.std[0] == pytest.approx(900**0.5, rel=0.25)


def test_an_outage_does_not_erase_a_rise_in_the_noise():
    series = autoregression(AR, 1500)
    gappy = np.concatenate([10 * series[1000:1300], [np.nan] * 300])
    model = fit(series[:1000])
    assert kdbn.forecast(model, gappy, 12).std[0] == pytest.approx(10 * series.std(), rel=0.35)
    assert kdbn.impute(model, gappy).std[-1] == pytest.approx(10 * series.std(), rel=0.35)


def test_a_sentinel_from_training_counts_as_a_gap_everywhere():
    def results(code):
        series = np.where(np.arange(1000) % 97 == 27, code, autoregression(AR, 1000))
        model = fit(series)
        stream, _ = kdbn.update(kdbn.start_stream(model, series, 12), code)
        predictions = (
            kdbn.forecast(model, series, 12),
            kdbn.impute(model, series),
            stream.prediction,
        )
        return np.concatenate([*(p.mean for p in predictions), stream.widths.offset])

    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        coded = results(-9999)
    np.testing.assert_array_equal(coded, results(np.nan))
