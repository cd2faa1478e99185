"""The UCI, financial and macroeconomic series of the FMDBN studies, as two-class tasks."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float, Int

from benchmarks.harness import Report, require
from jaxts import fmdbn


class Task(NamedTuple):
    x: Float[np.ndarray, "rows attributes"]
    labels: Int[np.ndarray, " rows"]
    sequence: np.ndarray
    warmup: int


def _read(report: Report, name: str) -> Any:
    return require("pandas").read_csv(report.data_file(name))


def _task(x: Any, labels: Any, sequence: Any = None, warmup: int = 100) -> Task:
    sequence = np.zeros(len(x)) if sequence is None else sequence
    numbered = np.unique(np.asarray(sequence), return_inverse=True)[1]
    return Task(
        np.ascontiguousarray(x, float),
        np.nan_to_num(np.asarray(labels, float), nan=-1).astype(int),
        numbered,
        warmup,
    )


def occupancy(report: Report) -> Task:
    table = _read(report, "occupancy.csv.gz")
    return _task(table.iloc[:, 2:-1], table["occupancy"], table["split"])


def eeg(report: Report) -> Task:
    table = _read(report, "eeg_eye_state.csv.gz")
    return _task(table.iloc[:, :-1], table["eye_closed"])


def ozone(report: Report) -> Task:
    table = _read(report, "ozone_8hr.csv.gz")
    return _task(table.iloc[:, 1:-1], table["ozone_day"])


def istanbul(report: Report) -> Task:
    """Whether the index rose in dollars, from the returns of seven other indices."""
    table = _read(report, "istanbul_stock.csv")
    return _task(table.iloc[:, 3:], fmdbn.bins(table["ise_usd"], [0]))


def dow_jones(report: Report) -> Task:
    """Whether a stock rose in a week, from what does not involve that week's close."""
    table = _read(report, "dow_jones_weekly.csv").sort_values(["stock", "date"])
    x = [
        table["open"] / table.groupby("stock")["close"].shift() - 1,
        (table["high"] - table["low"]) / table["open"],
        table["percent_change_volume_over_last_wk"],
        table["days_to_next_dividend"],
        np.log(table["volume"]),
    ]
    return _task(np.column_stack(x), fmdbn.bins(table["percent_change_price"], [0]), table["stock"])


def recession(report: Report) -> Task:
    table = _read(report, "us_macro_monthly_recession.csv")
    rates = ["UNRATE", "AWHMAN", "CUMFNS", "FEDFUNDS", "TB3MS", "GS10"]
    return _task(_changes(table.iloc[:, 1:-1], rates), table["recession"])


def quarterly(target: str, report: Report) -> Task:
    """Whether one series rose, from the changes in the others."""
    table = _read(report, "us_macro_quarterly.csv")
    # The real interest rate is the bill rate less inflation, so it would give the former away.
    others = table.drop(columns=["year", "quarter", "realint", target])
    changes = _changes(others, ["tbilrate", "unemp", "infl"])
    return _task(changes, fmdbn.rises(table[target]), warmup=80)


def skab(report: Report) -> Task:
    table = _read(report, "skab.csv.gz")
    return _task(table.iloc[:, 2:-2], table["anomaly"], table["run"])


def debutanizer(report: Report) -> Task:
    table = _read(report, "debutanizer.csv")
    return _task(table.iloc[:, :-1], fmdbn.rises(table["y"]))


def gas_furnace(report: Report) -> Task:
    table = _read(report, "gas_furnace.csv")
    return _task(table[["gas_rate"]], fmdbn.rises(table["co2"]))


def _changes(table: Any, rates: list[str]) -> Any:
    return fmdbn.preprocess(table, log=~table.columns.isin(rates), difference=True)


SETS: dict[str, Callable[[Report], Task]] = {
    "occupancy": occupancy,
    "EEG eye state": eeg,
    "ozone": ozone,
    "Istanbul": istanbul,
    "Dow Jones": dow_jones,
    "recession": recession,
    "unemployment": functools.partial(quarterly, "unemp"),
    "bill rate": functools.partial(quarterly, "tbilrate"),
    "investment": functools.partial(quarterly, "realinv"),
}
# These played no part in choosing the default.
HELD_OUT: dict[str, Callable[[Report], Task]] = {
    "SKAB": skab,
    "debutanizer": debutanizer,
    "gas furnace": gas_furnace,
}
