"""Hill climbing on one child's parents, with a guard against links that are only drift."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts.dbn._rules import Rules
from jaxts.dbn._scorer import Links, Scorer

# A link must beat the one in its slot by this many nats, and a child's own past wins a tie.
_MARGIN = 0.01
# How far decoys are shifted, in lengths of the record, which is mirrored at its ends. The near ones
# and the reversed one keep a trend. Steps of the golden ratio fall in with no period.
_NEAR_SHIFTS = np.array([0.06, 1.94, 1.0])
_FAR_SHIFTS = 0.2 + 1.6 * (np.arange(1, 15) * (np.sqrt(5) - 1) / 2 % 1)
# Sparse tables and chance put up to this much on the discount of a sound link.
_SLACK = 0.5


class _Climb(NamedTuple):
    links: Links
    vetted: Bool[Array, " slots"]
    """Whether the slot's parent has passed the guard."""
    pending: Bool[Array, " slots"]
    """Whether the other slots have changed since this one was chosen."""
    slot: Int[Array, ""]
    step: Int[Array, ""]


def climb(scorer: Scorer, rules: Rules, child: Array, start: Links) -> Links:
    """Give each slot in turn its best link, or none, given the others, until nothing changes.

    That covers every addition, deletion and replacement of one link.
    """
    size = len(start)
    slots = jnp.arange(size, dtype=jnp.int32)
    free = rules.required[child] < 0

    def revisit(state: _Climb) -> _Climb:
        empty = state.links < 0
        turn = (slots - state.slot - 1) % size + jnp.where(empty, 0, size)
        slot = jnp.argmin(jnp.where(state.pending, turn, 2 * size)).astype(jnp.int32)
        base = state.links[(slot + slots[1:]) % size]
        # With gaps the moves can cycle. A margin that grows in a long climb ends that.
        margin = _MARGIN * 2 ** jnp.maximum(state.step - 6 * size, 0).astype(rules.link_cost.dtype)
        held = state.links[slot]
        link = _best_link(scorer, rules, child, base, held, state.vetted[slot], margin)
        pending = jnp.where(link == held, state.pending & ~(empty & (link < 0)), free)
        return _Climb(
            links=state.links.at[slot].set(link),
            vetted=state.vetted.at[slot].set(True),
            pending=pending.at[slot].set(False),
            slot=slot,
            step=state.step + 1,
        )

    first = _Climb(rules.obeyed(child, start), jnp.zeros(size, bool), free, slots[-1], slots[0])
    return jax.lax.while_loop(lambda state: jnp.any(state.pending), revisit, first).links


def _best_link(
    scorer: Scorer,
    rules: Rules,
    child: Array,
    base: Links,
    held: Array,
    vetted: Array,
    margin: Float[Array, ""],
) -> Int[Array, ""]:
    count = scorer.num_variables
    evidence = scorer.sweep(child, base)
    links = jnp.arange(len(evidence.penalty), dtype=jnp.int32)
    parents = links % count
    usable = rules.allowed[child] & (evidence.freedom > 0)
    usable &= jnp.all(links[None] != base[:, None], axis=0)
    gains = jnp.where(usable, evidence.likelihood - evidence.penalty - rules.link_cost, -jnp.inf)
    gains = jnp.where(parents == child, gains + _MARGIN / 2, gains)
    # The margin also counts against filling an empty slot.
    gains = jnp.where(links == held, gains + margin, jnp.where(held < 0, gains - margin, gains))

    def best(gains: Array) -> Array:
        return jnp.where(jnp.max(gains) > 0, jnp.argmax(gains).astype(jnp.int32), -1)

    def doubtful(link: Array) -> Array:
        known = vetted & (held >= 0) & (link % count == held % count)
        return (link >= 0) & (link % count != child) & ~known

    def vet(state: tuple[Array, Array]) -> tuple[Array, Array]:
        gains, link = state[0], best(state[0])
        real = _beats_decoys(scorer, rules, child, base, link)
        gains = jnp.where(~real & (parents == link % count), -jnp.inf, gains)
        return gains, ~real & doubtful(best(gains))

    if rules.drift_guard:
        gains, _ = jax.lax.while_loop(lambda state: state[1], vet, (gains, doubtful(best(gains))))
    return best(gains)


def _beats_decoys(scorer: Scorer, rules: Rules, child: Array, base: Links, link: Array) -> Array:
    """Whether a link's evidence is more than slow variation would give.

    The scores take the rows as independent given the parents. Where they are not, as in a binned
    or drifting series, any slow variable seems informative. Copies of the parent shifted far in
    time are as slow but unrelated. The link must still pay after division by the factor by which
    they overshoot the χ² mean, and it must gain twice as much as the best of them, which a shared
    trend or cycle does not.
    """
    counted, dtype = scorer.weights > 0, rules.link_cost.dtype
    first = jnp.argmax(counted).astype(jnp.int32)
    span = len(counted) - jnp.argmax(counted[::-1]).astype(jnp.int32) - first
    shifts = np.concatenate([[0], _NEAR_SHIFTS, _FAR_SHIFTS]).astype(dtype) * span.astype(dtype)
    rows = jnp.arange(len(counted), dtype=jnp.int32)[None] - first
    rows += shifts.astype(jnp.int32)[:, None]
    rows = jnp.where(rows < 2 * span, rows, rows - 2 * span)
    columns = scorer.column(link)[first + jnp.minimum(rows, 2 * span - 1 - rows)]
    likelihood, penalty, freedom = scorer.compare(child, base, link % scorer.num_variables, columns)

    far = slice(-len(_FAR_SHIFTS), None)
    overshoot = 2 * jnp.sum(likelihood[far]) / jnp.maximum(jnp.sum(freedom[far]), 1)
    pays = likelihood[0] / jnp.maximum(overshoot - _SLACK, 1) > penalty[0] + rules.link_cost
    excess = likelihood - freedom / 2
    return pays & (excess[0] > 2 * jnp.max(excess[1:]))
