"""Kalman filters on the coefficients of one set of features, each with its own prior.

The state of each is scaled to have the prior N(0, I), and holds the coefficients of the lag
features, of the earlier assays, a bias, a disturbance, and the whitened values of a Gaussian
process at the centres. Its covariance relaxes to the prior, which is how it forgets.
"""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxts._core import storable
from jaxts.softsensor._lags import Relevance

PerExpert = Float[Array, " experts"]
PerState = Float[Array, "experts states"]

ASSAY_FEATURES = 5

_HUBER_SCORE = 3.0
_SCALE_RATE = 0.02


class _Prior(NamedTuple):
    """Variances as shares of the target's, and time constants in rows."""

    linear: float
    opinions: tuple[float, float, float]
    """The weights of the three kinds of `Relevance`."""
    noise: float
    memory: float = 1e5
    curved: float = 0.0
    curved_memory: float = 1e4
    assays: float = 0.0
    disturbance: float = 0.0
    disturbance_memory: float = 40.0
    on_changes: bool = False


_EVIDENT, _HEDGED, _CURVED = (1.0, 0.0, 0.0), (0.5, 0.0, 0.5), (0.5, 0.5, 0.0)
_PRIORS = (
    # Functions of the inputs: smooth, linear, quickly drifting, and a weak one on a disturbance.
    _Prior(1, _EVIDENT, 0.1, curved=1, disturbance=0.03, disturbance_memory=80),
    _Prior(3, _CURVED, 0.3, disturbance=0.03, disturbance_memory=400),
    _Prior(1, _HEDGED, 0.003, 3e3, 2, 1e3, disturbance=0.03, disturbance_memory=80),
    _Prior(0.1, _EVIDENT, 0.1, disturbance=0.5),
    # Regressions on the earlier assays as well, and on the changes since the last.
    _Prior(3, _EVIDENT, 0.1, curved=1, assays=0.3, disturbance=0.5),
    _Prior(3, _HEDGED, 0.01, curved=1, curved_memory=1e5, assays=0.3),
    _Prior(0.3, _HEDGED, 0.3, 1e4, assays=0.3, on_changes=True),
    # Hardly more than the mean, for a target that is mostly noise.
    _Prior(0.01, _EVIDENT, 1.0),
)


@storable("softsensor.Experts")
class Experts(eqx.Module):
    """The filters, as of the latest assay's row.

    Attributes:
        loading: The prior standard deviation of each coefficient.
        rate: The inverse of its time constant.
        reverts: Whether a state's mean decays too, as the disturbance's does.
        reads_assays: Whether an expert leans on the last assay.
        on_changes: Whether it regresses the change since then.
        scale: The recent ratio of its squared innovations to their variance.
    """

    loading: PerState
    rate: PerState
    reverts: Bool[Array, " states"]
    noise: PerExpert
    reads_assays: Bool[Array, " experts"]
    on_changes: Bool[Array, " experts"]
    mean: PerState
    covariance: Float[Array, "experts states states"]
    scale: PerExpert


def start_experts(relevance: Relevance, budget: int, interval: Array, pace: Array) -> Experts:
    """Coefficients drift more slowly if assays are rare, and disturbances if they are late."""
    dtype, count = interval.dtype, len(_PRIORS)
    prior = _Prior._make(np.array(column) for column in zip(*_PRIORS, strict=True))

    def block(values: float, width: int) -> np.ndarray:
        return np.repeat(np.broadcast_to(values, count)[:, None], width, axis=1).astype(dtype)

    features = len(relevance.linear)
    opinions = (np.asarray(prior.linear)[:, None] * np.asarray(prior.opinions)).astype(dtype)
    others = [
        (prior.assays, ASSAY_FEATURES),
        (1, 1),
        (prior.disturbance, 1),
        (prior.curved, budget),
    ]
    variance = jnp.hstack([opinions @ jnp.stack(relevance), *(block(*b) for b in others)])
    steady = features + ASSAY_FEATURES + 1
    memory = jnp.hstack(
        [
            block(prior.memory, steady) * jnp.sqrt(interval),
            block(prior.disturbance_memory, 1) * pace,
            block(prior.curved_memory, budget) * jnp.sqrt(interval),
        ]
    )
    states = variance.shape[1]
    return Experts(
        loading=jnp.sqrt(variance),
        rate=1 / memory,
        reverts=jnp.asarray(np.arange(states) == steady),
        noise=jnp.asarray(prior.noise, dtype),
        reads_assays=jnp.asarray(np.asarray(prior.assays) > 0),
        on_changes=jnp.asarray(prior.on_changes),
        mean=jnp.zeros_like(variance),
        covariance=jnp.tile(jnp.eye(states, dtype=dtype), (count, 1, 1)),
        scale=jnp.ones(count, dtype),
    )


