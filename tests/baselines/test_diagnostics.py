import jax
import numpy as np
import pytest
from numpyro import diagnostics
from scipy.signal import lfilter

from jaxts import Status
from jaxts.baselines._diagnostics import chain_status, effective_sample_size, split_r_hat

SHAPE = (4, 500, 3)
NOISE = np.random.default_rng(0).normal(size=SHAPE)
APART = np.arange(4)[:, None, None]
status_of = jax.jit(chain_status)


def test_statistics_match_numpyro():
    draws = lfilter([1], [1, -0.8], NOISE, axis=1) + APART * np.array([0, 0.2, 1])
    r_hat, effective = jax.jit(lambda d: (split_r_hat(d), effective_sample_size(d)))(draws)
    np.testing.assert_allclose(r_hat, diagnostics.split_gelman_rubin(draws), rtol=1e-4)
    np.testing.assert_allclose(effective, diagnostics.effective_sample_size(draws), rtol=1e-2)


@pytest.mark.parametrize(
    ("draws", "divergences", "expected"),
    [
        (NOISE, 0, Status.OK),
        (NOISE, 15, Status.NOT_CONVERGED),
        (lfilter([1], [1, -0.93], NOISE, axis=1), 0, Status.FEW_EFFECTIVE_SAMPLES),
        (NOISE, 100, Status.SAMPLER_FAILED),
        (NOISE + APART, 0, Status.SAMPLER_FAILED),
        (NOISE * (APART > 0), 0, Status.SAMPLER_FAILED),
        (NOISE * np.nan, 0, Status.SAMPLER_FAILED),
    ],
)
def test_the_status_follows_the_chains(draws, divergences, expected):
    diverged = np.broadcast_to(np.arange(500) < divergences, SHAPE[:2])
    assert Status(int(status_of(draws, diverged, np.ones(3, bool)))) == expected


def test_only_judged_quantities_count():
    judged = np.array([True, False, True])
    assert status_of(NOISE * judged, np.zeros(SHAPE[:2], bool), judged) == Status.OK
