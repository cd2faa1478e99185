import jax
import numpy as np
import pandas as pd
import pytest
from statsmodels.tsa.api import VAR

import jaxts
from jaxts import var
from tests.var.support import COEFFICIENTS, NOISE, hidden, simulated

SERIES = simulated(120)
SPREAD = SERIES.std(axis=0)
PEER = VAR(SERIES).fit(2)


def last(rows):
    """A shorter series in the same shape, so that it compiles nothing."""
    return np.where(np.arange(120)[:, None] < 120 - rows, np.nan, SERIES)


def fit(series, order=2, **options):
    return var.fit_least_squares(series, order, max_order=4, **options)


def assert_coefficients(model, expected, atol=1e-4):
    per_unit = SPREAD[None] / SPREAD[:, None]
    found = np.asarray(model.coefficients)
    np.testing.assert_allclose(found[: len(expected)] * per_unit, expected * per_unit, atol=atol)
    assert not found[len(expected) :].any()


def dense_fit(series, weight=1.0):
    table = np.column_stack([np.ones(len(series) - 2), series[1:-1], series[:-2], series[2:]])
    table = (table * np.sqrt(weight))[~np.isnan(table).any(axis=1)]
    return np.linalg.lstsq(table[:, :7], table[:, 7:])[0][1:].reshape(2, 3, 3).swapaxes(1, 2)


def test_least_squares_and_its_forecasts_equal_statsmodels():
    model = fit(SERIES)
    assert_coefficients(model, PEER.coefs)
    np.testing.assert_allclose(model.intercept, PEER.intercept, rtol=1e-3)
    np.testing.assert_allclose(model.covariance, PEER.sigma_u, rtol=1e-3)
    p = var.forecast(model, SERIES[-2:], 6)
    expected = np.array(PEER.forecast_interval(SERIES[-2:], 6))
    np.testing.assert_allclose([p.mean, *p.interval()] / SPREAD, expected / SPREAD, atol=1e-4)


def test_order_selection_equals_statsmodels():
    ours, theirs = var.select_order(SERIES, 4), VAR(SERIES).select_order(4)
    for name in ("aic", "bic", "hqic"):
        np.testing.assert_allclose(getattr(ours, name), theirs.ics[name], atol=1e-4)
        assert ours.best(name) == getattr(theirs, name)
    assert_coefficients(fit(SERIES, None, criterion="bic"), VAR(SERIES).fit(4, ic="bic").coefs)


def test_a_degenerate_order_never_wins():
    assert np.isinf(var.select_order(last(14), 4).aic).tolist() == [False] * 3 + [True] * 2
    for column in (SERIES[:, 0], np.ones(120)):
        repeated = np.column_stack([SERIES[:, :2], column])
        expected = VAR(SERIES[:, :2]).select_order(4).bic
        assert var.select_order(repeated, 4).best("bic") == expected


def test_only_windows_with_a_gap_or_a_join_are_lost():
    gappy = hidden(SERIES, 0.04)
    assert_coefficients(fit(gappy), dense_fit(gappy))
    apart = np.insert(SERIES, 50, np.nan, axis=0)
    assert_coefficients(fit(SERIES, sequence_id=np.arange(120) < 50), dense_fit(apart))


def test_a_half_life_is_weighted_least_squares():
    weight = 0.5 ** (np.arange(118)[::-1, None] / 30)
    assert_coefficients(fit(SERIES, half_life=30), dense_fit(SERIES, weight))


@pytest.mark.parametrize("series", [hidden(SERIES, 0.5), last(6)], ids=["gappy", "short"])
def test_starved_fits_warn_and_keep_wide_intervals(series):
    with pytest.warns(jaxts.StatusWarning, match="var.fit"):
        model = fit(series)
    assert (np.sqrt(np.diag(model.covariance)) > 0.3 * SPREAD).all()


