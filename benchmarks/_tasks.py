"""The series and protocols that the forecasting benchmarks share."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Float
from scipy import signal

import jaxts
from benchmarks.harness import Report, require
from jaxts import datasets, kdbn, metrics

Series = Float[np.ndarray, " rows"]
Windows = Float[np.ndarray, "windows length"]

REAL_SERIES = {
    "blast furnace, cold blast flow": ("blast_furnace.csv.gz", "cb_flow"),
    "blast furnace, top temperature": ("blast_furnace.csv.gz", "top_temp"),
    "machine temperature": ("nab_machine_temperature.csv.gz", "value"),
    "steel plant electricity": ("steel_energy.csv.gz", "usage_kwh"),
    "laser": ("santafe_laser.csv", "intensity"),
    "sunspots": ("sunspots_monthly.csv", "sunspots"),
    "debutanizer": ("debutanizer.csv", "y"),
    "sulfur recovery": ("sru.csv.gz", "y1"),
}
TRAINING_ROWS = 1500
MACKEY_GLASS_WIDTH = 1.673


def column(report: Report, file: str, name: str) -> Series:
    return require("pandas").read_csv(report.data_file(file))[name].to_numpy(float)


def seasonal_series(rows: int, seed: int) -> Series:
    """A noisy season over an autoregression, with a tenth of its values missing."""
    rng = np.random.default_rng(seed)
    season = 2 * np.sin(2 * np.pi * np.arange(rows) / 17 + rng.uniform(0, 6))
    series = season + signal.lfilter([0.5], [1, -0.8], rng.normal(size=rows))
    return np.where(rng.random(rows) < 0.1, np.nan, series)


def interpolated(series: Series) -> Series:
    seen = np.flatnonzero(~np.isnan(series))
    return np.interp(np.arange(len(series)), seen, series[seen])


def prepared(series: Series) -> Series:
    """4,500 rows with their own gaps interpolated, standardised by the training rows."""
    series = interpolated(np.asarray(series[:4500], float))
    return (series - series[:TRAINING_ROWS].mean()) / series[:TRAINING_ROWS].std()


def windows(
    series: Series, first: int, length: int, horizon: int, count: int
) -> tuple[Windows, Windows]:
    """Histories before evenly spaced origins from `first` on, and the values that followed."""
    origins = np.linspace(first, len(series) - horizon, count).astype(int)
    cut = series[origins[:, None] + np.arange(-length, horizon)]
    return cut[:, :length], cut[:, length:]


def hidden(values: Windows, share: float, seed: int = 0) -> Windows:
    return np.where(np.random.default_rng(seed).random(values.shape) < share, np.nan, values)


def scores(actual: Windows, prediction: Any) -> dict[str, Any]:
    return {
        "RMSE": metrics.rmse(actual, prediction),
        "95% coverage": metrics.picp(actual, prediction),
        "interval score": metrics.interval_score(actual, prediction),
    }


@functools.partial(jax.jit, static_argnames=("horizon", "method"))
def forecast_all(
    model: kdbn.Model, histories: Windows, horizon: int, method: Any = "linearised"
) -> jaxts.Prediction:
    def forecast(history: jax.Array) -> jaxts.Prediction:
        return kdbn.forecast(model, history, horizon, stage_one=method, stage_two=method)

    return jax.vmap(forecast)(histories)


@functools.partial(jax.jit, static_argnames=("forecast", "horizon"))
def sample_all(
    forecast: Callable[..., Any], model: Any, histories: Windows, horizon: int
) -> jaxts.Prediction:
    """A forecaster that takes a key, in batches small enough to stay in the cache."""
    keys = jax.random.split(jax.random.key(1), len(histories))
    return jax.lax.map(
        lambda case: forecast(case[0], model, case[1], horizon), (keys, histories), batch_size=4
    )


@dataclasses.dataclass(frozen=True)
class Task:
    """Training sequences, a later stretch to forecast, and the order that every model gets."""

    name: str
    sequences: Float[np.ndarray, "sequences length"]
    later: Series
    order: int

    @property
    def training(self) -> dict[str, np.ndarray]:
        count, length = self.sequences.shape
        return {
            "series": self.sequences.ravel(),
            "sequence_id": np.repeat(np.arange(count), length),
        }

    def windows(self, horizon: int, count: int) -> tuple[Windows, Windows]:
        return windows(self.later, self.order, self.order, horizon, count)


def mackey_glass_task(seed: int = 0) -> Task:
    series = np.asarray(datasets.mackey_glass(jax.random.key(seed), 2000))
    return Task("Mackey-Glass", series[None, :530], series[530:], 30)


def gas_flow_task(seed: int = 0) -> Task:
    train_key, test_key = jax.random.split(jax.random.key(seed))
    flows = jax.vmap(lambda key: datasets.gas_flow(key, 80))(jax.random.split(train_key, 500))
    return Task("gas flow", np.asarray(flows), np.asarray(datasets.gas_flow(test_key, 3000)), 45)
