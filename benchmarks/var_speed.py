"""The speed of VARGA, and of many least-squares fits."""

import functools
import itertools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from benchmarks._var_rivals import BOUND, evosax_search, simulated, total_errors
from benchmarks.harness import Report, Timing, measure, measure_peer, require, speedup
from jaxts import StatusWarning, datasets, evolution, var

VARIABLES, ORDER, ROWS, POPULATION, GENERATIONS = 9, 2, 25, 64, 1000
GENES, SEEDS = ORDER * VARIABLES**2, 5
PYMOO_GENERATIONS, COHORT_GENERATIONS = 50, 8
BATCH, BATCH_ROWS, MAX_ORDER = 1000, 200, 8

VARIANTS: dict[str, dict[str, Any]] = {
    "as in the slides": {},
    "rows, truncation": {"crossover": "rows", "survival": evolution.truncation},
    "seeded, rows": {"seeded": True, "crossover": "rows"},
}


def run(report: Report) -> None:
    # These fits have about as many coefficients as rows.
    with warnings.catch_warnings(action="ignore", category=StatusWarning):
        # First, so that the process's peak memory is that of the search.
        at_scale(report)
        against_peers(report)
    batch_against_statsmodels(report)


@functools.cache
def cohort() -> Float[np.ndarray, "82 44 76"]:
    return np.asarray(datasets.visual_fields(jax.random.key(0), 82, grid="30-2").fields)


@functools.cache
def task() -> Float[np.ndarray, "25 9"]:
    """Nine points of one simulated eye, standardised so that all libraries score alike."""
    series = next(eye for eye in cohort() if not np.isnan(eye[-ROWS]).any())[-ROWS:, :VARIABLES]
    return (series - series.mean(axis=0)) / series.std(axis=0)


def against_peers(report: Report) -> None:
    keys = jax.random.split(jax.random.key(0), SEEDS)
    ours = {name: _varga(keys[0], GENERATIONS, options) for name, options in VARIANTS.items()}
    # The slides' algorithm evaluates parents as well as children.
    evaluations = 2 * POPULATION * GENERATIONS
    evosax = None

    note = (
        f"{VARIABLES} variables, order {ORDER}, {ROWS} rows, population {POPULATION}, and the sum "
        "of absolute one-step errors. VARGA is timed as a whole plain call, and evaluates parents "
        "and children. evosax's `SimpleGA` runs in one jitted `scan`, at the best of 18 settings "
        "of its step, decay and crossover rate. pymoo's `GA` has a vectorised problem and skips "
        f"its search for duplicates. Runs last {GENERATIONS} generations, and pymoo's "
        f"{PYMOO_GENERATIONS}. The targets are 2x evosax and 50x pymoo."
    )
    with report.table("VARGA per fitness evaluation", note) as table:
        search = _tuned_evosax()
        evosax = measure(lambda: search(keys[0]))
        pymoo = measure_peer(_pymoo, repeats=3).per(POPULATION * PYMOO_GENERATIONS)
        per_evosax = evosax.per(POPULATION * GENERATIONS)
        for name, timing in ours.items():
            each = timing.per(evaluations)
            table.append(
                {"search": f"VARGA, {name}", **timing.columns()}
                | {"per evaluation (µs)": 1e6 * each.seconds}
                | {"against evosax": speedup(each, per_evosax)}
                | {"against pymoo": speedup(each, pymoo)}
            )
        cost = "per evaluation (µs)"
        table.append({"search": "evosax", **evosax.columns(), cost: 1e6 * per_evosax.seconds})
        table.append({"search": "pymoo", cost: 1e6 * pymoo.seconds})

    note = (
        f"Errors and generations are medians over {SEEDS} keys. The time is that of a whole plain "
        "call with just the generations needed. The target is 10x."
    )
    with report.table("Time to reach evosax's 1000-generation error", note) as table:
        require("evosax")
        search = _tuned_evosax()
        evosax = evosax or measure(lambda: search(keys[0]))
        target = np.median([search(key) for key in keys])
        table.append({"search": "evosax", "error at 1000": target, **evosax.columns()})
        for name, options in VARIANTS.items():
            fits = [_fit(key, GENERATIONS, options) for key in keys]
            errors = np.median([np.asarray(fit.search_errors) for fit in fits], axis=0)
            row = {"search": f"VARGA, {name}", "error at 1000": errors[-1]}
            if errors[-1] > target:
                table.append(row | {"generations needed": "not reached"})
                continue
            needed = 1 + int(np.argmax(errors <= target))
            timing = _varga(keys[0], needed, options)
            row |= {**timing.columns(), "generations needed": needed}
            table.append(row | {"speed-up": speedup(timing, evosax)})


