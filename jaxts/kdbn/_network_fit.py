"""Fitting the kernel network's nodes to standardised windows."""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import compute_if, masked_mean
from jaxts.kdbn._cells import allowed_parents
from jaxts.kdbn._network import KernelNetwork
from jaxts.kdbn._nodes import MAX_LOG_NOISE, Node, Transition, in_one_window
from jaxts.kdbn._stage_one import Block, infer_block
from jaxts.kdbn._windows import Windows
from jaxts.regression import RVM, fit_rvm, predict

_GAP_ROUNDS = 3
_NOISE_ROUNDS = 6
_MAX_ERROR_RATIO = 4.0
EXEMPLARS = 1024


class Layout(NamedTuple):
    """The static sizes of a network. With `noise_basis` 0 the noise is constant."""

    channels: int
    basis: int
    noise_basis: int = 0


def fit_network(
    windows: Windows, order: Int[Array, ""], width: Float[Array, ""], layout: Layout
) -> KernelNetwork:
    """Fit every node. With gaps, redraw them from the network's own posterior and fit again."""
    windows = windows.in_units_of(width)
    size = windows.cells.shape[1] - layout.channels

    def fit_all(windows: Windows) -> Node:
        cells = jnp.arange(size + layout.channels, dtype=jnp.int32)
        return jax.lax.map(lambda cell: fit_node(windows, cell, order, layout), cells)

    def refit(state: tuple[Windows, Node], first: Array) -> tuple[Windows, Node]:
        windows, nodes = state
        windows = compute_if(~first, lambda: _redraw_gaps(windows, nodes, size), windows)
        return windows, fit_all(windows)

    def step(state: tuple[Windows, Node], first: Array) -> tuple[tuple[Windows, Node], None]:
        return compute_if(first | has_gaps, lambda: refit(state, first), state), None

    # Starting from blank nodes lets every round share one compiled copy of the RVM.
    has_gaps = windows.has_gaps((order + 1) * layout.channels)
    blank = blank_nodes((size + layout.channels,), size, layout, windows.cells.dtype)
    windows, nodes = jax.lax.scan(step, (windows, blank), jnp.arange(_GAP_ROUNDS) == 0)[0]

    initial = in_one_window(jax.tree.map(lambda leaf: leaf[:size], nodes), skip=size)
    shared = jax.tree.map(lambda leaf: leaf[size:], nodes)
    examples = windows.thinned(EXEMPLARS, size)
    exemplars = jnp.where(examples.used[:, None], examples.cells, examples.cells[:1])
    rows = windows.cells.reshape(len(windows.used), -1, layout.channels)
    seen = (windows.observed & windows.used[:, None]).reshape(rows.shape)
    # The data is centred, so its range holds zero.
    limits = [extreme(rows, (0, 1), where=seen, initial=0) for extreme in (jnp.min, jnp.max)]
    variance = jnp.full(layout.channels, width**-2)
    return KernelNetwork(initial, Transition(shared), exemplars, variance, jnp.stack(limits))


def blank_nodes(count: tuple[int, ...], size: int, layout: Layout, dtype: jnp.dtype) -> Node:
    """Stand-ins with the shapes of fitted nodes."""
    basis, features = layout.basis, layout.basis + layout.noise_basis

    def ones(*shape: int) -> Array:
        return jnp.ones(count + shape, dtype)

    return Node(
        parents=ones(size),
        centres=ones(features, size),
        half_norms=size * ones(features),
        weights=ones(basis),
        bias=ones(),
        active=ones(basis) > 0,
        uncertainty=ones(basis + 1, basis + 1),
        noise_variance=ones(),
        prior_variance=ones(),
        reach=ones(),
        noise_weights=ones(layout.noise_basis),
        noise_bias=ones(),
    )


