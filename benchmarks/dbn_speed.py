"""Long lags and many variables.

The planted networks have 3 states and 3 parents, and 11 variables unless a table says otherwise. F1
is of the links between variables, with exact lags. pyAgrum runs in a new process each time, because
its search took several times longer in one that had done other work.
"""

import dataclasses
import functools
import json
import subprocess
import sys

import jax
import numpy as np

from benchmarks._agrum_process import in_new_process, jobs, unrolled
from benchmarks._dbn_peers import f1, pcmci_links, planted
from benchmarks.harness import Report, Timing, measure, require, speedup
from jaxts import datasets, dbn

_PROGRAM = """
import json, resource, sys, time
import jax, numpy as np
from benchmarks._dbn_peers import f1
from jaxts import datasets, dbn

key = jax.random.key(0)
network = datasets.planted_network(key, 200, max_lag=120)
values = np.asarray(dbn.simulate(jax.random.key(1), network, 10_000).values)
start = time.perf_counter()
model = dbn.fit(values, max_lag=120, continuous=sys.argv[1] == "continuous")
fit = time.perf_counter() - start
dbn.explain(key, model, values={(0, 0): 2.0})
per_mb = 1e6 if sys.platform == "darwin" else 1e6 / 1024
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / per_mb
print(json.dumps([f1(model.links(), network.links()), fit, peak]))
"""


def run(report: Report) -> None:
    against_agrum(report)
    against_pcmci(report)
    explaining(report)
    many_variables(report)


def against_agrum(report: Report) -> None:
    note = (
        "pyAgrum climbs greedily with BIC and at most 3 parents. It runs once on the small network "
        "with each of 1 and 2 threads, and on the large one with the better. The speed-up sets its "
        "search alone against the whole of a warm `fit`."
    )
    choices = [1, 2]
    with report.table("Learning, against pyAgrum", note) as rows:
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


def against_pcmci(report: Report) -> None:
    note = (
        "Tigramite's PCMCI runs once, on one BLAS thread, with partial correlation, which is its "
        "quickest test but suits only the linear process unit. With 120 lags its time is 11 times "
        "that for one child. The speed-up is of a warm `fit`, continuous for the process unit."
    )
    unit = datasets.process_unit(jax.random.key(0), 3000)
    true = [(unit.names.index(p), unit.names.index(c), lag) for p, c, lag in unit.links]
    (near, short), (far, long) = planted(60, 3000), planted(120, 10_000)
    cases = {
        "60 lags, 3,000 rows": (short, near.links(), 60, 11),
        "120 lags, 10,000 rows": (long, far.links(), 120, 1),
        "process unit, 60 lags, 3,000 rows": (np.asarray(unit.values), true, 60, 8),
    }
    with report.table("Learning, against PCMCI", note) as rows:
        require("tigramite.pcmci")
        for data, (series, links, lag, children) in cases.items():
            options = {"max_lag": lag, "num_states": 3, "continuous": series.dtype.kind == "f"}
            ours = measure(functools.partial(dbn.fit, series, progress=False, **options))
            with require("threadpoolctl").threadpool_limits(1):
                theirs = measure(functools.partial(pcmci_links, series, lag, children), 0)
            seconds = theirs.cold * series.shape[1] / children
            rows.append(
                {
                    "data": data,
                    "F1": f1(ours.result.links(), links),
                    "PCMCI (s)": seconds,
                    "its F1": f1(theirs.result, links) if children > 1 else None,
                    "speed-up": speedup(ours, dataclasses.replace(theirs, warm=(seconds,))),
                }
            )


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
    with report.table("Explaining, against pyAgrum", note) as rows:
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


def many_variables(report: Report) -> None:
    note = (
        "First calls, each in a process whose peak memory is given whole. A planted network with "
        "lags to 120 is learnt from 10,000 rows of floats, and then explains one reading. The "
        "continuous network is fitted to the same rows, which are not linear."
    )
    with report.table("200 variables", note) as rows:
        for kind in ("tables", "continuous"):
            command = [sys.executable, "-c", _PROGRAM, kind]
            process = subprocess.run(command, capture_output=True, text=True, check=True)
            names = "F1", "`fit` (s)", "peak memory (MB)"
            figures = dict(zip(names, json.loads(process.stdout), strict=True))
            rows.append({"network": kind, **figures, "progress shown": "200/200" in process.stderr})
