"""Speed of trend analysis.

The series is the penicillin batch with the aeration fault and noise of 0.02 g/L. jaxts computes in
float32, and its times cover the whole call: checks, the basis, the search and the fitted curve.
Accuracy is [above](#trends).
"""

import functools
from typing import Any

import jax
import numpy as np

import jaxts
from benchmarks._trends_cvxpy import CvxpySearch, Slope
from benchmarks.harness import Report, Timing, measure, measure_peer, speedup
from jaxts import datasets, trends

NOISE, BATCH, PEER_BATCH = 0.02, 1000, 10


def run(report: Report) -> None:
    one_search(report)
    in_a_batch(report)


@functools.cache
def series(rows: int, count: int = 1) -> tuple[np.ndarray, np.ndarray]:
    batch = datasets.penicillin(jax.random.key(0), "aeration", spread=0, input_noise=0)
    t = np.linspace(1, 400, rows)
    noise = NOISE * np.random.default_rng(0).normal(size=(count, rows))
    return t, np.interp(t, batch.hours, batch.penicillin) + noise


@functools.cache
def peer(rows: int, intervals: int, slope: Slope, count: int = 1) -> Timing:
    t, ys = series(rows, count)
    search = functools.cache(lambda: CvxpySearch(t, intervals, slope))
    return measure_peer(lambda: [search()(y, "PNPN") for y in ys], 3 if count == 1 else 1).per(
        count
    )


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
    exact, relaxed = peer(rows, intervals, "cones"), peer(rows, intervals, "knots")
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


def in_a_batch(report: Report) -> None:
    note = (
        f"400 rows and 40 intervals. Warm times are per series. A batch is {BATCH:,} series with "
        f"different noise, and the peer is timed on its first {PEER_BATCH}, on one core. `vmap` "
        "searches one series at a time; `sweep` uses every core."
    )
    with report.table("A batch", note) as table:
        t, ys = series(400, BATCH)

        def fit(y: jax.Array) -> trends.Fit:
            return trends.fit(t, y, "BCBC", knots=40)

        batched, theirs = jax.jit(jax.vmap(fit)), peer(400, 40, "cones", PEER_BATCH)
        for name, call in (
            ("jit of vmap", lambda: batched(ys)),
            ("sweep", lambda: jaxts.sweep(fit, ys, progress=False)),
        ):
            ours = measure(call, 2).per(BATCH)
            table.append(
                {
                    "call": name,
                    **ours.columns(),
                    "peer warm (ms)": 1e3 * theirs.seconds,
                    "speed-up": speedup(ours, theirs),
                    "proven optimal": int(np.sum(ours.result.optimal)),
                }
            )
