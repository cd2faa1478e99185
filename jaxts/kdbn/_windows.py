"""The lag windows that a network is trained on."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import interpolate, spread_rows, windows_ending_at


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
        """Fixed normal draws for filling gaps, so that a fit needs no key and is repeatable."""
        count, width = self.cells.shape
        keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(0), jnp.arange(count))
        draws = jax.vmap(lambda key: jax.random.normal(key, (width,), jnp.float32))(keys)
        return draws.astype(self.cells.dtype)


def cut_windows(
    table: Float[Array, "rows channels"],
    sequence: Int[Array, " rows"],
    last: Int[Array, " windows"],
    used: Bool[Array, " windows"],
    order: int,
) -> Windows:
    """The windows that end at the rows `last`, with their gaps interpolated."""
    rows = windows_ending_at(table, sequence, last, order + 1)
    filled = jax.vmap(jax.vmap(interpolate, 1, 1))(rows)
    return Windows(filled.reshape(len(last), -1), ~jnp.isnan(rows).reshape(len(last), -1), used)
