import itertools

import jax
import numpy as np
import pytest
from scipy.interpolate import make_lsq_spline

import jaxts
from jaxts import trends
from jaxts.trends import _projection
from jaxts.trends._alphabet import LETTERS, sequences_of
from tests.trends.oracle import SIGNS, Oracle, sse_error, worst_breach
from tests.trends.support import HOURS, ROWS, penicillin, s_curve, wave

KNOTS = 8
PAIRS = [sequence for sequence in sequences_of(LETTERS, 2) if len(sequence) == 2]


@pytest.fixture(params=[(False, 1e-3), (True, 1e-6)], ids=["float32", "float64"])
def tolerance(request):
    with jax.enable_x64(request.param[0]):
        yield request.param[1]


def test_the_alphabet_has_the_published_signs():
    assert {letter: primitive[:2] for letter, primitive in trends.PRIMITIVES.items()} == SIGNS


@pytest.mark.parametrize("letter", LETTERS)
def test_every_primitive_equals_cvxpy_in_any_units(letter, tolerance):
    t, y, weights = wave()
    for times, values in [(t, y), (1.7e9 + 60 * t, -1e6 * y), (1e-6 * t, 1e-6 * (y + 100))]:
        fit = trends.fit(times, values, letter, knots=KNOTS, weights=weights)
        assert sse_error(fit, times, values, weights) < tolerance
        assert worst_breach(fit) < tolerance
        residuals = values - np.asarray(fit.fitted)
        assert np.nansum(weights * residuals**2) == pytest.approx(float(fit.sse), tolerance, 0)


def test_every_pair_and_many_triples_equal_cvxpy(tolerance):
    triples = np.random.default_rng(0).choice(sequences_of(LETTERS, 3), 40)
    for seed, sequence in enumerate([*PAIRS, *triples]):
        t, y, weights = wave(seed)
        fit = trends.fit(t, y, sequence, knots=KNOTS, weights=weights)
        assert fit.optimal
        assert sse_error(fit, t, y, weights) < tolerance, sequence
        assert worst_breach(fit) < tolerance, sequence


def test_long_sequences_keep_their_signs_between_the_reported_times():
    for seed, sequence in enumerate(np.random.default_rng(0).choice(sequences_of(LETTERS, 4), 60)):
        t, y, _ = wave(seed)
        assert worst_breach(trends.fit(t, y, sequence, knots=KNOTS)) < 1e-4, sequence


@pytest.mark.parametrize("sequence", ["BC", "CB", "ULU", "BCBC", "ADAB", "QUC"])
def test_the_search_equals_enumeration(sequence, float64):
    t, y, weights = wave(1, noise=0.5)
    fit = trends.fit(t, y, sequence, knots=KNOTS, weights=weights)
    leaves = Oracle(t, y, fit.knots, weights).every_leaf(sequence)
    assert fit.sse == pytest.approx(min(leaves.values()), rel=1e-6)


@pytest.mark.parametrize("sequence", ["UL", "CD", "UP", "AU", "NB", "FB", "CG", "LO", "QA", "NP"])
def test_no_time_between_the_knots_does_better(sequence, float64):
    t, y, _ = wave(2)
    fit = trends.fit(t, y, sequence, knots=KNOTS)
    oracle = Oracle(t, y, fit.knots)
    times = np.linspace(fit.knots[1], fit.knots[-2], 19)
    assert fit.sse <= min(oracle.sse_at_times(sequence, [time]) for time in times) * (1 + 1e-6)


def test_an_extremum_may_share_an_interval_with_an_inflection(float64):
    t = np.linspace(0, 8, ROWS)
    knots = np.pad(np.arange(9.0), 3, mode="edge")
    y = make_lsq_spline(t, np.exp(-np.abs(t - 4.4)), knots)(t)
    fit = trends.fit(t, y, "BCDA", knots=KNOTS)
    oracle = Oracle(t, y, fit.knots)
    assert fit.sse <= min(oracle.every_leaf("BCDA").values()) * (1 + 1e-6)
    assert sse_error(fit, t, y) < 1e-5


