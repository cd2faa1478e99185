"""The default model. Each shape and set of options compiles for seconds, so there are few."""

import functools

import jax
import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.api import VAR

import jaxts
from jaxts import datasets, var
from tests.var.support import coverage, hidden, rmse, simulated

GRID = datasets.field_grid()[10:30]
NEIGHBOURS = var.neighbourhood(GRID, groups=GRID[:, 1] > 0)
LONG = 256


def fit_long(series, half_life=1e6):
    return var.fit(var.stack([series, np.zeros((LONG, 3))])[0], half_life=half_life)


def fit_fields(eyes, times, power=1.0):
    # An empty member brings every cohort to one padded length.
    spare = 512 - sum(map(len, eyes))
    eyes, times = [np.full((spare, 20), np.nan), *eyes], [np.full(spare, np.nan), *times]
    return var.fit_cohort(eyes, times=times, neighbours=NEIGHBOURS, power=power)


@functools.cache
def cohort():
    simulation = datasets.visual_fields(jax.random.key(0), 60, min_visits=8, max_visits=16)
    fields, _, years = jax.device_get(simulation)
    return fields[..., 10:30] + 50, years


@functools.cache
def cohort_model():
    return fit_fields(*(array[:30] for array in cohort()))


@pytest.mark.parametrize("missing", [0, 0.1])
def test_a_long_series_gets_least_squares_and_calibrated_intervals(missing):
    ratios, covered = [], []
    for seed in range(4):
        series = simulated(2 * LONG, seed)
        model, peer = fit_long(hidden(series[:LONG], missing)), VAR(series[:LONG]).fit(2)
        for origin in range(LONG, 2 * LONG - 5, 5):
            history, truth = series[origin - 20 : origin], series[origin : origin + 5]
            p = var.forecast(model, history, 5)
            ratios.append([p.mean[0] - truth[0], peer.forecast(history[-2:], 1)[0] - truth[0]])
            covered.append(coverage(p, truth))
    ours, theirs = rmse(ratios, axis=0)
    assert np.mean(ours / theirs) < 1.02 + missing / 4
    np.testing.assert_allclose(np.mean(covered, axis=(0, 2)), 0.95, atol=0.035)


@pytest.mark.parametrize(("gain", "shift"), [(3, 0), (1, 5)])
def test_a_held_model_follows_a_series_that_gets_louder_or_moves(gain, shift):
    for seed in range(3):
        calm = simulated(2 * LONG, seed)
        series, model = np.array(calm), fit_long(calm[:LONG])
        series[LONG:] = gain * calm[LONG:] + shift * calm.std(axis=0)
        changed, usual = var.one_step(model, series), var.one_step(model, calm)
        later = slice(LONG + 20, None)
        assert np.mean(coverage(changed, series)[later]) > 0.91
        errors = rmse((changed.mean - series)[later]), rmse((usual.mean - calm)[later])
        assert errors[0] < 1.15 * gain * errors[1]


def test_a_new_level_is_held_over_the_horizon_but_a_passing_ramp_is_not_extended():
    calm = simulated(2 * LONG)
    spread, after = calm.std(axis=0), np.arange(2 * LONG)[:, None] >= LONG
    p = var.forecast(fit_long(calm[:LONG]), calm + 5 * spread * after, 24)
    assert np.abs((p.mean[-1] - calm.mean(axis=0)) / spread - 5).max() < 1.5

    walk = np.random.default_rng(0).normal(size=(LONG, 3)).cumsum(axis=0)
    ramp = np.vstack([walk, walk[-1] + 3 * np.arange(1, 9)[:, None]])
    p = var.forecast(fit_long(walk), ramp, 24)
    assert (p.mean[-1] - ramp[-1] < 0.2 * 3 * 24).all()


def test_a_half_life_follows_a_link_that_changes_sign():
    series = np.random.default_rng(0).normal(size=(2 * LONG, 3))
    series[1:, 1] += np.where(np.arange(1, 2 * LONG) < 140, 2, -2) * series[:-1, 0]
    errors = []
    for half_life in (1e6, 25):
        model = fit_long(series[:LONG], half_life)
        later = series[LONG:].reshape(8, 32, 3)
        errors.append(rmse([(var.one_step(model, s).mean - s)[3:, 1] for s in later]))
    assert errors[1] < 1.3 < 1.7 < errors[0]


