"""The Gaussian model of normal rows, and what it expects of each cell given the rest of its row."""

import functools
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxts._core import storable
from jaxts.screening._blocks import only_where, positions

# Rows with at most this many hidden cells get a factorisation of this size.
_FEW_HIDDEN = 6


@storable("screening.Normal")
class Normal(eqx.Module):
    """A Gaussian over standardised rows. Channels that do not vary are independent of the rest."""

    mean: Float[Array, " channels"]
    precision: Float[Array, "channels channels"]
    varies: Bool[Array, " channels"]


class Inspection(NamedTuple):
    """Rows as the Gaussian sees them, with their hidden cells marginalised.

    Attributes:
        expected: Each cell's mean, given the other visible cells of its row.
        variance: Its variance, given the same.
        score: Its value less `expected`, in standard deviations.
        distance: The squared Mahalanobis distance of the visible cells.
        freedom: The number of visible cells that vary.
        log_det: The log determinant of the hidden cells' block of the precision.
    """

    expected: Float[Array, "rows channels"]
    variance: Float[Array, "rows channels"]
    score: Float[Array, "rows channels"]
    distance: Float[Array, " rows"]
    freedom: Float[Array, " rows"]
    log_det: Float[Array, " rows"]


def inspect(
    normal: Normal,
    values: Float[Array, "rows channels"],
    visible: Bool[Array, "rows channels"],
    wanted: Bool[Array, " rows"],
) -> Inspection:
    """Inspect a block's `wanted` rows.

    With precision O and g = O (x - mean), cell j has variance 1 / O[j, j] and expected value
    x[j] - g[j] / O[j, j]. Complete rows thus cost one product. Only the others are factorised.
    """
    (filled, variance, log_det), _ = _hidden_cells(normal, values, visible, wanted)
    pull = jnp.where(visible, filled @ normal.precision, 0)
    expected = normal.mean[None] + filled - pull * variance
    deviation = jnp.sqrt(variance)
    return Inspection(
        expected=expected,
        variance=variance,
        score=jnp.where(visible, pull * deviation, (values - expected) / deviation),
        distance=jnp.maximum(jnp.sum(filled * pull, axis=1), 0),
        freedom=jnp.sum(visible & normal.varies[None], axis=1, dtype=values.dtype),
        log_det=log_det,
    )


def fill(
    normal: Normal,
    values: Float[Array, "rows channels"],
    visible: Bool[Array, "rows channels"],
    wanted: Bool[Array, " rows"],
) -> tuple[Float[Array, "rows channels"], Float[Array, "channels channels"]]:
    """The rows with their hidden cells' conditional means, and the sum of their covariances."""
    (filled, _, _), uncertainty = _hidden_cells(normal, values, visible, wanted)
    return jnp.where(visible, values, normal.mean[None] + filled), uncertainty


def _hidden_cells(
    normal: Normal, values: Array, visible: Array, wanted: Array
) -> tuple[tuple[Array, Array, Array], Array]:
    """`_marginalise`, run only on the wanted rows that have hidden cells."""
    dtype, channels = values.dtype, values.shape[1]
    centred = jnp.where(visible, values - normal.mean[None], 0)
    hidden = ~visible & normal.varies[None]
    count = jnp.where(wanted, jnp.sum(hidden, axis=1, dtype=jnp.int32), 0)

    variance = jnp.broadcast_to(1 / jnp.diag(normal.precision)[None], values.shape)
    parts = (centred, variance, jnp.zeros(len(values), dtype))
    uncertainty, fewer = jnp.zeros_like(normal.precision), 0
    for slots in sorted({min(_FEW_HIDDEN, channels), channels}):
        uncertainty, parts = only_where(
            (count > fewer) & (count <= slots),
            functools.partial(_marginalise, normal.precision, slots),
            (centred, hidden),
            uncertainty,
            parts,
            group=64 if slots <= _FEW_HIDDEN else 16,
        )
        fewer = slots
    return parts, uncertainty


def _marginalise(
    precision: Float[Array, "channels channels"],
    slots: int,
    uncertainty: Float[Array, "channels channels"],
    centred: Float[Array, "rows channels"],
    hidden: Bool[Array, "rows channels"],
) -> tuple[Array, tuple[Array, Array, Array]]:
    """Filled rows, variances and log determinants, from a Cholesky factor of the hidden block."""
    dtype, channels = centred.dtype, centred.shape[1]
    cells = jax.vmap(lambda row: positions(row, slots))(hidden)
    picks = jax.nn.one_hot(cells, channels, dtype=dtype)
    links = precision.at[cells].get(mode="fill", fill_value=0)
    spare = (cells == channels).astype(dtype)[:, None] * jnp.eye(slots, dtype=dtype)[None]
    factor = jnp.linalg.cholesky(links @ picks.mT + spare, symmetrize_input=False)
    solved = solve_triangular(factor, jnp.concatenate([links, picks], axis=2), lower=True)
    lost, root = solved[..., :channels], solved[..., channels:]

    # The visible cells keep the precision O - lost' lost. The hidden have covariance root' root.
    filled = centred - jnp.sum(root * jnp.sum(lost * centred[:, None], 2, keepdims=True), axis=1)
    kept = jnp.where(hidden, 1, jnp.diag(precision)[None] - jnp.sum(lost**2, axis=1))
    variance = jnp.where(hidden, jnp.sum(root**2, axis=1), 1 / kept)
    log_det = 2 * jnp.sum(jnp.log(jnp.diagonal(factor, axis1=1, axis2=2)), axis=1)
    stacked = root.reshape(-1, channels)
    return uncertainty + stacked.T @ stacked, (filled, variance, log_det)


def normal_score(distance: Array, freedom: Array) -> Array:
    """A chi-square value as a standard normal one (Wilson and Hilferty), or 0 without freedom.

    It lets one limit serve rows with any number of missing cells.
    """
    variance = 2 / (9 * jnp.maximum(freedom, 1))
    root = jnp.cbrt(jnp.maximum(distance / jnp.maximum(freedom, 1), 1e-6))
    return jnp.where(freedom > 0, (root - 1 + variance) / jnp.sqrt(variance), 0)
