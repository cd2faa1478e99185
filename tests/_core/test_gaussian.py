import jax
import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxts._core import Gaussian, condition

RNG = np.random.default_rng(0)
MEAN, VALUES, ROOT = RNG.normal(size=5), RNG.normal(size=5), RNG.normal(size=(5, 8))
COVARIANCE = ROOT @ ROOT.T


@given(arrays(bool, 5, elements=st.booleans(), fill=st.nothing()))
def test_conditioning_matches_the_dense_formula(seen):
    result = jax.device_get(
        jax.jit(condition)(Gaussian(MEAN, ROOT), np.where(seen, VALUES, np.nan))
    )
    block, errors = COVARIANCE[np.ix_(seen, seen)], (VALUES - MEAN)[seen]
    gain = np.linalg.solve(block, COVARIANCE[seen]).T
    posterior = result.posterior
    covariance = COVARIANCE - gain @ COVARIANCE[seen]
    np.testing.assert_allclose(posterior.mean, MEAN + gain @ errors, atol=1e-4)
    np.testing.assert_allclose(posterior.root @ posterior.root.T, covariance, atol=1e-4)
    innovations = np.linalg.solve(np.linalg.cholesky(block), errors)
    np.testing.assert_allclose(result.innovations[seen], innovations, atol=1e-4)
    np.testing.assert_allclose(MEAN + ROOT @ result.shift, posterior.mean, atol=1e-4)
    np.testing.assert_allclose(ROOT @ result.gain, posterior.root, atol=1e-4)
    np.testing.assert_allclose(ROOT @ result.rest, 0, atol=1e-4)


def test_a_compact_root_keeps_the_covariance():
    compact = Gaussian(MEAN, ROOT).compact()
    assert compact.root.shape == (5, 5)
    np.testing.assert_allclose(compact.root @ compact.root.T, COVARIANCE, atol=1e-4)
    np.testing.assert_allclose(compact.variance, np.diag(COVARIANCE), rtol=1e-5)
