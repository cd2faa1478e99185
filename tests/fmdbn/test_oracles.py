"""A fixed structure against refits, dense Gaussians and enumeration."""

import functools
import itertools

import jax
import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import multivariate_normal
from sklearn.naive_bayes import GaussianNB

from jaxts import fmdbn
from tests.fmdbn.support import ATTRIBUTES, CLASSES, ROWS, example

pytestmark = pytest.mark.xdist_group("fmdbn")

# Attribute 2 is the root of the chain 2 -> 0 -> 3 -> 1, which is not in the columns' order.
CHAIN = [(0, 0, 1), (3, 3, 1), (2, 0, 0), (0, 3, 0), (3, 1, 0), (1, 2, 1)]
FORK = [(1, 0, 0), (1, 2, 0), (1, 3, 0), (1, 1, 1)]
exact = functools.partial(fmdbn.progressive_published, shrinkage=0, clip=None)


def refit(x, labels, row, links, lead=0, half_life=np.inf):
    """Least squares per class on all that is known at `row`: the chain and the densities."""
    delayed, (targets, newest) = fmdbn.delay(x.astype(float)), fmdbn.dislocate(labels, lead)
    known = np.flatnonzero(targets[: row - max(lead, 1) + 1] >= 0)
    weights = 0.5 ** (np.arange(len(known))[::-1] / half_life)
    counts = np.zeros((CLASSES + 1, CLASSES))
    np.add.at(counts, (newest[known], targets[known]), weights)
    counts = counts[:CLASSES] + 1

    intercept, variance = np.zeros((2, CLASSES, ATTRIBUTES))
    slopes = np.zeros((CLASSES, ATTRIBUTES, 2 * ATTRIBUTES))
    for c, child in np.ndindex(CLASSES, ATTRIBUTES):
        parents = [parent + lag * ATTRIBUTES for parent, to, lag in links if to == child]
        table = delayed[known][:, [child, *parents]]
        used = (targets[known] == c) & ~np.isnan(table).any(axis=1)
        root = np.sqrt(weights[used])
        design = np.c_[np.ones(used.sum()), table[used, 1:]] * root[:, None]
        solution, squares, *_ = np.linalg.lstsq(design, table[used, 0] * root)
        intercept[c, child], slopes[c, child, parents] = solution[0], solution[1:]
        variance[c, child] = squares[0] / weights[used].sum()

    def log_density(t):
        seen, logs = ~np.isnan(x[t]), []
        for c in range(CLASSES):
            mixing = np.linalg.inv(np.eye(ATTRIBUTES) - slopes[c, :, :ATTRIBUTES])
            mean = mixing @ (intercept[c] + slopes[c, :, ATTRIBUTES:] @ x[t - 1])
            covariance = (mixing * variance[c] @ mixing.T)[np.ix_(seen, seen)]
            logs.append(multivariate_normal(mean[seen], covariance).logpdf(x[t, seen]))
        return np.array(logs)

    return counts / counts.sum(axis=1, keepdims=True), log_density


def expected(x, labels, row, links, lead=0, **options):
    transition, log_density = refit(x, labels, row, links, lead, **options)
    return softmax(np.log(transition[labels[row - (lead == 0)]]) + log_density(row))


def test_no_arcs_is_gaussian_naive_bayes():
    x, labels = example()
    ours = np.asarray(exact(x, labels, links=[], previous_class=False, smoothing=0).probabilities)
    for t in range(60, ROWS):
        theirs = GaussianNB().fit(x[:t].astype(float), labels[:t]).predict_proba(x[t : t + 1])
        np.testing.assert_allclose(ours[t], theirs[0], atol=2e-5)


