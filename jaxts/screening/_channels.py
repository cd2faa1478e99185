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
    masked_mean,
    storable,
    worst,
)
from jaxts.screening._blocks import map_columns

MIN_ROWS = 6
ROWS_NEEDED = f"At least one column needs {MIN_ROWS} values."

# In standard deviations. Sentinels such as 1e38 would overflow when squared.
_LARGEST = 1e6
# A reading this many mean absolute deviations out is wild, if it is that rare.
_WILD, _WILD_SHARE = 30, 0.01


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
        set_aside: The number of wild ones. A single one would otherwise blind its channel.
    """

    channels: Channels
    low: Float[Array, " channels"]
    high: Float[Array, " channels"]
    set_aside: Int[Array, " channels"]
    status: Int[Array, ""]

    def read(self, rows: Float[Array, "rows channels"]) -> Cells:
        """The cells of those rows, with gaps for the wild ones."""
        tame = (rows >= self.low[None]) & (rows <= self.high[None])
        return self.channels.read(jnp.where(tame, rows, jnp.nan))


def survey(rows: Float[Array, "rows channels"]) -> Survey:
    found = map_columns(_survey_channel, rows)
    too_few = flag(~jnp.any(found.channels.known), Status.TOO_FEW_ROWS)
    return found._replace(status=worst(found.status, too_few))


def _survey_channel(readings: Float[Array, " rows"]) -> Survey:
    finite = jnp.isfinite(readings)
    tame = _tame(jnp.clip(jax.lax.stop_gradient(readings), -1e30, 1e30), finite)
    low, high = _extremes(jax.lax.stop_gradient(readings), tame)
    known = jnp.sum(tame) >= MIN_ROWS
    varies = known & (high > low)
    scaling = fit_scaling(jnp.where(tame, readings, jnp.nan))
    # The scale of a constant is one rounding step, and a change of a few steps means nothing.
    scale = jnp.where(varies, scaling.scale, 16 * scaling.scale)
    channel = Channels(Scaling(scaling.offset, scale), known, varies)
    set_aside = jnp.sum(finite & ~tame, dtype=jnp.int32)
    return Survey(channel, low, high, set_aside, data_status(readings))


def _tame(readings: Float[Array, " rows"], finite: Bool[Array, " rows"]) -> Bool[Array, " rows"]:
    count = jnp.sum(finite, dtype=readings.dtype)

    def trim(state: tuple[Array, Array]) -> tuple[Array, Array]:
        kept = state[0]
        offset = jnp.abs(readings - masked_mean(readings, kept))
        tame = kept & (offset <= _WILD * masked_mean(offset, kept))
        rare = count - jnp.sum(tame, dtype=count.dtype) <= jnp.ceil(_WILD_SHARE * count)
        # The blips of an otherwise constant channel are all that it does.
        low, high = _extremes(readings, tame)
        trimmed = rare & (high > low) & jnp.any(tame != kept)
        return jnp.where(trimmed, tame, kept), trimmed

    # A huge reading hides a large one until it is gone.
    return jax.lax.while_loop(lambda state: state[1], trim, (finite, jnp.asarray(True)))[0]


def _extremes(readings: Array, kept: Array) -> tuple[Array, Array]:
    low = jnp.min(readings, where=kept, initial=jnp.inf)
    return low, jnp.max(readings, where=kept, initial=-jnp.inf)
