"""Tables and weights, and what follows from them: likelihoods, simulations and forecasts."""

import dataclasses
from collections import Counter

import jax
import numpy as np
import pytest
from scipy import stats

import jaxts
from benchmarks._dbn_exact import exact_posterior
from jaxts import dbn
from jaxts.dbn._steady import stabilised
from tests.dbn.support import KEY, LAG, NAMES, ROWS, SHAPE, family_rows


def test_a_table_holds_the_smoothed_counts_of_its_whole_rows(states):
    gappy = np.where(np.random.default_rng(0).random(states.shape) < 0.1, -1, states)
    model = dbn.fit_parameters(gappy, [(2, 1, 4), (0, 1, 1)], smoothing=0.5, max_parents=3, **SHAPE)
    expected = np.full((3, 3, 3), 0.5)
    for (given, own), count in Counter(family_rows(gappy, 1, [(0, 1), (2, 4)], 4)).items():
        expected[*given, own] += count
    assert model.links() == [(0, 1, 1), (2, 1, 4)]
    np.testing.assert_allclose(model.table(1), expected / expected.sum(-1, keepdims=True), 1e-6)


def test_a_state_unseen_in_training_stays_possible(states):
    model = dbn.fit(np.minimum(states, 1), **SHAPE)
    assert np.isfinite(dbn.log_likelihood(model, states).total)


def test_the_likelihood_looks_each_value_up_in_its_table(states, learnt):
    gappy = states.copy()
    gappy[100, 0] = -1
    result = dbn.log_likelihood(learnt, gappy)
    for child, terms in enumerate(np.asarray(result.terms).T):
        parents = [(parent, lag) for parent, c, lag in learnt.links() if c == child]
        rows = family_rows(gappy, child, parents, max(lag for _, lag in parents))
        table = learnt.table(child)
        expected = [np.log(table[*given, own]) for given, own in rows]
        np.testing.assert_allclose(terms[~np.isnan(terms)], expected, atol=1e-5)
    assert result.total == pytest.approx(np.nansum(result.terms), rel=1e-5)


def test_weights_and_densities_are_those_of_least_squares(frame, gaussian):
    design = np.column_stack([frame["heat"][:-2], frame["level"][1:-1], np.ones(ROWS - 2)])
    solution, (squares,), *_ = np.linalg.lstsq(design, frame["level"][2:])
    found = gaussian.coefficients()
    slopes = found["heat", "level", 2], found["level", "level", 1]
    np.testing.assert_allclose(slopes, solution[:2], rtol=1e-3)
    density = stats.norm(design @ solution, np.sqrt(squares / (ROWS - 5))).logpdf
    terms = np.asarray(dbn.log_likelihood(gaussian, frame).terms)[2:, 2]
    np.testing.assert_allclose(terms, density(frame["level"][2:]), atol=3e-3)


def test_a_simulation_follows_the_tables(planted, states):
    chi_square = freedom = 0
    for child in planted.names:
        parents = [(parent, lag) for parent, c, lag in planted.links() if c == child]
        counts = np.zeros((3,) * 4)
        for given, own in family_rows(states, child, parents):
            counts[*given, own] += 1
        expected = counts.sum(-1, keepdims=True) * planted.table(child)
        large = expected > 5
        chi_square += np.sum((counts - expected)[large] ** 2 / expected[large])
        freedom += large.sum()
    assert stats.chi2(freedom).sf(chi_square) > 0.01


def test_a_discrete_forecast_marginalises_the_gaps_of_its_history():
    follows = [[[0.9, 0.1], [0.4, 0.6]], [[0.5, 0.5], [0.05, 0.95]]]
    sticky = [[0.9, 0.1], [0.2, 0.8]]
    model = dbn.from_tables({0: ([(0, 1)], sticky), 1: ([(0, 2), (1, 1)], follows)})
    history, horizon = np.array([[0, 0], [-1, 1], [-1, 1], [-1, 1], [-1, -1]]), 4
    known = {(v, 4 + horizon - t): s for (t, v), s in np.ndenumerate(history) if s >= 0}
    expected = exact_posterior(model, known, 4 + horizon)[:horizon][::-1]
    prediction = dbn.forecast(model, history, horizon)
    np.testing.assert_allclose(prediction.probabilities, expected, atol=0.03)
    np.testing.assert_allclose(prediction.mean, prediction.probabilities[..., 1], atol=1e-6)


