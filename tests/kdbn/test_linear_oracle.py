"""With linear nodes, both networks must equal the dense Gaussian posterior."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxts import kdbn
from jaxts._core import Gaussian, Scaling, condition
from jaxts.kdbn import _linear
from jaxts.kdbn._cells import future_blocks, past_blocks
from jaxts.kdbn._network import KernelNetwork
from jaxts.kdbn._nodes import Node, Transition, in_one_window
from tests.kdbn.support import autoregression, autoregression_covariance, dense_posterior, hide

pytestmark = [pytest.mark.usefixtures("float64"), pytest.mark.xdist_group("kdbn-oracles")]

AR = [1.1, -0.6, 0.3]
ORDER = len(AR)
WIDTH = 3e3


def almost_linear_node(parents):
    """Two kernels, which are all but linear near zero, for the regression on `parents` lags."""
    covariance = autoregression_covariance(AR, parents + 1)
    slope = np.zeros(ORDER)
    slope[ORDER - parents :] = np.linalg.solve(covariance[:-1, :-1], covariance[-1, :-1])
    variance = covariance[-1, -1] - slope[ORDER - parents :] @ covariance[-1, :-1]
    half_norm = slope @ slope / 2
    fields = {
        "parents": np.arange(ORDER) >= ORDER - parents,
        "centres": [slope, -slope],
        "half_norms": [half_norm] * 2,
        "weights": np.exp(half_norm) * np.array([0.5, -0.5]),
        "bias": 0,
        "uncertainty": np.zeros((3, 3)),
        "noise_variance": variance / WIDTH**2,
        "prior_variance": 0,
        "reach": 1e-6,
        "noise_weights": [],
        "noise_bias": 0,
    }
    return Node(active=jnp.ones(2, bool), **{k: jnp.asarray(v, float) for k, v in fields.items()})


@pytest.fixture
def kernel_model(float64):
    def stacked(depths):
        return jax.tree.map(lambda *leaves: jnp.stack(leaves), *map(almost_linear_node, depths))

    network = KernelNetwork(
        initial=in_one_window(stacked(range(ORDER)), skip=ORDER),
        transition=Transition(stacked([ORDER])),
        exemplars=jnp.zeros((1, ORDER)),
        marginal_variance=jnp.asarray(autoregression_covariance(AR, 1)[0] / WIDTH**2),
        limits=jnp.array([[-1.0], [1.0]]),
    )
    scaling = Scaling(jnp.zeros(1), jnp.full(1, WIDTH))
    return kdbn.PublishedModel(network, jnp.int32(ORDER), scaling, jnp.int32(0))


def history_with(observed, length):
    history = np.full(length, np.nan)
    history[observed] = autoregression(AR, length)[observed]
    return history


@pytest.mark.parametrize("method", ["linearised", "exact"])
def test_both_stages_equal_the_kalman_smoother(kernel_model, method):
    # A gap at the end, scattered gaps, and an outage longer than the order.
    for observed in ([17], [5, 9, 10, 14, 16, 19], [2, 3, 5, 6]):
        history = history_with(observed, 20)
        mean, variance = dense_posterior(
            autoregression_covariance(AR, 28), np.append(history, [np.nan] * 8)
        )
        p = kdbn.forecast(kernel_model, history, 8, stage_one=method, stage_two=method)
        np.testing.assert_allclose(p.mean, mean[20:], atol=1e-4)
        np.testing.assert_allclose(p.std**2, variance[20:], rtol=1e-4)


def test_kernel_imputation_equals_the_kalman_smoother(kernel_model):
    series = hide(autoregression(AR, 42), 0.4)
    series[0], series[15:25] = 1.0, np.nan
    mean, variance = dense_posterior(autoregression_covariance(AR, 42), series)
    p = kdbn.impute(kernel_model, series)
    np.testing.assert_allclose(p.mean, mean, atol=1e-4)
    np.testing.assert_allclose(p.std**2, variance, atol=1e-4)


def test_sequences_are_imputed_apart_under_jit(kernel_model):
    pieces = [np.array([1.0, np.nan, 0.5, -1.0, 0.2, np.nan]), np.array([2.0, np.nan, 0.3])]
    labels = np.repeat([7, 3], [6, 3])
    p = jax.jit(lambda s: kdbn.impute(kernel_model, s, sequence_id=labels))(np.hstack(pieces))
    expected = np.hstack(
        [dense_posterior(autoregression_covariance(AR, len(s)), s) for s in pieces]
    )
    np.testing.assert_allclose([p.mean, p.std**2], expected, atol=1e-4)


def test_kernel_paths_have_the_joint_covariance(kernel_model):
    history = np.array([0.5, np.nan, -1.0])
    covariance = autoregression_covariance(AR, 8)
    seen = covariance[[0, 2]]
    expected = (covariance - seen.T @ np.linalg.solve(seen[:, [0, 2]], seen))[3:, 3:]
    paths = kdbn.sample(jax.random.key(0), kernel_model, history, 5, 40_000).values
    np.testing.assert_allclose(np.cov(paths.T), expected, atol=0.08)


@pytest.fixture
def linear_network(float64):
    start = Gaussian(jnp.zeros(ORDER), jnp.linalg.cholesky(autoregression_covariance(AR, ORDER)))
    return _linear.from_nodes(jnp.array([AR[::-1]]), jnp.zeros(1), jnp.ones(1), start)


def test_the_linear_network_filters_and_smooths_exactly(linear_network):
    series = hide(autoregression(AR, 30), 0.4)
    series[0], series[12:20] = 1.0, np.nan
    mean, variance = dense_posterior(
        autoregression_covariance(AR, 36), np.append(series, [np.nan] * 6)
    )
    blocks = past_blocks(series[:, None], ORDER)
    smoothed = _linear.smooth_history(linear_network, blocks)
    np.testing.assert_allclose(smoothed[:2], [mean[:30], variance[:30]], atol=1e-9)

    belief, _ = _linear.filter_history(linear_network, blocks, jnp.ones(len(blocks), bool))
    future = future_blocks(jnp.full((6, 1), jnp.nan), ORDER)
    ahead = _linear.predict(linear_network, belief, future, any_known=False)
    np.testing.assert_allclose(ahead, [mean[30:], variance[30:]], atol=1e-9)
    draws = _linear.sample_errors(jax.random.key(0), linear_network, belief, future, 40_000)
    np.testing.assert_allclose(np.var(draws, axis=1), variance[30:], rtol=0.03)
    # Across a block boundary, the draws still obey the autoregression.
    assert np.var(draws[3] - np.dot(AR, draws[2::-1])) == pytest.approx(1, rel=0.03)


def test_conditioning_gives_the_sequential_innovations():
    covariance = autoregression_covariance(AR, 6)
    values = np.array([0.3, np.nan, -1.2, 0.8, np.nan, 2.0])
    seen = ~np.isnan(values)
    expected = np.linalg.solve(np.linalg.cholesky(covariance[np.ix_(seen, seen)]), values[seen])
    result = condition(Gaussian(jnp.zeros(6), jnp.linalg.cholesky(covariance)), jnp.asarray(values))
    np.testing.assert_allclose(result.innovations[seen], expected, atol=1e-10)
