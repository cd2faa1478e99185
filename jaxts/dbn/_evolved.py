"""The evolutionary searches of Tucker, Liu and Ogden-Swift (2001), one population per child.

A member is a row of genes for each slot: the parent, the lag, and the two step sizes that
evolutionary programming adapts. A parent of -1 is no link.
"""

import math
from typing import Any, Literal, Unpack, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts import evolution
from jaxts._core import as_count, compiled, report
from jaxts.dbn._jobs import stacked
from jaxts.dbn._network import Network
from jaxts.dbn._parameters import estimate
from jaxts.dbn._problem import Options, learning_problem
from jaxts.dbn._rules import Rules
from jaxts.dbn._scorer import Links, Scorer, join_links
from jaxts.dbn._search import search

Method = Literal["seeded_ga", "ga", "ep"]
Members = Float[Array, "size slots 4"]

MAX_POPULATION = 4096

_MUTATION_RATE = 0.1
_LAG_MUTATION_RATE = 0.2
_LAG_REACH = 3
# The seeds' list, and the scorings spent on it, as shares of all single links.
_SEED_LIST = 0.025
_SEED_SCORINGS = 0.3


def fit_evolved(
    key: PRNGKeyArray,
    series: Any,
    *,
    method: Method = "seeded_ga",
    population: int = 64,
    generations: int = 100,
    polish: bool = True,
    progress: bool = True,
    **options: Unpack[Options],
) -> Network:
    """Learn a network with an evolutionary search, as Tucker, Liu and Ogden-Swift (2001) do.

    `fit` is much faster and usually as good. Choose this for the published methods, or to start
    the climb elsewhere. It scores `population` parent sets per child and generation.

    Args:
        key: The source of every random choice.
        series: As for `fit`.
        method: "ga" starts at random, swaps links between members and replaces some at random.
            "ep" moves parents and lags by normal steps whose sizes evolve too, with no crossover.
            "seeded_ga" first evolves a list of good single links by "ep", draws the GA's first
            members from it, and also moves lags by up to 3.
        population: An even number of members per child.
        generations: The number of steps.
        polish: Finish with the search of `fit`, which also applies `drift_guard` and `pairs`.
        progress: As for `fit`.
        **options: Those of `fit`.
    """
    if method not in get_args(Method):
        raise ValueError(f"`method` must be one of {get_args(Method)}, not {method!r}.")
    population = as_count(population, "population", 2, MAX_POPULATION)
    if population % 2:
        raise ValueError(f"`population` must be even, but is {population}.")
    generations = as_count(generations, "generations")
    problem = learning_problem(series, **options)

    def evolve(key: PRNGKeyArray, scorer: Scorer, rules: Rules, child: Array) -> Links:
        return _evolve(
            key, scorer, rules, child, method=method, size=population, generations=generations
        )

    shared = key, problem.scorer, problem.rules
    links = stacked(evolve, problem.scorer.num_variables, shared, " variables", progress)
    if polish:
        links = search(problem.scorer, problem.rules, progress, starts=links)
    return report(estimate(problem, links))


class _Genes(eqx.Module):
    """The range of the genes, and the mutations within it."""

    variables: int = eqx.field(static=True)
    max_lag: int = eqx.field(static=True)

    def links(self, member: Float[Array, "slots 4"]) -> Links:
        parents, lags = member[:, :2].astype(jnp.int32).T
        return join_links(parents, lags, self.variables)

    def random(self, key: PRNGKeyArray, shape: tuple[int, ...], lowest: int = -1) -> Members:
        parent_key, lag_key = jax.random.split(key)
        parents = jax.random.randint(parent_key, shape, lowest, self.variables, jnp.int32)
        lags = jax.random.randint(lag_key, shape, 1, self.max_lag + 1, jnp.int32)
        steps = [
            jnp.full(shape, max(1, n / 4), jnp.float32) for n in (self.variables, self.max_lag)
        ]
        return jnp.stack([parents.astype(jnp.float32), lags.astype(jnp.float32), *steps], axis=-1)

    def replace_links(self, key: PRNGKeyArray, members: Members) -> Members:
        chance_key, link_key = jax.random.split(key)
        chosen = jax.random.bernoulli(chance_key, _MUTATION_RATE, (*members.shape[:2], 1))
        return jnp.where(chosen, self.random(link_key, members.shape[:2]), members)

    def move_lags(self, key: PRNGKeyArray, members: Members) -> Members:
        chance_key, step_key, link_key = jax.random.split(key, 3)
        shape = members.shape[:2]
        step = jax.random.randint(step_key, shape, -_LAG_REACH, _LAG_REACH + 1).astype(jnp.float32)
        step = jnp.where(jax.random.bernoulli(chance_key, _LAG_MUTATION_RATE, shape), step, 0)
        moved = members.at[..., 1].set(jnp.clip(members[..., 1] + step, 1, self.max_lag))
        return self.replace_links(link_key, moved)

    def self_adapt(self, key: PRNGKeyArray, members: Members) -> Members:
        """Move one link of each member. Genes wrap around, so no end of a range is favoured."""
        slot_key, noise_key = jax.random.split(key)
        size, slots, _ = members.shape
        shared, own, move = jax.random.normal(noise_key, (3, size, slots, 2), jnp.float32)
        lowest = jnp.array([[[-1, 1]]], jnp.float32)
        spans = jnp.array([[[self.variables + 1, self.max_lag]]], jnp.float32)
        steps = members[..., 2:] * jnp.exp(shared[..., :1] / 2 + own / math.sqrt(2 * math.sqrt(2)))
        steps = jnp.clip(steps, 0.3, spans)
        genes = (jnp.round(members[..., :2] + steps * move) - lowest) % spans + lowest
        slot = jax.random.randint(slot_key, (size, 1, 1), 0, slots, jnp.int32)
        chosen = jnp.arange(slots, dtype=jnp.int32)[None, :, None] == slot
        return jnp.where(chosen, jnp.concatenate([genes, steps], axis=-1), members)