def test_a_continuous_forecast_conditions_the_joint_gaussian(frame, gaussian):
    history, horizon = frame[:30].copy(), 8
    history.loc[22:27, "feed"] = history.loc[29, "heat"] = np.nan
    steps, scaling = len(history) + horizon, gaussian.scaling
    # Rows before LAG stand alone, and the others are (I - A) x = bias + noise.
    system = np.eye(4 * steps).reshape(steps, 4, steps, 4)
    for (child, slot), parent in np.ndenumerate(gaussian.parents):
        for t in range(LAG, steps) if parent >= 0 else ():
            lag = np.asarray(gaussian.lags)[child, slot]
            system[t, child, t - lag, parent] -= np.asarray(gaussian.weights)[child, slot]
    inverse = np.linalg.inv(system.reshape(4 * steps, -1))
    mean, root = inverse @ np.tile(gaussian.bias, steps), inverse * np.tile(gaussian.noise, steps)
    covariance = root @ root.T
    cells = ((history - np.asarray(scaling.offset)) / np.asarray(scaling.scale)).to_numpy().ravel()
    seen = np.flatnonzero(~np.isnan(cells))
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    mean = (mean + gain @ (cells[seen] - mean[seen])).reshape(steps, 4)[-horizon:]
    variance = np.diag(covariance - gain @ covariance[seen]).reshape(steps, 4)[-horizon:]

    prediction = dbn.forecast(gaussian, history, horizon)
    np.testing.assert_allclose(scaling.standardise(prediction.mean), mean, atol=1e-3)
    np.testing.assert_allclose(np.asarray(prediction.std) / scaling.scale, variance**0.5, 1e-3)


def test_a_binned_forecast_is_in_the_datas_units(frame, binned):
    lower, upper = dbn.forecast(binned, frame, 40).interval(0.8)
    inside = ((frame > np.asarray(lower)[-1]) & (frame < np.asarray(upper)[-1])).mean()
    np.testing.assert_allclose(inside, 0.8, atol=0.04)


def test_tables_warn_of_a_history_far_outside_their_range(frame, binned):
    with pytest.warns(jaxts.StatusWarning, match="only values that they have seen"):
        dbn.forecast(binned, frame.assign(level=110.0), 40)


def test_new_data_must_have_the_training_columns(frame, binned):
    with pytest.raises(ValueError, match=r"absent: \['flow'\]"):
        dbn.forecast(binned, frame[NAMES[:3]], 3)
    with pytest.raises(ValueError, match="must have 4 columns"):
        dbn.log_likelihood(binned, np.zeros((9, 3)))
    with pytest.raises(ValueError, match="`model` must be a network"):
        dbn.forecast(frame, binned, 3)


def test_an_unstable_loop_levels_off_from_the_latest_value(frame, gaussian):
    unstable = dataclasses.replace(gaussian, weights=gaussian.weights.at[0, 0].set(1.05))
    history = frame[:30].assign(feed=100.1)
    scaling, bias = gaussian.scaling, float(gaussian.bias[0])
    latest = float((100.1 - scaling.offset[0]) / scaling.scale[0])
    # The first rise is the model's own, and each later one is 1.05 times smaller.
    expected = latest + (bias + 0.05 * latest) * np.cumsum(1.05 ** -np.arange(8.0))
    prediction = dbn.forecast(unstable, history, 8)
    np.testing.assert_allclose(scaling.standardise(prediction.mean)[:, 0], expected, atol=1e-4)
    spread = gaussian.noise[0] * np.sqrt(np.cumsum(1.05 ** (-2 * np.arange(8.0))))
    np.testing.assert_allclose(prediction.std[:, 0] / scaling.scale[0], spread, rtol=1e-3)


