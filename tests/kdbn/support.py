"""Series and independent answers for the KDBN tests."""

import jax
import numpy as np
from scipy import linalg, signal

from jaxts import kdbn


def autoregression(coefficients, length, seed=0):
    noise = np.random.default_rng(seed).normal(size=length + 200)
    return signal.lfilter([1], [1, *-np.asarray(coefficients)], noise)[200:]


def autoregression_covariance(coefficients, length):
    """The covariance of `length` consecutive values, for unit noise."""
    order = len(coefficients)
    companion = np.eye(order, k=-1)
    companion[0] = coefficients
    noise = np.zeros((order, order))
    noise[0, 0] = 1
    lags = list(linalg.solve_discrete_lyapunov(companion, noise)[0])
    while len(lags) < length:
        lags.append(np.dot(coefficients, lags[: -order - 1 : -1]))
    return linalg.toeplitz(lags[:length])


def dense_posterior(covariance, values):
    """The mean and variance of every cell of a zero-mean Gaussian, given those not NaN."""
    seen = ~np.isnan(values)
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    return gain @ values[seen], np.diag(covariance - gain @ covariance[seen])


def hide(values, share, seed=0):
    return np.where(np.random.default_rng(seed).random(np.shape(values)) < share, np.nan, values)


def cases(series, length, horizon, count=256):
    """Evenly spaced histories, and what followed each."""
    windows = np.lib.stride_tricks.sliding_window_view(series, length + horizon)
    windows = windows[np.linspace(0, len(windows) - 1, count).astype(int)]
    return windows[:, :length], windows[:, length:]


@jax.jit(static_argnames=("horizon", "stage_one", "stage_two"))
def forecast_all(model, histories, horizon, **options):
    return jax.vmap(lambda history: kdbn.forecast(model, history, horizon, **options))(histories)
