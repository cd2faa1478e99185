"""Training readings that cannot be the process's own. One would blind its channel."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts._core import masked_mean, masked_range, spread_rows, without_wild_values

# A reading this many mean absolute deviations out is a spike, if it is that rare.
_FAR, _RARE_SHARE = 30, 0.01
# Enough rows to show any sentinel that is not rare.
_SAMPLE = 1024


def sentinel_bounds(rows: Float[Array, "rows channels"]) -> Float[Array, "2 channels"]:
    """Each channel's nearest sentinel below its readings and above them, or else -inf and inf."""
    chosen, filled = spread_rows(jnp.any(jnp.isfinite(rows), axis=1), _SAMPLE)
    sample = jnp.where(filled[:, None], jax.lax.stop_gradient(rows)[chosen], jnp.nan)
    kept = jnp.isfinite(without_wild_values(sample)[0])
    low, high = masked_range(sample, kept)
    below, above = (
        masked_range(sample, sample < low[None]),
        masked_range(sample, sample > high[None]),
    )
    return jnp.stack([below[1], above[0]])


def without_spikes(readings: Float[Array, " rows"], seen: Bool[Array, " rows"]) -> Array:
    """`seen` less the few readings far from the rest. Unlike sentinels, they need no void."""
    readings, count = jnp.clip(readings, -1e30, 1e30), jnp.sum(seen, dtype=readings.dtype)

    def trim(state: tuple[Array, Array]) -> tuple[Array, Array]:
        kept = state[0]
        offset = jnp.abs(readings - masked_mean(readings, kept))
        tame = kept & (offset <= _FAR * masked_mean(offset, kept))
        rare = are_rare(count - jnp.sum(tame, dtype=count.dtype), count)
        # The blips of an otherwise constant channel are all that it does.
        low, high = masked_range(readings, tame)
        trimmed = rare & (high > low) & jnp.any(tame != kept)
        return jnp.where(trimmed, tame, kept), trimmed

    # A huge reading hides a large one until it is gone.
    return jax.lax.while_loop(lambda state: state[1], trim, (seen, jnp.asarray(True)))[0]


def are_rare(wild: Float[Array, ""], readings: Float[Array, ""]) -> Bool[Array, ""]:
    return wild <= jnp.ceil(_RARE_SHARE * readings)
