"""The samplers in `baselines` that work on a published KDBN, which is fitted here already."""

import jax
import numpy as np
import pytest

import jaxts
from jaxts import Status, baselines, kdbn
from tests.kdbn.support import quadrature

pytestmark = pytest.mark.xdist_group("kdbn-published")

KEY = jax.random.key(0)


@pytest.mark.parametrize(("sampler", "draws"), [("likelihood_weighting", 20_000), ("nuts", 4000)])
def test_the_posterior_matches_quadrature(published, mackey_glass, sampler, draws):
    history, mean, std = quadrature(published, mackey_glass[700:712], [4, 10])
    p = getattr(baselines, sampler)(KEY, published, history, 12, draws)
    np.testing.assert_allclose(np.asarray(p.window_mean)[[4, 10]], mean, atol=0.1 * std.min())
    np.testing.assert_allclose(np.asarray(p.window_std)[[4, 10]], std, rtol=0.07)
    variational = kdbn.forecast(published, history, 12, stage_two="exact")
    np.testing.assert_allclose(p.interval(0.9), variational.interval(0.9), atol=0.3 * p.std.max())
    np.testing.assert_allclose(p.cdf(p.quantile(0.2)), 0.2, atol=1e-4)


def test_a_complete_history_gives_equal_weights(published, mackey_glass):
    p = baselines.likelihood_weighting(KEY, published, mackey_glass[700:712], 12, 20_000)
    assert p.effective_samples == pytest.approx(20_000, rel=1e-2)
    assert p.quantile(1.0).tolist() == [np.inf] * 12


def test_collapsed_weights_give_no_interval(published, mackey_glass):
    history = np.where(
        np.arange(12) < 9, np.nan, mackey_glass[700:712] + 0.5 * (-1) ** np.arange(12)
    )
    with pytest.raises(jaxts.StatusError, match="collapsed"):
        baselines.likelihood_weighting(KEY, published, history, 12)
    p = jax.jit(lambda h: baselines.likelihood_weighting(KEY, published, h, 12))(history)
    assert p.status == Status.SAMPLER_FAILED
    assert np.isnan([*p.interval(0.95), p.cdf(1.0)]).all()


@pytest.mark.exhaustive
def test_short_chains_give_no_interval(published):
    with pytest.raises(jaxts.StatusError, match="did not converge"):
        baselines.nuts(KEY, published, [1.0], 2, 16)
