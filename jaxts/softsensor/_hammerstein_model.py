"""The algebra of a Hammerstein model on key nodes (after Goethals et al., 2005).

y(t) = Σ aᵢ y(t - i) + Σ gⱼ(u(t - j)) + d, with each gⱼ free but summing to 0 over fixed reference
inputs. A node holds its own lags, so any node can come or go. Updating W is the first of the two
sub-inverses, and eliminating a and d from it is the second.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxts._core import storable
from jaxts.softsensor._nodes import Column, KeyNodes, Scalar, Square


@storable("softsensor.CentredKernel")
class CentredKernel(eqx.Module):
    """A Gaussian kernel for functions that sum to 0 over the `references` that are `filled`.

    Attributes:
        total: The kernel summed over all pairs of those.
    """

    width: Float[Array, " inputs"]
    references: Float[Array, "references inputs"]
    filled: Bool[Array, " references"]
    total: Scalar

    def located(self, u: Float[Array, "rows inputs"]) -> Float[Array, "rows inputs+1"]:
        """Each row in widths, followed by the term that centres its kernel."""
        sums = _summed(u / self.width[None], self.references / self.width[None], self.filled)
        return jnp.column_stack([u / self.width[None], sums * jax.lax.rsqrt(self.total)])


def centred_kernel(width: Array, references: Array, filled: Array) -> CentredKernel:
    scaled = references / width[None]
    total = jnp.sum(_summed(scaled, scaled, filled), where=filled)
    return CentredKernel(width, references, filled, jnp.maximum(total, 1))


def _by_lag(
    point: Float[Array, " coordinates"], points: Float[Array, "nodes coordinates"], lags: int
) -> Float[Array, "nodes lags"]:
    """The centred kernel at each lag. A point is the located inputs of all lags, end to end."""
    one, many = point.reshape(1, lags, -1), points.reshape(len(points), lags, -1)
    plain = jnp.exp(-jnp.sum((many - one)[..., :-1] ** 2, axis=-1) / 2)
    return plain - many[..., -1] * one[..., -1]


def column_of(point: Array, points: Array, lags: int) -> tuple[Column, Scalar]:
    """The kernel between a point and each node, and between the point and itself."""
    return jnp.sum(_by_lag(point, points, lags), axis=1), jnp.sum(_by_lag(point, point[None], lags))


def gram_of(points: Float[Array, "nodes coordinates"], lags: int) -> Square:
    return jax.lax.map(lambda point: column_of(point, points, lags)[0], points)


class Eliminated(NamedTuple):
    """`coefficients` are a and then d, and `basis @ upper` is their whitened regressors."""

    coefficients: Float[Array, " regressors"]
    residual: Column
    basis: Float[Array, "nodes regressors"]
    upper: Float[Array, "regressors regressors"]
    amplitude: Scalar
    determined: Bool[Array, ""]


def eliminate(nodes: KeyNodes) -> Eliminated:
    """Generalised least squares by QR, since the lags of a resonant output are nearly collinear."""
    targets, regressors = nodes.whitened[0], nodes.whitened[1:].T
    count, size = jnp.sum(nodes.active, dtype=targets.dtype), regressors.shape[1]
    determined = count > size + 1
    # A penalty of the size of rounding gives the rank; while nodes are few, a firm one tames a.
    penalty = jnp.where(determined, jnp.sqrt(jnp.finfo(targets.dtype).eps), 1).astype(targets.dtype)
    basis, upper = jnp.linalg.qr(
        jnp.vstack([regressors, penalty * jnp.eye(size, dtype=targets.dtype)])
    )
    basis = basis[:-size]
    explained = targets @ basis
    residual = targets - basis @ explained
    amplitude = jnp.sum(residual**2) / jnp.maximum(count - size, 1)
    coefficients = solve_triangular(upper, explained)
    return Eliminated(coefficients, residual, basis, upper, amplitude, determined)


def one_step(
    fit: Eliminated, projection: Column, own: Scalar, regressors: Array, ridge: Scalar
) -> tuple[Scalar, Scalar]:
    """The mean of the next output, and its variance as a multiple of the amplitude."""
    lever = solve_triangular(fit.upper, regressors, trans="T") - projection @ fit.basis
    spread = jnp.maximum(own - jnp.sum(projection**2), 0) + jnp.sum(lever**2) + ridge
    return fit.coefficients @ regressors + projection @ fit.residual, spread


def _summed(u: Array, references: Array, filled: Array) -> Float[Array, " rows"]:
    kernel = jnp.exp(-jnp.sum((u[:, None] - references[None]) ** 2, axis=-1) / 2)
    return jnp.sum(kernel, axis=1, where=filled[None])
