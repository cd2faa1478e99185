"""One genetic algorithm, with interchangeable operators and any fitness."""

from jaxts.evolution._algorithm import Evolution, Operators, evaluate, evolve, step
from jaxts.evolution._crossover import Crossover, best_parts, one_point, uniform
from jaxts.evolution._mutation import BitMutation, GaussianMutation, IntegerMutation, Mutation
from jaxts.evolution._population import Population
from jaxts.evolution._selection import Roulette, Selection, Tournament, shuffle, truncation

__all__ = [
    "BitMutation",
    "Crossover",
    "Evolution",
    "GaussianMutation",
    "IntegerMutation",
    "Mutation",
    "Operators",
    "Population",
    "Roulette",
    "Selection",
    "Tournament",
    "best_parts",
    "evaluate",
    "evolve",
    "one_point",
    "shuffle",
    "step",
    "truncation",
    "uniform",
]
