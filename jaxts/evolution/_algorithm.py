"""One generation, and the loop over generations."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jaxts._core import Status, as_count, flag, report, void_if_failed
from jaxts.evolution._crossover import Crossover, one_point
from jaxts.evolution._mutation import Mutation
from jaxts.evolution._population import Members, Population, join
from jaxts.evolution._selection import Selection, Tournament, truncation

# (one member, data) -> a score, or several that add up. Higher is better.
FitnessFunction = Callable[[Any, Any], Array]

MAX_GENERATIONS = 2**24


class Operators(eqx.Module):
    """What a generation does. Any function of the right signature can be an operator.

    Attributes:
        mutation: Changes the children.
        crossover: Makes two children from each pair of parents.
        parents: Chooses as many parents as there are members, who pair off.
        survival: Chooses the next population from the members and their children.
        elites: How many of the fittest survive for certain.
        mutate_parents: Mutate the members as well as their children, which doubles the number of
            evaluations. The elites also compete in their unmutated form.
    """

    mutation: Mutation
    crossover: Crossover = one_point
    parents: Selection = eqx.field(default_factory=Tournament)
    survival: Selection = truncation
    elites: int = eqx.field(static=True, default=1)
    mutate_parents: bool = eqx.field(static=True, default=False)

    def __check_init__(self) -> None:
        as_count(self.elites, "elites", minimum=0)
        for name in ("mutation", "crossover", "parents", "survival"):
            operator = getattr(self, name)
            if not callable(operator) or isinstance(operator, type):
                raise ValueError(
                    f"`{name}` must be a function or an operator's instance, but is {operator!r}."
                )


class Evolution(eqx.Module):
    """The outcome of a search.

    Attributes:
        best: The fittest member of the last generation. With elites, no earlier one was fitter.
        fitness: Its fitness.
        history: The highest fitness in each generation.
        population: The last generation, whose `members` can start another search.
    """

    best: PyTree
    fitness: Float[Array, ""]
    history: Float[Array, " generations"]
    population: Population
    status: Int[Array, ""]


def evolve(
    key: PRNGKeyArray,
    fitness: FitnessFunction,
    members: Members,
    operators: Operators,
    *,
    data: Any = None,
    generations: int = 100,
    batch_size: int | None = None,
) -> Evolution:
    """Maximise `fitness(member, data)` with a genetic algorithm.

    Use it when the search space is discrete or rugged; for a smooth objective `selection.tune`
    is far cheaper. A generation evaluates one child per member. A NaN fitness ranks last.

        operators = evolution.Operators(evolution.BitMutation(0.02))
        result = evolution.evolve(key, lambda bits, _: bits.sum(), start, operators)

    Args:
        key: The source of every random choice.
        fitness: Scores one member. It may return several scores, which are added.
        members: The first generation, an array or a pytree with an even number of members along
            axis 0.
        operators: The selection, crossover and mutation.
        data: Any pytree, handed to `fitness`. New values here do not recompile, while a new
            `fitness` function does.
        generations: The number of steps.
        batch_size: Evaluate this many members at a time, to bound memory. By default, all at once.
    """
    if not isinstance(operators, Operators):
        raise ValueError(f"`operators` must be an `Operators`, not a {type(operators).__name__}.")
    _check_members(members, operators.elites)
    generations = as_count(generations, "generations", maximum=MAX_GENERATIONS)
    batch_size = None if batch_size is None else as_count(batch_size, "batch_size")
    result = _evolve(key, fitness, members, operators, data, generations, batch_size)
    return report(result, SOLVE_FAILED="No member has a usable fitness.")


def evaluate(
    fitness: FitnessFunction, members: Members, data: Any = None, batch_size: int | None = None
) -> Population:
    """The members with their scores, ready for `step`."""

    def score(member: PyTree) -> Array:
        scores = jnp.asarray(fitness(member, data))
        return scores if eqx.is_inexact_array(scores) else scores.astype(float)

    if batch_size is None:
        return Population(members, jax.vmap(score)(members))
    return Population(members, jax.lax.map(score, members, batch_size=batch_size))


def step(
    key: PRNGKeyArray,
    fitness: FitnessFunction,
    population: Population,
    operators: Operators,
    data: Any = None,
    batch_size: int | None = None,
) -> Population:
    """One generation: crossover, mutation, then survival. It is pure, for loops of your own."""
    parent_key, crossover_key, mutation_key, survival_key = jax.random.split(key, 4)
    size, elites = population.size, operators.elites

    parents = operators.parents(parent_key, population.fitness, size)
    mothers, fathers = population.take(parents[::2]), population.take(parents[1::2])
    changing = operators.crossover(crossover_key, mothers, fathers)
    unchanged = population
    if operators.mutate_parents:
        changing = (population.members, *changing)
        unchanged = population.take(truncation(key, population.fitness, elites))
    mutants = operators.mutation(mutation_key, join(*changing))
    pool = join(unchanged, evaluate(fitness, mutants, data, batch_size))

    # The elites have their places, so they are out of the draw for the others.
    best = truncation(key, pool.fitness, elites)
    others = operators.survival(survival_key, pool.fitness.at[best].set(-jnp.inf), size - elites)
    return pool.take(jnp.concatenate([best, others.astype(best.dtype)]))


def _check_members(members: Members, elites: int) -> None:
    leaves = jax.tree.leaves(members)
    sizes = {len(leaf) if eqx.is_array(leaf) and leaf.ndim else None for leaf in leaves}
    size = sizes.pop() if len(sizes) == 1 else None
    if size is None:
        raise ValueError("`members` must be arrays that all have one member per entry of axis 0.")
    if size % 2 or size <= max(elites, 1):
        raise ValueError(
            f"`members` must hold an even number of members, more than the {elites} elites, "
            f"but holds {size}."
        )


@eqx.filter_jit
def _evolve(
    key: PRNGKeyArray,
    fitness: FitnessFunction,
    members: Members,
    operators: Operators,
    data: Any,
    generations: int,
    batch_size: int | None,
) -> Evolution:
    # The outcome of a search is a choice, which gradients hold fixed.
    members, operators, data = jax.tree.map(
        lambda leaf: jax.lax.stop_gradient(leaf) if eqx.is_inexact_array(leaf) else leaf,
        (members, operators, data),
    )

    def advance(population: Population, key: PRNGKeyArray) -> tuple[Population, Array]:
        population = step(key, fitness, population, operators, data, batch_size)
        return population, jnp.max(population.fitness)

    with jax.default_matmul_precision("highest"):
        first = evaluate(fitness, members, data, batch_size)
        last, history = jax.lax.scan(advance, first, jax.random.split(key, generations))
    best = last.take(jnp.argmax(last.fitness)).members
    status = flag(history[-1] == -jnp.inf, Status.SOLVE_FAILED)
    return void_if_failed(Evolution(best, history[-1], history, last, status))
