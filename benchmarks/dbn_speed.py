"""Dynamic Bayesian networks: speed.

The planted networks have 11 variables of 3 states and 3 parents each. F1 is of the links between
variables, with exact lags. Accuracy over many networks is on [its own page](dbn.md).
"""

import dataclasses
import functools
import time
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks import _dbn_peers as peers
from benchmarks._dbn_exact import exact_posterior
from benchmarks.harness import Report, Timing, measure, require, speedup
from jaxts import datasets, dbn

key = jax.random.key
BATCH = 4


def run(report: Report) -> None:
    learning(report)
    explaining(report)
    other_calls(report)


def once(call: Callable[[], Any]) -> Timing:
    """For a slow peer that has nothing to compile."""
    start = time.perf_counter()
    result = call()
    seconds = time.perf_counter() - start
    return Timing(result, seconds, (seconds,), None, None)


def planted(lag: int, length: int, seed: int = 0) -> tuple[dbn.DiscreteNetwork, np.ndarray]:
    network = datasets.planted_network(key(seed), max_lag=lag)
    return network, np.asarray(dbn.simulate(key(1000 + seed), network, length).states)


def agrum(states: np.ndarray, lag: int, repeats: int) -> tuple[Timing, float]:
    """Its search at the better of 1 and 2 threads, and the seconds to load the table."""
    require("pyagrum")
    loading = once(lambda: peers.agrum_learner(states, lag))
    search = functools.partial(peers.agrum_links, loading.result, states.shape[1])
    runs = [[once(lambda t=threads: search(t)) for _ in range(repeats)] for threads in (1, 2)]
    timings = [dataclasses.replace(own[0], warm=tuple(t.cold for t in own)) for own in runs]
    return min(timings, key=lambda timing: timing.seconds), loading.cold


def pcmci(series: np.ndarray, lag: int, children: int) -> Timing:
    """Its time for so many children, scaled to all of them."""
    require("tigramite.pcmci")
    with require("threadpoolctl").threadpool_limits(1):
        timing = once(lambda: peers.pcmci_links(series, lag, children))
    seconds = timing.cold * series.shape[1] / children
    return dataclasses.replace(timing, cold=seconds, warm=(seconds,))


def learning(report: Report) -> None:
    note = (
        "pyAgrum climbs greedily with BIC and at most 3 parents, at the better of 1 and 2 threads. "
        "Its warm time is the search alone, and its first call includes loading the lagged table. "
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
            greedy, loading = agrum(states, lag, 2 if lag == 60 else 1)
            greedy = dataclasses.replace(greedy, cold=greedy.cold + loading)
            add(data, "pyAgrum", greedy, greedy.result, ours)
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
    large = datasets.planted_network(key(0))
    cases = {
        "2 slow variables, to lag 20": (slow, 20, exact_posterior(slow, {}, 0)[0], 4000),
        "planted, to lag 120": (large, 120, np.asarray(large.frequencies), 30),
    }
    with report.table("Explaining", note) as rows:
        for name, (model, depth, start, samples) in cases.items():
            ours = measure(
                functools.partial(dbn.explain, key(0), model, states={(1, 0): 1}, depth=depth), 5
            )
            unrolled = peers.agrum_unrolled(model, depth, start)
            weigh = functools.partial(peers.agrum_weighting, unrolled, {"1_0": 1})
            few, many = (once(functools.partial(weigh, n)) for n in (samples // 10, samples))
            drawn = many.result.nbrIterations() - few.result.nbrIterations()
            effective = float(ours.result.effective_samples)
            peer = dataclasses.replace(many, warm=((many.cold - few.cold) / drawn * effective,))
            rows.append(
                {
                    "network": name,
                    "effective samples": effective,
                    **ours.columns(),
                    "pyAgrum (s)": peer.seconds,
                    "speed-up": speedup(ours, peer),
                }
            )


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
