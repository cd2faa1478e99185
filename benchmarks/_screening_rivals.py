"""The peers of screening, and a plant to time them on."""

from collections.abc import Callable

import numpy as np

from benchmarks.harness import require

CHANNELS, DRIVERS, PASSES = 52, 6, 30


def plant(rows: int, seed: int = 0) -> np.ndarray:
    """Independent float64 rows of one plant, built in place."""
    mix = np.random.default_rng(0).normal(size=(DRIVERS, CHANNELS))
    rng = np.random.default_rng(1 + seed)
    values = rng.normal(size=(rows, CHANNELS))
    for block in np.array_split(values, 100):
        block += rng.normal(size=(len(block), DRIVERS)) @ mix
    return values


def mahalanobis(normal: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
    """Plain Mahalanobis distance from scikit-learn, in float64."""
    mean, scale = normal.mean(axis=0), normal.std(axis=0)
    fitted = require("sklearn.covariance").EmpiricalCovariance().fit((normal - mean) / scale)
    return lambda rows: fitted.mahalanobis((rows - mean) / scale)


def principal_statistics(normal: np.ndarray, components: int) -> Callable:
    mean, scale = normal.mean(axis=0), normal.std(axis=0, ddof=1)
    fitted = require("sklearn.decomposition").PCA(components).fit((normal - mean) / scale)

    def statistics(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = (rows - mean) / scale
        scores = fitted.transform(rows)
        spe = np.sum((rows - fitted.inverse_transform(scores)) ** 2, axis=1)
        return np.sum(scores**2 / fitted.explained_variance_, axis=1), spe

    return statistics


def held_out_limit(normal: np.ndarray, fit: Callable = mahalanobis) -> np.ndarray:
    """The 99% quantile of a statistic, or of each, over three contiguous folds."""
    folds = np.array_split(np.arange(len(normal)), 3)
    values = [fit(np.delete(normal, fold, axis=0))(normal[fold]) for fold in folds]
    return np.quantile(np.concatenate(values, axis=-1), 0.99, axis=-1)


def minisom(values: np.ndarray, online: bool) -> np.ndarray:
    peer = require("minisom").MiniSom(8, 8, values.shape[1], random_seed=0)
    peer.pca_weights_init(values)
    if online:
        peer.train(values, PASSES * len(values), random_order=True)
    else:
        peer.train_batch_offline(values, PASSES)
    return peer.get_weights()
