import numpy as np
import pytest

import jaxts
from jaxts import trends
from tests.trends.oracle import Oracle
from tests.trends.support import HOURS, penicillin, wave


def test_the_probabilities_equal_enumeration():
    t, y, _ = wave(noise=0.4)
    knots = np.array([-0.1, 1, 2.5, 3.5, 5, 6, 8, 9, 10.1])
    posterior = trends.posterior(t, y, "ULU", knots=knots, noise=0.6)
    expected, widths, middles = np.zeros((2, 8)), np.diff(knots), (knots[1:] + knots[:-1]) / 2
    for places, sse in Oracle(t, y, knots).every_leaf("ULU").items():
        prior = widths[list(places)].prod() / np.ptp(middles[list(places)])
        expected[[0, 1], places] += prior * np.exp(-sse / (2 * 0.6**2))
    padded = np.pad(expected / expected[0].sum(), ((0, 0), (1, 1)), mode="edge")
    blurred = padded[:, :-2] / 4 + padded[:, 1:-1] / 2 + padded[:, 2:] / 4
    np.testing.assert_allclose(posterior.probabilities, blurred, atol=1e-3)


def test_intervals_cover_even_a_transition_at_a_kink():
    truth, covered = np.array([53, 200, 204]), []
    for seed in range(12):
        start, end = trends.posterior(HOURS, penicillin("aeration", seed), "BCBC").interval(0.9)
        covered.append((start <= truth) & (truth <= end))
        assert (end - start < [50, 120, 50]).all()
    assert (np.mean(covered, axis=0) > 0.8).all()


def test_intervals_hold_their_level_and_grow_with_it_and_with_the_noise():
    quiet, noisy = (trends.posterior(HOURS, penicillin("normal", 0, s), "BC") for s in (0.01, 0.1))
    middles = (noisy.fit.knots[1:] + noisy.fit.knots[:-1]) / 2
    for level in (0, 0.5, 0.9, 0.99):
        start, end = noisy.interval(level)
        held = np.sum(noisy.probabilities[0], where=(start < middles) & (middles < end))
        assert level < held < level + 0.2
    assert np.ptp(quiet.interval(0.9)) < np.ptp(noisy.interval(0.9)) < np.ptp(noisy.interval(1))
    with pytest.raises(ValueError, match="`level` must be at least 0 and at most 1"):
        quiet.interval(90)


def test_a_budget_too_small_for_the_posterior_warns():
    with pytest.warns(jaxts.StatusWarning, match="max_nodes"):
        trends.posterior(HOURS, penicillin("aeration"), "BCBC", max_nodes=200)
