"""Process screening on the Tennessee Eastman runs."""

from collections.abc import Callable
from typing import Any, get_args

import jax
import numpy as np

from benchmarks._screening_rivals import mahalanobis
from benchmarks.harness import Report, require
from jaxts import datasets, screening
from jaxts.datasets._sensor_faults import FaultKind
from jaxts.screening import Kind, Verdict

ONSET, STEADY, COMPONENTS = 160, 6, 11
FAULT_ROWS, FAULT_STARTS = 40, range(60, 900, 110)


def read(report: Report) -> tuple[Any, dict[int, np.ndarray]]:
    """The normal training run as a frame, and the test runs by fault."""
    read_csv = require("pandas").read_csv
    train, test = (read_csv(report.data_file(f"tep_{part}.csv.gz")) for part in ("train", "test"))
    runs = {fault: run.iloc[:, 3:].to_numpy() for fault, run in test.groupby("fault")}
    return train[train.fault == 0].iloc[:, 3:], runs


def limit_for(normal_scores: np.ndarray, false_alarms: int) -> float:
    """The lowest limit that so many of the scores pass."""
    return np.sort(normal_scores)[::-1][min(false_alarms, len(normal_scores) - 1)]


def _unseen_normal(by_run: dict[int, np.ndarray]) -> np.ndarray:
    return np.concatenate([values[: ONSET if fault else None] for fault, values in by_run.items()])


def _matched(scores: dict[int, np.ndarray], false_alarms: int) -> dict[int, np.ndarray]:
    limit = limit_for(_unseen_normal(scores), false_alarms)
    return {fault: values > limit for fault, values in scores.items()}


def _delay(alarm: np.ndarray) -> int | str:
    steady = np.convolve(alarm[ONSET:], np.ones(STEADY), "valid") == STEADY
    return int(steady.argmax()) if steady.any() else "never"


def _by_fault(values: dict[int, np.ndarray]) -> dict[str, float]:
    rates = {str(fault): 100 * values[fault][ONSET:].mean() for fault in values if fault}
    return rates | {"mean": float(np.mean(list(rates.values())))}


