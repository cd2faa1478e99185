"""Process screening on measured plants, on slow simulated ones, and on awkward records."""

from typing import Any

import jax
import numpy as np

from benchmarks._screening_tep import limit_for, mahalanobis
from benchmarks.harness import Report, require
from jaxts import screening

SKAB_TRAINING_ROWS, ETCH_FOLDS = 400, 4


def _compare(splits: list[tuple[np.ndarray, np.ndarray, np.ndarray]], **options: Any) -> list[dict]:
    """One row per method, pooled over splits of training rows, test rows and their labels."""
    ours, pca, distance = [], [], []
    for normal, unseen, _ in splits:
        ours.append(screening.screen(screening.fit(normal, **options), unseen).alarm)
        pca.append(screening.screen_pca(screening.fit_pca(normal), unseen).alarm)
        distance.append(mahalanobis(normal)(unseen))
    ours, pca, distance = map(np.concatenate, (ours, pca, distance))
    faulty = np.concatenate([labels for *_, labels in splits])
    alarms = {
        "`screen`": ours,
        "Mahalanobis, matched": distance > limit_for(distance[~faulty], ours[~faulty].sum()),
        "PCA, held-out limits": pca,
        "always alarm": np.ones_like(faulty),
    }
    return [
        {
            "method": name,
            "false alarms": 100 * alarm[~faulty].mean(),
            "detection": 100 * alarm[faulty].mean(),
            "F1": 2 * alarm[faulty].sum() / (alarm.sum() + faulty.sum()),
        }
        for name, alarm in alarms.items()
    ]


def skab(report: Report) -> None:
    note = (
        f"Six of SKAB's 34 runs, each fitted to its first {SKAB_TRAINING_ROWS} rows with default "
        "settings. The rig's temperatures go on drifting after those rows, and it does not return "
        "to its old state after a fault. Rows are scored against the authors' labels."
    )
    with report.table("SKAB water pump", note) as rows:
        splits = []
        for _, run in require("pandas").read_csv(report.data_file("skab.csv.gz")).groupby("run"):
            normal, unseen = np.split(run.iloc[:, 2:10].to_numpy(), [SKAB_TRAINING_ROWS])
            splits.append((normal, unseen, run.anomaly.to_numpy(bool)[SKAB_TRAINING_ROWS:]))
        rows.extend(_compare(splits))


def metal_etch(report: Report) -> None:
    note = (
        "One row per wafer: the mean of 19 signals in each of the two etching steps. A quarter of "
        "the normal wafers is held out in turn, and screened with the faulty ones. Wafers that lack "
        "a step are left out. The 80 training wafers are shuffled, with `window=1`; `fit` warns that "
        "they are few. The three experiments have different means, which can be removed first."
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
                    values[experiment == label] -= values[train & (experiment == label)].mean(
                        axis=0
                    )
                values = values[:, values[train].std(axis=0) > 0]
                splits.append((values[train], values[~train], faulty[~train]))
            wafers = f"{np.sum(~faulty)} normal, {faulty.sum()} faulty"
            for row in _compare(splits, window=1)[:-1]:
                del row["F1"]
                rows.append({"wafers": wafers, "means removed": centred, **row})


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
        "Each record is fitted and screened as it is. The EEG has four rows with huge spikes in many "
        "channels at once, and the ozone record has gaps in 687 rows."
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
