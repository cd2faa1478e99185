"""A simulated stream, and recursive LSSVR on it in NumPy."""

import math

import numpy as np
from scipy.linalg.blas import dsymv, dsyr

WIDTH, RIDGE = 2.0, 0.01


def stream(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, 5))
    return x, np.sin(x[:, 0]) + x[:, 1] * x[:, 2] / 2 + 0.1 * rng.normal(size=rows)


def kernel(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.exp(np.sum((a[:, None] - b[None]) ** 2, axis=2) / (-2 * WIDTH**2))


def bordered_inverse(points: np.ndarray) -> np.ndarray:
    system = np.pad(kernel(points, points) + RIDGE * np.eye(len(points)), (0, 1), constant_values=1)
    system[-1, -1] = 0
    return np.linalg.inv(system)


def numpy_stream(
    inverse: np.ndarray, points: np.ndarray, targets: np.ndarray, x: np.ndarray, y: np.ndarray
) -> np.ndarray:
    """The mean and the unscaled variance of each row."""
    inverse, targets = np.array(inverse, order="F"), np.append(targets, 0)
    points, x = points / (math.sqrt(2) * WIDTH), x / (math.sqrt(2) * WIDTH)
    column, moments = np.ones(len(inverse)), np.empty((len(y), 2))
    for row, (point, assay) in enumerate(zip(x, y, strict=True)):
        apart, slot = points - point, row % len(points)
        np.exp(-np.einsum("ij,ij->i", apart, apart), out=column[:-1])
        weights = dsymv(1, inverse, column)
        moments[row] = weights @ targets, 1 + RIDGE - weights @ column
        leaving = np.concatenate([inverse[:slot, slot], inverse[slot, slot:]])
        weights -= leaving * (weights[slot] / leaving[slot])
        dsyr(-1 / leaving[slot], leaving, a=inverse, overwrite_a=True)
        inverse[slot] = inverse[:, slot] = 0
        pivot, weights[slot] = 1 + RIDGE - weights @ column, -1
        dsyr(1 / pivot, weights, a=inverse, overwrite_a=True)
        points[slot], targets[slot] = point, assay
    return moments
