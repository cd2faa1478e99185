"""One batched workload for each family, on simulated data."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np

from benchmarks import _tasks as tasks
from benchmarks.var_speed import task as visual_field
from jaxts import datasets, dbn, fmdbn, kdbn, regression, screening, softsensor, trends, var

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


def noisy(values: np.ndarray, copies: int, std: float) -> np.ndarray:
    return values + np.random.default_rng(0).normal(0, std, (copies, *values.shape))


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


def planted_networks(size: int) -> tuple[Any, ...]:
    network = datasets.planted_network(jax.random.key(0), 6, max_lag=20)
    states = jax.vmap(lambda key: dbn.simulate(key, network, 1000).states)(keys(size))
    return jax.vmap(functools.partial(dbn.fit, num_states=3, max_lag=20)), states


@functools.cache
def recursive_sensor() -> tuple[softsensor.Sensor, np.ndarray, np.ndarray]:
    plant = jax.device_get(datasets.drifting(jax.random.key(0), 456))
    sensor = softsensor.fit_recursive(plant.x[:200], plant.y[:200], budget=50)
    return sensor, plant.x[200:], plant.y[200:]


def sensor_streams(size: int) -> tuple[Any, ...]:
    sensor, x, y = recursive_sensor()
    estimates = jax.vmap(lambda *stream: softsensor.run(*stream)[1], (None, 0, 0))
    return estimates, sensor, noisy(x, size, 0.05), noisy(y, size, 0.05)


def trend_searches(size: int) -> tuple[Any, ...]:
    batch = datasets.penicillin(jax.random.key(0), "aeration", spread=0, input_noise=0)
    fit = jax.vmap(functools.partial(trends.fit, sequence="BCBC", knots=40), (None, 0))
    return fit, np.arange(1.0, 401), noisy(np.asarray(batch.penicillin), size, 0.02)


def classifier_settings(size: int) -> tuple[Any, ...]:
    def log_loss(x: jax.Array, labels: jax.Array, half_life: jax.Array) -> jax.Array:
        return fmdbn.progressive(x, labels, num_classes=3, half_life=half_life).log_loss

    plant = datasets.switching_network(jax.random.key(0), 1000, 4, num_classes=3)
    return jax.vmap(log_loss, (None, None, 0)), plant.x, plant.labels, np.geomspace(50, 5e3, size)


def screened_plants(size: int) -> tuple[Any, ...]:
    normal, later = np.split(np.asarray(datasets.sensor_plant(jax.random.key(0), 2000)), 2)
    return jax.vmap(screening.screen, (None, 0)), screening.fit(normal), noisy(later, size, 0.05)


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
    Workload(
        "DBN searches: 1,000 rows of 6 variables, 20 lags",
        "networks",
        planted_networks,
        largest=4096,
    ),
    Workload("Soft sensor streams: 256 rows, 50 nodes", "rows", sensor_streams, each=256),
    Workload("Trend searches: BCBC, 400 rows, 40 intervals", "fits", trend_searches, largest=4096),
    Workload(
        "FMDBN half-lives: 1,000 rows of 4 attributes", "passes", classifier_settings, largest=4096
    ),
    Workload("Screened plants: 1,000 rows", "rows", screened_plants, each=1000, largest=4096),
]