def test_a_cubic_gives_its_own_transitions_and_derivatives():
    t = np.linspace(-2, 3, ROWS)
    fit = trends.fit(t, t**3 - 3 * t, "CDAB", knots=KNOTS)
    np.testing.assert_allclose(fit.transitions, [-1, 0, 1], atol=1e-3)
    assert [episode.letter for episode in fit.episodes] == list("CDAB")
    edges = [-2, *fit.transitions, 3]
    assert [episode[1:] for episode in fit.episodes] == list(itertools.pairwise(edges))
    curve = trends.evaluate(fit, [0.5, 2, 4, np.nan])
    # Past the last knot it goes on straight.
    np.testing.assert_allclose(curve.value, [-1.375, 2, 42, np.nan], rtol=1e-3)
    np.testing.assert_allclose(curve.slope, [-2.25, 9, 24, np.nan], rtol=1e-3)
    np.testing.assert_allclose(curve.curvature, [3, 12, 0, np.nan], rtol=1e-2)


def test_a_flat_stretch_goes_to_the_episode_that_says_more():
    t = np.linspace(0, 8, ROWS)
    fit = trends.fit(t, np.maximum(t - 3, 0) ** 3, "FB", knots=KNOTS)
    assert fit.transitions == pytest.approx([3], abs=1e-3)


def test_data_that_opposes_the_shape_gets_its_mean():
    t, y = s_curve()
    np.testing.assert_allclose(trends.fit(t, y, "L").fitted, y.mean(), atol=1e-4)


def test_penicillin_matches_cvxpy_with_the_default_knots():
    y = penicillin("aeration")
    fit = trends.fit(HOURS, y, "BCBC")
    assert sse_error(fit, HOURS, y) < 1e-3
    np.testing.assert_allclose(fit.transitions, [53, 200, 204], atol=10)
    # Enumeration would take 41,664 fits.
    assert fit.nodes < 500


def test_a_search_that_runs_out_of_budget_says_so_and_bounds_its_loss():
    y = penicillin("normal")
    best = trends.fit(HOURS, y, "BCBC")
    for max_nodes in (1, 40):
        with pytest.warns(jaxts.StatusWarning, match="max_nodes"):
            fit = trends.fit(HOURS, y, "BCBC", max_nodes=max_nodes)
        assert not fit.optimal
        assert fit.sse - fit.gap <= best.sse <= fit.sse * (1 + 1e-5)
        assert np.diff(fit.fitted).min() > -1e-6


@pytest.mark.exhaustive
def test_a_solver_that_runs_out_of_steps_claims_no_optimum(monkeypatch):
    monkeypatch.setattr(_projection, "_STEPS_PER_COEFFICIENT", 0)
    t, y, _ = wave()
    # No other test has this many knots, so the search is compiled afresh.
    with pytest.warns(jaxts.StatusWarning, match="inaccurate"):
        fit = trends.fit(t, y, "U", knots=3)
    assert not fit.optimal


def test_a_crowded_search_still_finds_the_optimum():
    # Noise pins no transition down, so more nodes are open than the pool could hold.
    y = np.random.default_rng(0).normal(size=ROWS)
    t = np.arange(ROWS)
    forwards, backwards = trends.fit(t, y, "PNPNPNPN"), trends.fit(-t, y, "NPNPNPNP")
    assert min(forwards.nodes, backwards.nodes) > 200
    assert forwards.sse == pytest.approx(float(backwards.sse), rel=1e-4)


@pytest.mark.exhaustive
def test_transition_times_have_gradients(float64):
    t, y = s_curve()

    def inflection(y):
        return trends.fit(t, y, "BC", knots=KNOTS).transitions[0]

    step = 1e-6 * np.random.default_rng(0).normal(size=ROWS)
    difference = (inflection(y + step) - inflection(y - step)) / 2
    assert jax.grad(inflection)(y) @ step == pytest.approx(difference, rel=1e-4)
