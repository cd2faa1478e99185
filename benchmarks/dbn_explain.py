"""Dynamic Bayesian networks: explanations.

`explain` runs with its default settings. Its effective sample size was chosen with these cases in
view: at 10,000, one run in 60 was off by more than 0.02.
"""

import jax
import numpy as np

from benchmarks._dbn_exact import exact_posterior
from benchmarks.harness import Report
from jaxts import datasets, dbn

key = jax.random.key


def run(report: Report) -> None:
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
    with report.table("Against enumeration", note) as rows:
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