def _alarms(normal: Any, runs: dict[int, np.ndarray]) -> dict[str, dict[int, np.ndarray]]:
    def each(function: Callable) -> dict[int, np.ndarray]:
        return {fault: np.asarray(function(run)) for fault, run in runs.items()}

    model, distance = screening.fit(normal), mahalanobis(normal.to_numpy())
    pca = screening.fit_pca(normal, num_components=COMPONENTS)
    textbook = screening.fit_pca(
        normal, num_components=COMPONENTS, false_alarm=0.02, limits="formula"
    )
    ours = each(lambda run: screening.screen(model, run).alarm)
    count = int(_unseen_normal(ours).sum())
    return {
        "`screen`, defaults": ours,
        "Mahalanobis, matched": _matched(each(distance), count),
        "PCA T², matched": _matched(each(lambda run: screening.screen_pca(pca, run).t2), count),
        "PCA SPE, matched": _matched(each(lambda run: screening.screen_pca(pca, run).spe), count),
        "Mahalanobis at 1%": _matched(each(distance), len(_unseen_normal(ours)) // 100),
        "PCA, held-out limits": each(lambda run: screening.screen_pca(pca, run).alarm),
        "PCA, textbook 99% limits": each(lambda run: screening.screen_pca(textbook, run).alarm),
    }


def detection(report: Report) -> None:
    note = (
        "Fitted to the 500 normal training rows. False alarms are counted on 2,240 unseen normal "
        "rows: the normal test run, and each fault run before its fault. Detection is the share "
        "of the 800 faulty rows, for the 8 of the 21 faults that the data folder has; these leave "
        "out the hardest. A matched rival's limit is set on those normal rows so that it raises "
        f"as many false alarms as `screen`. PCA keeps {COMPONENTS} components."
    )
    alarms = {}
    with report.table("Tennessee Eastman: detection by fault", note) as rows:
        alarms = _alarms(*read(report))
        for name, alarm in alarms.items():
            false = 100 * _unseen_normal(alarm).mean()
            rows.append({"method": name, "false alarms": false, **_by_fault(alarm)})

    note = f"Rows of 3 minutes from the fault to the first of {STEADY} alarms in a row."
    with report.table("Tennessee Eastman: detection delay", note) as rows:
        read(report)
        for name, alarm in alarms.items():
            rows.append({"method": name} | {str(f): _delay(a) for f, a in alarm.items() if f})


def verdicts(report: Report) -> None:
    note = (
        "Each cell gives the share of alarmed faulty rows that are rightly called process events, "
        "and in brackets the share that are wrongly repaired. In faults 4, 5, 7 and 11 a "
        "controller cancels the disturbance, so in the end little but a valve has moved. Unless "
        "the valves are named, that verdict rests on other channels having shown the start: in "
        "fault 4, for a single row. The faulty training runs played no part in choosing the "
        "rules."
    )
    with report.table("Tennessee Eastman: verdicts on real faults", note) as rows:
        normal, runs = read(report)
        table = require("pandas").read_csv(report.data_file("tep_train.csv.gz"))
        parts = {
            "test": ({fault: run for fault, run in runs.items() if fault}, ONSET),
            "training": ({f: run.iloc[:, 3:] for f, run in table.groupby("fault") if f}, 0),
        }
        valves = [name for name in normal.columns if name.startswith("xmv")]
        for name, manipulated in (("none (default)", []), ("the 11 valves", valves)):
            model = screening.fit(normal, manipulated=manipulated)
            for part, (faulty_runs, onset) in parts.items():
                shares = {str(f): _verdict(model, run, onset) for f, run in faulty_runs.items()}
                rows.append({"manipulated": name, "runs": part} | shares)


def _verdict(model: screening.Model, run: Any, onset: int) -> str:
    result = jax.device_get(screening.screen(model, run))
    alarmed = onset + np.flatnonzero(result.alarm[onset:])
    right = np.mean(result.verdict[alarmed] == Verdict.PROCESS)
    return f"{100 * right:.1f} ({100 * result.replaced[alarmed].any(axis=1).mean():.1f})"


def sensor_faults(report: Report) -> None:
    note = (
        f"{len(FAULT_STARTS)} faults of alternating sign in each of the 52 channels of the normal "
        f"test run, with default settings. All but spikes last {FAULT_ROWS} rows. Sizes are in "
        "standard deviations of the channel, or of the residual that the others cannot predict, "
        "which is 1% of that for some. A drift reaches its size in its last row. A cell is "
        "located if it is flagged with the verdict SENSOR, and a fault if any of its cells is. "
        "Over half of the channels have little redundancy, so their verdicts are ambiguous, and "
        "their lasting faults are repaired only with `repair_ambiguous=True`. Errors are RMS, in "
        "the channel's standard deviations. Limits are wider than theory's, so 6 of the "
        "residual's often pass."
    )
    with report.table("Tennessee Eastman: injected sensor faults", note) as rows:
        normal, runs = read(report)
        model, scale = screening.fit(normal), normal.std().to_numpy()
        residual = scale * np.sqrt(1 - np.asarray(model.redundancy))
        cases = [(kind, "6, channel", 6 * scale) for kind in get_args(FaultKind)]
        cases += [("bias", "3, channel", 3 * scale)]
        cases += [(kind, "6, residual", 6 * residual) for kind in ("spike", "bias")]
        for kind, size, sizes in cases:
            found = [_one_channel(model, runs[0], kind, *each) for each in enumerate(sizes)]
            shares = {name: np.mean([one[name] for one in found]) for name in found[0]}
            shares |= {name: np.sqrt(shares[name]) for name in shares if name.startswith("error")}
            rows.append({"fault": kind, "size": "" if kind == "stuck" else size, **shares})


def _one_channel(
    model: screening.Model, truth: np.ndarray, kind: FaultKind, channel: int, size: float
) -> dict[str, float]:
    length, series = 1 if kind == "spike" else FAULT_ROWS, truth
    starts = np.array(FAULT_STARTS) + channel
    for turn, start in enumerate(starts):
        key, signed = jax.random.key(start), size * (-1) ** turn
        series, _ = datasets.inject_fault(
            key, series, kind, channel=channel, start=start, length=length, size=signed
        )
    result = jax.device_get(screening.screen(model, series))
    during = starts[:, None] + np.arange(length)
    located = result.sensor_fault[during, channel]
    faults = [fault for fault in screening.faults(result) if fault.column == channel]
    named = [
        any(
            f.kind == Kind[kind.upper()] and f.start < start + length and f.stop > start
            for f in faults
        )
        for start in starts
    ]
    bold = screening.screen(model, series, repair_ambiguous=True)
    before, after, after_all = (
        np.mean((np.asarray(values) - truth)[during, channel] ** 2) / truth[:, channel].var()
        for values in (series, result.repaired, bold.repaired)
    )
    return {
        "cells located": 100 * located.mean(),
        "located, not ambiguous": 100 * np.mean(located & ~result.ambiguous[during]),
        "faults located": 100 * located.any(axis=1).mean(),
        "faults named": 100 * np.mean(named),
        "error before": before,
        "error after": after,
        "error, ambiguous repaired too": after_all,
    }