def test_only_a_loop_that_grows_is_damped(gaussian):
    # Variables 0 and 1 drive each other and grow. Variable 2 has large weights, but is stable.
    parents = np.array([[1, -1, -1], [0, 1, -1], [2, 2, 0], [-1, -1, -1]], np.int32)
    lags = np.array([[2, 0, 0], [3, 1, 0], [1, 2, 1], [0, 0, 0]], np.int32)
    weights = np.array([[1, 0, 0], [-0.9, 0.5, 0], [1.6, -0.7, 3], [0, 0, 0]], np.float32)
    model = dataclasses.replace(gaussian, parents=parents, lags=lags, weights=weights)
    radius = np.abs(np.roots([1, -0.5, 0, 0, 0, 0.9])).max()
    expected = np.concatenate([weights[:2] * radius ** (-2.0 * lags[:2]), weights[2:]])
    assert radius > 1.05
    np.testing.assert_allclose(jax.jit(stabilised)(model, np.zeros(4)).weights, expected, rtol=5e-3)


def test_a_longer_simulation_extends_a_shorter_one(planted, states):
    with jax.no_tracing(True):
        shorter = dbn.simulate(KEY, planted, ROWS - 100)
    np.testing.assert_array_equal(shorter.states, states[:-100])


@pytest.mark.parametrize(
    ("families", "message"),
    [
        ({"a": ([], [0.5, 0.6])}, "add up to 1"),
        ({"a": ([("a", 1)], [0.5, 0.5])}, "must have shape"),
        ({"a": ([("b", 1)], np.eye(2))}, "Unknown variable 'b'"),
        ({"a": ([("a", 0)], np.eye(2))}, "`lag`"),
    ],
)
def test_bad_tables_are_refused(families, message):
    with pytest.raises(ValueError, match=message):
        dbn.from_tables(families)


def test_simulated_values_lie_in_their_states(binned):
    path = dbn.simulate(KEY, binned, ROWS)
    np.testing.assert_array_equal(binned.discretiser.states(path.values), path.states)


def test_a_switch_between_minus_one_and_one_has_two_states():
    assert dbn.fit_discretiser(np.tile([-1, 1], 20)).columns.labels == ((-1, 1),)


def test_a_sentinel_in_a_history_is_a_gap(frame, gaussian):
    history = frame[:50].copy()
    history.loc[49, "feed"] = np.nan
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        ahead = dbn.forecast(gaussian, history.fillna(-9999), 8)
    np.testing.assert_array_equal(ahead.mean, dbn.forecast(gaussian, history, 8).mean)


def test_a_column_with_no_values_is_not_forecast_as_a_certain_zero(frame):
    dead = frame.assign(feed=np.nan)
    ahead = dbn.forecast(dbn.fit(dead, max_lag=LAG, continuous=True), dead, 8)
    lower, upper = np.asarray(ahead.interval(0.95))[..., list(frame).index("feed")]
    assert lower.max() < frame["feed"].min() and frame["feed"].max() < upper.min()


def test_sentinels_are_gaps_with_a_shared_discretiser_too(frame, gaussian):
    spoilt = frame.copy()
    spoilt.loc[40::90, "feed"] = -9999
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        model = dbn.fit(spoilt, max_lag=LAG, continuous=True, discretiser=gaussian.discretiser)
    assert model.coefficients() == pytest.approx(gaussian.coefficients(), rel=0.03)
    shared = {"max_lag": LAG, "discretiser": gaussian.discretiser}
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        tables = dbn.fit(spoilt, **shared).tables
    np.testing.assert_array_equal(tables, dbn.fit(spoilt.replace(-9999, np.nan), **shared).tables)
