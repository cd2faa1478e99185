"""FMDBN: speed and memory."""

import functools
from typing import Any

import jax
import numpy as np

from benchmarks import _fmdbn_sets
from benchmarks.harness import Report, Timing, measure, measure_peer, require, speedup
from jaxts import datasets, fmdbn

# Every attribute has its own lag and, but for the first, the attribute before it.
FOREST = [(i, i, 1) for i in range(5)] + [(i, i + 1, 0) for i in range(4)]
VARIANTS = {
    "fixed forest": functools.partial(fmdbn.progressive_published, links=FOREST),
    "published, with evolution": fmdbn.progressive_published,
    "default, with evolution": fmdbn.progressive,
}
SMALL, LEADS, MILLION = 500, 8, 1_000_000


def run(report: Report) -> None:
    # First, so that the process's peak memory is theirs.
    at_scale(report)
    against_river(report)


def at_scale(report: Report) -> None:
    note = "Simulated, with 10 attributes and 3 classes. The target is a peak of 2,000 MB or less."
    with report.table("A million rows", note) as table:
        x, labels, truth, _ = jax.device_get(
            datasets.switching_network(jax.random.key(0), MILLION, 10, 3)
        )
        for name in VARIANTS:
            timing = measure(functools.partial(VARIANTS[name], x, labels), repeats=1)
            table.append(
                {"classifier": name, **timing.columns(), "process peak (MB)": timing.peak_mb}
                | {"accuracy": f"{timing.result.accuracy:.1%}"}
                | {"true model": f"{np.mean(truth.argmax(axis=1) == labels):.1%}"}
            )


def against_river(report: Report) -> None:
    note = (
        "river's `GaussianNB` predicts and then learns each row of the 5 current attributes, from "
        "dictionaries that are built beforehand. The targets, on all rows, are 50x with a fixed "
        f"structure and 5x with evolution. A batch maps over {LEADS} leads, and its times are per "
        "lead. Row by row, each call of `update` takes one row, and times are per row."
    )
    with report.table("Progressive evaluation of the occupancy data against river", note) as table:
        x, labels, *_ = _fmdbn_sets.occupancy(report)
        for rows in (len(x), SMALL):
            data, theirs = (x[:rows], labels[:rows]), _river(x[:rows], labels[:rows])
            for name, progressive in VARIANTS.items():
                calls = {"plain": functools.partial(progressive, *data)}
                if rows == len(x) and name in ("fixed forest", "default, with evolution"):
                    traced = functools.partial(progressive, num_classes=2)
                    batched = jax.vmap(lambda x, y, h, f=traced: f(x, y, lead=h), (None, None, 0))
                    calls["jit"] = functools.partial(jax.jit(traced), *data)
                    calls["batch"] = functools.partial(jax.jit(batched), *data, np.arange(LEADS))
                for kind, call in calls.items():
                    ours = measure(call, 3 if kind == "batch" else 9).per(
                        LEADS if kind == "batch" else 1
                    )
                    accuracy = np.ravel(ours.result.accuracy)[0]
                    table.append(_row(rows, name, kind, ours, theirs, accuracy))

        model = fmdbn.fit(x[:SMALL], labels[:SMALL])

        def row_by_row() -> Any:
            current = model
            for t in range(SMALL, 2 * SMALL):
                current, _ = fmdbn.update(current, x[t : t + 1], labels[t : t + 1])
            return current

        ours = measure(row_by_row, 3).per(SMALL)
        table.append(
            _row(1, "default, with evolution", "row by row", ours, theirs.per(SMALL), None)
        )


def _river(x: np.ndarray, labels: np.ndarray) -> Timing:
    model = require("river.naive_bayes").GaussianNB
    rows, classes = [dict(enumerate(row)) for row in x.tolist()], labels.tolist()

    def evaluate() -> float:
        classifier, right = model(), []
        for row, label in zip(rows, classes, strict=True):
            right.append(classifier.predict_proba_one(row).get(label, 0) > 0.5)
            classifier.learn_one(row, label)
        return float(np.mean(right[100:]))

    return measure_peer(evaluate, 2)


def _row(rows: int, name: str, call: str, ours: Timing, theirs: Timing, accuracy: Any) -> dict:
    row = {"rows": rows, "classifier": name, "call": call, **ours.columns()}
    row |= {"river (ms)": 1e3 * theirs.seconds, "speed-up": speedup(ours, theirs)}
    if accuracy is None:
        return row
    return row | {"accuracy": f"{accuracy:.1%}", "river's": f"{theirs.result:.1%}"}
