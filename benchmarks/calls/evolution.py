"""The genetic algorithm.

evosax's `SimpleGA` is jitted, and mutates every gene where these searches mutate one in 20. The
operators are meant for compiled searches, where a call costs nothing; alone, on a small
population, most of their time is the call. Their peers are pymoo's operators on bare arrays, or
NumPy where pymoo has none. Every size is a new array shape, which compiles. A batch of
crossovers shares its parents.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks._var_rivals import evosax_search
from benchmarks.calls.case import Case, Peer
from benchmarks.harness import require
from jaxts import evolution

MEMBERS, GENERATIONS, RATE, HIGH = 64, 100, 0.05, 100
GENES, POPULATIONS = (20, 200), (64, 512)
WORK = f"{MEMBERS} members of {{}} genes"

GAUSSIAN = evolution.GaussianMutation(RATE, 0.1, -HIGH, HIGH)
OPERATORS = evolution.Operators(GAUSSIAN, evolution.uniform)
RNG = np.random.default_rng(0)

Call = Callable[[], Any]


def rastrigin(genes: Any) -> Any:
    return (genes**2 - 10 * genes.__array_namespace__().cos(2 * np.pi * genes)).sum(axis=-1)


def fitness(genes: Any, data: None) -> Any:
    return -rastrigin(genes)


def members(genes: int, seed: int) -> tuple[Any, np.ndarray]:
    values = np.random.default_rng(seed).uniform(-5, 5, (MEMBERS, genes))
    return jax.random.key(seed), values.astype(np.float32)


def scored(genes: int, seed: int) -> tuple[Any, ...]:
    key, values = members(genes, seed)
    return key, values, -rastrigin(values)


def evosax(key: Any, values: np.ndarray) -> Call:
    search = evosax_search(rastrigin, (MEMBERS, values.shape[1]), 5, GENERATIONS)
    return functools.partial(jax.jit(functools.partial(search, (0.1, 1.0, 0.5))), key)


def evosax_step(key: Any, values: np.ndarray, scores: np.ndarray) -> Call:
    algorithm = require("evosax.algorithms").SimpleGA(MEMBERS, values[0])
    parameters = algorithm.default_params.replace(crossover_rate=0.5)

    @jax.jit
    def step(key: Any, state: Any) -> Any:
        children, state = algorithm.ask(key, state, parameters)
        return algorithm.tell(key, children, rastrigin(children), state, parameters)[0]

    return functools.partial(step, key, algorithm.init(key, values, -scores, parameters))


def numpy(call: Callable[..., Any]) -> Peer:
    return Peer("NumPy", lambda key, *arguments: functools.partial(call, *arguments))


def pymoo(module: str, name: str, pairs: bool = False, **settings: float) -> Peer:
    def prepare(key: Any, values: np.ndarray, *_: Any) -> Call:
        operator = getattr(require(f"pymoo.operators.{module}"), name)(**settings)
        problem = require("pymoo.core.problem").Problem(values.shape[1], xl=-HIGH, xu=HIGH)
        given = values.reshape(2, MEMBERS // 2, -1) if pairs else values
        return functools.partial(operator._do, problem, given, random_state=RNG)

    return Peer("pymoo", prepare)


def selection(name: str, operator: evolution.Selection, peer: Callable[..., Any]) -> Case:
    return Case(
        f"evolution.{name}",
        "half of {} members",
        POPULATIONS,
        lambda size, seed: (jax.random.key(seed), np.random.default_rng(seed).random(size, "f")),
        lambda key, scores: operator(key, scores, len(scores) // 2),
        numpy(lambda scores: peer(scores, len(scores) // 2)),
        takes_frames=False,
    )


def tournament(scores: np.ndarray, count: int) -> np.ndarray:
    entrants = RNG.integers(len(scores), size=(count, 3))
    return entrants[np.arange(count), scores[entrants].argmax(axis=1)]


def roulette(scores: np.ndarray, count: int) -> np.ndarray:
    return np.argsort(RNG.exponential(size=len(scores)) / (scores - scores.min() + 1e-9))[:count]


def crossover(operator: Any, peer: Peer) -> Case:
    def parents(genes: int, seed: int) -> tuple[Any, ...]:
        key, values = members(genes, seed)
        halves: list[Any] = np.split(values, 2)
        return (key, values, *(evolution.Population(half, -(half**2)) for half in halves))

    def call(key: Any, values: Any, mothers: Any, fathers: Any) -> Any:
        return operator(key, mothers, fathers)

    return on_members(operator.__name__, parents, call, peer)


def best_parts(values: np.ndarray, mothers: Any, fathers: Any) -> tuple[np.ndarray, ...]:
    masks = mothers.scores >= fathers.scores, RNG.random(mothers.scores.shape) < 0.5
    return tuple(np.where(mask, mothers.members, fathers.members) for mask in masks)


def mutation(operator: evolution.Mutation, convert: Callable[..., Any], peer: Peer) -> Case:
    def arguments(genes: int, seed: int) -> tuple[Any, ...]:
        key, values = members(genes, seed)
        return key, convert(values)

    return on_members(type(operator).__name__, arguments, lambda *given: operator(*given), peer)


def redrawn(values: np.ndarray) -> np.ndarray:
    chosen, changed = RNG.random(values.shape) < RATE, values.copy()
    changed[chosen] = RNG.integers(-HIGH, HIGH + 1, np.count_nonzero(chosen))
    return changed


def on_members(name: str, arguments: Callable, call: Callable, peer: Peer, work: str = "") -> Case:
    return Case(f"evolution.{name}", WORK + work, GENES, arguments, call, peer, takes_frames=False)


CASES = [
    on_members(
        "evolve",
        members,
        lambda key, x: evolution.evolve(key, fitness, x, OPERATORS, generations=GENERATIONS),
        Peer("evosax", evosax),
        f", {GENERATIONS} generations",
    ),
    on_members(
        "step",
        scored,
        lambda key, *given: evolution.step(key, fitness, evolution.Population(*given), OPERATORS),
        Peer("evosax", evosax_step),
    ),
    on_members(
        "evaluate", members, lambda key, x: evolution.evaluate(fitness, x), numpy(rastrigin)
    ),
    selection("truncation", evolution.truncation, lambda x, count: np.argsort(-x)[:count]),
    selection("shuffle", evolution.shuffle, lambda x, count: RNG.permutation(len(x))[:count]),
    selection("Tournament", evolution.Tournament(), tournament),
    selection("Roulette", evolution.Roulette(), roulette),
    crossover(evolution.one_point, pymoo("crossover.pntx", "SinglePointCrossover", pairs=True)),
    crossover(evolution.uniform, pymoo("crossover.ux", "UX", pairs=True)),
    crossover(evolution.best_parts, numpy(best_parts)),
    mutation(
        evolution.BitMutation(RATE),
        lambda values: values > 0,
        pymoo("mutation.bitflip", "BFM", prob_var=RATE),
    ),
    mutation(evolution.IntegerMutation(RATE, -HIGH, HIGH), np.int32, numpy(redrawn)),
    mutation(GAUSSIAN, np.float32, pymoo("mutation.gauss", "GM", prob_var=RATE)),
]
