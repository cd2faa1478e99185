"""Logs onto grids, and results into frames.

The logs have five sensors, and a tenth of their rows are absent. The peers are told the step and
the column of times, and check nothing; `frames` finds the step, and refuses repeated and off-grid
stamps. It works in pandas, so a Polars frame is converted both ways.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

from benchmarks.calls.case import Case, Peer
from benchmarks.harness import require
from jaxts import NormalPrediction, Status, frames

SIZES = (1000, 100_000)
SENSORS = list("abcde")
SENTINEL, BATCH_ROWS, Z = -200.0, 200, 1.959964


def log(rows: int, seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    readings = np.where(rng.random((rows, 5)) < 0.01, SENTINEL, rng.normal(size=(rows, 5)))
    table = pd.DataFrame(readings, columns=SENSORS)
    table.insert(0, "at", pd.date_range("2024", periods=rows, freq="min"))
    return table[rng.random(rows) > 0.1].reset_index(drop=True)


def long_log(rows: int, seed: int) -> pd.DataFrame:
    return log(rows // 5, seed).melt("at").sort_values("at", kind="stable", ignore_index=True)


def batch_log(rows: int, seed: int) -> pd.DataFrame:
    table = log(rows, seed)
    return table.assign(batch=np.arange(len(table)) // BATCH_ROWS)


def in_polars(table: pd.DataFrame) -> Any:
    return require("polars").DataFrame({name: cells.to_numpy() for name, cells in table.items()})


def predicted(rows: int, seed: int) -> NormalPrediction:
    mean = np.random.default_rng(seed).normal(size=(rows, 5)).astype(np.float32)
    return jax.device_put(NormalPrediction(mean, np.ones_like(mean), np.int32(0)))


def gridded(rows: int, seed: int) -> pd.DataFrame:
    values = np.random.default_rng(seed).normal(size=(rows, 5))
    return pd.DataFrame(values, pd.date_range("2024", periods=rows, freq="min", name="at"), SENSORS)


def swept(members: int, seed: int) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    width, ridge, score = np.random.default_rng(seed).random((3, members), np.float32)
    return {"width": width, "ridge": ridge}, {"score": score, "status": np.zeros(members, np.int32)}


def polars_grid(table: Any) -> Any:
    return table.sort("at").upsample("at", every="1m")


def pandas_panel(table: pd.DataFrame) -> np.ndarray:
    groups = table.set_index("at").groupby("batch")[SENSORS]
    series = [group.asfreq("min").to_numpy() for _, group in groups]
    return padded(series)


def polars_panel(table: Any) -> np.ndarray:
    rows = table.sort("batch", "at").upsample(
        "at", every="1m", group_by="batch", maintain_order=True
    )
    starts = np.flatnonzero(np.diff(rows["batch"].forward_fill().to_numpy())) + 1
    return padded(np.split(rows.select(SENSORS).to_numpy(), starts))


def padded(series: list[np.ndarray]) -> np.ndarray:
    values = np.full((len(series), max(map(len, series)), len(SENSORS)), np.nan)
    for rows, own in zip(values, series, strict=True):
        rows[-len(own) :] = own
    return values


def pandas_table(prediction: NormalPrediction, times: pd.DatetimeIndex) -> pd.DataFrame:
    mean, std = np.asarray(prediction.mean).ravel(), np.asarray(prediction.std).ravel()
    columns = {"mean": mean, "std": std, "lower_95": mean - Z * std, "upper_95": mean + Z * std}
    return pd.DataFrame({"variable": SENSORS * len(times), **columns}, times.repeat(len(SENSORS)))


def pandas_forecast(prediction: NormalPrediction, history: pd.DataFrame) -> pd.DataFrame:
    times = pd.date_range(history.index[-1], periods=len(prediction.mean) + 1, freq="min")
    return pandas_table(prediction, times[1:])


def pandas_sweep(grid: dict[str, np.ndarray], result: dict[str, np.ndarray]) -> pd.DataFrame:
    table = pd.DataFrame(grid | result)
    return table.assign(status=table["status"].map({int(s): s.name for s in Status}))


def case(
    name: str,
    work: str,
    arguments: Callable[[int, int], Any],
    call: Callable[..., Any],
    peer: Callable[..., Any],
    sizes: tuple[int, int] = SIZES,
) -> Case:
    """A case beside pandas, or on Polars frames and beside Polars if its name says so."""
    library = "Polars" if name.endswith("Polars") else "pandas"

    def given(size: int, seed: int) -> tuple[Any, ...]:
        made = arguments(size, seed)
        return (
            made if isinstance(made, tuple) else (in_polars(made) if library == "Polars" else made,)
        )

    rival = Peer(library, lambda *given: lambda: peer(*given))
    return Case(f"frames.{name}", work, sizes, given, call, rival, False, takes_frames=False)


CASES = [
    case("to_grid", "{} rows", log, frames.to_grid, lambda t: t.set_index("at").asfreq("min")),
    case("to_grid, Polars", "{} rows", log, frames.to_grid, polars_grid),
    case(
        "to_grid, combining",
        "{} rows with sentinels, as ten-minute means",
        log,
        lambda t: frames.to_grid(t, "10min", combine="mean", missing=SENTINEL),
        lambda t: t.set_index("at").replace(SENTINEL, np.nan).resample("10min").mean(),
    ),
    case(
        "to_grid, long",
        "{} readings of five tags",
        long_log,
        lambda t: frames.to_grid(t, variable="variable", value="value"),
        lambda t: t.pivot(index="at", columns="variable", values="value").asfreq("min"),
    ),
    *(
        case(
            name,
            f"{{}} rows in batches of {BATCH_ROWS}",
            batch_log,
            lambda t: frames.to_panel(t, "batch"),
            peer,
            (1000, 20_000),
        )
        for name, peer in (("to_panel", pandas_panel), ("to_panel, Polars", polars_panel))
    ),
    case(
        "from_forecast",
        "12 steps of five variables after {} rows",
        lambda rows, seed: (predicted(12, seed), gridded(rows, seed)),
        frames.from_forecast,
        pandas_forecast,
    ),
    case(
        "from_rows",
        "{} predicted rows of five variables",
        lambda rows, seed: (predicted(rows, seed), gridded(rows, seed)),
        frames.from_rows,
        lambda prediction, data: pandas_table(prediction, data.index),
        (1000, 20_000),
    ),
    case("from_sweep", "{} members", swept, frames.from_sweep, pandas_sweep, (100, 10_000)),
]
