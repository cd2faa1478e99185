"""Choosing a Hammerstein model's width and ridge on the training rows."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxts._core import spread_rows, windows_ending_at
from jaxts.softsensor._hammerstein_model import centred_kernel, eliminate, gram_of
from jaxts.softsensor._nodes import Scalar, cholesky, no_nodes
from jaxts.softsensor._training import Training

_SAMPLE_ROWS = 128


def likeliest(
    training: Training, widths: Array, ridges: Array, complete: Array, order: int, lags: int
) -> tuple[Float[Array, " inputs"], Scalar]:
    """The pair of greatest restricted likelihood, which suits errors that are white."""
    deviances = _deviances(
        *jax.lax.stop_gradient((training, widths, ridges)), complete, order, lags
    )
    best = jnp.unravel_index(jnp.argmin(jnp.nan_to_num(deviances, nan=jnp.inf)), deviances.shape)
    return widths[best[0]], ridges[best[1]]


def complete_rows(training: Training, order: int, lags: int) -> Bool[Array, " rows"]:
    """The rows whose output, input and lags were all measured."""
    rows = jnp.arange(len(training.y), dtype=jnp.int32)

    def run_of(known: Array) -> Array:
        return jnp.minimum(rows - jax.lax.cummax(jnp.where(known, -1, rows)), training.position + 1)

    missing = jnp.isnan(training.x)
    measured = jnp.all(~missing | jnp.all(missing, axis=0, keepdims=True), axis=1)
    return (run_of(measured) >= lags) & (run_of(~jnp.isnan(training.y)) > order)


def _deviances(
    training: Training, widths: Array, ridges: Array, complete: Array, order: int, lags: int
) -> Float[Array, "widths ridges"]:
    """-2 log restricted likelihood, up to a constant, of a sample of the complete rows."""
    rows, filled = spread_rows(complete, _SAMPLE_ROWS)
    u, y = (
        jnp.nan_to_num(windows_ending_at(series, training.sequence, rows, length)[:, ::-1])
        for series, length in ((training.x, lags), (training.y, order + 1))
    )
    values = jnp.where(filled[None], jnp.vstack([y.T, jnp.ones_like(y.T[:1])]), 0)
    nodes = dataclasses.replace(no_nodes(len(rows), 0, y.dtype), values=values, active=filled)
    freedom = jnp.sum(filled, dtype=y.dtype) - len(values) + 1

    def at_width(width: Array) -> Array:
        points = jax.vmap(centred_kernel(width, u[:, 0], filled).located)(u)
        gram = gram_of(points.reshape(len(rows), -1), lags)

        def at_ridge(ridge: Array) -> Array:
            lower = cholesky(nodes, gram, ridge)
            whitened = solve_triangular(lower, values.T, lower=True).T
            fit = eliminate(dataclasses.replace(nodes, whitened=whitened))
            pivots = jnp.concatenate([jnp.diag(lower), jnp.abs(jnp.diag(fit.upper))])
            return freedom * jnp.log(fit.amplitude + 1e-12) + 2 * jnp.sum(jnp.log(pivots))

        return jax.lax.map(at_ridge, ridges)

    return jax.lax.map(at_width, widths)
