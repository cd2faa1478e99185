"""How the default model's variables inform one another."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxts._core import Values, as_floats, as_matrix, is_traced, masked_mean, narrow, storable
from jaxts.var._data import zero_filled

# The ways in which `Space.mix` combines a signal across variables.
OWN, BY_NOISE, COMMON, NEIGHBOURS, PEERS = range(5)
MIXTURES = 5

# The width of a neighbourhood, in typical distances between nearest points.
_WIDTH = 1.25


def neighbourhood(coordinates: Any, *, groups: Any = None) -> Float[np.ndarray, "points points"]:
    """Weights for `fit`'s `neighbours`, which fall off as a Gaussian in the distance.

    On a grid, nearly all of a point's weight goes to the eight round it. Each row sums to 1, or
    to 0 for a point that is alone in its group.

    Args:
        coordinates: The position of each variable, (points, dimensions).
        groups: A label per point; points in different groups are never neighbours. For a visual
            field pass `y > 0`, since nerve fibres do not cross the horizontal midline.
    """
    points = np.asarray(as_matrix(coordinates, "coordinates"), float)
    if not np.isfinite(points).all() or len(points) < 2:
        raise ValueError("`coordinates` must hold two or more points, all finite.")
    labels = np.zeros(len(points)) if groups is None else np.asarray(groups)
    if labels.shape != (len(points),):
        raise ValueError(f"`groups` must have shape ({len(points)},), but has {labels.shape}.")
    squared = np.sum([np.subtract.outer(axis, axis) ** 2 for axis in points.T], axis=0)
    linked = (labels[:, None] == labels[None]) & ~np.eye(len(points), dtype=bool)
    gaps = np.min(squared, axis=1, where=squared > 0, initial=np.inf)
    nearest = np.min(squared, axis=1, where=linked, initial=squared.max(), keepdims=True)
    exponent = np.maximum(squared - nearest, 0) / (2 * _WIDTH**2 * np.median(gaps))
    weights = np.where(linked, np.exp(-exponent), 0)
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)


def as_neighbours(neighbours: Any, variables: int, dtype: Any) -> Values:
    weights = narrow(as_floats(neighbours, "neighbours"), "neighbours", dtype)
    if weights.shape != (variables, variables):
        raise ValueError(
            f"`neighbours` must have shape ({variables}, {variables}), but has {weights.shape}. "
            "`var.neighbourhood` makes it from coordinates."
        )
    if not is_traced(weights) and not np.all(weights >= 0):
        raise ValueError("`neighbours` must hold weights that are zero or positive.")
    return weights


@storable("var.Space")
class Space(eqx.Module):
    """The links between variables.

    Attributes:
        neighbours: The given weights, or zeros.
        peers: In a cohort, the regression of each variable on the others; else zeros.
        varies: Whether each variable varied in training. One that did not has no links.
    """

    neighbours: Float[Array, "variables variables"]
    peers: Float[Array, "variables variables"]
    varies: Bool[Array, " variables"]

    def mix(
        self,
        signals: Float[Array, "signals variables"],
        noisiness: Float[Array, " variables"],
        started: Bool[Array, " variables"],
    ) -> Float[Array, "mixtures signals variables"]:
        """Each signal five ways, in the order of this module's constants.

        As it is; times `noisiness`; averaged over all variables; averaged over the neighbours,
        less its own value; and as the peers predict it.
        """
        usable = (self.varies & started)[None]
        signals = jnp.where(usable, signals, 0)
        common = jnp.broadcast_to(masked_mean(signals, usable, axis=1)[:, None], signals.shape)
        nearby = self.nearby(signals, usable[0]) - signals
        mixed = [signals, signals * noisiness[None], common, nearby, signals @ self.peers.T]
        return jnp.where(usable[None], jnp.stack(mixed), 0)

    def nearby(
        self, values: Float[Array, "signals variables"], usable: Bool[Array, " variables"]
    ) -> Float[Array, "signals variables"]:
        """The mean over each variable's usable neighbours, or its own value if it has none."""
        total = (self.neighbours @ usable.astype(values.dtype))[None]
        sums = jnp.where(usable[None], values, 0) @ self.neighbours.T
        return jnp.where(total > 1e-6, sums / jnp.maximum(total, 1e-6), values)


def fit_peers(
    centred: Float[Array, "rows variables"], sequences: Float[Array, ""]
) -> Float[Array, "variables variables"]:
    """The ridge regression of each variable on the others, all from one precision matrix.

    Rows of one sequence are much alike, so the ridge counts sequences.
    """
    rows, variables = centred.shape
    covariance = zero_filled(centred).T @ zero_filled(centred)
    ridge = (variables / sequences + 1e-2) * jnp.diag(covariance)
    precision: Array = jnp.linalg.inv(covariance + jnp.diag(jnp.where(ridge > 0, ridge, rows)))
    peers = jnp.eye(variables, dtype=centred.dtype) - precision / jnp.diag(precision)[:, None]
    return peers * (sequences > 1).astype(peers.dtype)
