"""A block of rows, delayed and dislocated, and running sums over it.

Rows lie along the last axis here, so that a CPU handles many in one instruction.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import storable
from jaxts.fmdbn._running_scale import RunningScale, standardise
from jaxts.fmdbn._sentinels import Sentinels, find_sentinels
from jaxts.fmdbn._settings import Settings
from jaxts.fmdbn._transformations import UNKNOWN

BLOCK = 64
# In place of the previous class, where a sequence starts.
START = -2
# In place of a sequence number, for the empty rows before the data.
NO_SEQUENCE = -1
# The fields of such a row.
EMPTY = jnp.nan, UNKNOWN, NO_SEQUENCE


@storable("fmdbn.Rows")
class Rows(eqx.Module):
    """Data as it arrived."""

    x: Float[Array, "rows attributes"]
    codes: Int[Array, " rows"]
    sequence: Int[Array, " rows"]


class Inputs(NamedTuple):
    """What a prediction rests on.

    The cells are a zero, which stands for no parent, then the current attributes, then the delayed.
    """

    cells: Float[Array, "1+2*attributes rows"]
    observed: Bool[Array, "1+2*attributes rows"]
    previous: Int[Array, " rows"]
    """The newest known class, UNKNOWN or START."""


class Block(NamedTuple):
    """At each row, one example's target becomes known and is learned. Then the row is predicted."""

    queries: Inputs
    examples: Inputs
    """The inputs of `gap` rows earlier."""
    targets: Bool[Array, "classes rows"]
    """The examples' targets, one-hot. There is none where nothing is to be learned."""
    filtered: Bool[Array, " rows"]
    """Whether the previous class is unknown, but was predicted `gap` rows earlier."""
    valid: Bool[Array, " rows"]
    gap: Int[Array, ""]
    sentinels: Sentinels


class Memory(NamedTuple):
    """What is left at each row of the past before the block, and of each row's example."""

    of_past: Float[Array, " rows"]
    of_rows: Float[Array, "rows rows"]

    def running(self, past: Float[Array, "*shape"], terms: Array) -> Float[Array, "*shape rows"]:
        """At each row, `past` plus the terms so far."""
        kept = jnp.expand_dims(self.of_past, range(past.ndim))
        return past[..., None] * kept + jnp.tensordot(terms, self.of_rows, axes=1)

    def running_by_class(
        self,
        past: Float[Array, "terms classes *shape"],
        terms: Float[Array, "terms *shape rows"],
        targets: Bool[Array, "classes rows"],
    ) -> Float[Array, "terms classes *shape rows"]:
        """`running`, with each row's terms added to its own class alone."""
        # Masking the weights is far quicker on a CPU than masking a copy of the terms per class.
        weights = jnp.where(targets.T[..., None], self.of_rows[:, None], 0)
        kept = jnp.expand_dims(self.of_past, range(past.ndim))
        return past[..., None] * kept + jnp.moveaxis(jnp.tensordot(terms, weights, axes=1), -2, 1)


def memory(targets: Bool[Array, "classes rows"], rate: Float[Array, ""]) -> Memory:
    """Each new example multiplies the weight of the earlier ones by exp(-rate)."""
    rows = jnp.arange(BLOCK, dtype=jnp.int32)
    ordered = rows[:, None] <= rows[None]
    age = jnp.sum(ordered & jnp.any(targets, axis=0)[:, None], axis=0, dtype=rate.dtype)
    elapsed = jnp.where(ordered, age[None] - age[:, None], 0)
    return Memory(jnp.exp(-rate * age), jnp.where(ordered, jnp.exp(-rate * elapsed), 0))


def cut_block(
    window: Rows,
    scale: RunningScale,
    usable: Bool[Array, " attributes"],
    extremes: Float[Array, "2 attributes"],
    settings: Settings,
    length: Int[Array, ""],
    teaching: Int[Array, ""],
    num_classes: int,
) -> Block:
    """The block of the last BLOCK rows of `window`, which has max_lead + 1 rows before them.

    Only the first `length` rows are real, and only the labels of the first `teaching` are learned.
    The attributes that are not `usable` took their scale from this block.
    """
    history = len(window.x) - BLOCK - 1
    gap = jnp.clip(settings.lead, 1, history)
    values, observed, sentinels = _readings(window.x, scale, usable, extremes, settings.clip)
    sequence = window.sequence[1:]
    follows = (sequence == window.sequence[:-1]) & (sequence != NO_SEQUENCE)
    observed = jnp.vstack(
        [jnp.ones_like(follows), observed[:, 1:], observed[:, :-1] & follows[None]]
    )
    cells = jnp.vstack([jnp.zeros_like(values[0, 1:]), values[:, 1:], values[:, :-1]])
    same_time = settings.lead == 0
    newest = jnp.where(same_time, jnp.where(follows, window.codes[:-1], START), window.codes[1:])
    previous = jnp.where(settings.previous_class, newest, START)
    inputs = Inputs(jnp.where(observed, cells, 0), observed, previous)

    def earlier(array: Array) -> Array:
        return jax.lax.dynamic_slice_in_dim(array, history - gap, BLOCK, axis=-1)

    rows = jnp.arange(BLOCK, dtype=jnp.int32)
    valid = rows < length
    linked = valid & (earlier(sequence) == sequence[history:]) & (sequence[history:] != NO_SEQUENCE)
    taught = linked & (rows - same_time.astype(jnp.int32) < teaching)
    targets = jnp.where(taught, newest[history:], UNKNOWN)
    return Block(
        queries=jax.tree.map(lambda array: array[..., history:], inputs),
        examples=jax.tree.map(earlier, inputs),
        targets=one_hot(targets, 0, num_classes),
        filtered=linked & (previous[history:] == UNKNOWN),
        valid=valid,
        gap=gap,
        sentinels=sentinels,
    )


def _readings(
    x: Float[Array, "rows attributes"],
    scale: RunningScale,
    usable: Bool[Array, " attributes"],
    extremes: Float[Array, "2 attributes"],
    clip: Float[Array, ""],
) -> tuple[Float[Array, "attributes rows"], Bool[Array, "attributes rows"], Sentinels]:
    """Standardised values, whether each was observed, and the last BLOCK rows' sentinels."""
    both = jnp.vstack([extremes, x])
    values, excess = standardise(scale, both, clip)
    found = find_sentinels(both, excess, usable)
    # What is far from a new scale depends on later rows, so there it must not make a gap.
    values = jnp.where(found.gaps | (found.far & ~usable[:, None]), 0, values[2:].T)
    return values, ~jnp.isnan(x).T & ~found.gaps, Sentinels(*(mask[:, -BLOCK:] for mask in found))


def one_hot(codes: Int[Array, " rows"], first: int, stop: int) -> Bool[Array, "codes rows"]:
    return jnp.arange(first, stop, dtype=codes.dtype)[:, None] == codes[None]


def current_and_delayed(cells: Array) -> tuple[Array, Array]:
    """Split an array that is laid out as `Inputs.cells`."""
    current, delayed = jnp.split(cells[1:], 2)
    return current, delayed


def muted(inputs: Inputs, usable: Bool[Array, " attributes"]) -> Inputs:
    """The inputs with the other attributes unobserved."""
    kept = jnp.concatenate([jnp.ones(1, bool), usable, usable])[:, None]
    return Inputs(jnp.where(kept, inputs.cells, 0), inputs.observed & kept, inputs.previous)
