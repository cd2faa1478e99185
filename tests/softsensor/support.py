"""Dense answers in NumPy, and a small problem that the tests share."""

import numpy as np

WIDTH, RIDGE, BUDGET, TRAIN, ROWS = 1.5, 0.05, 24, 60, 130
SETTINGS = {"width": WIDTH, "ridge": RIDGE, "budget": BUDGET}
# The contract's rows have these too, so each method compiles once.
SHAPES = {
    "fit_recursive": {},
    "fit_hammerstein": {"output_lags": 2, "input_lags": 1},
    "fit_locally_weighted": {"num_neighbours": 5},
    "fit_time_weighted": {"window": 6},
    "fit_multimode": {"num_modes": 2},
    "fit_adaptive_local": {"num_neighbours": 12},
}


def problem(seed=0):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(ROWS, 3)) * [1, 2, 0.5] + [0, 5, -1]
    return x, 3 + np.sin(x[:, 0]) + 0.3 * x[:, 1] + 0.1 * rng.normal(size=ROWS)


def standardised(values):
    return (values - np.nanmean(values[:TRAIN], axis=0)) / np.nanstd(values[:TRAIN], axis=0)


def squared_distances(a, b):
    return np.sum((a[:, None] - b[None]) ** 2, axis=-1)


def gaussian(a, b, width=WIDTH):
    return np.exp(-squared_distances(a / width, b / width) / 2)


def bordered(gram, ridges):
    ones = np.ones((len(gram), 1))
    return np.block([[gram + np.diag(ridges * ones[:, 0]), ones], [ones.T, np.zeros((1, 1))]])


def lssvr(gram, y, column, ridges=RIDGE, own=1.0):
    """The mean and variance of an assay, from the bordered system."""
    system, column = bordered(gram, ridges), np.append(column, 1)
    weights = np.linalg.solve(system, np.append(y, 0))
    spread = own + RIDGE - column @ np.linalg.solve(system, column)
    return column @ weights, spread * (y @ weights[:-1]) / (len(y) - 1)


def leave_one_out(gram, y, ridges=RIDGE):
    """Each sample's error, by refitting without it."""
    ridges, errors = np.broadcast_to(ridges, y.shape), []
    for out, kept in enumerate(~np.eye(len(y), dtype=bool)):
        fitted, _ = lssvr(gram[kept][:, kept], y[kept], gram[out, kept], ridges[kept])
        errors.append(y[out] - fitted)
    return np.array(errors)