def test_a_constant_column_is_unlinked_and_an_empty_one_is_wide():
    series = np.column_stack([SERIES[:, 0], np.full(120, 7.0), np.full(120, np.nan)])
    model = fit(series)
    p = var.forecast(model, series[-20:], 2)
    assert np.count_nonzero(model.coefficients) == 2
    np.testing.assert_array_equal(p.mean[:, 1], 7)
    assert (np.asarray(p.std) > [0.5, 0, 0.5]).all()


def test_gaps_in_a_history_are_marginalised_as_in_the_dense_gaussian():
    history = SERIES[:10].copy()
    history[[4, 7, 9, 9], [0, 1, 0, 2]] = history[8] = np.nan
    cells = np.vstack([history[2:], np.full((3, 3), np.nan)]).ravel()
    responses = PEER.ma_rep(11)
    root = np.block([[responses[max(i - j, 0)] * (i >= j) for j in range(11)] for i in range(11)])
    mean, joint = (
        PEER.forecast(history[:2], 11).ravel(),
        root @ np.kron(np.eye(11), PEER.sigma_u) @ root.T,
    )
    seen = ~np.isnan(cells)
    gain = np.linalg.solve(joint[seen][:, seen], joint[seen]).T
    mean, variance = mean + gain @ (cells - mean)[seen], np.diag(joint - gain @ joint[seen])
    p = var.forecast(fit(SERIES), history, 3)
    np.testing.assert_allclose(p.mean / SPREAD, mean[-9:].reshape(3, 3) / SPREAD, atol=1e-3)
    np.testing.assert_allclose(p.std, np.sqrt(variance[-9:]).reshape(3, 3), rtol=1e-3)


def test_rows_before_the_last_full_lags_change_nothing_and_compile_nothing():
    model, history = fit(SERIES), hidden(SERIES, 0.1)
    history[-7:], history[-2, 1] = SERIES[-7:], np.nan
    filtered = var.one_step(model, np.vstack([history[-20:], np.full((3, 3), np.nan)]))
    var.forecast(model, history[-7:], 3)
    with jax.no_tracing(True):
        p = var.forecast(model, np.tile(history, (10, 1)), 3)
    np.testing.assert_allclose([p.mean, p.std], [filtered.mean[-3:], filtered.std[-3:]], rtol=1e-5)


def test_stacking_pads_in_front_and_matches_columns_by_name():
    frame = pd.DataFrame(SERIES[:3], columns=list("abc"))
    stacked = var.stack([frame, frame[list("cab")][1:]])
    np.testing.assert_array_equal(stacked, [SERIES[:3], [[np.nan] * 3, *SERIES[1:3]]])


def test_impulse_responses_and_stability_equal_statsmodels():
    model, responses = fit(SERIES), PEER.irf(6)
    for orthogonal, expected in ((False, responses.irfs), (True, responses.orth_irfs)):
        found = var.impulse_response(model, 6, orthogonal=orthogonal)
        np.testing.assert_allclose(found, expected, rtol=5e-3, atol=1e-5)
    assert var.spectral_radius(model) == pytest.approx(1 / np.abs(PEER.roots).min(), rel=1e-4)
    assert var.is_stable(model)


@pytest.mark.parametrize(
    ("lags", "radius"), [((1, 0), 1), ((0, 0), 0), ((0, -1.21), 1.1), ((1, -0.25), 0.5)]
)
def test_the_radius_of_unit_zero_complex_and_repeated_roots(lags, radius):
    model = var.from_coefficients(np.multiply.outer(lags, np.eye(3)))
    assert var.spectral_radius(model) == pytest.approx(radius, abs=1e-3)
    assert var.is_stable(model) == (radius < 1)


def test_a_failed_model_is_not_stable():
    failed = jax.tree.map(
        lambda leaf: leaf * np.nan if leaf.ndim else leaf, jax.device_get(fit(SERIES))
    )
    assert np.isnan(var.spectral_radius(failed)) and not var.is_stable(failed)