def test_a_trend_is_followed_and_constant_or_empty_columns_do_no_harm():
    trend = 3.0 * np.arange(45) + np.random.default_rng(0).normal(size=45)
    series = np.column_stack([trend, np.full(45, 7.0), np.full(45, np.nan)])
    p = var.forecast(fit_long(series[:40]), series[15:40], 5)
    np.testing.assert_allclose(p.mean[:, 0], trend[40:], atol=4)
    np.testing.assert_allclose(p.mean[:, 1], 7, atol=1e-4)
    assert coverage(p, series[40:])[:, 0].all()
    assert (np.asarray(p.std) > 0).all()


def test_identical_columns_get_identical_forecasts():
    series = simulated(100)[:, [0, 1, 0]]
    p = var.forecast(fit_long(series), series[-20:], 5)
    np.testing.assert_allclose(p.mean[:, 0], p.mean[:, 2], rtol=1e-3)


def test_two_rows_fit_with_a_warning():
    with pytest.warns(jaxts.StatusWarning, match="too few"):
        assert np.isfinite(fit_long(simulated(2)).weights).all()


def test_short_wide_gappy_eyes_beat_the_simple_rules():
    errors, covered = [], []
    for eye, years in zip(*(array[40:] for array in cohort()), strict=True):
        history, past = hidden(eye[:-1], 0.1), years[:-1]
        model = fit_fields([history], [past])
        p = var.forecast(model, history, 1, times=past, future_times=years[-1:])
        errors.append([p.mean[0], np.nanmean(history, axis=0), eye[-2]] - eye[-1])
        covered.append(coverage(p, eye[-1]))
    ours, *rivals = rmse(errors, axis=(0, 2))
    assert ours < min(rivals)
    assert 0.92 < np.mean(covered) < 0.98


def test_a_cohort_model_wins_on_new_eyes_and_covers_damaged_points():
    eyes, years = (array[30:] for array in cohort())
    predictions = [
        var.one_step(cohort_model(), e, times=t) for e, t in zip(eyes, years, strict=True)
    ]
    counts = np.cumsum(~np.isnan(eyes), axis=1)
    means = (np.nancumsum(eyes, axis=1) / np.maximum(counts, 1))[:, :-1]
    scored = counts[:, :-1] >= 2
    ours = np.array([p.mean for p in predictions])
    assert rmse((ours - eyes)[:, 1:][scored]) < 0.99 * rmse((means - eyes[:, 1:])[scored])
    covered = np.array([coverage(p, eye) for p, eye in zip(predictions, eyes, strict=True)])[:, 1:]
    assert 0.93 < covered[scored].mean() < 0.97
    assert covered[scored & (means < 50 + 22)].mean() > 0.88


@pytest.mark.filterwarnings("error")
def test_time_may_be_in_any_unit_and_a_longer_wait_widens_the_interval():
    eye, years = (array[0, -8:].astype(float) for array in cohort())
    seconds = 1.7e9 + np.round(years * 600)
    forecasts = []
    dates = pd.to_datetime(seconds, unit="s")
    zoned = dates.tz_localize("UTC").tz_convert("Asia/Tokyo")
    for times in (seconds - 1.7e9, seconds, dates, zoned, dates.to_period("s"), dates.astype(str)):
        model = fit_fields([eye[:7]], [times[:7]])
        forecasts.append(var.forecast(model, eye[:7], 1, times=times[:7], future_times=times[7]))
    for p in forecasts[1:]:
        np.testing.assert_allclose(p.interval(), forecasts[0].interval(), atol=1e-2)
    soon, late = (
        var.forecast(cohort_model(), eye, 1, times=years, future_times=years[-1:] + wait)
        for wait in (0.2, 5)
    )
    assert (late.std > soon.std).all()


