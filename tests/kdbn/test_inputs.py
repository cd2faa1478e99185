"""Other sensors as inputs."""

import jax
import numpy as np
import pandas as pd
import pytest

from jaxts import kdbn, metrics
from tests.kdbn.support import autoregression, cases, hide

pytestmark = pytest.mark.xdist_group("kdbn-inputs")

NOISE = 0.1
FEED = autoregression([0.6], 3000)
# The feed acts two steps later, and not linearly.
OUTPUT = np.tanh(np.roll(FEED, 2)) + NOISE * np.random.default_rng(1).normal(size=3000)


@pytest.fixture(scope="module", params=["default", "published"])
def model(request):
    series, inputs = hide(OUTPUT[:1000], 0.05), hide(FEED[:1000], 0.05, seed=1)
    if request.param == "default":
        return kdbn.fit(series, 4, inputs=inputs)
    return kdbn.fit_published(series, 3, 2.5, inputs=inputs)


@jax.jit
def forecast_all(model, histories, inputs, plans):
    def one(history, inputs, plan):
        return kdbn.forecast(model, history, 4, inputs=inputs, future_inputs=plan)

    return jax.vmap(one)(histories, inputs, plans)


def test_past_inputs_help_for_their_delay_and_planned_ones_beyond(model):
    (histories, actual), (inputs, plans) = (cases(s[1000:], 12, 4) for s in (OUTPUT, FEED))
    blind = forecast_all(model, histories, inputs, plans * np.nan)
    planned = forecast_all(model, histories, inputs, plans)
    assert (metrics.rmse(actual, blind, axis=0)[:2] < 2 * NOISE).all()
    assert (metrics.rmse(actual, blind, axis=0)[2:] > 4 * NOISE).all()
    assert (metrics.rmse(actual, planned, axis=0) < 2 * NOISE).all()
    assert min(metrics.picp(actual, blind), metrics.picp(actual, planned)) > 0.9


def test_a_missing_input_widens_the_step_that_needs_it(model):
    (histories, actual), (inputs, plans) = (cases(s[1000:], 12, 4) for s in (OUTPUT, FEED))
    full = forecast_all(model, histories, inputs, plans)
    gappy = forecast_all(model, histories, np.where(np.arange(12) == 11, np.nan, inputs), plans)
    ratio = np.median(gappy.std / full.std, axis=0)
    assert ratio[1] > 2 > 1.5 > ratio[0]
    assert metrics.picp(actual, gappy) > 0.88


def test_a_dead_sensor_is_ignored_when_it_wakes():
    for dead in (np.nan, 3.0):
        model = kdbn.fit_published(FEED[:1000], 3, 2.5, inputs=np.full(1000, dead))
        histories, woken = cases(FEED[1000:], 12, 4)[0], cases(OUTPUT[1000:], 12, 4)
        asleep = forecast_all(model, histories, *(w * 0 + dead for w in woken))
        np.testing.assert_allclose(
            forecast_all(model, histories, *woken).mean, asleep.mean, atol=1e-4
        )


def test_mismatched_inputs_are_refused(model):
    for options, message in [
        ({}, "needs `inputs`"),
        ({"inputs": np.ones((5, 2))}, "2 columns"),
        ({"inputs": np.ones(4)}, "4 rows"),
        ({"inputs": np.ones(5), "future_inputs": np.ones(3)}, "one row per step"),
        ({"inputs": pd.Series(np.ones(5), index=range(1, 6))}, "different indexes"),
    ]:
        with pytest.raises(ValueError, match=message):
            kdbn.forecast(model, pd.Series(np.ones(5)), 4, **options)


def test_an_input_keeps_its_last_level_through_an_outage():
    walk = autoregression([1.0], 1000, seed=2)
    # The series follows the input's changes, so it cannot stand in for its level.
    model = kdbn.fit(np.diff(walk, prepend=walk[0]) + NOISE * FEED[:1000], 4, inputs=walk)
    last = walk.mean() + 1.5 * walk.std()
    inputs = np.append(np.full(100, last), np.full(1400, np.nan))
    history, plan = np.zeros(1500), np.full(4, last)
    stream = kdbn.start_stream(model, history, 4, inputs=inputs, future_inputs=plan)
    # An input that has not moved causes no change. From its training mean it would have jumped.
    for p in (
        kdbn.forecast(model, history, 4, inputs=inputs, future_inputs=plan),
        stream.prediction,
    ):
        assert abs(p.mean[0]) < 0.5
