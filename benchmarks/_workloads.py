"""One batched workload for each family, on simulated data."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks import _tasks as tasks
from benchmarks._var_search import task as visual_field
from jaxts import datasets, kdbn, regression, var

GENERATIONS = 50


class Workload(NamedTuple):
    title: str
    unit: str
    prepare: Callable[[int], tuple[Any, ...]]
    """From a batch size to a function and its arguments."""
    each: int = 1
    """Units of work for each member of the batch."""
    smallest: int = 1
    largest: int = 65_536


def keys(count: int) -> jax.Array:
    return jax.random.split(jax.random.key(0), count)


@functools.cache
def mackey_glass() -> np.ndarray:
    return np.asarray(datasets.mackey_glass(jax.random.key(0), 2000))


def varga_population(size: int) -> tuple[Any, ...]:
    fit = functools.partial(var.fit_varga, population=size, generations=GENERATIONS)
    return fit, jax.random.key(0), visual_field()


@functools.cache
def published_kdbn() -> kdbn.PublishedModel:
    return kdbn.fit_published(mackey_glass()[:530], 30, tasks.MACKEY_GLASS_WIDTH)


def missing_patterns(size: int) -> tuple[Any, ...]:
    histories = tasks.hidden(np.tile(mackey_glass()[530:560], (size, 1)), 0.3)
    forecast = functools.partial(kdbn.forecast, horizon=30)
    return jax.vmap(forecast, (None, 0)), published_kdbn(), histories


def kernel_widths(size: int) -> tuple[Any, ...]:
    def scores(x: jax.Array, y: jax.Array, widths: jax.Array) -> jax.Array:
        ridges = np.geomspace(1e-2, 1, 8)
        return regression.cross_validate_lssvr(x, y, widths=widths, ridges=ridges).scores

    lags = np.lib.stride_tricks.sliding_window_view(mackey_glass()[:262], 7)
    return scores, lags[:, :-1], lags[:, -1], np.geomspace(0.3, 3, size)


WORKLOADS = [
    Workload(
        f"VARGA populations: 25 rows of 9 variables, {GENERATIONS} generations",
        "members",
        varga_population,
        each=GENERATIONS,
        smallest=16,
    ),
    Workload("KDBN missing patterns: order 30, 30 steps", "forecasts", missing_patterns),
    Workload("Kernel widths: 256 rows, 8 ridges, 8 folds", "widths", kernel_widths, largest=4096),
]
