"""Speed of trend analysis.

The series is the penicillin batch with the aeration fault and noise of 0.02 g/L. jaxts computes in
float32, and its times cover the whole call: checks, the basis, the search and the fitted curve.
Accuracy is on [its own part](#trends).
"""

import functools
from typing import Any

import jax
import numpy as np

import jaxts
from benchmarks._trends_cvxpy import CvxpySearch
from benchmarks.harness import Report, Timing, measure, measure_peer, speedup
from jaxts import datasets, trends

NOISE, BATCH, PEER_BATCH = 0.02, 1000, 10
CANDIDATES = ["BC", "BCBC", "BCDA"]


def run(report: Report) -> None:
    one_search(report)
    ways_of_calling(report)
    other_calls(report)


@functools.cache
def series(rows: int, count: int = 1) -> tuple[np.ndarray, np.ndarray]:
    batch = datasets.penicillin(jax.random.key(0), "aeration", spread=0, input_noise=0)
    t = np.linspace(1, 400, rows)
    noise = NOISE * np.random.default_rng(0).normal(size=(count, rows))
    return t, np.interp(t, batch.hours, batch.penicillin) + noise


@functools.cache
def peer(rows: int, intervals: int, cones: bool, count: int = 1) -> Timing:
    t, ys = series(rows, count)
    search = functools.cache(lambda: CvxpySearch(t, intervals, cones))
    return measure_peer(lambda: [search()(y) for y in ys], 3 if count == 1 else 1).per(count)


def one_search(report: Report) -> None:
    note = (
        "One plain `fit` of BCBC, against the same branch and bound with a parametrised cvxpy "
        "problem and Clarabel at each node. The peer builds and factorises its problem in its "
        "first call only. The relaxed peer holds the slope at the knots alone, with no cones, so "
        "it solves an easier problem. The third row reuses the first one's compiled search."
    )
    with report.table("The whole search against cvxpy", note) as table:
        for rows, intervals in ((400, 40), (400, 100), (100_000, 40)):
            table.append(_search_row(rows, intervals))


def _search_row(rows: int, intervals: int) -> dict[str, Any]:
    t, (y,) = series(rows)
    exact, relaxed = peer(rows, intervals, True), peer(rows, intervals, False)
    ours = measure(lambda: trends.fit(t, y, "BCBC", knots=intervals), 15)
    ((sse, nodes),) = exact.result
    return {
        "rows": rows,
        "intervals": intervals,
        **ours.columns(),
        "peer first call (s)": exact.cold,
        "peer warm (ms)": 1e3 * exact.seconds,
        "speed-up": speedup(ours, exact),
        "over the relaxed peer": speedup(ours, relaxed),
        "nodes": ours.result.nodes,
        "peer nodes": nodes,
        "SSE difference": f"{float(ours.result.sse) / sse - 1:.0e}",
    }


def ways_of_calling(report: Report) -> None:
    note = (
        f"400 rows and 40 intervals. Warm times are per series. A batch is {BATCH:,} series with "
        f"different noise, and the peer is timed on its first {PEER_BATCH}, on one core. `vmap` "
        "searches one series at a time; `sweep` uses every core."
    )
    with report.table("Under jit, and in a batch", note) as table:
        t, ys = series(400, BATCH)

        def fit(y: jax.Array) -> trends.Fit:
            return trends.fit(t, y, "BCBC", knots=40)

        jitted, batched = jax.jit(fit), jax.jit(jax.vmap(fit))
        for name, call, count in (
            ("jit", lambda: jitted(ys[0]), 1),
            ("jit of vmap", lambda: batched(ys), BATCH),
            ("sweep", lambda: jaxts.sweep(fit, ys, progress=False), BATCH),
        ):
            theirs = peer(400, 40, True) if count == 1 else peer(400, 40, True, PEER_BATCH)
            ours = measure(call, 15 if count == 1 else 2).per(count)
            table.append(
                {
                    "call": name,
                    "series": count,
                    **ours.columns(),
                    "peer warm (ms)": 1e3 * theirs.seconds,
                    "speed-up": speedup(ours, theirs),
                    "proven optimal": int(np.sum(ours.result.optimal)),
                }
            )


def other_calls(report: Report) -> None:
    note = (
        "Plain calls on 400 rows with the default 64 intervals. Each first call reuses what the "
        "rows above it compiled. These have no peer."
    )
    with report.table("Diagnosis, intervals and discovery", note) as table:
        t, (y,) = series(400)
        for name, call in {
            "fit of BCBC": lambda: trends.fit(t, y, "BCBC"),
            "diagnose among 3": lambda: trends.diagnose(t, y, CANDIDATES),
            "diagnose, running": lambda: trends.diagnose(t, y, CANDIDATES, running=True),
            "posterior of BCBC": lambda: trends.posterior(t, y, "BCBC"),
            "discover, to 8 episodes": lambda: trends.discover(t, y),
        }.items():
            table.append({"call": name, **measure(call, 3).columns()})
