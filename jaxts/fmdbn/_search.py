"""Learning the structure: the best forest by BIC, and single moves by progressive accuracy."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts._core import storable
from jaxts.fmdbn._block import Block, muted
from jaxts.fmdbn._evidence import Factors
from jaxts.fmdbn._families import Sums, all_families, regress, variables_of
from jaxts.fmdbn._settings import Settings
from jaxts.fmdbn._structure import Structure, ancestors, best_structure, current_parents

Table = Float[Array, "2 attributes 1+2*attributes"]

# A row's log loss, which is capped, counts this much beside one correct prediction.
_TIE_BREAK, _LOSS_CAP = 1e-3, 10
# Gains smaller than this may be rounding.
_MIN_GAIN = 1e-5
# The moves' records were earned beside the old structure, so a change discounts them.
_RECORD_KEPT = 0.5


@storable("fmdbn.Search")
class Search(eqx.Module):
    """By own lag, child and parent's cell: every family's sums, and its record as a move."""

    sums: Sums
    record: Table | None


def best_by_bic(sums: Sums, settings: Settings) -> Structure:
    """The forest of greatest total gain.

    A family gains Σ (n_c / 2) ln(variance without / with parents), less (C / 2) ln n per parent.
    It is compared with no parents on its own examples, so gaps favour none.
    """
    sums, shrinkage = jax.lax.stop_gradient((sums, settings.shrinkage))
    families, count = all_families(sums.shape[3]), sums[0]
    ratio = regress(sums, shrinkage, False, False).variance / regress(sums, shrinkage).variance
    parents = families.own_lag.astype(count.dtype) + (families.parent > 0).astype(count.dtype)
    classes = jnp.maximum(jnp.sum(jnp.minimum(count, 1), axis=0), 1)
    cost = parents * classes * jnp.log(jnp.maximum(jnp.sum(count, axis=0), 2))
    gain = (jnp.sum(count * jnp.log(ratio), axis=0) - cost) / 2
    # A failed batch member's NaN must not keep the search from ending.
    gain = jnp.nan_to_num(gain, posinf=0, neginf=0)
    return best_structure(jnp.where(_allowed(sums.shape[3], settings), gain, -jnp.inf))


def move_gains(
    sums: Sums,
    structure: Structure,
    block: Block,
    log_prior: Float[Array, "classes rows"],
    usable: Bool[Array, " attributes"],
    shrinkage: Float[Array, ""],
) -> Table:
    """How many more of the block's examples `structure` gets right with each family swapped in.

    `sums` must not hold these examples yet. A move is judged where both families were observed.
    """
    sums, block, log_prior, shrinkage = jax.lax.stop_gradient((sums, block, log_prior, shrinkage))
    child = jnp.arange(len(usable), dtype=jnp.int32)
    variables = variables_of(all_families(len(usable)), muted(block.examples, usable))
    regression = regress(sums[..., None], shrinkage)
    energy = regression.residuals(variables) ** 2 / regression.variance
    factors = Factors(energy, regression.variance).gaussian()

    in_use = structure.own_lag.astype(jnp.int32), child, structure.parent
    complete = variables.complete[in_use]
    own = jnp.where(complete[None], factors[:, *in_use], 0)
    own -= own[:1]
    joint = log_prior + jnp.sum(own, axis=1)

    def merit(joint: Array) -> Array:
        targets = jnp.expand_dims(block.targets, range(1, joint.ndim - 1))
        right = jnp.sum(joint, axis=0, where=targets)
        rival = jnp.max(joint, axis=0, where=~targets, initial=-jnp.inf)
        loss = jnp.minimum(jax.nn.softplus(rival - right), _LOSS_CAP)
        return (right > rival).astype(joint.dtype) - _TIE_BREAK * loss

    moved = (joint[:, None] - own)[:, None, :, None] + (factors - factors[:1])
    judged = variables.complete & (complete & jnp.any(block.targets, axis=0)[None])[None, :, None]
    return jnp.sum(merit(moved) - merit(joint)[None, None, None], axis=-1, where=judged)


def best_move(
    record: Table, structure: Structure, settings: Settings
) -> tuple[Bool[Array, ""], Structure, Table]:
    """Whether a move has a better record than the family it replaces, and the outcome if so."""
    child = jnp.arange(len(structure.parent), dtype=jnp.int32)
    gains = (
        record - record[structure.own_lag.astype(jnp.int32), child, structure.parent][None, :, None]
    )
    descendants = ancestors(current_parents(structure.parent)).T
    cyclic = jnp.pad(descendants, ((0, 0), (1, len(child))))[None]
    legal = jnp.where(_allowed(len(child), settings) & ~cyclic, gains, -jnp.inf)
    own_lag, changed, parent = jnp.unravel_index(jnp.argmax(legal).astype(jnp.int32), legal.shape)
    moved = Structure(
        jnp.where(child == changed, own_lag == 1, structure.own_lag),
        jnp.where(child == changed, parent, structure.parent),
    )
    return jnp.max(legal) > _MIN_GAIN, moved, _RECORD_KEPT * gains


def _allowed(attributes: int, settings: Settings) -> Bool[Array, "2 attributes 1+2*attributes"]:
    own_lag, child, parent = all_families(attributes)
    arcs = jnp.where(parent <= attributes, settings.current_arcs, settings.mixed_arcs)
    another = (parent != child) & (parent != child + attributes)
    return (~own_lag | settings.own_lags) & ((parent == 0) | (arcs & another))
