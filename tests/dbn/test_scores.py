import itertools

import jax
import numpy as np
import pytest

from jaxts import dbn
from jaxts.dbn._problem import learning_problem
from tests.dbn.support import LAG, SHAPE, VARIABLES, WEIGHTS, family_rows, linear, log_score

SETS = [[], [(0, 1)], [(3, 6), (1, 2)], [(0, 1), (0, 2), (2, 5)]]
SCORES = ["k2", "bdeu", "mdl"]
SIZES = [3, 3, 3, 2]


@pytest.fixture(scope="module")
def uneven(states):
    """The last variable has two states."""
    return np.minimum(states, np.array(SIZES) - 1)


def configurations(parents):
    return np.prod([SIZES[parent] for parent, _ in parents])


@pytest.mark.parametrize("score", SCORES)
def test_scores_equal_their_definitions(uneven, score):
    options = {"score": score, "equivalent_sample_size": 5, "link_cost": 2}
    for child in (1, 3):
        expected = [
            log_score(family_rows(uneven, child, s), score, SIZES[child], configurations(s), 5)
            - 2 * len(s)
            for s in SETS
        ]
        found = dbn.score(uneven, child, SETS, **options).scores
        np.testing.assert_allclose(found, expected, atol=5e-3)


@pytest.mark.parametrize("score", SCORES)
def test_a_sweep_judges_each_link_on_the_rows_that_it_has(uneven, score):
    gappy = np.where(np.random.default_rng(0).random(uneven.shape) < 0.1, -1, uneven)
    scorer = learning_problem(gappy, max_lag=LAG, score=score, num_states=2).scorer
    child, base = 1, [(3, 2)]
    evidence = jax.jit(type(scorer).sweep)(scorer, np.int32(child), np.array([7, -1], np.int32))
    total, expected = np.sum(gappy[LAG:, child] >= 0), []
    for lag, parent in itertools.product(range(1, LAG + 1), range(VARIABLES)):
        parents = [*base, (parent, lag)]
        rows = family_rows(gappy, child, parents)
        without = [(given[:-1], own) for given, own in rows]
        expected.append(
            log_score(rows, score, 3, configurations(parents), total=total)
            - log_score(without, score, 3, configurations(base), total=total)
        )
    np.testing.assert_allclose(evidence.likelihood - evidence.penalty, expected, atol=5e-3)


def test_a_gap_costs_only_the_families_that_it_touches(uneven):
    gappy = uneven.copy()
    gappy[300:1700, 2] = -1
    whole, holed = (np.asarray(dbn.score(data, 1, SETS).scores) for data in (uneven, gappy))
    np.testing.assert_array_equal(holed[:3], whole[:3])
    # Losing 70% of the rows must not pass for a better fit.
    gappy[:, 2] = np.where(gappy[:, 2] < 0, -1, np.random.default_rng(0).integers(0, 3, len(gappy)))
    scores = dbn.score(gappy, 1, [[(1, 1)], [(1, 1), (2, 5)]], max_lag=LAG, max_parents=3).scores
    assert scores[1] < scores[0]


def test_the_continuous_score_is_the_bic_of_least_squares():
    values = linear(WEIGHTS)
    target = (values[LAG:, 2] - values[:, 2].mean()) / values[:, 2].std()
    expected = []
    for parents in SETS:
        lagged = [values[LAG - lag : -lag, parent] for parent, lag in parents]
        design, rows = np.column_stack([np.ones(len(target)), *lagged]), len(target)
        variance = np.linalg.lstsq(design, target)[1][0] / rows
        size = len(parents) + 2
        expected.append(-rows / 2 * (np.log(2 * np.pi * variance) + 1) - size * np.log(rows) / 2)
    found = dbn.score(values, 2, SETS, continuous=True, link_cost=0).scores
    np.testing.assert_allclose(found, expected, atol=0.02)


@pytest.mark.parametrize("share", [0, 0.1])
def test_a_continuous_sweep_equals_least_squares_on_each_links_rows(share):
    values = linear(WEIGHTS)
    values[np.random.default_rng(0).random(values.shape) < share] = np.nan
    scorer = learning_problem(values, max_lag=LAG, continuous=True).scorer
    evidence = jax.jit(type(scorer).sweep)(scorer, np.int32(2), np.array([2, -1], np.int32))
    expected = []
    for lag, parent in itertools.product(range(1, LAG + 1), range(VARIABLES)):
        lagged = values[LAG:, 2], values[LAG - 1 : -1, 2], values[LAG - lag : -lag, parent]
        rows = np.column_stack(lagged)[~np.isnan(lagged).any(axis=0)]
        design = np.column_stack([np.ones(len(rows)), rows[:, 1:]])
        errors = [
            rows[:, 0] - x @ np.linalg.lstsq(x, rows[:, 0])[0] for x in (design[:, :2], design)
        ]
        expected.append(len(rows) * np.log(np.std(errors[0]) / np.std(errors[1])))
    np.testing.assert_allclose(evidence.likelihood, expected, atol=0.01)


def test_hill_climbing_finds_the_best_of_all_parent_sets(states, learnt):
    links = list(itertools.product(range(VARIABLES), range(1, LAG + 1)))
    sets = [s for size in range(4) for s in itertools.combinations(links, size)]
    for child in range(VARIABLES):
        best = sets[np.argmax(dbn.score(states, child, sets, **SHAPE).scores)]
        assert {(p, lag) for p, c, lag in learnt.links() if c == child} == set(best)