def test_a_cohort_may_be_an_array_a_dictionary_or_groups():
    eyes, years = (array[:32] for array in cohort())
    table = pd.DataFrame(eyes.reshape(512, 20)).assign(year=years.ravel())
    groups = table.groupby(np.arange(512) // 16)
    expected = fit_fields(eyes, years)
    for given, times in [
        (eyes, years),
        (dict(enumerate(eyes)), dict(enumerate(years))),
        (groups[list(range(20))], groups["year"]),
    ]:
        model = var.fit_cohort(given, times=times, neighbours=NEIGHBOURS, power=1.0)
        np.testing.assert_array_equal(model.shared, expected.shared)


def test_a_power_of_zero_models_the_logarithm():
    eye, years = (array[0, -8:] for array in cohort())
    logs = (eye - 50) / 10 + 10
    plain = var.forecast(fit_fields([logs], [years]), logs, 2, times=years)
    warped = var.forecast(fit_fields([np.exp(logs)], [years], 0), np.exp(logs), 2, times=years)
    np.testing.assert_allclose(np.log(warped.interval()), plain.interval(), atol=1e-3)
    np.testing.assert_allclose(warped.cdf(warped.quantile(0.3)), 0.3, atol=1e-3)
    assert (warped.mean > warped.quantile(0.5)).all()
    assert not warped.cdf(-1).any()


def test_simulated_paths_have_the_forecasts_moments():
    series = simulated(LONG)
    model, history = fit_long(series), series[-20:].copy()
    history[-1, :2] = np.nan
    simulate = jax.vmap(lambda key: var.simulate(key, model, 3, history=history).values)
    paths = np.asarray(simulate(jax.random.split(jax.random.key(0), 4000)))
    p = var.forecast(model, history, 3)
    np.testing.assert_allclose((paths.mean(axis=0) - p.mean) / p.std, 0, atol=0.08)
    np.testing.assert_allclose(paths.std(axis=0), p.std, rtol=0.06)


def test_neighbours_are_the_nearest_points_on_the_same_side():
    np.testing.assert_allclose(NEIGHBOURS.sum(axis=1), 1)
    assert not NEIGHBOURS[np.outer(GRID[:, 1], GRID[:, 1]) < 0].any()
    assert not np.diag(NEIGHBOURS).any()
    assert (np.hypot(*(GRID - GRID[NEIGHBOURS.argmax(axis=1)]).T) <= 6 * np.sqrt(2)).all()


ROWS = np.ones((4, 20))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: var.fit(ROWS, times=[0, 1, 1, 2]), "`times` must increase.* row 2"),
        (lambda: var.fit(ROWS, times=[0, 1, np.nan, 2]), "`times` is missing in row 2"),
        (lambda: var.fit(ROWS, times=[0, 1]), "`times` must have one entry per row"),
        (lambda: var.fit(ROWS, times=["2020-01", "2020-02", "soon", None]), "`times` has 'soon'"),
        (lambda: var.fit(pd.DataFrame(ROWS), times=pd.Series(range(4))[::-1]), "different indexes"),
        (lambda: var.fit(ROWS, neighbours=GRID), "`var.neighbourhood`"),
        (lambda: var.fit(ROWS, neighbours=-NEIGHBOURS), "`neighbours`"),
        (lambda: var.fit(ROWS, power=3), "`power`"),
        (lambda: var.fit(ROWS - 1, power=0), "positive `series`"),
        (lambda: var.fit(ROWS, max_order=100), "`max_order` must be at most"),
        (lambda: var.fit_cohort(ROWS), "`cohort`"),
        (lambda: var.fit_cohort([ROWS, ROWS[:, :3]]), "same variables"),
        (lambda: var.forecast(cohort_model(), ROWS, 1), "needs the history's `times`"),
        (lambda: var.forecast(cohort_model(), ROWS, 1, times=range(4), future_times=[3]), "future"),
        (lambda: var.forecast(cohort_model(), -ROWS, 1, times=range(4)), "positive values"),
        (lambda: var.impulse_response(cohort_model(), 3), "fit_least_squares"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_a_sentinel_counts_as_a_gap_however_much_of_a_history_it_fills():
    clean = np.random.default_rng(0).normal(size=(LONG, 3))
    clean[[40, -4, -2, -1], 1] = np.nan
    marked = np.nan_to_num(clean, nan=-9999)

    def predictions(series):
        model, history = fit_long(series), series[-6:]
        return [
            p.interval() for p in (var.forecast(model, history, 2), var.one_step(model, history))
        ]

    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        found = predictions(marked)
    jax.tree.map(np.testing.assert_array_equal, found, predictions(clean))


def test_a_model_that_met_a_wild_value_skips_another():
    series = np.random.default_rng(0).normal(size=(LONG, 3))
    series[[40, -1], 1] = -9999, np.nan
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        model = fit_long(series)
        spiked, gappy = (
            var.forecast(model, h[-30:], 2) for h in (np.nan_to_num(series, nan=1e4), series)
        )
    np.testing.assert_array_equal(spiked.interval(), gappy.interval())
