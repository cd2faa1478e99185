"""The Markov chain of the classes, and the filter that carries it over unlabelled rows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts.fmdbn._block import BLOCK, START, Block, one_hot
from jaxts.fmdbn._transformations import UNKNOWN

# Examples by previous class, from START and UNKNOWN upwards, and by target.
Counts = Float[Array, "2+classes classes *rows"]


def safe_log(probabilities: Array) -> Array:
    """The logarithm, finite at 0."""
    return jnp.log(jnp.maximum(probabilities, 1e-30))


def count_terms(block: Block) -> Array:
    """Whether each row adds to each of the counts."""
    return (
        one_hot(block.examples.previous, START, len(block.targets))[:, None] & block.targets[None]
    )


def transitions(counts: Counts, smoothing: Float[Array, ""]) -> Counts:
    """P(target | previous class), which is the classes' frequency if there is no previous class.

    Each row of counts gains `smoothing` examples per class. They are spread as the targets that
    followed an unlabelled row were, which is all that sparse labels can tell; else evenly.
    """

    def normalised(counts: Array) -> Array:
        counts += 1e-20
        return counts / jnp.sum(counts, axis=1, keepdims=True)

    frequencies = normalised(jnp.sum(counts, axis=0, keepdims=True) + smoothing)
    unpaired = normalised(counts[UNKNOWN - START][None] + 1)
    paired = normalised(counts[-START:] + smoothing * counts.shape[1] * unpaired)
    return jnp.concatenate([frequencies, frequencies, paired])


def given(table: Counts, previous: Int[Array, " rows"]) -> Float[Array, "classes rows"]:
    """Each row's entries for its own previous class."""
    chosen = one_hot(previous, START, table.shape[1])[:, None]
    return jnp.sum(jnp.where(chosen, table, 0), axis=0)


def filter_beliefs(
    beliefs: Float[Array, "members classes history+rows"],
    log_transitions: Float[Array, "members classes classes rows"],
    evidence: Float[Array, "members classes rows"],
    block: Block,
) -> Float[Array, "members classes history+rows"]:
    """Redo the `filtered` rows in order, each from the belief of `gap` rows before it."""
    history = beliefs.shape[-1] - BLOCK
    moves = jnp.moveaxis(jnp.exp(log_transitions), -1, 0)
    likelihoods = jnp.moveaxis(jax.nn.softmax(evidence, axis=1), -1, 0)

    def step(beliefs: Array, row: Array) -> tuple[Array, None]:
        earlier = beliefs[history + row - block.gap]
        # The floor lets a class come back that the chain has ruled out.
        joint = (jnp.sum(earlier[..., None] * moves[row], axis=1) + 1e-18) * likelihoods[row]
        belief = joint / jnp.sum(joint, axis=1, keepdims=True)
        belief = jnp.where(block.filtered[row], belief, beliefs[history + row])
        return jax.lax.dynamic_update_index_in_dim(beliefs, belief, history + row, axis=0), None

    rows = jnp.arange(BLOCK, dtype=jnp.int32)
    return jnp.moveaxis(jax.lax.scan(step, jnp.moveaxis(beliefs, -1, 0), rows)[0], 0, -1)
