"""A sensor fault goes away when its channel is left out, and a process event does not."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts._core import compute_if
from jaxts.screening._blocks import choose_rows
from jaxts.screening._channels import Cells
from jaxts.screening._limits import Limits, capped_cell, capped_row
from jaxts.screening._memory import moving_averages
from jaxts.screening._normal import Inspection, Normal, inspect, normal_score

# A rival whose chi-square comes this close explains the row about as well.
_CLOSE = 4
# While a channel has a lasting fault, its cells are faulty from this score upwards.
_LOWERED_LIMIT = 2.5
# The other cells can vouch for a channel if they leave less of its variance than this.
_UNEXPLAINED = 0.5


class Sudden(NamedTuple):
    """What each row shows alone.

    Attributes:
        first: The inspection before any search.
        last: The inspection of the `visible` cells, which are those that the search left.
        severity: The larger of the row's and its cells' scores in `first`, over their limits.
        event: Whether leaving cells out failed to make the row normal, or took several cells that
            the rest cannot check.
        contested: Whether another cell was about as much to blame as one that was left out.
    """

    first: Inspection
    last: Inspection
    visible: Bool[Array, "rows channels"]
    severity: Float[Array, " rows"]
    event: Bool[Array, " rows"]
    contested: Bool[Array, " rows"]


class Lasting(NamedTuple):
    """What the moving averages add. `suspect` marks at most one cell in a row."""

    suspect: Bool[Array, "rows channels"]
    recent_score: Float[Array, "rows channels"]
    severity: Float[Array, " rows"]
    event: Bool[Array, " rows"]
    contested: Bool[Array, " rows"]


def blame_sudden(
    normal: Normal,
    limits: Limits,
    manipulated: Bool[Array, " channels"],
    cells: Cells,
    visible: Bool[Array, "rows channels"],
    max_faults: int,
) -> Sudden:
    """Leave out the cell that lowers the distance most, up to `max_faults` times."""

    def search(found: Sudden, active: Array, blamed: Array) -> tuple[Sudden, Array]:
        seen = inspect(normal, cells.values, found.visible, active)
        excess = jnp.where(
            found.visible, jnp.abs(seen.score) / (limits.cell * limits.spread)[None], 0
        )
        row = normal_score(seen.distance / limits.inflation, seen.freedom) / limits.row
        severity = jnp.maximum(row, jnp.max(excess, axis=1))
        # Without cell j the distance is smaller by exactly its squared score.
        culprit, margin = _likeliest(jnp.where(found.visible, seen.score**2, 0), excess > 1)
        outvoted = jnp.sum(found.visible, axis=1, dtype=jnp.int32) > 2 * blamed + 1
        sensor = jnp.any(culprit & ~manipulated[None], axis=1)
        again = active & sensor & outvoted & (blamed < max_faults)
        updated = Sudden(
            first=jax.tree.map(lambda a, b: jnp.where(blamed == 0, a, b), seen, found.first),
            last=seen,
            visible=found.visible & ~(culprit & again[:, None]),
            severity=jnp.where(blamed == 0, severity, found.severity),
            event=severity > 1,
            contested=found.contested | (again & (margin < _CLOSE)),
        )
        return choose_rows(active, updated, found), again

    def step(carry: tuple[Sudden, Array], blamed: Array) -> tuple[Any, None]:
        return compute_if(jnp.any(carry[1]), lambda: search(*carry, blamed), carry), None

    zeros, no = jnp.zeros_like(cells.values), jnp.zeros_like(cells.present)
    blank = Inspection(zeros, zeros, zeros, *[zeros[:, 0]] * 3)
    start = Sudden(blank, blank, visible, zeros[:, 0], no, no), cells.present
    (found, _), _ = jax.lax.scan(step, start, jnp.arange(max_faults + 1, dtype=jnp.int32))
    # One cause is likelier than two failures at once, unless other cells contradict them.
    doubtful = visible & ~found.visible & unconfirmed(normal, found.last)
    return found._replace(event=found.event | (jnp.sum(doubtful, axis=1, dtype=jnp.int32) > 1))


def unconfirmed(normal: Normal, seen: Inspection) -> Bool[Array, "rows channels"]:
    """The cells whose readings could be true, for all that the rest of their row can tell."""
    return (seen.variance > _UNEXPLAINED) | ~normal.varies[None]


def blame_lasting(
    limits: Limits,
    manipulated: Bool[Array, " channels"],
    averages: Float[Array, " signals"],
    cells: Cells,
    sudden: Sudden,
    starts: Bool[Array, " rows"],
) -> tuple[Array, Lasting]:
    """The same test on moving averages, in which a blamed cell casts no suspicion on the others."""
    first, last = sudden.first, sudden.last
    distance, freedom = choose_rows(
        sudden.event, (first.distance, first.freedom), (last.distance, last.freedom)
    )
    score = last.score / limits.spread[None]
    calm = cells.observed & ~sudden.event[:, None]
    # Each cell's part in the distance, which a blamed one no longer has.
    part = jnp.where(sudden.visible & calm, last.score**2 / limits.inflation - 1, 0)
    row = capped_row(normal_score(distance / limits.inflation, freedom), limits.row)
    signed = jnp.clip(score, -limits.cell, limits.cell)
    values = jnp.column_stack([row, capped_cell(score, limits.cell), signed, part])
    present = cells.present[:, None]
    counted = jnp.column_stack([present, calm, calm, jnp.broadcast_to(present, part.shape)])
    # Under this ceiling a channel is trusted again a third of a window after even a gross fault.
    ceiling = jnp.pad(2 * limits.lasting_cell, (1, 2 * len(manipulated)), constant_values=jnp.inf)
    averages, history = moving_averages(averages, values, counted, starts, limits.window, ceiling)
    row, (cell, signed, part) = history[:, 0], jnp.split(history[:, 1:], 3, axis=1)

    excess = cell / limits.lasting_cell[None]
    culprit, margin = _likeliest(part, excess > 1)
    its_part = jnp.maximum(jnp.sum(part, axis=1, where=culprit), 0)
    rest = row - (normal_score(freedom + its_part, freedom) - normal_score(freedom, freedom))
    rest = jnp.where(cells.present, rest, 0) / limits.lasting_row
    suspect = culprit & calm & sudden.visible & (jnp.abs(score) > _LOWERED_LIMIT)
    alone = jnp.sum(sudden.visible, axis=1, keepdims=True) < 2
    return averages, Lasting(
        suspect=suspect,
        recent_score=signed,
        severity=jnp.maximum(rest, jnp.sum(excess, axis=1, where=suspect)),
        event=(rest > 1) | jnp.any(suspect & (manipulated[None] | alone), axis=1),
        contested=jnp.any(suspect, axis=1) & (margin * limits.window < _CLOSE),
    )


def _likeliest(
    evidence: Float[Array, "rows channels"], eligible: Bool[Array, "rows channels"]
) -> tuple[Bool[Array, "rows channels"], Float[Array, " rows"]]:
    """The eligible cell with the most evidence, if there is one, and its lead over all others."""
    evidence = jax.lax.stop_gradient(evidence)
    best = jnp.max(evidence, axis=1, where=eligible, initial=-jnp.inf)
    # Two plain reductions, which are several times faster than `argmax` on a CPU.
    columns = jnp.arange(evidence.shape[1], dtype=jnp.int32)[None]
    tied = eligible & (evidence == best[:, None])
    chosen = columns == jnp.max(jnp.where(tied, columns, -1), axis=1, keepdims=True)
    return chosen, best - jnp.max(evidence, axis=1, where=~chosen, initial=-jnp.inf)
