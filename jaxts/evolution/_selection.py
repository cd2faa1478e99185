"""Choosing parents and survivors. Each operator maps (key, fitness, count) to indices."""

import functools
from collections.abc import Callable

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts._core import as_count
from jaxts.evolution._population import nan_last

Fitness = Float[Array, " size"]
Chosen = Int[Array, " count"]
Selection = Callable[[PRNGKeyArray, Fitness, int], Chosen]

_compiled = functools.partial(jax.jit, static_argnames="count")


@_compiled
def truncation(key: PRNGKeyArray, fitness: Fitness, count: int) -> Chosen:
    """The `count` fittest, best first. It converges fastest and keeps the least variety."""
    del key
    return jax.lax.top_k(nan_last(fitness), count)[1]


@_compiled
def shuffle(key: PRNGKeyArray, fitness: Fitness, count: int) -> Chosen:
    """Distinct members in random order, whatever their fitness. As `parents`, everyone mates."""
    return jax.lax.top_k(jax.random.uniform(key, fitness.shape, jnp.float32), count)[1]


class Roulette(eqx.Module):
    """Draws in proportion to how far each fitness lies above the worst.

    Without `replace`, no member is drawn twice. One very bad member evens out the others' odds,
    so prefer `Tournament` if fitness has outliers.
    """

    replace: bool = eqx.field(static=True, default=False)

    @_compiled
    def __call__(self, key: PRNGKeyArray, fitness: Fitness, count: int) -> Chosen:
        finite = jnp.isfinite(fitness)
        worst = jnp.min(fitness, where=finite, initial=jnp.inf)
        lead = jnp.where(finite, fitness - worst, 0)
        # The floor gives equal members equal odds, and the worst a place ahead of NaN.
        share = lead / jnp.where(jnp.max(lead) > 0, jnp.max(lead), 1) + 1e-9
        weight = jnp.where(finite, share, jnp.where(fitness > 0, 1, 0))
        if self.replace:
            return jax.random.choice(key, len(fitness), (count,), p=weight)
        # An exponential race finishes in the order of successive draws without replacement.
        speed = weight / jax.random.exponential(key, fitness.shape, weight.dtype)
        return jax.lax.top_k(jnp.where(weight > 0, speed, -1), count)[1]


class Tournament(eqx.Module):
    """Each draw is the fittest of `size` random members. Only the ranks of fitness matter."""

    size: int = eqx.field(static=True, default=3)

    def __check_init__(self) -> None:
        as_count(self.size, "size")

    @_compiled
    def __call__(self, key: PRNGKeyArray, fitness: Fitness, count: int) -> Chosen:
        entrants = jax.random.choice(key, len(fitness), (count, self.size))
        winners = jnp.argmax(nan_last(fitness)[entrants], axis=1, keepdims=True)
        return jnp.take_along_axis(entrants, winners, axis=1)[:, 0]