def forecast(experts: Experts, features: PerState, rows: Array) -> tuple[PerExpert, PerExpert]:
    """Each expert's mean and the variance of that mean, `rows` after its last assay."""
    kept, renewed = _decay(experts, rows)
    loaded = features * experts.loading
    variance = _dot(loaded * kept, _times(experts, loaded * kept)) + _dot(renewed, loaded**2)
    return _dot(loaded, _carried_mean(experts, kept)), jnp.maximum(variance, 0)


def absorb(
    experts: Experts,
    features: PerState,
    y: PerExpert,
    noise: PerExpert,
    rows: Array,
    reset: Float[Array, " states"],
) -> Experts:
    """Learn an assay sampled `rows` after the last, which is negative if it was overtaken.

    First the unit direction `reset`, if it is not zero, returns to the prior. Decay, reset and
    update share one pass over the covariances.
    """
    kept, renewed = _decay(experts, jnp.maximum(rows, 0))
    kept_since, renewed_since = _decay(experts, jnp.maximum(-rows, 0))
    loaded = features * experts.loading
    noise += _dot(renewed_since, loaded**2)
    loaded *= jnp.where(experts.reverts[None], kept_since, 1)

    def decayed_times(vectors: PerState) -> PerState:
        return kept * _times(experts, kept * vectors) + renewed * vectors

    along = jnp.broadcast_to(reset, loaded.shape)
    shared = decayed_times(along)
    shared -= along * (_dot(along, shared)[:, None] + 1) / 2
    gain = decayed_times(loaded)
    gain -= along * _dot(shared, loaded)[:, None] + shared * _dot(along, loaded)[:, None]
    mean = _carried_mean(experts, kept)
    mean -= along * _dot(along, mean)[:, None]

    error, variance = y - _dot(loaded, mean), jnp.maximum(_dot(loaded, gain), 0) + noise
    square = error**2 / (variance * experts.scale)
    variance *= jnp.sqrt(jnp.maximum(square / _HUBER_SCORE**2, 1))
    root = gain / jnp.sqrt(variance)[:, None]
    identity = jnp.eye(len(reset), dtype=reset.dtype)
    covariance = experts.covariance * _outer(kept, kept) + renewed[:, None] * identity[None]
    covariance -= _outer(along, shared) + _outer(shared, along) + _outer(root, root)
    scale = experts.scale * (1 + _SCALE_RATE * (jnp.minimum(square, 16) - 1))
    return dataclasses.replace(
        experts,
        mean=mean + gain * (error / variance)[:, None],
        covariance=covariance,
        scale=jnp.maximum(scale, 1e-6),
    )


def _decay(experts: Experts, rows: Array) -> tuple[PerState, PerState]:
    """The share of each standard deviation that is kept, and of each variance that is renewed."""
    elapsed = rows.astype(experts.rate.dtype) * experts.rate
    return jnp.exp(-elapsed), -jnp.expm1(-2 * elapsed)


def _carried_mean(experts: Experts, kept: PerState) -> PerState:
    return jnp.where(experts.reverts[None], kept * experts.mean, experts.mean)


def _times(experts: Experts, vectors: PerState) -> PerState:
    return jnp.einsum("kij,kj->ki", experts.covariance, vectors)


def _dot(a: PerState, b: PerState) -> PerExpert:
    return jnp.sum(a * b, axis=1)


def _outer(a: PerState, b: PerState) -> Array:
    return a[:, :, None] * b[:, None]
