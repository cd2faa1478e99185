import jax
import jax.numpy as jnp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from jaxts._core import JohnsonPrediction, NormalPrediction, Scaling

LEVELS = np.array([0.001, 0.1, 0.5, 0.975])


def normal(mean, std):
    return NormalPrediction(jnp.asarray(mean), jnp.asarray(std), jnp.int32(0))


def johnson(*parameters):
    return JohnsonPrediction(*map(jnp.asarray, parameters), jnp.int32(0))


def assert_same_distribution(ours, oracle):
    close = {"rtol": 1e-4, "atol": 1e-4 * oracle.std()}
    np.testing.assert_allclose([ours.mean, ours.std], [oracle.mean(), oracle.std()], **close)
    np.testing.assert_allclose(ours.quantile(LEVELS), oracle.ppf(LEVELS), **close)
    np.testing.assert_allclose(ours.interval(0.9), oracle.interval(0.9), **close)
    np.testing.assert_allclose(ours.cdf(oracle.ppf(LEVELS)), LEVELS, atol=1e-4)


@given(st.floats(-5, 5), st.floats(0.1, 100))
def test_normal_matches_scipy(mean, std):
    assert_same_distribution(normal(mean, std), stats.norm(mean, std))


@given(st.floats(-5, 5), st.floats(0.1, 100), st.floats(-1, 1), st.floats(0.02, 1.2))
def test_johnson_matches_scipy(median, scale, skew, tail):
    unit = scale / (tail * np.cosh(skew))
    oracle = stats.johnsonsu(-skew / tail, 1 / tail, median - unit * np.sinh(skew), unit)
    assert_same_distribution(johnson(median, scale, skew, tail), oracle)


@pytest.mark.parametrize("known", [normal(2.0, 0.0), johnson(2.0, 0.0, 0.3, 0.5)])
def test_a_known_value_is_a_step(known):
    np.testing.assert_array_equal(known.quantile([0, 0.3, 1]), [2, 2, 2])
    np.testing.assert_array_equal(known.cdf([1.9, 2, np.nan]), [0, 1, np.nan])


def test_moving_a_prediction_moves_its_quantiles():
    p = johnson([1.0, 2.0], [1.0, 3.0], [0.3, -0.2], [0.5, 0.7])
    quantiles, median = np.asarray(p.quantile(LEVELS)), np.array([1.0, 2.0])
    widened, rescaled = p.widened(2.0), p.rescaled(Scaling(jnp.array(5.0), jnp.array(10.0)))
    np.testing.assert_allclose(widened.quantile(LEVELS), 2 * quantiles - median, rtol=1e-5)
    np.testing.assert_allclose(rescaled.quantile(LEVELS), 5 + 10 * quantiles, rtol=1e-5)
    partly = p.with_known(jnp.array([np.nan, 9])).quantile(LEVELS)
    np.testing.assert_allclose(partly, np.column_stack([quantiles[:, 0], [9] * 4]))


def test_a_batch_keeps_its_methods():
    batch = jax.vmap(normal)(jnp.zeros((2, 3)), jnp.ones((2, 3)))
    assert batch.quantile(LEVELS).shape == (4, 2, 3)
    assert batch.cdf(np.zeros(3)).shape == (2, 3)
    with pytest.raises(ValueError, match=r"0\.95, not 95"):
        batch.interval(95)


@pytest.mark.parametrize("kind", [NormalPrediction, JohnsonPrediction])
def test_another_number_of_rows_compiles_nothing(kind):
    def summaries(prediction, x):
        levels = np.array([0.1, 0.7])
        ends = prediction.interval(0.9)
        return prediction.std, *ends, prediction.quantile(levels), prediction.cdf(x)

    def example(rows):
        count = 2 if kind is NormalPrediction else 4
        *parameters, x = np.random.default_rng(0).uniform(0.2, 1, (count + 1, rows, 2))
        return jax.device_put(kind(*parameters, np.zeros(rows, np.int32))), x[0]

    summaries(*example(50))
    later = example(53)
    with jax.no_tracing(True):
        padded = summaries(*later)
    for ours, expected in zip(padded, jax.jit(summaries)(*later), strict=True):
        np.testing.assert_allclose(ours, expected, rtol=1e-5, atol=1e-6)


def test_no_values_against_many_predictions_give_an_empty_result():
    many = NormalPrediction(np.zeros(100, np.float32), np.ones(100, np.float32), np.int32(0))
    assert many.cdf(np.zeros((0, 1))).shape == (0, 100)
