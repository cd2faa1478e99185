"""Stage 2: carry a Gaussian belief through the future cells.

A short scan finds the mean path and a line through each node along it. The joint covariance of a
whole block then comes from one triangular solve.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxts._core import Gaussian
from jaxts.kdbn._cells import banded
from jaxts.kdbn._moments import expected_linearisation, noise_excess
from jaxts.kdbn._nodes import Linearisation, Node, Transition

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

    last, path = jax.lax.scan(step, block, (jnp.arange(len(known), dtype=jnp.int32), known, noise))
    # A short path is all in the last window, which spares the loop from recording it.
    return path._replace(cells=last[-len(known) :]) if len(known) <= len(block) else path


def propagate(
    transition: Transition, belief: Gaussian, future: Float[Array, " cells"], exact: bool = False
) -> tuple[Float[Array, " cells"], Float[Array, " cells"]]:
    """The mean and variance of the cells after `belief`. Those not NaN in `future` are given."""
    size, cells = len(belief.mean), len(future)
    advance = _advance_exact if exact else _advance_linearised
    if cells <= size:
        ahead = advance(transition, belief, future)
        return ahead.mean, ahead.variance

    def step(belief: Gaussian, known: Array) -> tuple[Gaussian, tuple[Array, Array]]:
        ahead = advance(transition, belief, known)
        # The tiny extra columns keep the root's rank full, and so its gradient finite.
        jitter = jnp.finfo(known.dtype).eps * jnp.eye(size, dtype=known.dtype)
        root = jnp.hstack([jnp.clip(ahead.root, -_MAX_STD, _MAX_STD), jitter])
        return Gaussian(ahead.mean, root).compact(), (ahead.mean, ahead.variance)

    blocks = jnp.pad(future, (0, -cells % size), constant_values=jnp.nan).reshape(-1, size)
    mean, variance = jax.lax.scan(step, belief, blocks)[1]
    return mean.ravel()[:cells], variance.ravel()[:cells]


def _advance_linearised(transition: Transition, belief: Gaussian, known: Array) -> Gaussian:
    nodes, path = transition.lined_up(len(known)), mean_path(transition.nodes, belief.mean, known)
    window = jnp.concatenate([belief.mean, path])
    features = jax.vmap(Node.features, (0, None))(nodes, window)
    slopes = jax.vmap(Node.slope, (0, 0, None))(nodes, features, window)
    variances = jax.vmap(Node.variance)(nodes, features)
    lines = _given(known, Linearisation(path, slopes, variances))
    ahead = _joint(belief, lines)
    if nodes.varying_noise:
        # Uncertain parents make the noise level uncertain too, which raises its expected value.
        root = jnp.vstack([jnp.pad(belief.root, ((0, 0), (0, len(known)))), ahead.root])
        spread = jax.vmap(Node.log_noise_slope, (0, 0, None))(nodes, features, window) @ root
        variances += jax.vmap(noise_excess)(nodes, features, jnp.sum(spread**2, axis=1))
        ahead = _joint(belief, _given(known, lines._replace(variance=variances)))

    # The mean path is free of the noise that the nodes were trained on, which biases it. The
    # second-order term of each node mends that, and holds only while it is small.
    uncertainty = jnp.concatenate([belief.variance, ahead.variance])
    curvature = jax.vmap(Node.curvature, (0, 0, None))(nodes, features, window)
    bias = jnp.sum(curvature * uncertainty[None], axis=1) / 2
    limit = jnp.where(jnp.isnan(known), jnp.sqrt(variances), 0)
    return Gaussian(path + _through(lines, jnp.clip(bias, -limit, limit)), ahead.root)


def _advance_exact(transition: Transition, belief: Gaussian, known: Array) -> Gaussian:
    def step(state: tuple[Array, Array], inputs: tuple[Array, Array]) -> tuple:
        (mean, covariance), (cell, value) = state, inputs
        line = _given(
            value,
            expected_linearisation(node_at(transition.nodes, cell), mean, covariance, future=True),
        )
        cross = covariance @ line.slope
        last_row = jnp.append(cross[1:], line.slope @ cross + line.variance)
        covariance = jnp.block([[covariance[1:, 1:], cross[1:, None]], [last_row[None]]])
        return (jnp.append(mean[1:], line.mean), covariance), line

    start = belief.mean, belief.root @ belief.root.T
    cells = jnp.arange(len(known), dtype=jnp.int32)
    lines = jax.lax.scan(step, start, (cells, known))[1]
    return _joint(belief, lines._replace(slope=banded(lines.slope)))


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
    inherited = lines.slope[:, : len(belief.mean)] @ belief.root
    # Two square solves stay below the size at which BLAS wakes its threads.
    roots = _through(lines, inherited), _through(lines, jnp.diag(jnp.sqrt(lines.variance)))
    return Gaussian(lines.mean, jnp.hstack(roots))


def _through(lines: Linearisation, disturbance: Float[Array, "cells *any"]) -> Array:
    """The effect on every cell of a disturbance to each, as the later ones inherit it."""
    coupling = lines.slope[:, -len(lines.slope) :]
    return solve_triangular(-coupling, disturbance, lower=True, unit_diagonal=True)
