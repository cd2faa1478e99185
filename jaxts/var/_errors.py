"""The default model's errors: a variance that follows the data, correlation, and heavy tails."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts._core import storable
from jaxts.var._memory import MEAN, RECENT, Memory, level
from jaxts.var._model import Elapsed, Row, State, correlation_of
from jaxts.var._space import Space

# The last sources in `sources` depend on the level.
_LEVEL_SOURCES = 2
_UPDATES = 24
# Johnson tails from nearly Gaussian to about Student's t with three degrees of freedom.
_TAILS = (0.05, 0.25, 0.4, 0.5, 0.6, 0.7, 0.8)
_MIN_VARIANCE = 1e-8


@storable("var.Noise")
class Noise(eqx.Module):
    """variance = (1 + 1 / age) `weights` · [`typical`, the `sources`], in standard units."""

    weights: Float[Array, " 1+sources"]
    typical: Float[Array, " variables"]
    correlation: Float[Array, "variables variables"]
    tail: Float[Array, ""]

    def variance(self, memory: Memory, sources: Float[Array, "sources variables"]) -> Row:
        return memory.inflation * (self.weights[0] * self.typical + self.weights[1:] @ sources)


def sources(
    space: Space, anchor: Row, memory: Memory, state: State, elapsed: Elapsed
) -> Float[Array, "sources variables"]:
    """What the variance may grow with, all known before the row is.

    These are the recent errors of the variable, of its neighbours and of all; the time since the
    last row; its drift; and how far its level lies below or above the usual.
    """
    own, overall = memory.noise_levels()
    nearby = space.nearby(own[None], memory.age > 0)[0]
    height = jnp.tanh((level(state) - anchor) / 4)
    drift = (state[RECENT] - state[MEAN]) ** 2
    by_time = jnp.broadcast_to(overall * elapsed, own.shape)
    # The drift is capped so that an extrapolated trend cannot feed its own variance.
    growing = [own, nearby, by_time, drift * own / (drift + own)]
    return jnp.stack([*growing, jnp.minimum(height, 0) ** 2, jnp.maximum(height, 0) ** 2])


def fit_errors(
    errors: Float[Array, "rows variables"],
    inflation: Float[Array, "rows variables"],
    sources: Float[Array, "rows sources variables"],
    weight: Float[Array, "rows variables"],
    by_level: Bool[Array, ""],
) -> Noise:
    """Maximise the Gaussian likelihood of the errors, then fit the shape of what is left."""
    squares = errors**2 / inflation + _MIN_VARIANCE
    counts, sums = jnp.sum(weight, axis=0), jnp.sum(weight * squares, axis=0)
    count = jnp.sum(counts)
    pooled = (jnp.sum(sums) + _MIN_VARIANCE) / (count + _MIN_VARIANCE)
    imagined = 20 / (10 + counts)
    sums, counts = sums + imagined * pooled, counts + imagined
    # A cell's own error is left out of its variable's variance, which would otherwise look exact.
    others = jnp.maximum(sums[None] - weight * squares, 1e-4 * sums[None]) / (counts[None] - weight)
    parts = jnp.concatenate([others[:, None], sources], axis=1)

    def update(weights: Array, _: None) -> tuple[Array, None]:
        variance = jnp.einsum("s,tsv->tv", weights, parts)
        blame = weights[None, :, None] * parts * (weight / variance)[:, None]
        found = jnp.sum(blame * (squares / variance)[:, None], axis=(0, 2))
        return weights * (found + 1e-2) / (jnp.sum(blame, axis=(0, 2)) + 1e-2), None

    size = parts.shape[1]
    allowed = by_level | (jnp.arange(size) < size - _LEVEL_SOURCES)
    means = (jnp.sum(parts * weight[:, None], axis=(0, 2)) + 1) / (count + 1)
    # Half starts with the constant variance, which is right for most long series.
    start = jnp.where(allowed, pooled / means / (2 * size), 0).at[0].set(0.5)
    weights, _ = jax.lax.scan(update, start, length=_UPDATES)

    scores = errors / jnp.sqrt(inflation * jnp.einsum("s,tsv->tv", weights, parts))
    return Noise(
        # A variance from few errors needs a wider interval, as Student's t has.
        weights=weights * (1 + 3 / (count + 1)),
        typical=sums / counts,
        correlation=_correlation(scores, weight),
        tail=_tail(scores, weight),
    )


def unit_scale(tail: Array) -> Array:
    """The scale at which a symmetric Johnson distribution has variance 1."""
    return tail * jnp.sqrt(2 / jnp.expm1(2 * tail**2))


def _tail(scores: Array, weight: Array) -> Float[Array, ""]:
    def log_likelihood(tail: Array) -> Array:
        stretched = scores * tail / unit_scale(tail)
        minus_twice = (jnp.arcsinh(stretched) / tail) ** 2 + jnp.log1p(stretched**2)
        return -jnp.sum(weight * (minus_twice / 2 + jnp.log(unit_scale(tail))))

    tails = jnp.asarray(_TAILS, scores.dtype)
    return jax.nn.softmax(jax.lax.map(log_likelihood, tails)) @ tails


def _correlation(scores: Array, weight: Array) -> Float[Array, "variables variables"]:
    """The errors' correlation, shrunk to none by as many imagined rows as there are variables."""
    used = jnp.where(weight > 0, scores, 0)
    variables = scores.shape[1]
    weighted = used * jnp.max(weight, axis=1, keepdims=True)
    scatter = weighted.T @ used + variables * jnp.eye(variables, dtype=scores.dtype)
    return correlation_of(scatter)
