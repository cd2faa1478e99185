"""The usual online soft sensors in NumPy, and the search that tunes them on the training rows.

Each rival maps standardised features, assays, a delay and the first row wanted to estimates of all
rows from that one on, with a leading axis if it tries several settings at once.
"""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
from scipy.linalg.blas import dger
from scipy.linalg.lapack import dposv
from scipy.spatial.distance import cdist

BUDGET = 100
LAG_SETS = ((0,), (0, 3, 6, 9, 14), (0, 5, 10, 15, 20, 30, 45))
# The middle set of lags, with the last assay.
_CUSTOMARY_TABLE = 3
_WIDTHS, _NOISES = (0.5, 1.0, 2.0, 4.0, 8.0), (1e-3, 1e-2, 1e-1)


def last_assay(y: np.ndarray, delay: int) -> np.ndarray:
    """The latest assay that is known at each row, or 0 before the first."""
    latest = np.maximum.accumulate(np.where(np.isnan(y), -1, np.arange(len(y))))
    known = np.where(latest >= 0, y[latest], 0)
    return np.concatenate([np.zeros(delay), known[:-delay]])


def spells(y: np.ndarray, delay: int) -> Iterator[tuple[int, slice]]:
    """Each assayed row, and the rows at which its assay is the latest known."""
    rows = np.flatnonzero(~np.isnan(y[:-delay]))
    for row, following in zip(rows, [*rows[1:], len(y)], strict=True):
        yield row, slice(row + delay, following + delay)


def gaussian(a: np.ndarray, b: np.ndarray, width: float) -> np.ndarray:
    """The width is in units of the features' root-mean-square difference."""
    return np.exp(cdist(a, b, "sqeuclidean") / (-2 * a.shape[1] * width**2))


def rls(x: np.ndarray, y: np.ndarray, delay: int, start: int, keep: float, ridge: float) -> Any:
    """Exponentially weighted least squares. Its ridge is never forgotten, so it cannot wind up."""
    x = np.column_stack([x, np.full(len(x), 10.0)])
    gram, cross = np.zeros((x.shape[1],) * 2), np.zeros(x.shape[1])
    estimates, penalty = np.zeros(len(y)), ridge * np.eye(x.shape[1])
    for row, served in spells(y, delay):
        gram, cross = keep * gram + np.outer(x[row], x[row]), keep * cross + y[row] * x[row]
        if served.stop > start:
            estimates[served] = x[served] @ dposv(gram + penalty, cross)[1]
    return estimates[start:]


def sliding_krls(
    x: np.ndarray, y: np.ndarray, delay: int, start: int, width: float, noise: float
) -> Any:
    """Kernel ridge regression on the last `BUDGET` assays, which is what SW-KRLS computes."""
    points, targets = np.zeros((BUDGET, x.shape[1])), np.zeros(BUDGET)
    gram, estimates = np.eye(BUDGET), np.zeros(len(y))
    for count, (row, served) in enumerate(spells(y, delay)):
        slot, size = count % BUDGET, min(count + 1, BUDGET)
        points[slot], targets[slot] = x[row], y[row]
        gram[slot, :size] = gram[:size, slot] = gaussian(x[row][None], points[:size], width)[0]
        gram[slot, slot] += noise
        if served.stop > start:
            estimates[served] = (
                gaussian(x[served], points[:size], width)
                @ (dposv(gram[:size, :size], targets[:size])[1])
            )
    return estimates[start:]


def krls_tracker(
    x: np.ndarray, y: np.ndarray, delay: int, start: int, width: float, noise: float, keep: float
) -> Any:
    """KRLS-T (Van Vaerenbergh, Lázaro-Gredilla and Santamaría, 2012), with one spare slot."""
    size, jitter = BUDGET + 1, 1e-6
    points, used, mean = np.zeros((size, x.shape[1])), np.zeros(size, bool), np.zeros(size)
    gram, inverse, covariance = (np.zeros((size, size), order="F") for _ in range(3))
    estimates, slot = np.zeros(len(y)), 0
    for row, served in spells(y, delay):
        if keep < 1:
            covariance += (1 - keep) * (gram - covariance)
            mean *= np.sqrt(keep)
        column = gaussian(x[row][None], points, width)[0] * used
        weights = inverse @ column
        novelty, shared = max(1 + jitter - column @ weights, jitter), covariance @ weights
        shared[slot], mean[slot] = novelty + weights @ shared, weights @ mean
        column[slot], weights[slot], points[slot], used[slot] = 1 + jitter, -1, x[row], True
        gram[slot] = gram[:, slot] = column
        covariance[slot] = covariance[:, slot] = shared
        mean += shared * (y[row] - mean[slot]) / (shared[slot] + noise)
        dger(-1 / (shared[slot] + noise), shared, shared, a=covariance, overwrite_a=True)
        dger(1 / novelty, weights, weights, a=inverse, overwrite_a=True)
        if used.all():
            slot = np.argmin(np.abs(inverse @ mean) / np.diag(inverse))
            leaving = inverse[slot].copy()
            dger(-1 / leaving[slot], leaving, leaving, a=inverse, overwrite_a=True)
            for matrix in (gram, inverse, covariance):
                matrix[slot] = matrix[:, slot] = 0
            used[slot], mean[slot] = False, 0
        else:
            slot += 1
        if served.stop > start:
            estimates[served] = gaussian(x[served], points, width) @ (inverse @ mean)
    return estimates[start:]


