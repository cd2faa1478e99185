"""The linear algebra of least-squares SVR.

With P the projection that centres the observed rows and zeroes the others, the bias drops out
and everything follows from A = P (P K P + ridge I)^-1 P. The dual weights are A y.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxts._core import masked_mean, safe_sqrt
from jaxts.kernels import Kernel
from jaxts.regression._data import Limit, Table

ROW_LIMIT = Limit(8192, "LSSVR's cost is cubic in the rows. Use `fit_rvm`, or fewer rows.")


class Inverse(NamedTuple):
    """A = vectors diag(gains) vectors', for each of several ridges."""

    vectors: Float[Array, "rows rows"]
    gains: Float[Array, "ridges rows"]

    def apply(self, y: Float[Array, " rows"]) -> Float[Array, "ridges rows"]:
        """A y."""
        return (self.gains * (y @ self.vectors)[None]) @ self.vectors.T

    def diagonal(self) -> Float[Array, "ridges rows"]:
        """The diagonal of A, or 1 for a missing row."""
        diagonal = self.gains @ (self.vectors**2).T
        return jnp.where(diagonal > 0, diagonal, 1)


class Gram(NamedTuple):
    """P K P, the row means of the kernel's excess, and that excess's Frobenius norm."""

    centred: Float[Array, "rows rows"]
    mean: Float[Array, " rows"]
    norm: Float[Array, ""]
    observed: Bool[Array, " rows"]

    @property
    def least_ridge(self) -> Float[Array, ""]:
        """Below this ridge, rounding in K can change results by more than about 1%."""
        return 16 * float(jnp.finfo(self.norm.dtype).eps) * self.norm

    def invert(self, ridge: Float[Array, ""]) -> Inverse:
        """By Cholesky: for one ridge, with gradients."""
        identity = jnp.eye(len(self.mean), dtype=self.mean.dtype)
        lower = jnp.linalg.cholesky(self.centred + ridge * identity)
        vectors = solve_triangular(lower, identity, lower=True).T
        return Inverse(_project(vectors, self.observed), jnp.ones_like(self.mean)[None])

    def invert_many(self, ridges: Float[Array, " ridges"]) -> Inverse:
        """By one eigendecomposition: for any number of ridges, without gradients."""
        vectors, values = jax.lax.linalg.eigh(self.centred, symmetrize_input=False)
        gains = 1 / (jnp.maximum(values, 0)[None] + ridges[:, None])
        return Inverse(_project(vectors, self.observed), gains)


def centred_gram(table: Table, kernel: Kernel) -> Gram:
    """The kernel matrix of the observed rows, centred."""
    observed = table.observed
    pairs = observed[:, None] & observed[None]
    excess = jnp.where(pairs, kernel.excess(table.x, table.x), 0)
    mean = jnp.sum(excess, axis=1) / table.count
    centred = excess - mean[:, None] - mean[None] + masked_mean(mean, observed)
    return Gram(jnp.where(pairs, centred, 0), mean, safe_sqrt(jnp.sum(excess**2)), observed)


def _project(matrix: Array, observed: Bool[Array, " rows"]) -> Array:
    share = observed.astype(matrix.dtype) / jnp.maximum(jnp.sum(observed, dtype=matrix.dtype), 1)
    return jnp.where(observed[:, None], matrix - (share @ matrix)[None], 0)
