"""Mixing parents. Each operator maps (key, mothers, fathers) to two children for every pair."""

import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxts.evolution._population import Members, Population, nan_last

Children = tuple[Members, Members]
Crossover = Callable[[PRNGKeyArray, Population, Population], Children]


@jax.jit
def one_point(key: PRNGKeyArray, mothers: Population, fathers: Population) -> Children:
    """Cut both parents at one random place, and swap the tails.

    The cut runs across a member's first axis, so a gene may be a row of several numbers.
    """
    genes = _num_genes(mothers)
    cut = 1 + jax.random.choice(key, max(genes - 1, 1), (mothers.size, 1))
    return _exchange(jnp.arange(genes, dtype=cut.dtype)[None] < cut, mothers, fathers)


@jax.jit
def uniform(key: PRNGKeyArray, mothers: Population, fathers: Population) -> Children:
    """Swap each gene, an entry of a member's first axis, with probability one half."""
    keep = jax.random.bernoulli(key, 0.5, (mothers.size, _num_genes(mothers)))
    return _exchange(keep, mothers, fathers)


@jax.jit
def best_parts(key: PRNGKeyArray, mothers: Population, fathers: Population) -> Children:
    """Build one child from the better-scoring version of each gene, and one at random.

    It needs a fitness that returns one score per gene. If each score depends on its own gene
    alone, the first child is at least as fit as both parents.
    """
    expected = (mothers.size, _num_genes(mothers))
    if mothers.scores.shape != expected:
        raise ValueError(
            f"`best_parts` needs a `fitness` with one score per gene, shape {expected[1:]}, "
            f"but it returns shape {mothers.scores.shape[1:]}."
        )
    better = nan_last(mothers.scores) >= nan_last(fathers.scores)
    return _exchange(better, mothers, fathers)[0], uniform(key, mothers, fathers)[0]


def _num_genes(parents: Population) -> int:
    lengths = {math.prod(leaf.shape[1:2]) for leaf in jax.tree.leaves(parents.members)}
    if len(lengths) != 1:
        raise ValueError(
            "This crossover needs every array of a member to have the same length, but they have "
            f"{sorted(lengths)}. Pass a `crossover` of your own."
        )
    return lengths.pop()


def _exchange(
    keep: Bool[Array, "pairs genes"], mothers: Population, fathers: Population
) -> Children:
    def mix(first: Array, second: Array) -> Array:
        return jnp.where(keep.reshape(first.shape[:2] + (1,) * (first.ndim - 2)), first, second)

    return (
        jax.tree.map(mix, mothers.members, fathers.members),
        jax.tree.map(mix, fathers.members, mothers.members),
    )
