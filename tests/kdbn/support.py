"""Series and independent answers for the KDBN tests."""

import jax
import numpy as np
from scipy import linalg, signal, special

from jaxts import kdbn
from jaxts.kdbn._nodes import log_density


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


def quadrature(model, window, pair):
    """The window with two values hidden, and their posterior mean and spread on a grid."""
    axes = [window[i] + np.linspace(-0.25, 0.25, 101) for i in pair]
    grid = np.tile(window, (101**2, 1))
    grid[:, pair] = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    cells = (grid - model.scaling.offset) / model.scaling.scale
    density = jax.jit(jax.vmap(log_density, (None, 0)))(model.network.initial, cells)
    weights = special.softmax(np.sum(density, axis=1))
    mean = weights @ grid[:, pair]
    hidden = np.where(np.isin(np.arange(len(window)), pair), np.nan, window)
    return hidden, mean, np.sqrt(weights @ (grid[:, pair] - mean) ** 2)
