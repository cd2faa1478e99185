import dataclasses
import re
import warnings

import jax
import numpy as np
import pytest
from scipy import stats

import jaxts
from benchmarks._dbn_exact import exact_posterior
from jaxts import dbn
from tests.dbn.support import KEY, LAG, ROWS

FOLLOWS = [[[0.9, 0.1], [0.6, 0.4]], [[0.3, 0.7], [0.05, 0.95]]]
DEPTH = 40
SWITCH = {(1, lag): int(lag < 12) for lag in range(0, 24, 2)}


def pair(switching, follows=FOLLOWS):
    """A feed that seldom switches, and a level that follows it after four steps."""
    sticky = [[1 - switching, switching], [2 * switching, 1 - 2 * switching]]
    level = [("feed", 4), ("level", 1)], follows
    return dbn.from_tables({"feed": ([("feed", 1)], sticky), "level": level})


def explain(model, states, **options):
    return dbn.explain(KEY, model, states=states, depth=DEPTH, **options)


@pytest.mark.parametrize(
    ("switching", "states"),
    [
        (0.2, {(1, 0): 1, (0, 30): 0}),
        (0.002, {(1, 0): 1, (0, 30): 0}),
        (0.04, SWITCH),
        pytest.param(0.005, SWITCH, marks=pytest.mark.exhaustive),
    ],
    ids=["quick", "slow", "a switch", "a rare switch"],
)
def test_probabilities_match_enumeration(switching, states):
    model = pair(switching)
    why = explain(model, states)
    errors = np.abs(why.posterior - exact_posterior(model, states, DEPTH))
    assert errors.max() < 0.02
    assert np.all(errors <= 5 * np.asarray(why.standard_error) + 2e-3)
    np.testing.assert_allclose(why.prior, exact_posterior(model, {}, DEPTH), atol=0.02)
    assert why.effective_samples >= 15_000


@pytest.mark.exhaustive
def test_a_batch_of_evidence_equals_plain_calls():
    model = pair(0.2)

    def posterior(state):
        why = explain(model, {("level", 0): state, ("feed", 30): 0})
        return why.posterior, why.status

    batch, statuses = jax.jit(jax.vmap(posterior))(np.array([0, 1, np.nan, 2]))
    np.testing.assert_allclose(batch[:3], [posterior(s)[0] for s in (0, 1, None)], atol=1e-5)
    assert statuses.tolist() == [0, 0, 0, jaxts.Status.BAD_SETTING]
    assert np.isnan(batch[3]).all()


def test_a_gap_among_the_states_says_nothing():
    why = explain(pair(0.2), {(1, 0): 1, (0, 30): None})
    np.testing.assert_allclose(
        why.posterior, exact_posterior(pair(0.2), {(1, 0): 1}, DEPTH), atol=0.02
    )


def test_causes_are_ranked_and_printed_in_engineering_units(binned, tmp_path):
    why = dbn.explain(KEY, binned, values={("level", 0): 99.5})
    heat, feed = why.causes()
    assert (heat.variable, heat.lag, heat.state) == ("heat", 2, 2)
    assert feed.path == (("feed", 7), ("heat", 2), ("level", 0))
    assert feed.probability == why.curve("feed", 2).probability[7] > feed.prior + 0.2
    assert "level" in [cause.variable for cause in why.causes(own_past=True)]
    number = r"[\d.]+"
    assert re.fullmatch(
        rf"t-7: feed in state 2, probability {number} \(prior 0.3\d; standard error 0.00\d; "
        rf"{number} and above; via heat at t-2\)",
        str(feed),
    )
    assert re.search(r"t-0: level in state 0 \(below 99.9\d*\), reading 99.5\n", str(why))
    jaxts.save(tmp_path / "file", why)
    assert str(jaxts.load(tmp_path / "file")) == str(why)


def test_an_unrelated_variable_has_no_causes(binned):
    why = dbn.explain(KEY, binned, values={("flow", 0): 103.0})
    assert why.causes() == []
    assert "No other variable" in str(why)


def test_rare_evidence_warns_and_impossible_evidence_raises():
    copies = pair(0.2, [[[1, 0], [1, 0]], [[0, 1], [0, 1]]])
    with pytest.raises(jaxts.StatusError, match="impossible"):
        explain(copies, {("level", 0): 1, ("feed", 4): 0})
    with pytest.warns(jaxts.StatusWarning, match="max_samples"):
        explain(copies, {("level", 0): 1, ("feed", 5): 0}, max_samples=1)


@pytest.mark.exhaustive
def test_a_variable_that_never_switches_warns():
    with pytest.warns(jaxts.StatusWarning, match="hardly ever changes"):
        explain(pair(0), {("level", 0): 1, ("feed", 30): 0}, effective_samples=100)


@pytest.mark.parametrize(
    ("evidence", "message"),
    [
        ({}, "nothing to explain"),
        ({"states": {("hat", 0): 1}}, "Unknown variable 'hat'. The variables are 'feed'"),
        ({"states": {("heat", 0): 3}}, "heat has no state 3. Its states are 0, 1, 2"),
        ({"states": {("heat", -1): 0}}, "`lag`"),
        ({"states": {"heat": 0}}, r"\(variable, lag\)"),
        ({"values": {("heat", 0): np.nan}}, "nothing to explain"),
        ({"values": {("heat", 0): np.inf}}, "`values` has inf"),
        ({"values": {("heat", 0): 1.0}, "states": {(1, 0): 0}}, "twice"),
        ({"states": {("heat", 9): 0}, "depth": 8}, "`depth`"),
        ({"states": {("heat", 10**7): 0}}, "limit"),
    ],
)
def test_bad_evidence_is_named(binned, evidence, message):
    with pytest.raises(ValueError, match=message):
        dbn.explain(KEY, binned, **evidence)


