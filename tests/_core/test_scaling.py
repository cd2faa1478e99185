import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxts._core import fit_scaling, masked_mean, safe_sqrt

CELLS = st.one_of(st.integers(-1000, 1000).map(float), st.just(np.nan))


@given(arrays(float, (10, 2), elements=CELLS), st.sampled_from([1e-20, 1e-6, 1, 1e6, 1e30]))
def test_scaling_matches_numpy_in_any_units(cells, unit):
    values = unit * np.vstack([cells, [[-1, 5], [1, 3]]])
    scaling = jax.jit(fit_scaling)(values)
    mean, std = np.nanmean(values, axis=0), np.nanstd(values, axis=0)
    np.testing.assert_allclose(scaling.scale, std, rtol=1e-5)
    standard = scaling.standardise(jnp.asarray(values))
    np.testing.assert_allclose(standard, (values - mean) / std, atol=1e-4)
    np.testing.assert_allclose(scaling.restore(standard), values, atol=1e-3 * unit)


@pytest.mark.parametrize("constant", [0, 0.1, -1e9, np.nan])
def test_a_constant_standardises_to_zero(constant):
    values = jnp.full(7, constant, float)
    scaling = fit_scaling(values)
    assert scaling.scale > 0
    np.testing.assert_array_equal(scaling.standardise(values), 0 * values)


def test_gaps_do_not_reach_gradients():
    def total(values):
        return jnp.nansum(fit_scaling(values).standardise(values) ** 3)

    gappy = jax.jit(jax.grad(total))(jnp.array([1, np.nan, 2, np.inf, 7]))
    np.testing.assert_allclose(gappy[::2], jax.jit(jax.grad(total))(jnp.array([1.0, 2, 7])), 1e-4)
    np.testing.assert_array_equal(gappy[1::2], 0)


def test_masked_mean_and_safe_sqrt_at_their_edges():
    values = jnp.array([[1, np.nan], [3, np.nan]])
    np.testing.assert_array_equal(masked_mean(values, ~jnp.isnan(values)), [2, 0])
    roots, slopes = jax.vmap(jax.value_and_grad(safe_sqrt))(jnp.array([-1, 0, 4, np.nan]))
    np.testing.assert_array_equal([roots, slopes], [[0, 0, 2, np.nan], [0, 0, 0.25, np.nan]])
