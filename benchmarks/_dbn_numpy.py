"""Lean NumPy versions of the work of `dbn`, for three states and no gaps. They check nothing."""

import itertools
from collections.abc import Sequence

import numpy as np
from scipy.special import gammaln

from jaxts import dbn

STATES = 3
Family = Sequence[tuple[int, int]]


def families(model: dbn.Network) -> list[Family]:
    links = model.links()
    return [[(p, lag) for p, c, lag in links if c == child] for child in range(len(model.names))]


def cells(columns: np.ndarray, child: int, parents: Family, first: int) -> np.ndarray:
    """Each row's cell in the child's table, from row `first` on."""
    cell = 0
    for variable, lag in (*parents, (child, 0)):
        cell = cell * STATES + columns[variable, first - lag : columns.shape[1] - lag]
    return np.asarray(cell)


def counts(columns: np.ndarray, child: int, parents: Family, first: int) -> np.ndarray:
    cell = cells(columns, child, parents, first)
    return np.bincount(cell, minlength=STATES ** (len(parents) + 1)).reshape(-1, STATES)


def tables(states: np.ndarray, own: list[Family], first: int) -> list[np.ndarray]:
    columns = np.ascontiguousarray(states.T)
    smoothed = [counts(columns, child, parents, first) + 1 for child, parents in enumerate(own)]
    return [table / table.sum(axis=1, keepdims=True) for table in smoothed]


def k2(states: np.ndarray, child: int, sets: Sequence[Family], first: int) -> np.ndarray:
    """The scores of parent sets of one size."""
    columns = np.ascontiguousarray(states.T)
    found = np.stack([counts(columns, child, parents, first) for parents in sets])
    rows = gammaln(STATES) - gammaln(found.sum(axis=2) + STATES)
    return np.sum(rows + gammaln(found + 1).sum(axis=2), axis=1)


def log_terms(states: np.ndarray, own: list[Family], logs: np.ndarray, first: int) -> np.ndarray:
    """[variable, row], from each variable's flattened table of logarithms."""
    columns = np.ascontiguousarray(states.T)
    return np.stack([logs[c][cells(columns, c, parents, first)] for c, parents in enumerate(own)])


def sample(model: dbn.DiscreteNetwork, past: np.ndarray, steps: int, paths: int) -> np.ndarray:
    """[step, variable, path] after the rows `past`, for a network with no empty slot."""
    rng, start = np.random.default_rng(0), len(past)
    parents, lags = np.asarray(model.parents), np.asarray(model.lags)
    count, configurations, _ = model.tables.shape
    first, second = np.cumsum(np.asarray(model.tables), axis=-1).reshape(-1, STATES).T[:2].copy()
    offsets = configurations * np.arange(count, dtype=np.int16)[:, None]
    places = STATES ** np.arange(parents.shape[1], dtype=np.int16)[::-1, None]
    states = np.empty((start + steps, count, paths), np.int16)
    states[:start] = past[..., None]
    for time, uniform in enumerate(rng.random((steps, count, paths), np.float32), start):
        rows = (states[time - lags, parents] * places).sum(axis=1, dtype=np.int16) + offsets
        states[time] = uniform > first.take(rows)
        states[time] += uniform > second.take(rows)
    return states[start:]


def one_path(model: dbn.DiscreteNetwork, steps: int) -> np.ndarray:
    """The states of one path, row after row. For that, lists are quicker than arrays."""
    count, states = len(model.names), [0] * len(model.names) * model.max_lag
    behind = np.asarray(model.parents) - count * np.asarray(model.lags) - np.arange(count)[:, None]
    bounds = np.cumsum(np.asarray(model.tables), axis=-1)[..., :2].tolist()
    children = itertools.cycle(zip(behind.tolist(), bounds, strict=True))
    draws = np.random.default_rng(0).random(steps * count).tolist()
    for uniform, ((a, b, c), table) in zip(draws, children, strict=False):
        first, second = table[9 * states[a] + 3 * states[b] + states[c]]
        states.append((uniform > first) + (uniform > second))
    return np.array(states)
