"""Readings that are false whatever the process does: sentinels, and impossible values."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts._core import masked_range

Table = Float[Array, "rows channels"]
Mask = Bool[Array, "rows channels"]

# A reading this many standard deviations out needs no witness.
_IMPOSSIBLE = 1000
# One that is this far below the mean is a sentinel, if this many channels give it at once.
_FAR, _WITNESSES = 10, 3
# The bottom of a sensor's range, such as -40 °C or -100 kPa, lies above this.
_HIGHEST_CODE = -200


class FalseReadings(NamedTuple):
    """Each mask holds the one before it.

    Attributes:
        known: The sentinels that training showed.
        outage: Those, and readings that look like a new sentinel.
        impossible: Those, and any other reading that is impossibly far out.
    """

    known: Mask
    outage: Mask
    impossible: Mask


def false_readings(
    rows: Table,
    scores: Table,
    observed: Mask,
    measured: Bool[Array, " channels"],
    sentinels: Float[Array, " channels"] | None,
) -> FalseReadings:
    """`scores` are the rows in standard units. Only `measured` channels can show a new sentinel."""
    rows, scores = jax.lax.stop_gradient(rows), jnp.where(measured[None], scores, 0)
    known = jnp.zeros_like(observed)
    if sentinels is not None:
        known = observed & (rows == sentinels[None]) & (rows != 0)
    coded = known | _shared_code(rows, scores < -_FAR) & observed & measured[None]
    far = (jnp.abs(scores) > _IMPOSSIBLE) & ~coded
    return FalseReadings(known, coded | _all_alike(rows, far), coded | far)


def _shared_code(rows: Table, far: Mask) -> Mask:
    least = masked_range(rows, far, axis=1)[0][:, None]
    alike = (rows == least) & (least <= _HIGHEST_CODE)
    return alike & (jnp.sum(alike & far, axis=1, keepdims=True) >= _WITNESSES)


def _all_alike(rows: Table, far: Mask) -> Mask:
    """Each row's `far` cells, if all hold one value other than zero."""
    low, high = masked_range(rows, far, axis=1)
    return far & ((low == high) & (low != 0))[:, None]
