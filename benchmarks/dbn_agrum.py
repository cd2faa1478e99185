"""Dynamic Bayesian networks: speed against pyAgrum.

pyAgrum runs in a new process each time, because its search took several times longer in one that
had done other work. The planted networks have 11 variables of 3 states and 3 parents each.
"""

import functools
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import jax
import numpy as np

from benchmarks._dbn_peers import f1, planted
from benchmarks.harness import Report, Timing, measure, require, speedup
from jaxts import datasets, dbn


def run(report: Report) -> None:
    learning(report)
    explaining(report)


def in_new_process(job: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(job, *arguments).result()


def jobs() -> Any:
    require("pyagrum")
    from benchmarks import _agrum_jobs

    return _agrum_jobs


def learning(report: Report) -> None:
    note = (
        "pyAgrum climbs greedily with BIC and at most 3 parents. It runs once on the small network "
        "with each of 1 and 2 threads, and on the large one with the better. The speed-up sets its "
        "search alone against the whole of a warm `fit`. F1 is of the links between variables, "
        "with exact lags."
    )
    choices = [1, 2]
    with report.table("Learning a network", note) as rows:
        climb = jobs().climb
        for lag, length in ((60, 3000), (120, 10_000)):
            network, states = planted(lag, length)
            ours = measure(functools.partial(dbn.fit, states, max_lag=lag, progress=False))
            runs = {threads: in_new_process(climb, states, lag, threads) for threads in choices}
            choices = [min(runs, key=lambda threads, runs=runs: runs[threads][1])]
            loading, search, links = runs[choices[0]]
            rows.append(
                {
                    "data": f"{lag} lags, {length:,} rows",
                    **ours.columns(),
                    "F1": f1(ours.result.links(), network.links()),
                    "pyAgrum loads (s)": loading,
                    "searches (s)": search,
                    "its F1": f1(links, network.links()),
                    "speed-up": speedup(ours, Timing(links, search, (search,), None, None)),
                }
            )


def unrolled(model: dbn.DiscreteNetwork, depth: int) -> list[tuple[str, list[str], np.ndarray]]:
    """Nodes `variable_lag` to lag `depth`. Those whose parents would be older have none."""
    families, links = [], model.links()
    for lag in range(depth, -1, -1):
        for child in model.names:
            parents = [(parent, lag + step) for parent, c, step in links if c == child]
            if any(age > depth for _, age in parents):
                families.append((f"{child}_{lag}", [], np.asarray(model.frequencies)[child]))
            else:
                names = [f"{parent}_{age}" for parent, age in parents]
                families.append((f"{child}_{lag}", names, model.table(child)))
    return families


def explaining(report: Report) -> None:
    note = (
        "Every variable at every lag, given one state now. pyAgrum's weighted sampling is timed on "
        "a few samples, less its fixed cost, and scaled to our effective sample size. It is "
        "favoured twice: each of its samples counts as a whole effective one, and its unrolled "
        "network has no warm-up."
    )
    sticky = [[0.995, 0.005], [0.01, 0.99]]
    follows = [[[0.9, 0.1], [0.6, 0.4]], [[0.3, 0.7], [0.05, 0.95]]]
    slow = dbn.from_tables({0: ([(0, 1)], sticky), 1: ([(0, 4), (1, 1)], follows)})
    key = jax.random.key(0)
    cases = {
        "2 slow variables, to lag 20": (slow, 20, 3000),
        "planted, to lag 120": (datasets.planted_network(key), 120, 20),
    }
    with report.table("Explaining", note) as rows:
        weigh = jobs().weigh
        for name, (model, depth, samples) in cases.items():
            call = functools.partial(dbn.explain, key, model, states={(1, 0): 1}, depth=depth)
            ours = measure(call, 3)
            effective = float(ours.result.effective_samples)
            seconds = effective * in_new_process(weigh, unrolled(model, depth), {"1_0": 1}, samples)
            rows.append(
                {
                    "network": name,
                    "effective samples": effective,
                    **ours.columns(),
                    "pyAgrum (s)": seconds,
                    "speed-up": speedup(ours, Timing(None, seconds, (seconds,), None, None)),
                }
            )
