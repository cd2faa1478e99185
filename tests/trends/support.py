"""Series in two sizes, so that the tests share their compilations."""

import functools

import jax
import numpy as np
from scipy.signal import lfilter

from jaxts import datasets

HOURS = np.arange(1.0, 401)
SEQUENCES = {"normal": "BC", "aeration": "BCBC", "feed_ramp": "BCDA"}
ROWS = 56


def wave(seed=0, noise=0.1):
    """A curve that rises, falls and rises, at uneven times in no order, with weights and gaps."""
    rng = np.random.default_rng(seed)
    t = rng.permutation(np.linspace(0, 10, ROWS) + rng.uniform(-0.08, 0.08, ROWS))
    y = np.sin(0.9 * t - 0.6) + 0.1 * t + noise * rng.normal(size=ROWS)
    y[5::23] = np.nan
    return t, y, rng.uniform(0.2, 5, ROWS)


def s_curve(seed=0, noise=0.02):
    """BC, with its inflection at 4."""
    t = np.linspace(0, 10, ROWS)
    return t, np.tanh(t - 4) + noise * np.random.default_rng(seed).normal(size=ROWS)


def autoregression(correlation, deviation=0.02, rows=400, seed=0):
    """Stationary noise with this lag-one correlation."""
    shocks = deviation * np.random.default_rng(seed).normal(size=rows)
    shocks[1:] *= np.sqrt(1 - correlation**2)
    return lfilter([1], [1, -correlation], shocks)


@functools.cache
def _penicillin(condition):
    batch = datasets.penicillin(jax.random.key(0), condition, spread=0, input_noise=0)
    return np.asarray(batch.penicillin, float)


def penicillin(condition, seed=0, noise=0.02):
    return _penicillin(condition) + noise * np.random.default_rng(seed).normal(size=len(HOURS))
