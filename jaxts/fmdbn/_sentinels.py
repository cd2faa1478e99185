"""Codes such as -9999, which a logger writes in place of a reading.

Learned as a value, a sentinel would swamp its attribute's variance. So it is a gap, and only the
fact that it occurred is evidence. Zero is never one, since a flow reads it when shut off.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts._core import compute_if, masked_mean

# In widths of the range of the other values.
_DISTANCE = 10
# In multiples of the bound at which values are clipped.
_FAR, _REMOTE = 1.1, 3


class Sentinels(NamedTuple):
    """What the values that lie too far out are taken for."""

    far: Bool[Array, "attributes rows"]
    gaps: Bool[Array, "attributes rows"]
    """The sentinels, and the remote values that may prove to be one."""
    present: Bool[Array, "attributes rows"]
    absent: Bool[Array, "attributes rows"]
    """The other values of an attribute that may have had a sentinel."""


def find_sentinels(
    x: Float[Array, "2+rows attributes"],
    excess: Float[Array, "2+rows attributes"],
    usable: Bool[Array, " attributes"],
) -> Sentinels:
    """A far value is a sentinel if it repeats an earlier extreme, or the far value before it.

    The first two rows are those extremes. `excess` is each value as a multiple of its bound.
    """
    far = (excess > _FAR) & (x != 0)

    def search() -> Sentinels:
        known = jnp.any(x[None, 2:] == x[:2, None], axis=0)
        suspect = jnp.any(far[:2], axis=0, keepdims=True)
        rows = jnp.where(far[2:] & ~known, jnp.arange(2, len(x), dtype=jnp.int32)[:, None], 0)
        before = jax.lax.cummax(jnp.pad(rows[:-1], ((1, 0), (0, 0))))
        repeated = (before > 0) & (jnp.take_along_axis(x, before, axis=0) == x[2:])
        present = far[2:] & (known | repeated)
        # A real burst or shift goes on with other values, so it loses only its first.
        gaps = present | (far[2:] & (excess[2:] > _REMOTE) & (before == 0) & ~suspect)
        absent = suspect & ~gaps & ~jnp.isnan(x[2:])
        return Sentinels(far[2:].T, *((usable[None] & mask).T for mask in (gaps, present, absent)))

    return compute_if(jnp.any(far), search, Sentinels(*[far[2:].T] * 4))


def set_apart(
    x: Float[Array, "rows attributes"], clip: Float[Array, ""]
) -> Bool[Array, "rows attributes"]:
    """Sentinels where there is no scale yet: extremes that a void parts from the other values."""
    signed = jnp.stack([x, -x], axis=1)

    def least(values: Array, where: Array) -> Array:
        return jnp.min(values, axis=0, where=where, initial=jnp.inf, keepdims=True)

    edge = least(signed, ~jnp.isnan(signed))
    low, high = least(signed, signed > edge), -least(-signed, signed > edge)
    # If the others are all alike, only their size can say what is far from them.
    width = jnp.where(high > low, high - low, jnp.abs(low))
    apart = (edge != 0) & (width > 0) & (low - edge > jnp.maximum(clip, _DISTANCE) * width)
    return jnp.any(apart & (signed == edge), axis=1)


def sentinel_evidence(
    sentinels: Sentinels,
    examples: Float[Array, "classes rows"],
    observed: Float[Array, "classes attributes rows"],
) -> Float[Array, "classes rows"]:
    """The log likelihood of each row's sentinels, from how often each class has had gaps."""

    def weigh() -> Array:
        def share(counts: Array) -> Array:
            overall = (jnp.sum(counts, axis=0) + 1) / (jnp.sum(examples, axis=0) + 2)[None]
            return (counts + overall[None]) / (examples[:, None] + 1)

        gaps = jnp.where(examples[:, None] > observed, examples[:, None] - observed, 0)
        # Sensors tend to fail together, so they count as one.
        present = masked_mean(jnp.log(share(gaps)), sentinels.present[None], axis=1)
        return present + masked_mean(jnp.log(share(observed)), sentinels.absent[None], axis=1)

    needed = jnp.any(sentinels.present | sentinels.absent)
    return compute_if(needed, weigh, jnp.zeros_like(examples))
