"""Each channel alone: its scale, whether it varies, and which training readings are wild."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Scaling,
    Status,
    data_status,
    fit_scaling,
    flag,
    masked_range,
    storable,
    worst,
)
from jaxts.screening._blocks import map_columns
from jaxts.screening._wild import are_rare, sentinel_bounds, without_spikes

MIN_ROWS = 6
ROWS_NEEDED = f"At least one column needs {MIN_ROWS} values."

# In standard deviations. Sentinels such as 1e38 would overflow when squared.
_LARGEST = 1e6


class Cells(NamedTuple):
    """Rows in standard units, with zeros where they are not observed."""

    values: Float[Array, "rows channels"]
    observed: Bool[Array, "rows channels"]

    @property
    def present(self) -> Bool[Array, " rows"]:
        return jnp.any(self.observed, axis=1)


@storable("screening.Channels")
class Channels(eqx.Module):
    """What the training rows showed of each channel alone.

    Attributes:
        known: Whether it had enough readings to be judged. If not, it is ignored.
        varies: Whether it is known and was not constant.
    """

    scaling: Scaling
    known: Bool[Array, " channels"]
    varies: Bool[Array, " channels"]

    def read(self, rows: Float[Array, "rows channels"]) -> Cells:
        observed = jnp.isfinite(rows) & self.known[None]
        values = jnp.where(observed, self.scaling.standardise(rows), 0)
        return Cells(jnp.clip(values, -_LARGEST, _LARGEST), observed)


class Survey(NamedTuple):
    """The channels of some normal rows.

    Attributes:
        low: The least of each channel's readings that is not wild.
        high: The greatest.
        set_aside: The number of wild ones.
        sentinels: Each channel's sentinel, or else 0, which never is one.
    """

    channels: Channels
    low: Float[Array, " channels"]
    high: Float[Array, " channels"]
    set_aside: Int[Array, " channels"]
    sentinels: Float[Array, " channels"]
    status: Int[Array, ""]

    def tamed(self, rows: Float[Array, "rows channels"]) -> Float[Array, "rows channels"]:
        """Some of those rows, with gaps for the wild readings."""
        return jnp.where((rows >= self.low[None]) & (rows <= self.high[None]), rows, jnp.nan)

    def read(self, rows: Float[Array, "rows channels"]) -> Cells:
        return self.channels.read(self.tamed(rows))


def survey(rows: Float[Array, "rows channels"]) -> Survey:
    found = map_columns(_survey_channel, rows, sentinel_bounds(rows))
    return found._replace(status=worst(found.status))


def _survey_channel(readings: Float[Array, " rows"], bounds: Float[Array, " 2"]) -> Survey:
    finite, values = jnp.isfinite(readings), jax.lax.stop_gradient(readings)
    tame = without_spikes(values, (values > bounds[0]) & (values < bounds[1]))
    low, high = masked_range(values, tame)
    known = jnp.sum(tame) >= MIN_ROWS
    varies = known & (high > low)
    scaling = fit_scaling(jnp.where(tame, readings, jnp.nan))
    # The scale of a constant is one rounding step, and a change of a few steps means nothing.
    scale = jnp.where(varies, scaling.scale, 16 * scaling.scale)
    channel = Channels(Scaling(scaling.offset, scale), known, varies)
    wild, count = (jnp.sum(mask, dtype=readings.dtype) for mask in (finite & ~tame, finite))
    status = worst(data_status(readings), flag(~are_rare(wild, count), Status.WILD_VALUES))
    below, above = jnp.where(jnp.isfinite(bounds), bounds, 0)
    sentinel = jnp.where(below == 0, above, below)
    return Survey(channel, low, high, wild.astype(jnp.int32), sentinel, status)
