"""Stage 2: carry a Gaussian belief through the future cells.

A short scan finds the mean path and a line through each node along it. The joint covariance of a
whole block then comes from one triangular solve.
"""

from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxts._core import Gaussian
from jaxts.kdbn._cells import banded
from jaxts.kdbn._moments import expected_linearisation, noise_excess
from jaxts.kdbn._nodes import Linearisation, Node, repeated

# In kernel widths. Chaos would otherwise overflow a linearised variance that means nothing by then.
_MAX_STD = 1e6


def node_at(shared: Node, cell: Int[Array, ""]) -> Node:
    """The shared node of the `cell`-th cell after the end of a row."""
    channels = len(shared.bias)
    return jax.tree.map(lambda leaf: leaf[cell % channels if channels > 1 else 0], shared)


class Path(NamedTuple):
    """Drawn cells, and the distribution that each was drawn from."""

    cells: Float[Array, " cells"]
    means: Float[Array, " cells"]
    stds: Float[Array, " cells"]


def mean_path(
    shared: Node, block: Float[Array, " size"], known: Float[Array, " cells"]
) -> Float[Array, " cells"]:
    """Feed each node's mean forward from a complete block, keeping the cells that are known."""
    return sample_path(shared, block, known, None).cells


def sample_path(
    shared: Node, block: Float[Array, " size"], known: Float[Array, " cells"], noise: Array | None
) -> Path:
    """As `mean_path`, but each cell is drawn from its node with the standard normal `noise`."""

    def step(window: Array, inputs: tuple[Array, Array, Array | None]) -> tuple[Array, Path]:
        index, value, draw = inputs
        node = node_at(shared, index)
        features = node.features(window)
        mean, std = node.mean(features), jnp.sqrt(node.variance(features))
        cell = jnp.where(jnp.isnan(value), mean if draw is None else mean + std * draw, value)
        return jnp.append(window[1:], cell), Path(cell, mean, std)

    return jax.lax.scan(step, block, (jnp.arange(len(known), dtype=jnp.int32), known, noise))[1]


def propagate(
    shared: Node, belief: Gaussian, future: Float[Array, " cells"], exact: bool = False
) -> tuple[Float[Array, " cells"], Float[Array, " cells"]]:
    """The mean and variance of the cells after `belief`. Those not NaN in `future` are given."""
    size, cells = len(belief.mean), len(future)
    advance = _advance_exact if exact else _advance_linearised
    if cells <= size:
        ahead = advance(shared, belief, future)
        return ahead.mean, ahead.variance

    def step(belief: Gaussian, known: Array) -> tuple[Gaussian, tuple[Array, Array]]:
        ahead = advance(shared, belief, known)
        # The tiny extra columns keep the root's rank full, and so its gradient finite.
        jitter = jnp.finfo(known.dtype).eps * jnp.eye(size, dtype=known.dtype)
        root = jnp.hstack([jnp.clip(ahead.root, -_MAX_STD, _MAX_STD), jitter])
        return Gaussian(ahead.mean, root).compact(), (ahead.mean, ahead.variance)

    blocks = jnp.pad(future, (0, -cells % size), constant_values=jnp.nan).reshape(-1, size)
    mean, variance = jax.lax.scan(step, belief, blocks)[1]
    return mean.ravel()[:cells], variance.ravel()[:cells]


def _advance_linearised(shared: Node, belief: Gaussian, known: Array) -> Gaussian:
    size, cells = len(belief.mean), len(known)
    path = mean_path(shared, belief.mean, known)
    windows = jnp.concatenate([belief.mean, path])[np.arange(cells)[:, None] + np.arange(size)]
    by_row = windows.reshape(-1, len(shared.bias), size)
    lines = jax.vmap(jax.vmap(partial(Node.linearise, future=True)), (None, 0))(shared, by_row)
    lines = _given(
        known, Linearisation(path, lines.slope.reshape(-1, size), lines.variance.ravel())
    )
    ahead = _joint(belief, lines)
    if not shared.varying_noise:
        return ahead

    # Uncertain parents make the noise level uncertain too, which raises its expected value.
    nodes = repeated(shared, cells)
    features = jax.vmap(Node.features)(nodes, windows)
    slopes = banded(jax.vmap(Node.log_noise_slope)(nodes, features, windows))
    root = jnp.vstack([jnp.pad(belief.root, ((0, 0), (0, cells))), ahead.root])
    excess = jax.vmap(noise_excess)(nodes, features, jnp.sum((slopes @ root) ** 2, axis=1))
    return _joint(belief, _given(known, lines._replace(variance=lines.variance + excess)))


def _advance_exact(shared: Node, belief: Gaussian, known: Array) -> Gaussian:
    def step(state: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple:
        (mean, covariance), (cell, value) = state, inputs
        line = _given(
            value, expected_linearisation(node_at(shared, cell), mean, covariance, future=True)
        )
        cross = covariance @ line.slope
        last_row = jnp.append(cross[1:], line.slope @ cross + line.variance)
        covariance = jnp.block([[covariance[1:, 1:], cross[1:, None]], [last_row[None]]])
        return (jnp.append(mean[1:], line.mean), covariance), line

    start = belief.mean, belief.root @ belief.root.T
    cells = jnp.arange(len(known), dtype=jnp.int32)
    return _joint(belief, jax.lax.scan(step, start, (cells, known))[1])


def _given(known: Array, lines: Linearisation) -> Linearisation:
    """Replace the lines of known cells with their values."""
    free = jnp.isnan(known)
    return Linearisation(
        jnp.where(free, lines.mean, known),
        jnp.where(free[..., None], lines.slope, 0),
        jnp.where(free, lines.variance, jnp.finfo(known.dtype).eps ** 2),
    )


def _joint(belief: Gaussian, lines: Linearisation) -> Gaussian:
    """The joint distribution of consecutive cells. Its root starts with the noise of `belief`."""
    size = len(belief.mean)
    slopes = banded(lines.slope)
    spread = partial(solve_triangular, -slopes[:, size:], lower=True, unit_diagonal=True)
    # Two square solves stay below the size at which BLAS wakes its threads.
    sources = slopes[:, :size] @ belief.root, jnp.diag(jnp.sqrt(lines.variance))
    return Gaussian(lines.mean, jnp.hstack([spread(source) for source in sources]))