@pytest.fixture(scope="module")
def chain():
    """feed is an AR(1) of variance 1, and level is feed 4 steps ago plus noise of variance 1."""
    weights = {("feed", "feed", 1): 0.8, ("feed", "level", 4): 1.0}
    return dbn.from_coefficients(weights, {"feed": 0.6, "level": 1.0})


COVARIANCE = 0.8 ** np.abs(np.arange(9) - 4)


def test_continuous_values_are_conditioned_on_exactly(chain):
    why = dbn.explain(KEY, chain, values={("level", 0): 2.0, ("feed", 0): np.nan})
    mean, std = COVARIANCE, np.sqrt(1 - COVARIANCE**2 / 2)
    np.testing.assert_allclose(why.mean[:, 0], mean, atol=1e-4)
    np.testing.assert_allclose(why.std[:, 0], std, atol=1e-4)
    above = stats.norm(mean, std).sf(stats.norm.ppf(2 / 3))
    np.testing.assert_allclose(why.curve("feed", 2).probability, above, atol=1e-3)


def test_a_certain_cause_is_still_dated(chain):
    why = dbn.explain(KEY, chain, values={("level", 0): 40.0, ("feed", 0): None})
    assert np.all(why.curve("feed", 2).probability == 1)
    assert [(cause.variable, cause.lag, cause.state) for cause in why.causes()] == [("feed", 4, 2)]


def test_continuous_states_are_integrated_over(chain):
    why = dbn.explain(KEY, chain, states={("level", 0): 2})
    level = stats.truncnorm(stats.norm.ppf(2 / 3), np.inf, scale=np.sqrt(2))
    np.testing.assert_allclose(why.mean[:, 0], COVARIANCE / 2 * level.mean(), atol=0.02)


def test_unstable_coefficients_are_refused():
    with pytest.raises(ValueError, match="unstable"):
        dbn.from_coefficients(
            {("feed", "feed", 1): 1, ("feed", "level", 4): 1}, {"feed": 1, "level": 1}
        )


def test_a_sentinel_from_training_is_no_evidence(gaussian):
    discretiser = dataclasses.replace(gaussian.discretiser, sentinels=np.full((2, 4), -9999, "f"))
    model = dataclasses.replace(gaussian, discretiser=discretiser)
    with pytest.raises(ValueError, match="nothing to explain"):
        dbn.explain(KEY, model, values={("level", 0): -9999})


def test_a_cause_at_the_oldest_lag_comes_with_a_caution(gaussian):
    why = jax.device_get(dbn.explain(KEY, gaussian, values={("level", 0): 99.5}))
    assert "further back" not in str(why)
    # The feed acts after 5 + 2 steps.
    cut = jax.tree.map(lambda leaf: leaf[:8] if np.shape(leaf)[:1] == (13,) else leaf, why)
    assert "A cause at t-7 may lie further back" in str(cut)


def test_an_unstable_fit_is_damped_to_the_spread_of_its_data(frame, gaussian):
    unstable = dataclasses.replace(gaussian, weights=gaussian.weights.at[0, 0].set(1.05))
    why = dbn.explain(KEY, unstable, values={("heat", 0): 130.0})
    assert [(cause.variable, cause.lag) for cause in why.causes()] == [("feed", 5)]
    np.testing.assert_allclose(why.prior, 1 / 3, atol=0.1)
    values = np.asarray(dbn.simulate(KEY, unstable, ROWS).values)
    np.testing.assert_allclose(values.std(axis=0), frame.std(), rtol=0.3)


def test_a_loop_does_not_make_a_variable_its_own_cause(frame):
    links = [("feed", "feed", 1), ("feed", "heat", 5), ("heat", "feed", 1)]
    model = dbn.fit_parameters(frame, links, continuous=True, max_lag=LAG, max_parents=3)
    why = dbn.explain(KEY, model, values={("feed", 0): 104.0})
    assert [cause.variable for cause in why.causes()] == ["heat"]


def test_a_clean_cycle_keeps_its_swing(frame):
    phase = 0.5 * np.arange(ROWS)
    clean = frame.assign(feed=np.sin(phase), heat=np.sin(phase - 2.5))
    links = [("feed", "feed", 1), ("feed", "feed", 2), ("feed", "heat", 5)]
    model = dbn.fit_parameters(clean, links, continuous=True, max_lag=LAG, max_parents=3)
    with warnings.catch_warnings(action="ignore", category=jaxts.StatusWarning):
        why = dbn.explain(KEY, model, values={("heat", 0): 0.9})
    # A sine's lower third ends at -0.5, and its deviation is the root of 0.5.
    np.testing.assert_allclose(why.prior[0, :2, 0], stats.norm.cdf(-np.sqrt(0.5)), atol=0.02)
    assert why.mean[5, 0] == pytest.approx(0.9, abs=0.01)
