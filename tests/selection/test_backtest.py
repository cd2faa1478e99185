import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxts
from jaxts import Status, selection
from jaxts._core import NormalPrediction

SERIES = np.random.default_rng(0).normal(size=50).astype(np.float32)


def last_value(model, history, horizon):
    """The last value, with the model as its standard deviation."""
    return NormalPrediction(jnp.full(horizon, history[-1]), jnp.full(horizon, model), jnp.int32(0))


def test_it_equals_a_loop_that_sees_only_the_past():
    result = selection.backtest(
        jnp.nanstd, last_value, SERIES, 3, start=21, step=4, refit_every=3, batch_size=2
    )
    assert result.origins.tolist() == list(range(21, 50, 4))
    for i, origin in enumerate(result.origins.tolist()):
        np.testing.assert_array_equal(
            result.actual[i], np.append(SERIES, [np.nan] * 3)[origin:][:3]
        )
        np.testing.assert_array_equal(result.prediction.mean[i], SERIES[origin - 1])
        np.testing.assert_allclose(result.prediction.std[i], SERIES[: 21 + i // 3 * 12].std(), 1e-5)


def test_it_is_vmappable():
    def run(series):
        return selection.backtest(jnp.nanstd, last_value, series, 2, start=40).prediction.std

    np.testing.assert_allclose(
        jax.vmap(run)(jnp.stack([SERIES, 2 * SERIES]))[1], 2 * run(SERIES), 1e-5
    )


def test_keys_differ_and_a_target_column_is_picked():
    def forecast(key, model, history, horizon):
        return last_value(jax.random.uniform(key), history[:, 1], horizon)

    table, options = np.column_stack([-SERIES, SERIES]), {"start": 40, "key": jax.random.key(0)}
    result = selection.backtest(lambda key, rows: None, forecast, table, 1, target=1, **options)
    np.testing.assert_array_equal(result.actual[:, 0], SERIES[40:])
    assert len(np.unique(result.prediction.std)) == 10
    with pytest.raises(ValueError, match="`target`"):
        selection.backtest(lambda key, rows: None, forecast, table, 1, **options)


def test_failed_forecasts_are_counted_and_the_rest_kept():
    def forecast(model, history, horizon):
        status = jnp.where(history[-1] == SERIES[44], Status.SAMPLER_FAILED, Status.OK)
        return NormalPrediction(history[-horizon:], jnp.ones(horizon), status)

    with pytest.warns(jaxts.StatusWarning, match="In 1 of 10 forecasts: The sampler"):
        result = selection.backtest(jnp.nanstd, forecast, SERIES, 1, start=40)
    assert np.flatnonzero(result.prediction.status).tolist() == [5]


@pytest.mark.parametrize("options", [{"start": 50}, {"start": 0}, {"step": 0}, {"context": 2**30}])
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=f"`{next(iter(options))}`"):
        selection.backtest(jnp.nanstd, last_value, SERIES, 1, **{"start": 9, **options})


def test_a_longer_series_compiles_nothing():
    def run(rows):
        return selection.backtest(np.nanstd, last_value, SERIES[:rows], 3, start=10)

    run(47)
    with jax.no_tracing(True):
        result = run(49)
    np.testing.assert_array_equal(result.prediction.mean[:, 0], SERIES[9:48])
