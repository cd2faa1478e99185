"""The layout that all the networks share.

A table of rows by channels (the other sensors first, the series last) is read row by row as one
line of *cells*. A cell's parents are among the `size = order x channels` cells before it, so a
*block* of `size` cells is a Markov state, and inference moves through a history block by block.
"""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

# Inference reaches back until it holds this many blocks' worth of observations of the series.
_MEMORY_IN_BLOCKS = 2
# And this many of each input. More would make every forecast pay for a sensor that is seldom read.
_INPUT_MEMORY = 3


def memory(order: int, channels: int) -> Int[np.ndarray, " channels"]:
    """How many of each channel's newest observations a forecast is sure to use."""
    return np.array([_INPUT_MEMORY] * (channels - 1) + [_MEMORY_IN_BLOCKS * order], np.int32)


def past_blocks(table: Float[Array, "rows channels"], order: int) -> Float[Array, "blocks size"]:
    """Blocks that end with the last row, padded with missing cells in front."""
    padding = -len(table) % order if len(table) else order
    padded = jnp.pad(table, ((padding, 0), (0, 0)), constant_values=jnp.nan)
    return padded.reshape(-1, order * table.shape[1])


def future_blocks(table: Float[Array, "rows channels"], order: int) -> Float[Array, "blocks size"]:
    """Blocks that start with the first row, padded with missing cells behind."""
    padded = jnp.pad(table, ((0, -len(table) % order), (0, 0)), constant_values=jnp.nan)
    return padded.reshape(-1, order * table.shape[1])


def within_memory(blocks: Float[Array, "blocks size"], order: int) -> Bool[Array, " blocks"]:
    """Which blocks are recent enough to matter, however long the gaps after them."""
    counts = jnp.sum(~jnp.isnan(blocks.reshape(len(blocks), order, -1)), axis=1, dtype=jnp.int32)
    so_far = jnp.cumsum(counts, axis=0)
    remembered = so_far[-1:] - so_far < memory(order, counts.shape[1])[None]
    # An input that was never read is no reason to go back.
    return remembered[:, -1] | jnp.any(remembered & (so_far > 0), axis=1)


def series_cells(cells: Array, channels: int) -> Array:
    """The entries of axis 0 that belong to the series and not to another sensor."""
    return cells[channels - 1 :: channels]


def per_cell(per_channel: Array, cells: int) -> Array:
    """Repeat one entry per channel along `cells` cells."""
    return jnp.tile(per_channel, (cells // len(per_channel),) + (1,) * (per_channel.ndim - 1))


def banded(lags: Float[Array, "nodes size"]) -> Float[Array, "nodes size+nodes"]:
    """Shift row i right by i: from each node's own parents to the cells of a common window."""
    nodes, size = lags.shape
    # Reading rows back one cell shorter slides each a step further, and costs no scatter.
    padded = jnp.pad(lags, ((0, 0), (0, nodes + 1)))
    return padded.ravel()[: nodes * (size + nodes)].reshape(nodes, size + nodes)


def allowed_parents(
    channel: Int[Array, ""], depth: Int[Array, ""], size: int, channels: int
) -> Bool[Array, " size"]:
    """Which of the `size` cells before a cell of `channel` it may use: the nearest `depth`.

    Other sensors never depend on the series, so their future can be stated as a plan.
    """
    distance = jnp.arange(size, 0, -1, dtype=jnp.int32)
    is_series = (channel - distance) % channels == channels - 1
    return (distance <= depth) & (~is_series | (channel == channels - 1))