def at_scale(report: Report) -> None:
    note = (
        f"Simulated 76-point fields with 10 to 44 visits, order {ORDER} and population "
        f"{POPULATION}, by the slides' algorithm. A cohort is one jitted `vmap`. The last column "
        "is the whole process's peak memory, whose target is 2,000 MB."
    )
    with report.table("VARGA at scale", note) as table:
        for eyes, points, generations in [
            (1, 76, GENERATIONS // 5),
            (82, VARIABLES, GENERATIONS // 5),
            (82, 76, COHORT_GENERATIONS),
        ]:
            fit = functools.partial(var.fit_varga, max_order=ORDER, generations=generations)
            keys, series = jax.random.split(jax.random.key(0), eyes), cohort()[:eyes, :, :points]
            call = (
                (fit, keys[0], series[0]) if eyes == 1 else (jax.jit(jax.vmap(fit)), keys, series)
            )
            timing = measure(functools.partial(*call), repeats=1 if points * eyes > 1000 else 3)
            table.append(
                {"eyes": eyes, "variables": points, "generations": generations, **timing.columns()}
                | {"per eye and generation (ms)": 1e3 * timing.seconds / eyes / generations}
                | {"peak (MB)": timing.peak_mb}
            )


def batch_against_statsmodels(report: Report) -> None:
    note = (
        f"One jitted `vmap` over {BATCH} simulated series of {BATCH_ROWS} rows and 3 variables. "
        f"Each fit chooses an order up to {MAX_ORDER} by AIC and refits at that order. statsmodels "
        "is timed on a tenth of them, and times are per series. The target is 30x."
    )
    with report.table("A batch of least-squares fits against statsmodels", note) as table:
        peer = require("statsmodels.tsa.api").VAR
        series = simulated(BATCH, BATCH_ROWS, 0.8)
        some = series[: BATCH // 10]
        fit = jax.jit(jax.vmap(functools.partial(var.fit_least_squares, max_order=MAX_ORDER)))
        ours = measure(lambda: fit(series).order).per(BATCH)
        theirs = measure_peer(lambda: [peer(s).fit(MAX_ORDER, ic="aic").k_ar for s in some], 3)
        theirs = theirs.per(len(some))
        same = np.mean(np.asarray(ours.result)[: len(some)] == theirs.result)
        table.append(
            {**ours.columns(), "peer (ms)": 1e3 * theirs.seconds}
            | {"speed-up": speedup(ours, theirs), "same order": f"{same:.0%}"}
        )


def _fit(key: PRNGKeyArray, generations: int, options: dict[str, Any]) -> var.LinearModel:
    sizes = {"max_order": ORDER, "population": POPULATION, "generations": generations}
    return var.fit_varga(key, task(), **sizes, **options)


def _varga(key: PRNGKeyArray, generations: int, options: dict[str, Any]) -> Timing:
    task()
    return measure(lambda: _fit(key, generations, options))


@functools.cache
def _tuned_evosax() -> Callable[[PRNGKeyArray], Float[Array, ""]]:
    """A search that returns its least error, from the same first generation as VARGA's."""
    errors = total_errors(task(), ORDER)
    search = evosax_search(errors, (POPULATION, GENES), BOUND / VARIABLES, GENERATIONS)
    trial = jax.jit(search)
    grid = itertools.product((0.01, 0.03, 0.1), (1.0, 0.1, 0.01), (0.0, 0.5))
    best = min(grid, key=lambda settings: float(trial(settings, jax.random.key(0))))
    return jax.jit(functools.partial(search, best))


def _pymoo() -> float:
    errors = total_errors(task(), ORDER)

    class Forecasting(require("pymoo.core.problem").Problem):
        def _evaluate(self, members: np.ndarray, out: dict, *_: Any, **__: Any) -> None:
            out["F"] = errors(members)

    return (
        require("pymoo.optimize")
        .minimize(
            Forecasting(n_var=GENES, n_obj=1, xl=-BOUND, xu=BOUND),
            require("pymoo.algorithms.soo.nonconvex.ga").GA(POPULATION, eliminate_duplicates=False),
            ("n_gen", PYMOO_GENERATIONS),
            seed=0,
        )
        .F
    )
