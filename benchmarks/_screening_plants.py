"""Process screening on measured plants, on slow simulated ones, and on awkward records."""

from typing import Any

import jax
import numpy as np

from benchmarks._screening_rivals import held_out_limit, mahalanobis
from benchmarks._screening_tep import limit_for
from benchmarks.harness import Report, require
from jaxts import screening
from jaxts.screening import Verdict

SKAB_TRAINING_ROWS, ETCH_FOLDS = 400, 4

# Training rows, test rows, and which of the latter are faulty.
Split = tuple[np.ndarray, np.ndarray, np.ndarray]


def _alarms(splits: list[Split], **options: Any) -> dict[str, np.ndarray]:
    """Each method's alarms, with the splits end to end."""
    found = []
    for normal, unseen, faulty in splits:
        ours = screening.screen(screening.fit(normal, **options), unseen)
        pca = screening.screen_pca(screening.fit_pca(normal), unseen).alarm
        distance = mahalanobis(normal)(unseen)
        found.append(
            (ours.alarm, ours.score, pca, distance, distance > held_out_limit(normal), faulty)
        )
    alarm, score, pca, distance, far, faulty = map(np.concatenate, zip(*found, strict=True))
    count = alarm[~faulty].sum()
    return {
        "`screen`": alarm,
        "Mahalanobis, held-out limit": far,
        "PCA, held-out limits": pca,
        "`screen`'s score, matched": score > limit_for(score[~faulty], count),
        "Mahalanobis, matched": distance > limit_for(distance[~faulty], count),
    }


def _skab_splits(report: Report) -> dict[str, Split]:
    splits = {}
    for name, run in require("pandas").read_csv(report.data_file("skab.csv.gz")).groupby("run"):
        normal, unseen = np.split(run.iloc[:, 2:10].to_numpy(), [SKAB_TRAINING_ROWS])
        splits[name] = normal, unseen, run.anomaly.to_numpy(bool)[SKAB_TRAINING_ROWS:]
    return splits


def skab(report: Report) -> None:
    note = (
        f"Six of SKAB's 34 runs, each fitted to its first {SKAB_TRAINING_ROWS} rows with default "
        "settings, and scored against the authors' labels. No method keeps to 1% here. The rig's "
        "temperatures wander throughout, so `fit` widens their limits and warns. After a fault "
        "the rig does not return to its old state, but those rows are labelled normal: they cause "
        "nearly all the false alarms. Almost every one has a reading that training never reached."
    )
    with report.table("SKAB water pump", note) as rows:
        splits = list(_skab_splits(report).values())
        faulty = np.concatenate([labels for *_, labels in splits])
        before = np.concatenate([np.cumsum(labels) == 0 for *_, labels in splits])
        outside = [(x < n.min(axis=0)) | (x > n.max(axis=0)) for n, x, _ in splits]
        alarms = _alarms(splits) | {
            "a channel outside its training range": np.concatenate(outside).any(axis=1),
            "always alarm": np.ones_like(faulty),
        }
        del alarms["`screen`'s score, matched"]
        for name, alarm in alarms.items():
            rows.append(
                {
                    "method": name,
                    "false alarms": 100 * alarm[~faulty].mean(),
                    "before the fault": 100 * alarm[before].mean(),
                    "after it": 100 * alarm[~faulty & ~before].mean(),
                    "detection": 100 * alarm[faulty].mean(),
                    "F1": 2 * alarm[faulty].sum() / (alarm.sum() + faulty.sum()),
                }
            )

    note = (
        "Every SKAB fault is real, so no row should be repaired. Shares are of the faulty rows. "
        "The valve faults show mostly in the temperatures, where wider limits cost detection."
    )
    with report.table("SKAB: verdicts", note) as rows:
        for name, (normal, unseen, faulty) in _skab_splits(report).items():
            result = jax.device_get(screening.screen(screening.fit(normal), unseen))
            rows.append({"run": name, **_verdicts(result, faulty)})


def _verdicts(result: screening.Result, rows: Any) -> dict[str, float]:
    return {
        "process event": 100 * np.mean(result.verdict[rows] == Verdict.PROCESS),
        "sensor fault": 100 * np.mean(result.verdict[rows] == Verdict.SENSOR),
        "rows repaired": 100 * result.replaced[rows].any(axis=1).mean(),
    }


