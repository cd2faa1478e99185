"""Links and explanations.

All calls use their default settings unless a row says otherwise. Those defaults were developed on
simulations of the same kinds as these. The effective sample size of `explain` was chosen with the
cases below in view: at 10,000, one run in 60 was off by more than 0.02.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from scipy.signal import lfilter

from benchmarks import _dbn_plants as plants
from benchmarks._dbn_exact import exact_posterior
from benchmarks._dbn_peers import f1
from benchmarks.harness import Report
from jaxts import datasets, dbn

key = jax.random.key


def run(report: Report) -> None:
    planted(report)
    joint_parents(report)
    false_links(report)
    explanations(report)
    plants.held_out(report)
    plants.forecasts(report)
    plants.faults(report)


def planted(report: Report) -> None:
    def row(
        search: str,
        lag: int = 60,
        length: int = 3000,
        networks: int = 20,
        hidden: float = 0,
        stickiness: float = 0,
        fit: Callable[..., dbn.Network] = dbn.fit,
        **options: Any,
    ) -> dict[str, Any]:
        scores = []
        for seed in range(networks):
            network = datasets.planted_network(key(seed), max_lag=lag, stickiness=stickiness)
            states = np.array(dbn.simulate(key(1000 + seed), network, length).states)
            states[np.random.default_rng(seed).random(states.shape) < hidden] = -1
            model = fit(states, max_lag=lag, progress=False, **options)
            scores.append(f1(model.links(), network.links()))
        sizes = {"lags": lag, "rows": length, "networks": networks}
        return {"case": search, **sizes, "mean F1": np.mean(scores), "worst F1": min(scores)}

    def evolved(states: np.ndarray, **options: Any) -> dbn.Network:
        return dbn.fit_evolved(key(0), states, polish=False, **options)

    note = (
        "11 variables of 3 states, each with its own last state and two other parents. F1 is of "
        "the links between variables, with exact lags. The evolutionary searches are shown "
        "without their final hill climb."
    )
    with report.table("Planted networks", note) as rows:
        rows.append(row("`fit`"))
        rows.append(row("`fit`", 120, 10_000))
        rows.append(row("`fit`, BDeu", score="bdeu"))
        rows.append(row("`fit`, MDL", score="mdl"))
        rows.append(row("`fit`, 10% of values missing", hidden=0.1))
        rows.append(row("`fit`, states kept 80% of the time", stickiness=0.8, networks=10))
        for method in ("seeded_ga", "ga", "ep"):
            rows.append(row(f"`fit_evolved`, {method}", networks=3, fit=evolved, method=method))


def joint_parents(report: Report) -> None:
    note = (
        "One child is the sum of two parents modulo the number of states, or with probability "
        "`noise` a random state. There are 12 variables and 125 lags, so 1,500 candidate links per "
        "child, and 3,000 rows. A success is the whole network, with no link more or less."
    )
    with report.table("Parents that act only jointly", note) as rows:
        for count, noise in ((2, 0.1), (2, 0.7), (3, 0.1), (3, 0.5), (3, 0.7)):
            found = 0
            for seed in range(4):
                network = datasets.xor_network(
                    key(seed), 12, num_states=count, max_lag=125, noise=noise
                )
                states = dbn.simulate(key(1000 + seed), network, 3000).states
                model = dbn.fit(states, max_lag=125, progress=False)
                found += set(model.links()) == set(network.links())
            rows.append({"states": count, "noise": noise, "successes": f"{found} of 4"})


def false_links(report: Report) -> None:
    note = (
        "False links between variables, per variable, in 10 sets of 11 independent series with "
        "3,000 rows and lags to 60. The last column has `drift_guard=False, pairs=False`."
    )
    fits = {
        "tables": {},
        "continuous": {"continuous": True},
        "tables, scores alone": {"drift_guard": False, "pairs": False},
    }
    kinds = {"white noise": 0, "AR(1), 0.9": 0.9, "AR(1), 0.99": 0.99, "random walks": 1}
    with report.table("Independent series", note) as rows:
        for kind, memory in kinds.items():
            noise = np.random.default_rng(1).normal(size=(10, 3000, 11))
            sets = lfilter([1], [1, -memory], noise, axis=1)
            rows.append({"series": kind})
            for name, options in fits.items():
                models = (dbn.fit(x, max_lag=60, progress=False, **options) for x in sets)
                rows[-1][name] = np.mean([len(model.links(own=False)) for model in models]) / 11


def explanations(report: Report) -> None:
    def slow(switching: float) -> dbn.DiscreteNetwork:
        sticky = [[1 - switching, switching], [2 * switching, 1 - 2 * switching]]
        follows = [[[0.9, 0.1], [0.6, 0.4]], [[0.3, 0.7], [0.05, 0.95]]]
        return dbn.from_tables({0: ([(0, 1)], sticky), 1: ([(0, 4), (1, 1)], follows)})

    def random(seed: int) -> dbn.DiscreteNetwork:
        return datasets.planted_network(key(seed), 3, num_states=2, max_lag=3, concentration=1)

    one, three = {(1, 0): 1}, {(1, 0): 1, (0, 9): 0, (1, 25): 0}
    step = {(1, lag): int(lag < 12) for lag in range(0, 24, 2)}
    cases = {
        "random tables, 1 reading": (random, one),
        "random tables, 3 readings": (random, three),
        "a parent that switches at 0.005, 1 reading": (lambda _: slow(0.005), one),
        "the same, 3 readings": (lambda _: slow(0.005), three),
        "the same, 12 readings that show a switch": (lambda _: slow(0.005), step),
        "a parent that switches at 0.0005, 1 reading": (lambda _: slow(0.0005), one),
    }
    note = (
        "The largest error of any probability at lags 0 to 60, against exact enumeration of the "
        "steady state, in 10 runs with random tables and 3 with the others. "
        "The networks have 2 or 3 binary variables and lags to 4."
    )
    with report.table("Explanations against enumeration", note) as rows:
        for name, (network, states) in cases.items():
            errors, effective = [], []
            for seed in range(10 if network is random else 3):
                model = network(seed)
                why = dbn.explain(key(1000 + seed), model, states=states, depth=60)
                errors.append(np.abs(why.posterior - exact_posterior(model, states, 60)).max())
                effective.append(float(why.effective_samples))
            rows.append(
                {
                    "network and evidence": name,
                    "median run": np.median(errors),
                    "worst run": max(errors),
                    "effective samples": np.median(effective),
                }
            )
