import itertools

import jax
import numpy as np

from jaxts._core import filter_chain

PRIOR = np.array([1.0, 0, 0])
TRANSITION = np.array([[0.7, 0.3, 0], [0, 0.6, 0.4], [0, 0, 1]])
LIKELIHOODS = np.random.default_rng(0).uniform(0.1, 1, (5, 3))


def posteriors(log_likelihoods):
    with np.errstate(divide="ignore"):
        return jax.numpy.exp(filter_chain(np.log(PRIOR), log_likelihoods, np.log(TRANSITION))[1])


def test_the_filter_equals_enumeration_of_paths():
    for rows, found in enumerate(posteriors(np.log(LIKELIHOODS)), start=1):
        total = np.zeros(3)
        for path in map(np.array, itertools.product(range(3), repeat=rows)):
            moves = TRANSITION[path[:-1], path[1:]].prod()
            total[path[-1]] += PRIOR[path[0]] * moves * LIKELIHOODS[range(rows), path].prod()
        np.testing.assert_allclose(found, total / total.sum(), atol=1e-6)


def test_unreachable_states_leave_gradients_finite():
    gradient = jax.grad(lambda rows: posteriors(rows)[-1, 1])(np.log(LIKELIHOODS))
    assert np.isfinite(gradient).all()
    assert gradient[-1, 1] > 0