def cracker(report: Report) -> None:
    note = (
        "A simulated catalytic cracker with 46 signals and a varying feed. The first half of its "
        "normal week is fitted, with default settings. The other run has a real loss of heat "
        "transfer, whose start is not given. Two signals show it. Until the second does, the "
        "first is taken for a drifting sensor and wrongly repaired."
    )
    with report.table("Catalytic cracker", note) as rows:
        table = require("pandas").read_csv(report.data_file("fcc_sim.csv.gz"))
        runs = sorted((run.iloc[:, 2:].to_numpy() for _, run in table.groupby("run")), key=len)
        fitted, unseen = np.array_split(runs[1], 2)
        model = screening.fit(fitted)
        for name, run in (("normal, second half", unseen), ("loss of heat transfer", runs[0])):
            result = jax.device_get(screening.screen(model, run))
            rows.append({"run": name, "rows": len(run), **_verdicts(result, slice(None))})


def metal_etch(report: Report) -> None:
    note = (
        "One row per wafer: the mean of 19 signals in each of the two etching steps. A quarter of "
        "the normal wafers is held out in turn, and screened with the faulty ones. Wafers that "
        "lack a step are left out. The 80 training wafers are shuffled, with `window=1`; `fit` "
        "warns that they are few. The three experiments have different means, which can be removed "
        "first. Matched limits are set on the test wafers, which no user can do. With the means "
        "left in, plain Mahalanobis distance ranks the wafers better than `screen` does, by two or "
        "three faulty wafers, which are 4.8 points each."
    )
    with report.table("Metal etch", note) as rows:
        table = require("pandas").read_csv(report.data_file("metal_etch.csv.gz"))
        signals, keys = list(table.columns[5:]), ["wafer", "experiment", "fault"]
        means = table.groupby([*keys, "step_number"])[signals].mean().unstack().dropna()
        means = means.sample(frac=1, random_state=0)
        experiment, fault = (means.index.get_level_values(key).to_numpy() for key in keys[1:])
        faulty = fault != "normal"
        for centred in (False, True):
            splits = []
            for fold in range(ETCH_FOLDS):
                train = ~faulty & (np.cumsum(~faulty) % ETCH_FOLDS != fold)
                values = means.to_numpy(copy=True)
                for label in set(experiment) if centred else ():
                    own = experiment == label
                    values[own] -= values[train & own].mean(axis=0)
                values = values[:, values[train].std(axis=0) > 0]
                splits.append((values[train], values[~train], faulty[~train]))
            labels = np.concatenate([split[2] for split in splits])
            case = {"wafers": f"{np.sum(~faulty)} normal, {faulty.sum()} faulty"}
            for name, alarm in _alarms(splits, window=1).items():
                false, found = 100 * alarm[~labels].mean(), 100 * alarm[labels].mean()
                rates = {"false alarms": false, "detection": found}
                rows.append(case | {"means removed": centred, "method": name} | rates)


def slow_channels(report: Report) -> None:
    note = (
        "52 simulated channels whose drivers and noise are all AR(1), fitted to 500 rows with the "
        "default `false_alarm` of 1% and screened on 4,000 more. 20 plants each."
    )
    with report.table("False alarms when the training run is short", note) as rows:
        lfilter = require("scipy.signal").lfilter
        for persistence in (0.0, 0.8, 0.95, 0.99):
            rates, warned = [], []
            for rng in map(np.random.default_rng, range(100, 120)):
                parts = lfilter([1], [1, -persistence], rng.normal(size=(5500, 58)), axis=0)[1000:]
                run = parts[:, :6] @ rng.normal(size=(6, 52)) + 0.7 * parts[:, 6:]
                model = screening.fit(run[:500])
                rates.append(100 * np.asarray(screening.screen(model, run[500:]).alarm).mean())
                warned.append(int(model.status) != 0)
            row = {"mean": np.mean(rates), "worst": max(rates), "fits that warn": sum(warned)}
            rows.append({"autocorrelation": persistence, **row})


def awkward_records(report: Report) -> None:
    note = (
        "Each record is fitted and screened as it is. The EEG has four rows with huge spikes in "
        "many channels at once, and the ozone record has gaps in 687 rows."
    )
    with report.table("Awkward records", note) as rows:
        for name, columns, spikes in [
            ("eeg_eye_state.csv.gz", slice(0, 14), [898, 10386, 11509, 13179]),
            ("ozone_8hr.csv.gz", slice(1, 73), []),
        ]:
            record = require("pandas").read_csv(report.data_file(name)).iloc[:, columns]
            model = screening.fit(record)
            result = jax.device_get(screening.screen(model, record))
            gappy = record.isna().any(axis=1).to_numpy()
            rows.append(
                {
                    "record": name,
                    "scores finite": bool(np.isfinite(result.score).all()),
                    "readings set aside": int(np.sum(model.set_aside)),
                    "spikes alarmed": int(result.alarm[spikes].sum()) if spikes else None,
                    "alarms, complete rows": 100 * result.alarm[~gappy].mean(),
                    "alarms, rows with gaps": 100 * result.alarm[gappy].mean()
                    if gappy.any()
                    else None,
                }
            )