def fit_shared(windows: Windows, order: Int[Array, ""], layout: Layout) -> Node:
    """Only the shared nodes, which is all that forecasting from a complete block needs."""
    cells = windows.cells.shape[1] - jnp.arange(layout.channels, 0, -1, dtype=jnp.int32)
    return jax.vmap(lambda cell: fit_node(windows, cell, order, layout))(cells)


def fit_node(windows: Windows, cell: Int[Array, ""], order: Int[Array, ""], layout: Layout) -> Node:
    """The node of a sequence's `cell`-th cell. The process is stationary, so every window helps."""
    size, channel = windows.cells.shape[1] - layout.channels, cell % layout.channels
    depth = jnp.minimum(cell, order * layout.channels)
    parents = allowed_parents(channel, depth, size, layout.channels).astype(windows.cells.dtype)
    x, y = windows.regression(channel, size)
    x = x * parents[None]
    if not layout.noise_basis:
        return _as_node(parents, fit_rvm(x, y, width=1.0, max_basis=layout.basis))

    def alternate(log_noise: Array, _: None) -> tuple[Array, tuple[RVM, RVM]]:
        # One Fisher-scoring step for the log variance. Absolute errors resist outliers.
        mean = fit_rvm(x, y, width=1.0, max_basis=layout.basis, sample_weight=jnp.exp(-log_noise))
        seen = ~jnp.isnan(y)
        error = jnp.abs(jnp.where(seen, y, 0) - predict(mean, x).mean) * jnp.exp(-log_noise / 2)
        ratio = error / jnp.maximum(masked_mean(error, seen), jnp.finfo(error.dtype).eps)
        target = jnp.where(
            seen, log_noise + 2 * (jnp.minimum(ratio, _MAX_ERROR_RATIO) - 1), jnp.nan
        )
        noise = fit_rvm(x, target, width=1.0, max_basis=layout.noise_basis)
        return jnp.clip(predict(noise, x).mean, -MAX_LOG_NOISE, MAX_LOG_NOISE), (mean, noise)

    means, noises = jax.lax.scan(alternate, jnp.zeros_like(y), length=_NOISE_ROUNDS)[1]
    # The last mean was weighted by the noise of the round before, so those two belong together.
    mean = _as_node(parents, jax.tree.map(lambda leaf: leaf[-1], means))
    noise = _as_node(parents, jax.tree.map(lambda leaf: leaf[-2], noises))
    return dataclasses.replace(
        mean,
        centres=jnp.vstack([mean.centres, noise.centres]),
        half_norms=jnp.concatenate([mean.half_norms, noise.half_norms]),
        noise_weights=noise.weights,
        noise_bias=noise.bias,
    )


def _as_node(parents: Float[Array, " size"], model: RVM) -> Node:
    centres = (model.centres + model.origin[None]) * parents[None]
    # A very wide kernel has large weights that cancel, and their rounding acts as noise.
    rounding = jnp.finfo(parents.dtype).eps * model.weights
    return Node(
        parents=parents,
        centres=centres,
        half_norms=jnp.sum(centres**2, axis=1) / 2,
        weights=model.weights,
        bias=model.bias,
        active=model.active,
        uncertainty=model.uncertainty,
        noise_variance=model.noise_variance + jnp.sum(rounding**2),
        prior_variance=model.prior_variance,
        reach=model.reach,
        noise_weights=jnp.zeros(0, parents.dtype),
        noise_bias=jnp.zeros_like(model.bias),
    )


def _redraw_gaps(windows: Windows, nodes: Node, size: int) -> Windows:
    lined_up = in_one_window(nodes, skip=size)

    def draw(window: tuple[Array, Array, Array]) -> Array:
        values, guess, noise = window
        posterior = infer_block(Block(lined_up, values), guess)
        drawn = posterior.belief.mean + posterior.belief.root @ noise
        return jnp.where(posterior.converged, drawn, guess)

    inputs = windows.with_gaps, windows.cells, windows.noise()
    return windows._replace(cells=jax.lax.map(draw, inputs, batch_size=min(32, len(windows.used))))