@pytest.mark.parametrize(("lead", "half_life"), [(0, None), (1, None), (5, None), (0, 40)])
def test_one_pass_equals_refitting_every_prefix(lead, half_life):
    x, labels = example()
    x[[20, 41], [0, 2]] = np.nan
    ours = exact(x, labels, links=CHAIN, lead=lead, half_life=half_life).probabilities
    options = {"half_life": half_life or np.inf}
    theirs = [expected(x, labels, t, CHAIN, lead, **options) for t in range(100, ROWS)]
    np.testing.assert_allclose(ours[100:], theirs, atol=2e-4)


@pytest.mark.parametrize("links", [CHAIN, FORK])
def test_missing_attributes_are_marginalised_exactly(links):
    x, labels = example()
    patterns = list(itertools.product([False, True], repeat=ATTRIBUTES))[1:-1]
    rows = 150 + 3 * np.arange(len(patterns))
    x[rows] = np.where(patterns, np.nan, x[rows])
    ours = np.asarray(exact(x, labels, links=links).probabilities)
    np.testing.assert_allclose(ours[rows], [expected(x, labels, t, links) for t in rows], atol=1e-4)


def test_a_missing_delayed_value_leaves_its_family():
    x, labels = example()
    # Both structures then train on the same rows, but for the first, which has no label.
    labels[0], x[199] = -1, np.nan
    lagged = exact(x, labels, links=[(2, 0, 0), (0, 0, 1), (1, 2, 1)]).probabilities
    plain = exact(x, labels, links=[(2, 0, 0)]).probabilities
    np.testing.assert_allclose(lagged[200], plain[200], atol=1e-4)
    assert np.abs(lagged[190:199] - plain[190:199]).max() > 1e-3


def test_filtering_equals_enumerating_the_paths():
    x, labels = example()
    start, steps = 186, 6
    hidden = np.where(np.arange(ROWS) < start, labels, -1)
    ours = np.asarray(exact(x, hidden, links=CHAIN).probabilities)
    transition, log_density = refit(x, hidden, start, CHAIN)
    densities = np.exp([log_density(start + step) for step in range(steps)])
    totals = np.zeros(CLASSES)
    for path in itertools.product(range(CLASSES), repeat=steps):
        moves = transition[[labels[start - 1], *path[:-1]], path]
        totals[path[-1]] += np.prod(moves * densities[range(steps), path])
    np.testing.assert_allclose(ours[start + steps - 1], totals / totals.sum(), atol=1e-4)


def test_a_slow_drift_keeps_its_digits():
    x, labels = example()
    x = (x + 30 * np.arange(ROWS)[:, None]).astype(np.float32)
    links = [(i, i, 1) for i in range(ATTRIBUTES)]
    theirs = [expected(x, labels, t, links) for t in range(200, ROWS)]
    np.testing.assert_allclose(exact(x, labels, links=links).probabilities[200:], theirs, atol=2e-3)


def test_no_row_is_paired_across_sequences():
    x, labels = example()
    parts = np.arange(ROWS).reshape(4, -1)
    # The last sequence's predictions cannot depend on the order of those before it.
    results = [
        exact(x[rows], labels[rows], links=CHAIN, lead=2, sequence_id=rows // 60).probabilities
        for rows in (parts.ravel(), parts[[2, 0, 1, 3]].ravel())
    ]
    np.testing.assert_allclose(results[0][180:], results[1][180:], atol=1e-4)


def test_leads_and_settings_can_be_mapped():
    x, labels = example()

    def run(lead, shrinkage):
        return fmdbn.progressive_published(x, labels, links=CHAIN, lead=lead, shrinkage=shrinkage)

    leads, shrinkages = np.array([0, 1, 7, 33]), np.array([1.0, 5.0, 20.0, 1.0])
    batch = jax.jit(jax.vmap(run))(leads, shrinkages)
    for member in range(3):
        alone = run(leads[member], shrinkages[member])
        np.testing.assert_allclose(batch.probabilities[member], alone.probabilities, atol=1e-4)
        assert batch.accuracy[member] == alone.accuracy
    # The last lead is past the default `max_lead`.
    assert batch.status.tolist() == [0, 0, 0, 130]
    assert np.isnan(batch.accuracy[3])