def local_pls(x: np.ndarray, y: np.ndarray, delay: int, start: int, locality: float) -> Any:
    """Locally weighted PLS on every known assay, for 1 to 10 components."""
    assayed = np.flatnonzero(~np.isnan(y))
    table = np.column_stack([x, y])[assayed]
    moments, centres = [], []
    for row in range(start, len(y)):
        known = table[: np.searchsorted(assayed, row - delay, "right")]
        distance = cdist(x[row][None], known[:, :-1])[0]
        weights = np.exp((distance.min() - distance) / (locality * distance.std() + 1e-12))
        centres.append(weights @ known / weights.sum())
        weighted = (known - centres[-1]) * np.sqrt(weights)[:, None]
        moments.append(weighted.T @ weighted)
    moments, centres = np.array(moments), np.array(centres)
    query, estimates = x[start:] - centres[:, :-1], [centres[:, -1]]
    for _ in range(min(10, x.shape[1])):
        direction = moments[:, :-1, -1]
        direction = direction / (np.linalg.norm(direction, axis=1, keepdims=True) + 1e-300)
        shared = np.einsum("rij,rj->ri", moments[:, :, :-1], direction)
        loading = shared / (np.sum(shared[:, :-1] * direction, axis=1, keepdims=True) + 1e-12)
        score = np.sum(query * direction, axis=1)
        estimates.append(estimates[-1] + score * loading[:, -1])
        query = query - score[:, None] * loading[:, :-1]
        moments -= shared[:, :, None] * loading[:, None]
    return np.array(estimates[1:])


def just_in_time(
    x: np.ndarray, y: np.ndarray, delay: int, start: int, ridge: float, budget: int
) -> np.ndarray:
    """LSSVR on the 32 nearest of the last `budget` assays, for inputs measured in kernel widths."""
    assayed, width, estimates = np.flatnonzero(~np.isnan(y)), x.shape[1] ** -0.5, []
    for row in range(start, len(y)):
        known = assayed[: np.searchsorted(assayed, row - delay, "right")][-budget:]
        near = known[np.argsort(cdist(x[row][None], x[known])[0])[:32]]
        gram = gaussian(x[near], x[near], width) + ridge * np.eye(len(near))
        of_y, of_ones = dposv(gram, np.column_stack([y[near], np.ones(len(near))]))[1].T
        bias = of_y.sum() / of_ones.sum()
        estimates.append(bias + gaussian(x[row][None], x[near], width)[0] @ (of_y - bias * of_ones))
    return np.array(estimates)


RIVALS: dict[str, tuple[Callable[..., Any], tuple[tuple[float, ...], ...]]] = {
    "RLS": (rls, ((0.95, 0.98, 0.99, 0.997, 0.999, 1.0), (0.1, 3.0, 100.0))),
    "SW-KRLS": (sliding_krls, (_WIDTHS, (*_NOISES, 1.0))),
    "KRLS-T": (krls_tracker, (_WIDTHS, (*_NOISES, 1.0), (0.99, 0.999, 0.9999, 1.0))),
    "LWPLS": (local_pls, ((0.125, 0.25, 0.5, 1.0, 2.0, 8.0, 32.0),)),
}


def rival_estimates(
    x: np.ndarray, y: np.ndarray, delay: int, train: int, names: Iterable[str] = RIVALS
) -> dict[str, np.ndarray]:
    """Estimates after `train` rows by each rival's variants, tuned on the second half of those."""
    x = (x - x[:train].mean(axis=0)) / np.maximum(x[:train].std(axis=0), 1e-12)
    level, scale = np.nanmean(y[:train]), np.nanstd(y[:train])
    y = (y - level) / scale
    rows, last = np.arange(len(y)), last_assay(y, delay)
    tables = []
    for lags in LAG_SETS:
        lagged = np.hstack([x[np.maximum(rows - lag, 0)] for lag in lags])
        tables += [lagged, np.column_stack([lagged, last])]
    estimates = {"last assay": last[None, train:]}
    for name in names:
        estimates[name] = _tuned(*RIVALS[name], tables, y, delay, train)
    return {name: level + scale * values for name, values in estimates.items()}


def _tuned(
    rival: Callable, grid: tuple, tables: list[np.ndarray], y: np.ndarray, delay: int, train: int
) -> np.ndarray:
    """Search each table's settings one at a time, from the middle of the grid, until none helps."""
    scores: dict[tuple, tuple[float, int]] = {}

    def score(choice: tuple) -> float:
        if choice not in scores:
            trial = rival(tables[choice[0]][:train], y[:train], delay, train // 2, *choice[1:])
            errors = np.nanmean((np.atleast_2d(trial) - y[train // 2 : train]) ** 2, axis=1)
            scores[choice] = np.nan_to_num(errors.min(), nan=np.inf), int(errors.argmin())
        return scores[choice][0]

    for table in range(len(tables)):
        best, settled = (table, *(values[len(values) // 2] for values in grid)), 0
        for axis, values in itertools.cycle(enumerate(grid, start=1)):
            moved = min([best, *((*best[:axis], v, *best[axis + 1 :]) for v in values)], key=score)
            best, settled = moved, settled + 1 if moved == best else 1
            if settled == len(grid):
                break
    # A wide search can overfit, so the winner on the customary features runs as well.
    customary = min((choice for choice in scores if choice[0] == _CUSTOMARY_TABLE), key=score)
    return np.array(
        [
            np.atleast_2d(rival(tables[best[0]], y, delay, train, *best[1:]))[scores[best][1]]
            for best in {min(scores, key=score), customary}
        ]
    )
