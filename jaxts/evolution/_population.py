"""A population and its scores."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PyTree

# An array, or a pytree of arrays, with one member per entry of axis 0.
Members = PyTree


class Population(eqx.Module):
    """Members, and the scores that add up to the fitness of each. Higher is better."""

    members: Members
    scores: Float[Array, "size *parts"]

    @property
    def size(self) -> int:
        return len(self.scores)

    @property
    def fitness(self) -> Float[Array, " size"]:
        """Each member's total score, with NaN made -inf so that it ranks last."""
        return nan_last(jnp.sum(self.scores.reshape(self.size, -1), axis=1))

    def take(self, indices: Int[Array, "*chosen"] | slice) -> "Population":
        """The members at `indices`, with their scores."""
        return jax.tree.map(lambda leaf: leaf[indices], self)


def nan_last(scores: Array) -> Array:
    return jnp.where(jnp.isnan(scores), -jnp.inf, scores)


def join(*groups: PyTree) -> PyTree:
    """Populations, or members, end to end."""
    return jax.tree.map(lambda *leaves: jnp.concatenate(leaves), *groups)
