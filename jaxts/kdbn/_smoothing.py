"""The backward pass that lets later blocks inform earlier ones.

Each block's filtered belief is mean + root @ noise. The pass works on that noise, whose
covariance stays between 0 and the identity, so it inverts nothing.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts._core import Gaussian


class Link(NamedTuple):
    """The previous block's noise is N(shift + gain @ this block's noise, covariance)."""

    shift: Float[Array, " size"]
    gain: Float[Array, "size size"]
    covariance: Float[Array, "size size"]


def no_link(belief: Gaussian) -> Link:
    """The link of a block that says nothing about the one before."""
    identity = jnp.eye(len(belief.mean), dtype=belief.mean.dtype)
    return Link(jnp.zeros_like(belief.mean), jnp.zeros_like(identity), identity)


def smooth(
    beliefs: Gaussian, links: Link
) -> tuple[Float[Array, "blocks size"], Float[Array, "blocks size"]]:
    """The mean and variance of every cell given all blocks, from stacked filter results."""

    def step(noise: tuple[Array, Array], block: tuple[Gaussian, Link]) -> tuple:
        (mean, covariance), (belief, link) = noise, block
        variance = jnp.sum((belief.root @ covariance) * belief.root, axis=1)
        earlier = (
            link.shift + link.gain @ mean,
            link.gain @ covariance @ link.gain.T + link.covariance,
        )
        return earlier, (belief.mean + belief.root @ mean, variance)

    last = no_link(jax.tree.map(lambda stacked: stacked[0], beliefs))
    return jax.lax.scan(step, (last.shift, last.covariance), (beliefs, links), reverse=True)[1]