def _no_crossover(
    key: PRNGKeyArray, mothers: evolution.Population, fathers: evolution.Population
) -> tuple[Members, Members]:
    return mothers.members, fathers.members


def _best_distinct(key: PRNGKeyArray, fitness: Array, count: int) -> Int[Array, " count"]:
    """The fittest, with copies last: so small a genome would not stay varied otherwise."""
    copy = jnp.tril(fitness[:, None] == fitness[None], -1).any(axis=1)
    return evolution.truncation(key, jnp.where(copy, jnp.finfo(fitness.dtype).min, fitness), count)


@compiled
def _evolve(
    key: PRNGKeyArray,
    scorer: Scorer,
    rules: Rules,
    child: Array,
    *,
    method: Method,
    size: int,
    generations: int,
) -> Links:
    list_key, start_key, search_key = jax.random.split(jax.random.fold_in(key, child), 3)
    genes, slots = _Genes(scorer.num_variables, scorer.max_lag), rules.required.shape[1]
    programming = evolution.Operators(
        genes.self_adapt, _no_crossover, evolution.shuffle, _best_distinct
    )

    def best(key: PRNGKeyArray, fitness: Any, start: Members, operators: Any, steps: int) -> Any:
        return evolution.evolve(key, fitness, start, operators, generations=steps, batch_size=1)

    def fitness(member: Array, _: None) -> Array:
        return rules.objective(scorer, child, rules.obeyed(child, genes.links(member)))

    def single_fitness(member: Array, _: None) -> Array:
        # Judged beside the child's last value, which most links would otherwise stand in for.
        link = genes.links(member)[0]
        usable = (link >= 0) & rules.allowed[child, link]
        family = jnp.stack([jnp.where(link == child, -1, link), child])[:slots]
        return jnp.where(usable, scorer.family(child, family), jnp.nan)

    start = genes.random(start_key, (size, slots))
    operators = programming
    if method != "ep":
        mutation = genes.move_lags if method == "seeded_ga" else genes.replace_links
        operators = evolution.Operators(mutation, evolution.uniform, survival=_best_distinct)
    if method == "seeded_ga":
        candidates = scorer.num_variables * scorer.max_lag
        length = 2 * max(2, round(_SEED_LIST * candidates / 2))
        first_key, steps_key, pick_key, count_key = jax.random.split(list_key, 4)
        singles = genes.random(first_key, (length, 1), lowest=0)
        singles = singles.at[0, 0, :2].set(jnp.stack([child, 1]).astype(jnp.float32))
        steps = max(1, round(_SEED_SCORINGS * candidates / length) - 1)
        seeds = best(steps_key, single_fitness, singles, programming, steps).population.members
        start = seeds[jax.random.randint(pick_key, (size, slots), 0, length), 0]
        counts = jax.random.randint(count_key, (size, 1), 1, slots + 1, jnp.int32)
        # Required links overwrite the first slots, so the seeds go last.
        used = jnp.arange(slots, dtype=jnp.int32)[None, ::-1] < counts
        start = start.at[..., 0].set(jnp.where(used, start[..., 0], -1))
    winner = best(search_key, fitness, start, operators, generations).best
    return rules.obeyed(child, genes.links(winner))
