"""The recent past of the inputs as a few averages, and how much each says about the target."""

import dataclasses
import itertools
import math
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import masked_mean, spread_rows, storable, windows_ending_at
from jaxts.softsensor._training import Training

Features = Float[Array, " features"]

_MAX_FEATURES, _MAX_CANDIDATES, _SAMPLE_ROWS = 64, 256, 1024
_PERSISTENCE = 0.95
# Assays close in time are not independent, so the evidence counts no more of them than this.
_EFFECTIVE_LEVELS, _EFFECTIVE_CHANGES = 150, 300
_EVIDENCE_STEPS = 30
_POOLING = 0.3


@storable("softsensor.LagWindow")
class LagWindow(eqx.Module):
    """The last rows, newest first. Feature i is the mean of input `inputs[i]` over `spans[i]`.

    Attributes:
        averager: The weight of each lag in each span of lags.
    """

    history: Float[Array, "lags inputs"]
    averager: Float[Array, "spans lags"]
    spans: Int[Array, " features"]
    inputs: Int[Array, " features"]

    @property
    def features(self) -> Features:
        return (self.averager @ self.history)[self.spans, self.inputs]


class Relevance(NamedTuple):
    """Three opinions of each feature's share in the target, each summing to 1."""

    linear: Features
    curved: Features
    prior: Features


class Sample(NamedTuple):
    """Assayed training rows in time order, in slots of which the first are `filled`."""

    features: Float[Array, "slots features"]
    y: Float[Array, " slots"]
    filled: Bool[Array, " slots"]


def squashed(scores: Array, knee: float = 4.0) -> Array:
    """Nearly unchanged up to `knee`, and logarithmic beyond, so that no row outweighs the rest."""
    return knee * jnp.arcsinh(scores / knee)


def pushed(window: LagWindow, x: Array, first: Bool[Array, ""]) -> LagWindow:
    """The window one row on. A sequence's first row stands in for its unknown past."""
    history = jnp.concatenate([squashed(x)[None], window.history[:-1]])
    return dataclasses.replace(window, history=jnp.where(first, history[:1], history))


def choose_lags(training: Training, max_lag: int) -> tuple[LagWindow, Relevance, Sample]:
    """Keep the features that the evidence favours, for the target or for its changes."""
    training = jax.lax.stop_gradient(training)
    dtype, inputs = training.x.dtype, training.x.shape[1]
    averager = jnp.asarray(_averager(max_lag), dtype)
    assayed = ~jnp.isnan(training.y)
    rows, filled = spread_rows(assayed, _SAMPLE_ROWS)
    latest = jax.lax.cummax(jnp.where(assayed, jnp.arange(len(assayed), dtype=jnp.int32), -1))
    before = latest[jnp.maximum(rows - 1, 0)]
    paired = filled & (before >= 0) & (before < rows)
    paired &= training.sequence[before] == training.sequence[rows]
    both = _table(training, averager, jnp.concatenate([rows, jnp.maximum(before, 0)]))
    now, then = jnp.split(both, 2)
    carried = _PERSISTENCE ** jnp.abs(rows - before).astype(dtype)
    levels = jnp.where(filled[:, None], now, 0)
    changes = jnp.where(paired[:, None], now - carried[:, None] * then, 0)

    lag = averager @ jnp.arange(max_lag + 1, dtype=dtype)
    prior = jnp.repeat(1 / (1 + (lag / 20) ** 2), inputs) * jnp.any(levels[:, :-1] != 0, 0).astype(
        dtype
    )
    curved = _curved_share(levels, filled) * jnp.sqrt(prior)
    marginal = _shares(curved) + _shares(_correlation(changes) ** 2 * prior)
    candidates = _strongest(marginal, _MAX_CANDIDATES)
    columns = jnp.append(candidates, len(prior))
    problems = (
        jnp.stack([levels[:, columns], changes[:, columns]]),
        jnp.stack([jnp.sum(filled, dtype=dtype), jnp.sum(paired, dtype=dtype)]),
        jnp.asarray([_EFFECTIVE_LEVELS, _EFFECTIVE_CHANGES], dtype),
    )
    linear = jax.lax.map(lambda p: _evidence_shares(prior[candidates], *p), problems).mean(axis=0)
    curved, prior = curved[candidates] ** 2, prior[candidates]
    kept = _strongest(linear + _shares(curved) + _shares(prior), _MAX_FEATURES)
    spans, chosen = jnp.divmod(candidates[kept], inputs)
    window = LagWindow(jnp.zeros((max_lag + 1, inputs), dtype), averager, spans, chosen)
    relevance = Relevance(*(_shares(share[kept]) for share in (linear, curved, prior)))
    return window, relevance, Sample(levels[:, candidates[kept]], levels[:, -1], filled)


