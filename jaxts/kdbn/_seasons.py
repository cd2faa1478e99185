"""Long history: find its periods, and replay the linear forecast from earlier origins.

What the linear network got wrong a whole number of periods ago, it is about to get wrong again.
The replayed errors say in which direction, and by how much.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import interpolate
from jaxts.kdbn._cells import series_cells
from jaxts.kdbn._linear import LinearNetwork, mean_path

CONTEXT = 1024
"""How many rows of history are replayed."""

_CYCLES = 8
_CYCLE_DECAY = 0.88
_SHORT_PERIODS = (6, 128)
_LONG_PERIODS = (129, 768)
# Not a season: origins at this spacing sample the recent past, for drift and volatility.
_RECENT_SPACING = 17
_DETRENDING_LAG = 5
_ANCHOR_ROWS = 3


class Replay(NamedTuple):
    """Weighted sums over the replayed forecasts, one row for each period."""

    error: Float[Array, "periods horizon"]
    size: Float[Array, "periods horizon"]
    """The sum of the absolute errors."""
    change: Float[Array, "periods horizon"]
    """The sum of the moves away from `anchor`, which trace the season's own shape."""
    weight: Float[Array, "periods horizon"]


def anchor(recent: Float[Array, " rows"]) -> Float[Array, ""]:
    """Where a series stands at the end of a complete stretch, with a little noise averaged out."""
    return jnp.mean(recent[-_ANCHOR_ROWS:])


def find_periods(series: Float[Array, " rows"]) -> Int[Array, " 3"]:
    """The recent spacing, then the short and the long lag at which changes repeat best."""
    change = jax.lax.stop_gradient(series[_DETRENDING_LAG:] - series[:-_DETRENDING_LAG])
    count = jnp.sum(~jnp.isnan(change), dtype=jnp.int32)
    change = jnp.nan_to_num(change - jnp.nanmean(change))
    # The square root keeps a few spikes from deciding.
    change = jnp.sign(change) * jnp.sqrt(jnp.abs(change))
    length = 1 << (len(change) + _LONG_PERIODS[1]).bit_length()
    covariance = jnp.fft.irfft(jnp.abs(jnp.fft.rfft(change, length)) ** 2)
    lags = jnp.arange(length, dtype=jnp.int32)
    # A season is a peak after the autocorrelation's first trough, not its initial decay.
    past_trough = jnp.cumsum(covariance < 0) > 0

    def best(low: int, high: int) -> Array:
        allowed = (lags >= low) & (lags <= jnp.minimum(high, count // 2)) & past_trough
        return jnp.maximum(lags[jnp.argmax(jnp.where(allowed, covariance, -jnp.inf))], low)

    return jnp.stack([jnp.int32(_RECENT_SPACING), best(*_SHORT_PERIODS), best(*_LONG_PERIODS)])


def replay(
    network: LinearNetwork,
    periods: Int[Array, " periods"],
    table: Float[Array, "rows channels"],
    horizon: int,
) -> Replay:
    """The errors of forecasts made 1, 2, ... periods before the end of `table`."""
    channels = table.shape[1]
    order = len(network.transition) // channels
    table = table[-CONTEXT:]
    if len(table) <= order:
        return Replay(*jnp.zeros((4, len(periods), horizon), table.dtype))
    filled = jax.vmap(interpolate, 1, 1)(table)
    actual = jnp.pad(table[:, -1], (0, horizon), constant_values=jnp.nan)
    first = jnp.argmax(~jnp.isnan(actual))

    def from_origin(origin: Array, recency: Array) -> Replay:
        start = jnp.maximum(origin - order, 0)
        block = jax.lax.dynamic_slice_in_dim(filled, start, order).ravel()
        expected = series_cells(mean_path(network, block, -(-horizon // order)), channels)
        outcome = jax.lax.dynamic_slice_in_dim(actual, start + order, horizon)
        seen = ~jnp.isnan(
            jax.lax.dynamic_slice_in_dim(actual, start + order - _ANCHOR_ROWS, _ANCHOR_ROWS)
        )
        usable = ~jnp.isnan(outcome) & (origin - order >= first) & jnp.any(seen)
        outcome, weight = jnp.where(usable, outcome, 0), jnp.where(usable, recency, 0)
        error, change = (
            outcome - expected[:horizon],
            outcome - anchor(series_cells(block, channels)),
        )
        return Replay(weight * error, weight * jnp.abs(error), weight * change, weight)

    cycles = jnp.arange(_CYCLES, dtype=jnp.int32)
    origins = len(table) - periods[:, None] * (cycles + 1)[None]
    recency = _CYCLE_DECAY ** cycles.astype(table.dtype)
    each = jax.vmap(jax.vmap(from_origin), (0, None))(origins, recency)
    return jax.tree.map(lambda values: jnp.sum(values, axis=1), each)
