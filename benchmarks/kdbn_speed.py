"""KDBN speed and size.

The models are those of the accuracy benchmark. Histories have 30% of their values hidden, each
with its own pattern, and every time includes the mean and the spread of all steps.
"""

import functools
import json
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from benchmarks import _tasks as tasks
from benchmarks._kalman import KalmanAR
from benchmarks.harness import Report, Timing, measure, measure_peer, speedup
from jaxts import kdbn

WINDOWS = 1024
PEER_WINDOWS = 16
SINGLE_CALLS = 256

# In a process of its own, so that the peak memory and the compilations are the fit's alone.
_FIT = """
import json, resource, sys, time
import jax, numpy as np
from jaxts import datasets, kdbn
from statsmodels.datasets import co2

name, rows = sys.argv[1], int(sys.argv[2])
if name == "Mauna Loa CO2":
    series = co2.load().data["co2"].to_numpy()[:rows]
else:
    series = np.array(datasets.mackey_glass(jax.random.key(0), rows))
    series[np.random.default_rng(0).random(rows) < 0.05] = np.nan

def timed(call):
    start = time.perf_counter()
    return jax.block_until_ready(call()), time.perf_counter() - start

model, cold = timed(lambda: kdbn.fit(series))
forecast = timed(lambda: kdbn.forecast(model, series, 12))[1]
warm = min(timed(lambda: kdbn.fit(series))[1] for _ in range(2))
per_mb = 1e6 if sys.platform == "darwin" else 1e6 / 1024
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / per_mb
print(json.dumps([bool(model.kernel.helps), cold, warm, forecast, peak]))
"""


def run(report: Report) -> None:
    task = tasks.mackey_glass_task()
    forecasts(report, task, kdbn.fit_published(task.sequences[0], 30, tasks.MACKEY_GLASS_WIDTH))
    fits(report)


def fits(report: Report) -> None:
    note = (
        "Each row is a new process. The first is the demo's fit. Mackey-Glass has 5% of its values "
        "hidden, and is the dearer case, since it needs the kernel network. The peak is an upper "
        "bound, since on Linux a process starts from its parent's."
    )
    columns = [
        "kernel used",
        "first fit (s)",
        "warm fit (s)",
        "first forecast (s)",
        "process peak (MB)",
    ]
    with report.table("The default fit", note) as rows:
        for name, size in [("Mauna Loa CO2", 1598), *[("Mackey-Glass", 10**n) for n in (5, 6)]]:
            command = [sys.executable, "-c", _FIT, name, str(size)]
            output = subprocess.run(command, capture_output=True, check=True, text=True).stdout
            measured = dict(zip(columns, json.loads(output), strict=True))
            rows.append({"series": name, "rows": f"{size:,}", **measured})


def forecasts(report: Report, task: tasks.Task, model: kdbn.PublishedModel) -> None:
    note = (
        f"Time per window. A batch is a jitted `vmap` over {WINDOWS} windows. The speed-ups are "
        "over an AR of the same order in statsmodels, on the same histories, called in three "
        "ways: `SARIMAX` with `get_forecast`; the bare `KalmanFilter`, which finds its stationary "
        "start; and that filter primed with a start that was worked out once."
    )
    with report.table("Forecasts against the Kalman filter", note) as rows:
        histories = task.windows(30, WINDOWS)[0]
        rival = KalmanAR(task.sequences[0], 30)
        rows += _compare("published, Mackey-Glass", model, rival, histories, 30)
        for name in ("machine temperature", "laser"):
            series = tasks.prepared(tasks.column(report, *tasks.REAL_SERIES[name]))
            train = series[: tasks.TRAINING_ROWS]
            default, rival = kdbn.fit(train), KalmanAR(train, 24)
            for length in (24, 512):
                histories = tasks.windows(series, len(train), length, 12, WINDOWS)[0]
                rows += _compare(f"default, {name}", default, rival, histories, 12)


def _compare(
    name: str, model: kdbn.Model, rival: KalmanAR, histories: tasks.Windows, horizon: int
) -> list[dict[str, Any]]:
    histories = tasks.hidden(histories, 0.3).astype(np.float32)

    def one_by_one(forecast: Callable[..., Any], count: int) -> Callable[[], Any]:
        return lambda: [jax.block_until_ready(forecast(h, horizon)) for h in histories[:count]]

    peers = {
        "SARIMAX": rival.by_sarimax,
        "filter": rival.by_filter,
        "primed filter": rival.by_primed_filter,
    }
    theirs = {
        peer: measure_peer(one_by_one(forecast, PEER_WINDOWS), 3).per(PEER_WINDOWS)
        for peer, forecast in peers.items()
    }
    jitted = jax.jit(kdbn.forecast, static_argnums=2)
    ours: dict[str, Timing] = {
        call: measure(one_by_one(functools.partial(forecast, model), SINGLE_CALLS)).per(
            SINGLE_CALLS
        )
        for call, forecast in (("plain", kdbn.forecast), ("jit", jitted))
    }
    ours["batch"] = measure(lambda: tasks.forecast_all(model, histories, horizon), 15).per(WINDOWS)
    return [
        {
            "model": name,
            "history": histories.shape[1],
            "call": call,
            **timing.columns(),
            "filter (ms)": 1e3 * theirs["filter"].seconds,
            **{f"over {peer}": speedup(timing, other) for peer, other in theirs.items()},
        }
        for call, timing in ours.items()
    ]
