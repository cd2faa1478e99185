"""Dynamic Bayesian networks: a plant of 200 tags.

A planted network of 200 variables, 3 states and 3 parents, with lags to 120, is learnt from 10,000
rows of floats and then asked to explain one state. The continuous network is fitted to the same
rows, which are not linear. Each runs in a process of its own, whose peak memory is given whole.
"""

import json
import subprocess
import sys

from benchmarks.harness import Report

_PROGRAM = """
import json, resource, sys, time
import jax, numpy as np
from benchmarks._dbn_peers import f1
from jaxts import datasets, dbn

def timed(call):
    start = time.perf_counter()
    return jax.block_until_ready(call()), time.perf_counter() - start

key = jax.random.key(0)
network = datasets.planted_network(key, 200, max_lag=120)
values = np.asarray(dbn.simulate(jax.random.key(1), network, 10_000).values)
model, fit = timed(lambda: dbn.fit(values, max_lag=120, continuous=sys.argv[1] == "continuous"))
_, explain = timed(lambda: dbn.explain(key, model, values={(0, 0): 2.0}))
per_mb = 1e6 if sys.platform == "darwin" else 1e6 / 1024
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / per_mb
print(json.dumps([f1(model.links(), network.links()), fit, explain, peak]))
"""


def run(report: Report) -> None:
    with report.table("First calls") as rows:
        for kind in ("tables", "continuous"):
            command = [sys.executable, "-c", _PROGRAM, kind]
            process = subprocess.run(command, capture_output=True, text=True, check=True)
            names = "F1", "`fit` (s)", "`explain` (s)", "peak memory (MB)"
            figures = dict(zip(names, json.loads(process.stdout), strict=True))
            rows.append({"network": kind, **figures, "progress shown": "200/200" in process.stderr})
