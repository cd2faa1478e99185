"""Screening: memory."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import numpy as np

from benchmarks._screening_rivals import CHANNELS, plant
from benchmarks.harness import Report, measure
from jaxts import screening

TASKS = {
    "`fit`": screening.fit,
    "`screen`": lambda rows: screening.screen(screening.fit(rows[:1000]), rows),
    "`fit_map`": screening.fit_map,
    "`fit_repeats` and `screen_repeats`": lambda rows: _repeats(rows.reshape(-1, 10, CHANNELS)),
}


def run(report: Report) -> None:
    note = (
        f"A million float64 rows of {CHANNELS} channels, which take 416 MB themselves. Each task "
        "has a new process, and the peak is all of its memory, the input and the result included. "
        "Repeated tests come ten to a subject."
    )
    with report.table("A million rows", note) as rows:
        for task in TASKS:
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as worker:
                rows.append({"task": task, "peak (MB)": worker.submit(_peak_mb, task).result()})


def _repeats(tests: np.ndarray) -> screening.RepeatResult:
    return screening.screen_repeats(screening.fit_repeats(tests), tests)


def _peak_mb(task: str) -> float | None:
    rows = plant(1_000_000)
    return measure(lambda: TASKS[task](rows), repeats=0).peak_mb
