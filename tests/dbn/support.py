"""Networks and shapes that the tests share, since compiling is what they cost, and oracles."""

import math
from collections import Counter

import jax
import numpy as np

KEY = jax.random.key(0)
ROWS, VARIABLES, LAG = 2000, 4, 6
SHAPE = {"max_lag": LAG, "num_states": 3}
NAMES = ["feed", "heat", "level", "flow"]


def draw(links, rows=ROWS, seed=0, fidelity=0.8):
    """Three states. A child in {child: [(parent, lag)]} mostly takes its parents' sum modulo 3."""
    rng = np.random.default_rng(seed)
    states = rng.integers(0, 3, (rows, VARIABLES))
    obeys = rng.random(states.shape) < fidelity
    for t in range(LAG, rows):
        for child, parents in links.items():
            if obeys[t, child]:
                states[t, child] = sum(states[t - lag, parent] for parent, lag in parents) % 3
    return states


def linear(weights, rows=ROWS, seed=0):
    """A series from {(parent, child, lag): weight}, with unit noise."""
    values = np.random.default_rng(seed).normal(size=(rows, VARIABLES))
    for t in range(LAG, rows):
        for (parent, child, lag), weight in weights.items():
            values[t, child] += weight * values[t - lag, parent]
    return values


WEIGHTS = {(0, 0, 1): 0.8, (0, 1, 5): 0.7, (1, 2, 2): -0.6, (2, 2, 1): 0.4}


def family_rows(states, child, parents, start=LAG):
    """The (parents' states, child's state) of each row in which the family has no gap."""
    rows = [
        (tuple(states[t - lag, parent] for parent, lag in parents), states[t, child])
        for t in range(start, len(states))
    ]
    return [(given, own) for given, own in rows if min((own, *given)) >= 0]


def log_score(rows, score, states, configurations, size=1.0, total=None):
    """K2 and BDeu as sums of sequential predictions, and MDL from its definition."""
    cells, margins, result = Counter(), Counter(), 0.0
    prior = 1.0 if score == "k2" else size / (states * configurations)
    for given, own in rows:
        result += math.log((cells[given, own] + prior) / (margins[given] + states * prior))
        cells[given, own] += 1
        margins[given] += 1
    if score != "mdl":
        return result
    likelihood = sum(n * math.log(n / margins[given]) for (given, _), n in cells.items())
    return likelihood - (states - 1) * configurations * math.log(total or len(rows)) / 2
