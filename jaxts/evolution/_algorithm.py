"""One generation, and the loop over generations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray, PyTree

from jaxts._core import Status, as_count, as_floats, flag, report, void_if_failed, worst
from jaxts.evolution._crossover import Crossover, one_point
from jaxts.evolution._mutation import Mutation, mutation_status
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
        num_elites: How many of the fittest survive for certain.
        mutate_parents: Mutate the members as well as their children, which doubles the number of
            evaluations. The elites also compete in their unmutated form.
    """

    mutation: Mutation
    crossover: Crossover = one_point
    parents: Selection = eqx.field(default_factory=Tournament)
    survival: Selection = truncation
    num_elites: int = eqx.field(static=True, default=1)
    mutate_parents: bool = eqx.field(static=True, default=False)

    def __check_init__(self) -> None:
        as_count(self.num_elites, "num_elites", minimum=0)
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
        data: Any pytree, handed to `fitness`, with frames as arrays. New arrays and floats here
            do not recompile, while a new integer or a new `fitness` function does.
        generations: The number of steps.
        batch_size: Evaluate this many members at a time, to bound memory. By default, all at once.
    """
    _check_operators(operators, _size(members))
    generations = as_count(generations, "generations", maximum=MAX_GENERATIONS)
    result = _evolve(key, _scorer(fitness, data, batch_size), members, operators, generations)
    return report(result, SOLVE_FAILED="No member has a usable fitness.")


def evaluate(
    fitness: FitnessFunction, members: Members, *, data: Any = None, batch_size: int | None = None
) -> Population:
    """The members with their scores, ready for `step`. The arguments are those of `evolve`."""
    _size(members)
    return _evaluate(_scorer(fitness, data, batch_size), members)


def step(
    key: PRNGKeyArray,
    fitness: FitnessFunction,
    population: Population,
    operators: Operators,
    *,
    data: Any = None,
    batch_size: int | None = None,
) -> Population:
    """One generation: crossover, mutation, then survival. It is pure, for loops of your own."""
    if not isinstance(population, Population):
        raise ValueError("`population` must come from `evolution.evaluate` or an earlier step.")
    _check_operators(operators, population.size)
    return _step(key, _scorer(fitness, data, batch_size), population, operators)


class _Scorer(NamedTuple):
    fitness: FitnessFunction
    data: Any
    batch_size: int | None


def _scorer(fitness: FitnessFunction, data: Any, batch_size: Any) -> _Scorer:
    def as_array(leaf: Any) -> Any:
        # Whatever is not an array is static, and each new value would compile.
        if type(leaf) is float:
            return jnp.asarray(leaf)
        return as_floats(leaf, "data") if hasattr(leaf, "to_numpy") else leaf

    batch_size = None if batch_size is None else as_count(batch_size, "batch_size")
    return _Scorer(fitness, jax.tree.map(as_array, data), batch_size)


@eqx.filter_jit
def _evaluate(scorer: _Scorer, members: Members) -> Population:
    def score(member: PyTree) -> Array:
        with jax.default_matmul_precision("highest"):
            scores = jnp.asarray(scorer.fitness(member, scorer.data))
        return scores if eqx.is_inexact_array(scores) else scores.astype(float)

    if scorer.batch_size is None:
        return Population(members, jax.vmap(score)(members))
    return Population(members, jax.lax.map(score, members, batch_size=scorer.batch_size))


@eqx.filter_jit
def _step(
    key: PRNGKeyArray, scorer: _Scorer, population: Population, operators: Operators
) -> Population:
    parent_key, crossover_key, mutation_key, survival_key = jax.random.split(key, 4)
    size, elites = population.size, operators.num_elites

    parents = operators.parents(parent_key, population.fitness, size)
    mothers, fathers = population.take(parents[::2]), population.take(parents[1::2])
    changing = operators.crossover(crossover_key, mothers, fathers)
    unchanged = population
    if operators.mutate_parents:
        changing = (population.members, *changing)
        unchanged = population.take(truncation(key, population.fitness, elites))
    mutants = operators.mutation(mutation_key, join(*changing))
    pool = join(unchanged, _evaluate(scorer, mutants))

    # The elites have their places, so they are out of the draw for the others.
    best = truncation(key, pool.fitness, elites)
    others = operators.survival(survival_key, pool.fitness.at[best].set(-jnp.inf), size - elites)
    return pool.take(jnp.concatenate([best, others.astype(best.dtype)]))


def _size(members: Members) -> int:
    leaves = jax.tree.leaves(members)
    sizes = {len(leaf) if eqx.is_array(leaf) and leaf.ndim else None for leaf in leaves}
    size = sizes.pop() if len(sizes) == 1 else None
    if size is None:
        raise ValueError("`members` must be arrays that all have one member per entry of axis 0.")
    return size


def _check_operators(operators: Any, size: int) -> None:
    if not isinstance(operators, Operators):
        raise ValueError(f"`operators` must be an `Operators`, not a {type(operators).__name__}.")
    elites = operators.num_elites
    if size % 2 or size <= max(elites, 1):
        raise ValueError(
            f"`members` must hold an even number of members, more than the {elites} elites, "
            f"but holds {size}."
        )


@eqx.filter_jit
def _evolve(
    key: PRNGKeyArray, scorer: _Scorer, members: Members, operators: Operators, generations: int
) -> Evolution:
    # The outcome of a search is a choice, which gradients hold fixed.
    scorer, members, operators = jax.tree.map(
        lambda leaf: jax.lax.stop_gradient(leaf) if eqx.is_inexact_array(leaf) else leaf,
        (scorer, members, operators),
    )

    def advance(population: Population, key: PRNGKeyArray) -> tuple[Population, Array]:
        population = _step(key, scorer, population, operators)
        return population, jnp.max(population.fitness)

    with jax.default_matmul_precision("highest"):
        first = _evaluate(scorer, members)
        last, history = jax.lax.scan(advance, first, jax.random.split(key, generations))
    best = last.take(jnp.argmax(last.fitness)).members
    status = worst(
        flag(history[-1] == -jnp.inf, Status.SOLVE_FAILED), mutation_status(operators.mutation)
    )
    return void_if_failed(Evolution(best, history[-1], history, last, status))
