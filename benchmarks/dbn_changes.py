"""Operating states and changes.

All series are simulated, and the default settings were developed on simulations of the same kinds.
The monitor's evidence was scaled with other runs of the binned process unit in view.
"""

import dataclasses
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks.harness import Report
from jaxts import datasets, dbn

key = jax.random.key
VARIABLES, LAG, ROWS = 5, 20, 3000
SEARCH: dict[str, Any] = {"max_lag": LAG, "num_states": 3, "progress": False}


def run(report: Report) -> None:
    classification(report)
    false_alarms(report)
    false_checks(report)
    detection(report)


def network(seed: int, stickiness: float = 0) -> dbn.DiscreteNetwork:
    return datasets.planted_network(key(seed), VARIABLES, max_lag=LAG, stickiness=stickiness)


def with_moved_link(model: dbn.DiscreteNetwork, steps: int = 7) -> dbn.DiscreteNetwork:
    """The same tables, but one parent of the first variable acts at another lag."""
    lags = np.array(model.lags)
    lags[0, 1] = (lags[0, 1] - 1 + steps) % LAG + 1
    return dataclasses.replace(model, lags=jax.device_put(lags))


def classification(report: Report) -> None:
    cases: dict[str, Callable[[int, int], dbn.DiscreteNetwork]] = {
        "unrelated networks": lambda seed, i: network(3 * seed + i),
        "the same, states kept 80% of the time": lambda seed, i: network(3 * seed + i, 0.8),
        "one link's lag differs": lambda seed, i: with_moved_link(network(seed), 7 * i),
    }
    note = (
        f"Three operating states of {VARIABLES} variables with lags to {LAG}. A library is learnt "
        f"from {ROWS:,} rows of each. It then follows, online, 12 spells of 250 rows. Each line "
        "gives the share of rows classified right in 10 such runs."
    )
    training, spells = [(i, ROWS) for i in range(3)], [(i % 3, 250) for i in range(12)]
    with report.table("Operating states", note) as rows:
        for name, make in cases.items():
            shares = []
            for seed in range(10):
                networks = [make(seed, i) for i in range(3)]
                train = datasets.regime_switches(key(100 + seed), networks, training)
                test = datasets.regime_switches(key(200 + seed), networks, spells)
                library = dbn.fit_library(train.states, train.regime, **SEARCH)
                found = dbn.classify(library, test.states).most_likely()
                shares.append(np.mean(found == test.regime))
            rows.append({"the states": name, "mean": np.mean(shares), "worst run": min(shares)})


def unchanged() -> dict[str, tuple[Callable[[int], Any], dict[str, Any], int]]:
    """For each kind of series: a simulator, the options of a fit, and a number of runs."""

    def planted(stickiness: float) -> Callable[[int], Any]:
        return lambda seed: (
            dbn.simulate(key(500 + seed), network(seed, stickiness), 10 * ROWS).states
        )

    def process(seed: int) -> Any:
        return datasets.process_unit(key(seed), 10 * ROWS).values

    unit = {"max_lag": 60, "progress": False}
    return {
        "planted networks": (planted(0), SEARCH, 20),
        "the same, states kept 80% of the time": (planted(0.8), SEARCH, 20),
        "process unit, binned": (process, unit | {"pairs": False}, 10),
        "process unit, continuous": (process, unit | {"continuous": True}, 10),
    }


def false_alarms(report: Report) -> None:
    note = (
        f"`find_changes` tests records of {ROWS:,} rows at its stated rate of 0.05. The binned "
        "process unit, with `pairs=False`, is not truly a network of tables, and one of its tags "
        "drifts."
    )
    with report.table("False alarms in unchanged records", note) as rows:
        for name, (simulate, options, runs) in unchanged().items():
            series = [np.asarray(simulate(seed)) for seed in range(runs)]
            records = [record for own in series for record in np.split(own, 10)]
            found = [bool(dbn.find_changes(key(i), r, **options)) for i, r in enumerate(records)]
            rows.append({"series": name, "records with a change": f"{sum(found)} of {len(found)}"})


def false_checks(report: Report) -> None:
    note = (
        f"Each of 2 monitors learns from {ROWS:,} rows and then checks separate windows of 500, at "
        "a stated rate of 0.01."
    )
    with report.table("False alarms in unchanged streams", note) as rows:
        for name, (simulate, options, _) in unchanged().items():
            alarms = []
            for seed in range(2):
                normal, later = np.split(np.asarray(simulate(seed)), [ROWS])
                monitor = dbn.fit_monitor(normal, every=500, false_alarm=0.01, **options)
                alarms += map(any, dbn.watch(monitor, later, progress=False)[1].alarm)
            rows.append({"series": name, "checks with an alarm": f"{sum(alarms)} of {len(alarms)}"})


def moved_link_row(
    call: str, runs: int, find: Callable[[int, Any], list[dbn.Change]]
) -> dict[str, Any]:
    """How often, and how closely, `find(seed, series)` names a link that moves."""
    errors = []
    for seed in range(runs):
        before = network(seed)
        after = with_moved_link(before)
        series = datasets.regime_switches(key(seed), [before, after], [(0, 1800), (1, 1200)]).states
        old, new, changes = set(before.links()), set(after.links()), find(seed, series)
        if [(set(c.gained), set(c.lost)) for c in changes] == [(new - old, old - new)]:
            errors.append(abs(changes[0].row - 1800))
    return {"call": call, "named": f"{len(errors)} of {runs}", "median rows off": np.median(errors)}


def detection(report: Report) -> None:
    def find(seed: int, series: Any) -> list[dbn.Change]:
        return dbn.find_changes(key(seed), series, **SEARCH)

    def watch(seed: int, series: Any) -> list[dbn.Change]:
        monitor = dbn.fit_monitor(
            dbn.simulate(key(900 + seed), network(seed), ROWS).states, **SEARCH
        )
        return dbn.watch(monitor, series, progress=False)[1].changes()

    note = (
        f"One link of a planted network moves to another lag at row 1,800 of {ROWS:,}. A run "
        "counts if it reports one change, with just that link lost and gained. Checks fall every "
        "125 rows, so the first after the change is 74 rows on."
    )
    with report.table("Finding a change", note) as rows:
        rows.append(moved_link_row("`find_changes`", 20, find))
        rows.append(moved_link_row("`watch`", 5, watch))
