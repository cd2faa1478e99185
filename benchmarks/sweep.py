"""Sweeps, and the cost of importing."""

import functools
import subprocess
import sys
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

import jaxts
from benchmarks.harness import Report, Timing, measure, speedup
from jaxts import datasets, kdbn, regression

MEMBERS = 100_000
# The hand-written forms are ranked on a share of the members, and the best runs them all.
TRIAL_SHARE = 20
BATCHES = (16, 256)
FAMILIES = "dbn, fmdbn, kdbn, screening, softsensor, trends, var"


def workloads(members: int) -> Iterator[tuple[str, Callable[[Any], Any], Any]]:
    series = np.asarray(datasets.mackey_glass(jax.random.key(0), 600))

    def smoothing_error(gain: jax.Array) -> jax.Array:
        def step(state: tuple, value: jax.Array) -> tuple[tuple, None]:
            level, total = state
            return (level + gain * (value - level), total + (value - level) ** 2), None

        return jax.lax.scan(step, (jnp.float32(series[0]), jnp.float32(0)), series)[0][1]

    yield "Exponential smoothing, over gains", smoothing_error, np.linspace(0, 1, members)

    lags = np.lib.stride_tricks.sliding_window_view(series[:130], 5)

    def bootstrap(key: jax.Array) -> jax.Array:
        rows = jnp.asarray(lags)[jax.random.randint(key, (len(lags),), 0, len(lags))]
        return regression.fit_linear(rows[:, :-1], rows[:, -1], ridge=0.1).coefficients

    yield "Ridge bootstrap, over keys", bootstrap, jax.random.split(jax.random.key(1), members)

    model = kdbn.fit_published(series[:530], order=12, width=0.8)
    hidden = np.random.default_rng(0).random((members, 12)) < 0.3
    histories = np.where(hidden, np.nan, series[530:542])
    yield "KDBN forecast, over gaps", lambda history: kdbn.forecast(model, history, 12), histories


def run(report: Report, members: int = MEMBERS) -> None:
    note = (
        f"{members:,} members. The hand-written forms are a jitted `vmap`, `lax.map`, and "
        f"`lax.map` with batches of {BATCHES[0]} and {BATCHES[1]}. They are ranked on one member "
        f"in {TRIAL_SHARE}, and the best is timed on all. A warm sweep includes tracing its "
        "function again. The peak is the whole process's, against a target of 2,000 MB."
    )
    with report.table("Against the best hand-written loop", note) as rows:
        for name, function, grid in workloads(members):
            ours = measure(functools.partial(jaxts.sweep, function, grid, progress=False), 3)
            form, best = best_by_hand(function, jax.device_put(grid))
            rows.append(
                {"workload": name, **ours.columns(), "peak (MB)": ours.peak_mb}
                | {"best by hand": form, "its warm (ms)": 1e3 * best.seconds}
                | {"speed-up": speedup(ours, best)}
            )
    note = (
        "In a new process, the median of five. The target is at most 30% more. "
        "A family loads on first use."
    )
    with report.table("Importing", note) as rows:
        for statement in ("import jaxts", f"from jaxts import {FAMILIES}"):
            base, own = np.median([import_times(statement) for _ in range(5)], axis=0)
            rows.append(
                {"statement": f"`{statement}`", "JAX and Equinox (s)": base}
                | {"jaxts (s)": own, "more": f"{own / base:.0%}"}
            )


def best_by_hand(function: Callable[[Any], Any], grid: jax.Array) -> tuple[str, Timing]:
    forms = {"vmap": jax.vmap(function), "lax.map": functools.partial(jax.lax.map, function)}
    for batch in BATCHES:
        forms[f"lax.map by {batch}"] = functools.partial(jax.lax.map, function, batch_size=batch)
    # A whole number of batches spares `lax.map` a second compilation for the remainder.
    trial = grid[: max(1, len(grid) // TRIAL_SHARE // BATCHES[-1]) * BATCHES[-1]]
    seconds = {
        name: min(measure(functools.partial(jax.jit(form), trial), 2).warm)
        for name, form in forms.items()
    }
    best = min(seconds, key=seconds.__getitem__)
    return best, measure(functools.partial(jax.jit(forms[best]), grid), 3)


def import_times(statement: str) -> list[float]:
    program = (
        "from time import perf_counter as now; start = now(); import jax, equinox; middle = now(); "
        f"{statement}; print(middle - start, now() - middle)"
    )
    return [float(t) for t in subprocess.check_output([sys.executable, "-c", program]).split()]
