"""Three small simulated plants for soft sensors: a Hammerstein system, modes, and drift."""

import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts._core import as_number, compiled
from jaxts.datasets._lengths import simulated_rows

Series = Float[Array, "*batch length"]

_POLES = np.array([0.98, 0.98, 0.97]) * np.exp(1j * np.array([1.0, 1.6, 0.4]))
_A = -np.poly([*_POLES, *_POLES.conj()]).real[1:]
_B = (1.0, 0.8, 0.3, 0.4)
_MAP_STD = 0.318
_OPERATING_POINTS = ((-1.0, 0.0, 1.0), (1.0, -1.0, 0.0), (0.0, 1.0, -1.0))
_DRIFT_MEMORY = 2000
_TRANSIENT = 200


class HammersteinLog(NamedTuple):
    """The input `x`, its image `mapped` under the static map, the output `y`, and the dynamics."""

    x: Series
    y: Series
    mapped: Series
    a: Float[Array, "*batch 6"]
    b: Float[Array, "*batch 4"]


class MultimodeLog(NamedTuple):
    """The inputs `x`, an assay `y` of every row, its noise-free `truth`, and the `mode`."""

    x: Float[Array, "*batch length 3"]
    y: Series
    truth: Series
    mode: Int[Array, "*batch length"]


class DriftingLog(NamedTuple):
    """The inputs `x`, an assay `y` of every row, and its noise-free `truth`."""

    x: Float[Array, "*batch length 5"]
    y: Series
    truth: Series


def hammerstein(key: PRNGKeyArray, length: int, noise: Any = 0.1) -> HammersteinLog:
    """A static map followed by lightly damped dynamics of sixth order, driven by white noise.

    y(t) = Σ aᵢ y(t - i) + Σ bⱼ f(x(t - j)) + e(t), with f(x) = x sin(πx) / π

    The poles are 0.98 exp(±i), 0.98 exp(±1.6i) and 0.97 exp(±0.4i), b is (1, 0.8, 0.3, 0.4), and x
    has variance 2. `noise` is the standard deviation of e as a share of that of f(x).
    """
    noise = as_number(noise, "noise", low=0, high=100)
    series = simulated_rows(_hammerstein, key, noise, length=length)
    return HammersteinLog(*series, *jax.device_put([np.array(c, noise.dtype) for c in (_A, _B)]))


def multimode(key: PRNGKeyArray, length: int, noise: Any = 0.1, dwell: Any = 60) -> MultimodeLog:
    """A plant that switches at random among three operating points, each with a law of its own.

    The three inputs wander about the point with a standard deviation of 0.4. The target is linear
    in them in mode 0, a quick wave in mode 1 and a saddle in mode 2. `noise` is the standard
    deviation of the assays, and `dwell` the mean number of rows between switches.
    """
    noise = as_number(noise, "noise", low=0, high=100)
    dwell = as_number(dwell, "dwell", low=1, high=10**9)
    return simulated_rows(_multimode, key, noise, dwell, length=length)


def drifting(key: PRNGKeyArray, length: int, noise: Any = 0.1, drift: Any = 1.0) -> DriftingLog:
    """A product quality that follows its inputs late, by a law that changes over thousands of rows.

    Input 0 acts after 5 rows, input 1 after 12 and with saturation, and input 2 after 2 and with a
    curve; inputs 3 and 4 do nothing. Their sum passes through a lag of about 4 rows. The three
    gains and an offset wander by `drift` times a half, as fouling or an ageing catalyst would make
    them. `noise` is the standard deviation of the assays.
    """
    noise = as_number(noise, "noise", low=0, high=100)
    drift = as_number(drift, "drift", low=0, high=100)
    return simulated_rows(_drifting, key, noise, drift, length=length)


@compiled
def _hammerstein(key: PRNGKeyArray, noise: Array, *, length: int) -> tuple[Array, Array, Array]:
    dtype = noise.dtype
    white, errors = jax.random.normal(key, (_TRANSIENT + length, 2), dtype).T
    x, a, b = math.sqrt(2) * white, jnp.asarray(_A, dtype), jnp.asarray(_B, dtype)
    mapped = x**2 * jnp.sinc(x)
    drive = jnp.convolve(mapped, b)[: len(x)] + noise * _MAP_STD * errors

    def step(past: Array, drive: Array) -> tuple[Array, Array]:
        y = a @ past + drive
        return jnp.append(y, past[:-1]), y

    _, y = jax.lax.scan(step, jnp.zeros_like(a), drive)
    return x[_TRANSIENT:], y[_TRANSIENT:], mapped[_TRANSIENT:]


@compiled
def _multimode(key: PRNGKeyArray, noise: Array, dwell: Array, *, length: int) -> MultimodeLog:
    switch_key, noise_key = jax.random.split(key)
    chance, dtype = jax.random.uniform(switch_key, (length,), noise.dtype) * dwell, noise.dtype
    mode = jnp.cumsum((chance < 1).astype(jnp.int32) + (chance < 0.5), dtype=jnp.int32) % 3
    white = jax.random.normal(noise_key, (length, 4), dtype)
    wander = 0.4 * _autoregressive(white[:, :3], 0.7)
    u, v, w = wander.T
    laws = jnp.stack([1 + 2 * u - v + w, jnp.sin(4 * u) + v - 1, 3 * u * v - 2 * w])
    truth = laws[mode, jnp.arange(length)]
    x = jnp.asarray(_OPERATING_POINTS, dtype)[mode] + wander
    return MultimodeLog(x, truth + noise * white[:, 3], truth, mode)


@compiled
def _drifting(key: PRNGKeyArray, noise: Array, drift: Array, *, length: int) -> DriftingLog:
    white = jax.random.normal(key, (_TRANSIENT + length, 10), noise.dtype)
    x = _autoregressive(white[:, :5], 0.95)
    *gains, offset = (drift / 2 * _autoregressive(white[:, 5:9], 1 - 1 / _DRIFT_MEMORY)).T
    effects = jnp.roll(x[:, 0], 5), -jnp.tanh(jnp.roll(x[:, 1], 12)), jnp.roll(x[:, 2], 2) ** 2 / 3
    drive = offset + sum((1 + gain) * effect for gain, effect in zip(gains, effects, strict=True))
    truth = 5 + _filtered(0.25 * drive, 0.75)[_TRANSIENT:]
    return DriftingLog(x[_TRANSIENT:], truth + noise * white[_TRANSIENT:, 9], truth)


def _autoregressive(white: Array, persistence: float) -> Array:
    """Stationary AR(1) columns of unit variance."""
    return _filtered((math.sqrt(1 - persistence**2) * white).at[0].set(white[0]), persistence)


def _filtered(drive: Array, persistence: float) -> Array:
    def step(level: Array, drive: Array) -> tuple[Array, Array]:
        level = persistence * level + drive
        return level, level

    return jax.lax.scan(step, jnp.zeros_like(drive[0]), drive)[1]