def _averager(max_lag: int) -> np.ndarray:
    """Spans that widen with the lag: 0, 1, 2-3, 4-5, 6-8, 9-12, 13-18 and so on."""
    edges = [0]
    while (edge := math.ceil(1.4 * edges[-1] + 0.3)) <= 0.85 * (max_lag + 1):
        edges.append(edge)
    lags = np.arange(max_lag + 1)
    bounds = itertools.pairwise([*edges, max_lag + 1])
    return np.array([((a <= lags) & (lags < b)) / (b - a) for a, b in bounds])


def _table(training: Training, averager: Array, rows: Array) -> Float[Array, "rows columns"]:
    """Every feature at the given rows, and then the assay."""
    x = jnp.where(jnp.isnan(training.x), jnp.nan, squashed(training.x))

    def features(row: Array) -> Array:
        window = windows_ending_at(x, training.sequence, row[None], averager.shape[1])[0, ::-1]
        known = ~jnp.isnan(window)
        weight = averager @ known.astype(x.dtype)
        mean = averager @ jnp.where(known, window, 0) / jnp.where(weight > 0, weight, 1)
        return jnp.where(weight > 0, mean, masked_mean(window, known)[None]).ravel()

    batches = jnp.pad(rows, (0, -len(rows) % 64)).reshape(-1, 64)
    table = jax.lax.collapse(jax.lax.map(jax.vmap(features), batches), 0, 2)[: len(rows)]
    return jnp.column_stack([table, squashed(jnp.nan_to_num(training.y[rows]))])


def _evidence_shares(prior: Features, table: Array, count: Array, effective: Array) -> Features:
    """Each coefficient's prior variance by MacKay's updates, drawn a little towards the others."""
    effective = jnp.minimum(count, effective)
    moments = table.T @ table * (effective / jnp.maximum(count, 1))
    gram, cross, total = moments[:-1, :-1], moments[:-1, -1], moments[-1, -1]
    identity, prior = jnp.eye(len(gram), dtype=gram.dtype), _shares(prior)

    def update(_: int, state: tuple[Features, Array]) -> tuple[Features, Array]:
        variance, noise = state
        scale = jnp.sqrt(variance)
        # The floor on the noise bounds the condition number.
        noise = jnp.maximum(noise, 1e-4 * jnp.diag(gram) @ variance + 1e-12)
        factor = cho_factor(identity + scale[:, None] * gram * scale[None] / noise)
        posterior = cho_solve(factor, identity)
        mean = scale * (posterior @ (scale * cross)) / noise
        determined = jnp.maximum(1 - jnp.diag(posterior), 0)
        pooled = _POOLING**2 * jnp.sum(variance) * prior
        squares = total - mean @ (2 * cross - gram @ mean)
        noise = squares / jnp.maximum(effective - jnp.sum(determined), 1)
        return (mean**2 + pooled) / (determined + _POOLING), noise

    start = prior, total / jnp.maximum(2 * effective, 1)
    return _shares(jax.lax.fori_loop(0, _EVIDENCE_STEPS, update, start)[0] + 1e-6 * prior)


def _curved_share(table: Array, filled: Bool[Array, " rows"]) -> Features:
    """The variance of the target that a smooth curve of each feature explains alone."""

    def explained(feature: Array) -> Array:
        bumps = [jnp.exp(-((feature - centre) ** 2) / w) for centre, w in ((0, 2), (1, 1), (-1, 1))]
        basis = jnp.stack([jnp.tanh(feature / 2), *bumps], axis=1)
        basis = jnp.where(filled[:, None], basis - masked_mean(basis, filled[:, None])[None], 0)
        gram = basis.T @ basis + jnp.eye(4, dtype=basis.dtype)
        return jnp.sum((basis @ cho_solve(cho_factor(gram), table[:, -1] @ basis)) ** 2)

    return _shares(jax.lax.map(explained, table[:, :-1].T))


def _correlation(table: Array) -> Features:
    return table[:, -1] @ table[:, :-1] * jax.lax.rsqrt(jnp.sum(table[:, :-1] ** 2, 0) + 1e-12)


def _shares(weights: Features) -> Features:
    return weights / jnp.maximum(jnp.sum(weights), 1e-30)


def _strongest(scores: Features, limit: int) -> Int[Array, " kept"]:
    if len(scores) <= limit:
        return jnp.arange(len(scores), dtype=jnp.int32)
    return jax.lax.top_k(scores, limit)[1]
