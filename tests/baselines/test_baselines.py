import functools

import jax
import numpy as np
import pytest
from scipy.signal import lfilter

import jaxts
from jaxts import baselines
from tests.contract.row import example_series

KEY = jax.random.key(0)
PERSISTENCE = 0.8


@functools.cache
def linear_model(family):
    """Fitted to 20 sequences of an AR(1) with unit noise, with gaps."""
    rng = np.random.default_rng(0)
    series = lfilter([1], [1, -PERSISTENCE], rng.normal(size=(20, 150)))[:, 50:].ravel()
    series[rng.random(len(series)) < 0.05] = np.nan
    fit = {
        "esn": functools.partial(baselines.fit_esn, num_units=10),
        "mlp": functools.partial(baselines.fit_mlp, num_units=4, steps=1500),
    }[family]
    return fit(KEY, series, order=8, sequence_id=np.repeat(np.arange(20), 100))


@pytest.mark.parametrize("family", ["esn", "mlp"])
def test_forecasts_approach_those_of_the_true_linear_model(family):
    prediction = baselines.forecast(KEY, linear_model(family), np.linspace(0, 2, 8), 6)
    decay = PERSISTENCE ** np.arange(1, 7)
    np.testing.assert_allclose(prediction.mean, 2 * decay, atol=0.35)
    np.testing.assert_allclose(prediction.std, np.sqrt((1 - decay**2) / 0.36), rtol=0.25)
    assert prediction.std[-1] > 1.3 * prediction.std[0]


@pytest.mark.parametrize("family", ["esn", "mlp"])
def test_a_doubtful_history_is_not_trusted(family):
    model = linear_model(family)
    known, unknown = (baselines.forecast(KEY, model, h, 6) for h in (np.zeros(8), []))
    assert unknown.std[0] > 1.1 * known.std[0]
    with pytest.warns(jaxts.StatusWarning, match="outside the training data"):
        baselines.forecast(KEY, model, np.full(8, 100), 6)


def test_a_reservoir_is_its_dense_recurrence():
    reservoir = jax.tree.map(lambda leaf: leaf[0], linear_model("esn").members.reservoir)
    weights, bias, radius, leak = jax.device_get(jax.tree.leaves(reservoir))
    recurrent = radius * np.roll(np.eye(10), 1, axis=0)
    assert np.abs(np.linalg.eigvals(recurrent)).max() == pytest.approx(radius)
    inputs, state = np.random.default_rng(0).normal(size=(15, 1)), np.zeros(10)
    for row in inputs:
        state = (1 - leak) * state + leak * np.tanh(recurrent @ state + row @ weights + bias)
    np.testing.assert_allclose(reservoir.run(inputs)[0], state, atol=1e-5)


def test_imputation_matches_a_search_by_hand():
    series = np.random.default_rng(0).normal(size=150).cumsum()
    window = series[40:52] + np.linspace(0.1, 0.5, 12)
    gaps = np.isin(np.arange(12), [0, 5, 6])
    candidates = np.lib.stride_tricks.sliding_window_view(series[1:], 12)
    nearest = candidates[np.argsort(((candidates - window)[:, ~gaps] ** 2).sum(axis=1))[:8]]
    expected = nearest.mean(axis=0) + (window - nearest)[:, ~gaps].mean()
    model = baselines.fit_nearest(series, order=12)
    imputed = baselines.impute_nearest(model, np.where(gaps, np.nan, window))
    np.testing.assert_allclose(imputed.mean, np.where(gaps, expected, window), atol=1e-4)
    np.testing.assert_array_equal(imputed.std > 0, gaps)


def test_no_window_spans_two_sequences():
    series, labels = np.repeat([0.0, 1.0], 75), np.repeat(["a", "b"], 75)
    model = baselines.fit_nearest(series, order=12, sequence_id=labels)
    assert not np.ptp(np.asarray(model.windows)[np.asarray(model.filled)], axis=1).any()
    with pytest.raises(jaxts.StatusError, match="at least 20 rows"):
        baselines.fit_nearest(series, order=12, sequence_id=np.arange(150) // 10)


def test_a_sentinel_from_training_counts_as_a_gap_everywhere():
    def imputed(series):
        return baselines.impute_nearest(baselines.fit_nearest(series, order=12), series[-12:]).mean

    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        coded = imputed(np.nan_to_num(example_series(150), nan=-9999))
    np.testing.assert_array_equal(coded, imputed(example_series(150)))


@pytest.mark.parametrize("method", ["svi", pytest.param("nuts", marks=pytest.mark.exhaustive)])
def test_an_unconverged_sampler_gives_no_interval(method):
    with pytest.raises(jaxts.StatusError) as caught:
        baselines.fit_mlp(KEY, example_series(60), order=2, num_units=2, method=method, steps=4)
    assert caught.value.status == jaxts.Status.SAMPLER_FAILED


def test_a_wrong_model_or_method_is_named():
    with pytest.raises(ValueError, match="`method`"):
        baselines.fit_mlp(KEY, [1, 2], method="laplace")
    with pytest.raises(ValueError, match="fit_mlp"):
        baselines.forecast(KEY, "model", [1, 2], 3)
    with pytest.raises(ValueError, match="fit_nearest"):
        baselines.impute_nearest([1, 2], [1, 2])