def test_a_simulation_gives_back_its_model():
    model = var.from_coefficients(COEFFICIENTS, [1, 2, 3], NOISE)
    fitted = VAR(np.asarray(var.simulate(jax.random.key(0), model, 20000).values, float)).fit(2)
    np.testing.assert_allclose(fitted.coefs, COEFFICIENTS, atol=0.04)
    np.testing.assert_allclose(fitted.sigma_u, NOISE, atol=0.04)
    np.testing.assert_allclose(fitted.intercept, [1, 2, 3], atol=0.2)


def test_a_path_is_the_start_of_a_longer_one_and_ignores_an_overflow_after_its_end():
    model, key = var.from_coefficients([[[100.0]]]), jax.random.key(0)
    longer = np.asarray(var.simulate(key, model, 9).values)
    with jax.no_tracing(True):
        np.testing.assert_array_equal(var.simulate(key, model, 5).values, longer[:5])
    with pytest.raises(jaxts.StatusError, match="unstable"):
        var.simulate(key, model, 30)


def test_whittle_equals_the_dense_solve_and_minimises_aic():
    centred = SERIES - SERIES.mean(axis=0)
    moment = {h: centred[h:].T @ centred[: 120 - h] / 120 for h in range(5)}
    moment |= {-h: moment[h].T for h in range(1, 5)}
    fits, aic = {}, {0: 120 * np.linalg.slogdet(moment[0])[1]}
    for order in range(1, 5):
        toeplitz = np.block([[moment[j - i] for j in range(order)] for i in range(order)])
        right = np.hstack([moment[h + 1] for h in range(order)])
        solution = np.linalg.solve(toeplitz, right.T).T
        fits[order] = solution.reshape(3, order, 3).swapaxes(0, 1)
        aic[order] = 120 * np.linalg.slogdet(moment[0] - solution @ right.T)[1] + 18 * order
        assert_coefficients(var.fit_yule_walker(SERIES, order, max_order=4), fits[order])
    assert_coefficients(var.fit_yule_walker(SERIES), fits[min(aic, key=aic.get)])


def test_yule_walker_names_the_length_it_needs():
    assert var.fit_yule_walker(last(12), 3, max_order=4).status == jaxts.Status.OK
    for rows, order, needed in ((11, 3, 12), (5, None, 6)):
        with pytest.raises(jaxts.StatusError, match=f"at least {needed} rows"):
            var.fit_yule_walker(last(rows), order, max_order=4)


def test_the_noise_models_are_the_mean_and_the_last_value():
    mean = var.fit_noise(SERIES)
    np.testing.assert_allclose(mean.intercept, SERIES.mean(axis=0), rtol=1e-4)
    np.testing.assert_allclose(mean.covariance, np.cov(SERIES.T), rtol=1e-3)
    p = var.forecast(var.fit_noise(SERIES, differenced=True), SERIES[-1:], 4)
    np.testing.assert_allclose(p.mean, [SERIES[-1]] * 4, rtol=1e-4)
    steps = np.mean(np.diff(SERIES, axis=0) ** 2, axis=0)
    np.testing.assert_allclose(p.std**2, np.outer([1, 2, 3, 4], steps), rtol=1e-3)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: fit(SERIES, 5), "`order` must be at most 4"),
        (lambda: fit(SERIES, criterion="fpe"), "`criterion`"),
        (lambda: fit(SERIES[:, :0]), "at least 1"),
        (lambda: var.forecast(fit(SERIES), SERIES[:, :2], 1), r"`history`.*\(rows, 3\)"),
        (lambda: var.forecast(fit(SERIES), SERIES, 0), "`horizon`"),
        (lambda: var.forecast(fit(SERIES), SERIES, 1, times=range(120)), "`times`"),
        (lambda: var.forecast(SERIES, SERIES, 1), "`model`"),
        (lambda: var.from_coefficients(COEFFICIENTS[0]), "`coefficients`"),
        (lambda: var.from_coefficients(COEFFICIENTS, covariance=-NOISE), "`covariance`"),
        (lambda: var.stack([SERIES, SERIES[:, :2]]), "same columns"),
    ],
)
def test_bad_arguments_are_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
