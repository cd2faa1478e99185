"""Screening of repeated tests on the Halifax retest fields."""

from typing import get_args

import jax
import numpy as np

from benchmarks.harness import Report, require
from jaxts import datasets, screening
from jaxts.screening import Label
from jaxts.screening._repeats import Strategy

SEEDS = range(100, 110)


def read(report: Report) -> tuple[np.ndarray, np.ndarray]:
    """The tests, (eyes, repeats, locations), and which locations are in the upper half."""
    read_csv = require("pandas").read_csv
    grid = read_csv(report.data_file("vf_24d2_coords.csv")).query("blind_spot == 0")
    eyes = read_csv(report.data_file("vf_halifax_retest.csv")).groupby("eye_id")
    tests = np.stack([eye[[f"l{i}" for i in grid["loc"]]].to_numpy(float) for _, eye in eyes])
    return tests, grid.y_deg.to_numpy() > 0


def _screened(tests: np.ndarray, **options: object) -> screening.RepeatResult:
    return jax.device_get(screening.screen_repeats(screening.fit_repeats(tests), tests, **options))


def _rms(errors: list[np.ndarray]) -> float:
    return float(np.sqrt(np.mean(np.square(errors))))


def lapses(report: Report) -> None:
    note = "30 eyes tested 12 times. The model is fitted to the tests that it screens."
    with report.table("Halifax: untouched fields", note) as rows:
        tests, _ = read(report)
        for strategy in get_args(Strategy):
            result = _screened(tests, strategy=strategy)
            outliers, deleted = np.mean(result.label != Label.STABLE), result.deleted.mean()
            row = {"outliers": 100 * outliers, "deleted": 100 * deleted}
            rows.append({"strategy": strategy, **row, "eyes to retest": result.retest.sum()})

    note = (
        "`datasets.inject_lapses` spoils 15% of the tests, with ten seeds. In a lapse the given "
        "share of locations is missed, and reads anywhere from 0 dB to its true value. Errors are "
        "RMS in dB, against the average of the same tests before the lapses, or else against the "
        "average of six other visits, whose own noise no screening can remove. The median is "
        "taken location by location; with six tests it does about as well as screening. Ignoring "
        "the map changes next to nothing, so its use is to show a subject's path."
    )
    with report.table("Halifax: injected lapses", note) as rows:
        tests, _ = read(report)
        same, other = tests.mean(axis=1), tests[:, 1::2].mean(axis=1)
        for name, used, reference, missed, options in [
            ("12 tests, defaults", tests, same, 0.25, {}),
            ("12 tests", tests, same, 0.1, {}),
            ("12 tests", tests, same, 0.5, {}),
            ("12 tests, noise model", tests, same, 0.25, {"strategy": "noise"}),
            ("12 tests, real-measurement model", tests, same, 0.25, {"strategy": "real"}),
            ("12 tests, map ignored", tests, same, 0.25, {"radius": 100}),
            ("6 tests", tests[:, ::2], tests[:, ::2].mean(axis=1), 0.25, {}),
            ("3 tests", tests[:, ::4], tests[:, ::4].mean(axis=1), 0.25, {}),
            ("6 tests, against the other 6", tests[:, ::2], other, 0.25, {}),
        ]:
            scores = _with_lapses(used, reference, missed, options)
            rows.append({"case": name, "missed": round(100 * missed), **scores})


def _with_lapses(tests: np.ndarray, reference: np.ndarray, missed: float, options: dict) -> dict:
    means, medians, screened, caught, lost = [], [], [], [], []
    for key in map(jax.random.key, SEEDS):
        spoilt, lapsed = jax.device_get(datasets.inject_lapses(key, tests, missed=missed))
        result = _screened(spoilt, **options)
        means.append(spoilt.mean(axis=1) - reference)
        medians.append(np.median(spoilt, axis=1) - reference)
        screened.append(result.average - reference)
        caught.extend(result.deleted[lapsed])
        lost.extend(result.deleted[~lapsed])
    return {
        "mean": _rms(means),
        "median": _rms(medians),
        "screened": _rms(screened),
        "cut": 100 * (1 - _rms(screened) / _rms(means)),
        "lapses deleted": 100 * np.mean(caught),
        "others deleted": 100 * np.mean(lost),
    }


def real_changes(report: Report) -> None:
    note = (
        "Each eye's last test is given another eye's defect in its worse half. Such a change is "
        "real, so it should be kept. Shares are of the changed tests that became outliers."
    )
    with report.table("Halifax: injected real changes", note) as rows:
        tests, upper = read(report)
        fields = tests.mean(axis=1)
        loss = np.minimum(fields - np.quantile(fields, 0.9, axis=0), 0)
        worse_above = loss[:, upper].sum(axis=1) < loss[:, ~upper].sum(axis=1)
        defects = np.where(upper[None] == worse_above[:, None], loss, 0)
        for strategy in get_args(Strategy):
            labels = []
            for shift in range(1, 6):
                changed = tests.copy()
                changed[:, -1] = np.maximum(tests[:, -1] + np.roll(defects, shift, axis=0), 0)
                labels.append(_screened(changed, strategy=strategy).label[:, -1])
            outliers = np.extract(np.not_equal(labels, Label.STABLE), labels)
            kept, genuine = np.mean(outliers < Label.LAPSE), np.mean(outliers == Label.GENUINE)
            row = {"outliers": len(outliers), "kept": 100 * kept, "called genuine": 100 * genuine}
            rows.append({"strategy": strategy, **row})
