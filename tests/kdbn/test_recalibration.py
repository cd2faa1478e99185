import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxts import NormalPrediction
from jaxts.kdbn._recalibration import issue, learn, start_widths

ROWS = 20_000
NOISE = np.random.default_rng(0).normal(size=ROWS)


@jax.jit
def stretched(values, claimed_std):
    """The recalibrated spread for a forecaster that always says N(0, claimed_std), 3 steps on."""

    def raw(std):
        return NormalPrediction(jnp.zeros(3), jnp.full(3, std), jnp.int32(0))

    def step(widths, inputs):
        widths, prediction = issue(widths, raw(inputs[1]))
        return learn(widths, inputs[0]), prediction.std

    start = start_widths(raw(1.0), jnp.float32(0.95), jnp.float32(0.011))
    return jax.lax.scan(step, start, (values, claimed_std))[1]


@pytest.mark.parametrize("true_std", [0.6, 1.0, 4.0])
def test_every_step_finds_the_true_spread_through_gaps(true_std):
    values = np.where(np.arange(ROWS) % 5, true_std * NOISE, np.nan)
    np.testing.assert_allclose(stretched(values, np.ones(ROWS))[5000:].mean(0), true_std, rtol=0.06)


def test_a_forecaster_that_overreacts_is_evened_out():
    true_std = np.where(np.arange(ROWS) // 100 % 2, 1.5, 1 / 1.5)
    ratio = np.asarray(stretched(true_std * NOISE, true_std**2))[5000:, 0] / true_std[5000:]
    for half in (true_std[5000:] > 1, true_std[5000:] < 1):
        assert ratio[half].mean() == pytest.approx(1, abs=0.12)
