"""The lag windows that a network is trained on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import interpolate, spread_rows, windows_ending_at
from jaxts.kdbn._data import Training
from jaxts.kdbn._draws import fixed_normals


class Windows(NamedTuple):
    """Windows of `order + 1` rows, as cells. Each ends at an observation of the series."""

    cells: Float[Array, "windows size+channels"]
    """Complete: gaps hold a guess."""
    observed: Bool[Array, "windows size+channels"]
    used: Bool[Array, " windows"]

    @property
    def with_gaps(self) -> Float[Array, "windows size+channels"]:
        return jnp.where(self.observed, self.cells, jnp.nan)

    def regression(
        self, channel: Int[Array, ""], size: int
    ) -> tuple[Float[Array, "windows size"], Float[Array, " windows"]]:
        """The cells before the last row's cell of `channel`, and that cell, NaN if unusable."""
        parents = jax.lax.dynamic_slice_in_dim(self.cells, channel, size, axis=1)
        return parents, jnp.where(self.used, self.with_gaps[:, size + channel], jnp.nan)

    def has_gaps(self, depth: Int[Array, ""] | int) -> Bool[Array, ""]:
        """Whether a used window has a gap among its last `depth` cells."""
        near = jnp.arange(self.cells.shape[1], 0, -1, dtype=jnp.int32) <= depth
        return jnp.any(~self.observed & self.used[:, None] & near[None])

    def in_units_of(self, unit: Float[Array, ""]) -> "Windows":
        return self._replace(cells=self.cells / unit)

    def thinned(self, limit: int, width: int) -> "Windows":
        """At most `limit` windows, evenly spread, cut down to their last `width` cells."""
        chosen, used = spread_rows(self.used, limit)
        return Windows(self.cells[chosen, -width:], self.observed[chosen, -width:], used)

    def noise(self) -> Float[Array, "windows size+channels"]:
        """Normal draws for filling gaps."""
        return fixed_normals(*self.cells.shape).astype(self.cells.dtype)


def cut_windows(
    data: Training, order: Array, max_order: int, limit: int
) -> tuple[Windows, Int[Array, " windows"]]:
    """Up to `limit` windows with `order` rows of past, gaps interpolated, and their last rows."""
    last, used = spread_rows(data.has_past(order), limit)
    rows = windows_ending_at(data.table, data.sequence, last, max_order + 1)
    filled = jax.vmap(jax.vmap(interpolate, 1, 1))(rows)
    cells, observed = (a.reshape(len(last), -1) for a in (filled, ~jnp.isnan(rows)))
    return Windows(cells, observed, used), last
