"""Boxes of knot intervals: the first and the last interval in which each transition may lie."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Int

from jaxts.trends._alphabet import NEVER, Shape
from jaxts.trends._projection import SLOPE, Constraints


def halve(box: Int[Array, "2 transitions"], shape: Shape) -> tuple[Array, Array]:
    """The early and late half along the widest side, each tightened to keep the order."""
    low, high = box
    side = jax.lax.argmax(high - low, 0, jnp.int32)
    middle = (low[side] + high[side]) >> 1
    padding = low == NEVER
    early = jnp.where(padding, NEVER, jnp.minimum(high, middle - shape.separation[:, side]))
    late = jnp.maximum(low, middle + 1 + shape.separation[side])
    return jnp.stack([low, early]), jnp.stack([late, high])


def constraints_of(box: Int[Array, "2 transitions"], shape: Shape, knots: int) -> Constraints:
    """The signs that every episode which may hold a knot, or touch an interval, agrees on."""
    index = jnp.arange(knots, dtype=jnp.int32)[None, None]
    start = jnp.pad(box[0], (1, 0), constant_values=-1)[None, :, None]
    end = jnp.pad(box[1], (0, 1), constant_values=NEVER)[None, :, None]
    past_start = index + jnp.array([0, 0, 1], jnp.int32)[:, None, None] > start
    may_hold = past_start & (index <= end)

    def agreed(signs: Array) -> Array:
        by_kind = jnp.concatenate([signs, signs[SLOPE][None]])
        return jnp.all(by_kind[:, :, None] | ~may_hold, axis=1)

    return Constraints(
        agreed(jnp.asarray(shape.non_negative)), agreed(jnp.asarray(shape.non_positive))
    )
