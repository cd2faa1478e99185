"""Dynamic Bayesian networks: speed.

The planted networks have 11 variables of 3 states and 3 parents each. F1 is of the links between
variables, with exact lags. Other pages have [pyAgrum](#dbn_agrum) and
[accuracy over many networks](#dbn).
"""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks import _dbn_peers as peers
from benchmarks._dbn_peers import planted
from benchmarks.harness import Report, Timing, measure, require, speedup
from jaxts import datasets, dbn

key = jax.random.key
BATCH = 4


def run(report: Report) -> None:
    learning(report)
    other_calls(report)


def once(call: Callable[[], Any]) -> Timing:
    """For a slow peer that has nothing to compile."""
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    return Timing(result, seconds, (seconds,), None, None)


def pcmci(series: np.ndarray, lag: int, children: int) -> Timing:
    """Its time for so many children, scaled to all of them."""
    require("tigramite.pcmci")
    with require("threadpoolctl").threadpool_limits(1):
        timing = once(lambda: peers.pcmci_links(series, lag, children))
    seconds = timing.cold * series.shape[1] / children
    return dataclasses.replace(timing, cold=seconds, warm=(seconds,))


def learning(report: Report) -> None:
    note = (
        "Tigramite's PCMCI runs once, on one BLAS thread, with partial correlation, which is its "
        "quickest test but suits only the linear process unit. Our times include reading the data "
        f"and fitting the parameters. A batch has {BATCH} series, and its warm time is per series. "
        "The last column is how many times longer a peer takes than a warm plain `fit`."
    )
    with report.table("Learning a network", note) as rows:

        def add(
            data: str, call: str, timing: Timing, links: Any, ours: Timing | None = None
        ) -> None:
            ratio = None if ours is None else speedup(ours, timing)
            score = None if links is None else peers.f1(links, true)
            cells = {**timing.columns(), "F1": score, "slower by": ratio}
            rows.append({"data": data, "call": call, **cells})

        for lag, length in ((60, 3000), (120, 10_000)):
            network, states = planted(lag, length)
            data, true = f"{lag} lags, {length:,} rows", network.links()
            fit = functools.partial(dbn.fit, max_lag=lag, num_states=3, progress=False)
            ours = measure(functools.partial(fit, states))
            add(data, "`fit`", ours, ours.result.links())
            if lag == 60:
                jitted = measure(functools.partial(jax.jit(fit), states))
                add(data, "`jit(fit)`", jitted, jitted.result.links())
                batch = np.stack([planted(lag, length, seed)[1] for seed in range(BATCH)])
                mapped = measure(functools.partial(jax.jit(jax.vmap(fit)), batch), 3).per(BATCH)
                first = jax.tree.map(lambda leaf: leaf[0], mapped.result)
                add(data, "`jit(vmap(fit))`", mapped, first.links())
            if lag == 60:
                tests = pcmci(states, lag, 11)
                add(data, "PCMCI", tests, tests.result, ours)
            else:
                add(
                    data,
                    "PCMCI, 11 times its time for one child",
                    pcmci(states, lag, 1),
                    None,
                    ours,
                )

        unit = datasets.process_unit(key(0), 3000)
        data, values = "process unit, 60 lags, 3,000 rows", np.asarray(unit.values)
        true = [(unit.names.index(p), unit.names.index(c), lag) for p, c, lag in unit.links]
        ours = measure(lambda: dbn.fit(values, max_lag=60, continuous=True, progress=False))
        add(data, "`fit`, continuous", ours, ours.result.links())
        tests = pcmci(values, 60, 8)
        add(data, "PCMCI", tests, tests.result, ours)


def other_calls(report: Report) -> None:
    network, states = planted(60, 3000)
    noise = np.random.default_rng(0).normal(size=states.shape)
    sets = [[(0, 1), (1, a), (2, b)] for a in range(1, 61) for b in range(1, 61)]
    search: dict[str, Any] = {"max_lag": 60, "num_states": 3, "progress": False}
    library = dbn.library({seed: planted(60, 3000, seed)[0] for seed in range(3)})
    calls = {
        "`fit` of binned noise, which screens all pairs for every child": lambda: dbn.fit(
            noise, **search
        ),
        "`score` of 3,600 sets of 3 parents": lambda: dbn.score(states, 0, sets),
        "`forecast`, 60 steps": lambda: dbn.forecast(network, states, 60),
        "`classify`, 3 networks": lambda: dbn.classify(library, states),
    }
    note = "On 3,000 rows of 11 variables with 60 lags. First calls reuse what was compiled above."
    with report.table("Other calls", note) as rows:
        rows.extend({"call": name, **measure(call, 3).columns()} for name, call in calls.items())
