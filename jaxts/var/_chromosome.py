"""VARGA's chromosome, and the operators that know about its order.

Lags past a chromosome's order always hold zeros. So fitness needs no mask, a new lag starts at
zero, and parents of different orders can exchange rows.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Int16, PRNGKeyArray

from jaxts import evolution
from jaxts._core import Values

# Genes are the natural numbers 0 to 2 ZERO, which stand for coefficients from -bound to bound.
ZERO = 10_000


class Chromosome(NamedTuple):
    """The output comes first, so that a population's rows form one matrix for the fitness."""

    genes: Int16[Array, "*members output lags input"]
    order: Int[Array, "*members"]


def encode(shares: Float[Array, "*shape"]) -> Int16[Array, "*shape"]:
    """The genes nearest to coefficients given as shares of the bound."""
    return jnp.round(ZERO * (1 + jnp.clip(shares, -1, 1))).astype(jnp.int16)


def decode(genes: Int16[Array, "*shape"], bound: Float[Array, ""]) -> Float[Array, "*shape"]:
    return (genes - ZERO).astype(bound.dtype) * (bound / ZERO)


def truncated(genes: Int16[Array, "members output lags input"], order: Array) -> Array:
    """The genes with every lag past `order` at zero."""
    lags = jnp.arange(genes.shape[2], dtype=order.dtype)
    return jnp.where((lags[None] < order[:, None])[:, None, :, None], genes, ZERO)


def one_point(
    key: PRNGKeyArray, mothers: evolution.Population, fathers: evolution.Population
) -> tuple[Chromosome, Chromosome]:
    """Cut the sequence A[1], A[2], ... inside the shorter parent. The order follows the tail."""
    first, second = mothers.members, fathers.members
    pairs, variables, lags, _ = first.genes.shape
    shared = (jnp.minimum(first.order, second.order) * variables**2).astype(jnp.float32)
    cut = (jax.random.uniform(key, (pairs,), jnp.float32) * shared).astype(jnp.int32)
    place = jnp.arange(lags * variables**2, dtype=jnp.int32).reshape(lags, variables, variables)
    head = jnp.swapaxes(place, 0, 1)[None] < cut[:, None, None, None]
    return (
        Chromosome(jnp.where(head, first.genes, second.genes), second.order),
        Chromosome(jnp.where(head, second.genes, first.genes), first.order),
    )


def best_rows(
    key: PRNGKeyArray, mothers: evolution.Population, fathers: evolution.Population
) -> tuple[Chromosome, Chromosome]:
    """Take each output's row from the parent that forecasts it better, or at random."""
    order = jnp.maximum(mothers.members.order, fathers.members.order)
    rows = (evolution.Population(p.members.genes, p.scores) for p in (mothers, fathers))
    best, mixed = evolution.best_parts(key, *rows)
    return Chromosome(best, order), Chromosome(mixed, order)


class GenesThenOrder(eqx.Module):
    """Mutate genes, then move the order up or down by one with probability `order_rate`.

    With `prune`, genes are also reset to zero as often as they mutate.
    """

    genes: evolution.IntegerMutation
    prune: evolution.IntegerMutation | None
    order_rate: Values

    def __call__(self, key: PRNGKeyArray, members: Chromosome) -> Chromosome:
        gene_key, prune_key, order_key = jax.random.split(key, 3)
        genes = self.genes(gene_key, members.genes)
        if self.prune is not None:
            genes = self.prune(prune_key, genes)
        draw = jax.random.uniform(order_key, members.order.shape, jnp.float32)
        rate = self.order_rate.astype(draw.dtype)
        move = jnp.where(draw < rate / 2, -1, jnp.where(draw < rate, 1, 0)).astype(jnp.int32)
        order = jnp.clip(members.order + move, 1, genes.shape[2])
        return Chromosome(truncated(genes, jnp.minimum(order, members.order)), order)
