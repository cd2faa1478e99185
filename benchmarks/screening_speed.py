"""Screening: speed.

The data sets are credited [above](#screening). The occupancy data is by Candanedo
and Feldheim.
"""

import dataclasses
import functools
from typing import Any

import numpy as np

from benchmarks import _screening_fields
from benchmarks._screening_rivals import CHANNELS, PASSES, mahalanobis, minisom, plant
from benchmarks.harness import Report, Timing, measure, measure_peer, require, speedup
from jaxts import screening


def run(report: Report) -> None:
    maps(report)
    process(report)


def _map_data(report: Report) -> dict[str, np.ndarray]:
    read_csv = require("pandas").read_csv
    faults = read_csv(report.data_file("tep_train.csv.gz")).iloc[:, 3:].to_numpy()
    room = read_csv(report.data_file("occupancy.csv.gz")).query("split == 'train'")
    room = room.iloc[:, 2:7].to_numpy()
    return {
        "Halifax": _screening_fields.read(report)[0].reshape(-1, 52),
        "Tennessee Eastman": (faults - faults.mean(axis=0)) / faults.std(axis=0),
        "occupancy": (room - room.mean(axis=0)) / room.std(axis=0),
    }


def _time_minisom(values: np.ndarray, online: bool) -> Timing:
    timing = measure(lambda: minisom(values, online), repeats=0)
    return dataclasses.replace(timing, warm=(timing.cold,))


def _quality(weights: Any, values: np.ndarray) -> dict[str, float]:
    judge = require("minisom").MiniSom(8, 8, values.shape[1])
    judge.get_weights()[:] = weights
    return {
        "quantisation error": judge.quantization_error(values),
        "topographic error": judge.topographic_error(values),
    }


def maps(report: Report) -> None:
    note = (
        f"An 8 x 8 map, {PASSES} passes from the principal plane, with each library's defaults. "
        "MiniSom measures both errors. Speed-ups are over its faster rule. It compiles nothing "
        "and its loop over rows is in Python, so it is timed once. The speed-up is for warm "
        "calls: a first call on a small table loses. These sets were in view when the schedule of "
        "widths was chosen."
    )
    with report.table("The self-organising map against MiniSom", note) as rows:
        require("minisom")
        for name, values in _map_data(report).items():
            peers = {
                f"MiniSom, {rule}": _time_minisom(values, online)
                for rule, online in (("online", True), ("batch", False))
            }
            ours = {"`fit_map`": measure(lambda values=values: screening.fit_map(values).weights)}
            fastest = min(peers.values(), key=lambda timing: timing.seconds)
            for method, timing in (ours | peers).items():
                row = {"data": f"{name}, {len(values):,} x {values.shape[1]}", "method": method}
                ratio = speedup(timing, fastest) if method in ours else None
                rows.append(
                    row | timing.columns() | {"speed-up": ratio} | _quality(timing.result, values)
                )


def process(report: Report) -> None:
    note = (
        f"`screen` on {CHANNELS} channels. The peer is scikit-learn's Mahalanobis distance, which "
        "takes no gaps, so it has the complete rows."
    )
    with report.table("Single rows, and rows with gaps", note) as rows:
        normal, values = np.split(plant(21_000), [1000])
        model, distance = screening.fit(normal), mahalanobis(normal)
        gappy = np.where(np.random.default_rng(0).random(values.shape) < 0.05, np.nan, values)
        state = screening.screen(model, normal).state
        for name, series in [
            ("the next row of a stream", values[:1]),
            ("20,000 rows, 5% of cells missing", gappy),
        ]:
            ours = measure(functools.partial(screening.screen, model, series, state=state))
            theirs = measure_peer(functools.partial(distance, values[: len(series)]))
            rows.append({"work": name, **ours.columns(), "speed-up": speedup(ours, theirs)})
