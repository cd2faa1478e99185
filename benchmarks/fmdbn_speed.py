"""FMDBN: speed and memory."""

import functools

import jax
import numpy as np

from benchmarks import _fmdbn_sets
from benchmarks.calls.fmdbn import river
from benchmarks.harness import Report, measure, measure_peer, speedup
from jaxts import datasets, fmdbn

# Every attribute has its own lag and, but for the first, the attribute before it.
FOREST = [(i, i, 1) for i in range(5)] + [(i, i + 1, 0) for i in range(4)]
VARIANTS = {
    "fixed forest": functools.partial(fmdbn.progressive_published, links=FOREST),
    "published, with evolution": fmdbn.progressive_published,
    "default, with evolution": fmdbn.progressive,
}
MILLION = 1_000_000


def run(report: Report) -> None:
    # First, so that the process's peak memory is theirs.
    at_scale(report)
    against_river(report)


def at_scale(report: Report) -> None:
    note = (
        "`progressive` on 10 simulated attributes and 3 classes. The target is a peak of 2,000 MB "
        "or less."
    )
    with report.table("A million rows", note) as table:
        x, labels, truth, _ = jax.device_get(
            datasets.switching_network(jax.random.key(0), MILLION, 10, 3)
        )
        timing = measure(functools.partial(fmdbn.progressive, x, labels), repeats=1)
        table.append(
            {**timing.columns(), "process peak (MB)": timing.peak_mb}
            | {"accuracy": f"{timing.result.accuracy:.1%}"}
            | {"true model": f"{np.mean(truth.argmax(axis=1) == labels):.1%}"}
        )


def against_river(report: Report) -> None:
    note = (
        "river's `GaussianNB` predicts and then learns each of the 20,560 rows of 5 attributes, as "
        "above. The targets are 50x with a fixed structure and 5x with evolution."
    )
    with report.table("Progressive evaluation of the occupancy data against river", note) as table:
        x, labels, *_ = _fmdbn_sets.occupancy(report)
        theirs = measure_peer(river(x, labels), 1)
        for name, progressive in VARIANTS.items():
            ours = measure(functools.partial(progressive, x, labels), 9)
            table.append(
                {"classifier": name, **ours.columns()}
                | {"river (ms)": 1e3 * theirs.seconds, "speed-up": speedup(ours, theirs)}
            )
