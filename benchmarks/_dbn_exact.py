"""Exact posteriors of a small discrete network, by enumerating every window of its past."""

import itertools
from collections.abc import Mapping

import numpy as np

from jaxts import dbn


def exact_posterior(
    model: dbn.DiscreteNetwork, states: Mapping[tuple[int, int], int], depth: int
) -> np.ndarray:
    """[lag, variable, state] in the steady state, given {(position, lag): state}.

    The last `max_lag` rows form a Markov chain, so this is one forward and one backward pass.
    """
    count, width = len(model.names), model.discretiser.width
    rows = np.array(list(itertools.product(range(width), repeat=count)))
    # A window's first row is its latest.
    windows = rows[np.array(list(itertools.product(range(len(rows)), repeat=model.max_lag)))]
    chances = np.ones((len(windows), len(rows)))
    for child, name in enumerate(model.names):
        links = [(model.names.index(p), lag) for p, c, lag in model.links() if c == name]
        table = np.asarray(model.table(name), float)
        given = table[tuple(windows[:, lag - 1, parent] for parent, lag in links)]
        chances *= np.broadcast_to(given, (len(windows), width))[:, rows[:, child]]
    chances /= chances.sum(axis=1, keepdims=True)
    moves, old = np.zeros((len(windows), len(windows))), np.arange(len(windows))[:, None]
    moves[old, np.arange(len(rows)) * (len(windows) // len(rows)) + old // len(rows)] = chances
    steady = np.linalg.solve((np.eye(len(moves)) - moves + 1).T, np.ones(len(moves)))

    agrees = np.ones((depth + 1, len(windows)))
    for (variable, lag), state in states.items():
        agrees[lag] *= windows[:, 0, variable] == state
    forward, backward = [steady * agrees[depth]], [np.ones(len(windows))]
    for step in range(depth):
        forward.append(forward[-1] @ moves * agrees[depth - 1 - step])
        backward.append(moves @ (backward[-1] * agrees[step]))
    joint = np.array(forward[::-1]) * np.array(backward)
    joint /= joint.sum(axis=1, keepdims=True)
    return np.einsum("lw,wvs->lvs", joint, np.eye(width)[windows[:, 0]])
