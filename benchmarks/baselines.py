"""The neural baselines.

Both tasks are simulated, and scored on 30 steps after each of 100 later histories, against the
noisy values. Mackey-Glass trains on 530 points with order 30, and the gas flow on 500 sequences
of 80 with order 45.
"""

import functools
import warnings

import jax
import numpy as np

import jaxts
from benchmarks._tasks import Task, gas_flow_task, mackey_glass_task, sample_all, scores
from benchmarks.harness import Report
from jaxts import baselines

HORIZON = 30
HISTORIES = 100
KEY = jax.random.key(0)


def linear_forecasts(task: Task) -> jaxts.Prediction:
    """A least-squares AR of the task's order, rolled forward."""
    rows = np.lib.stride_tricks.sliding_window_view(task.sequences, task.order + 1, axis=1)
    rows = rows.reshape(-1, task.order + 1)
    model = jax.device_get(jaxts.regression.fit_linear(rows[:, :-1], rows[:, -1]))
    paths, impulse = task.windows(HORIZON, HISTORIES)[0], np.eye(task.order)[-1]
    for _ in range(HORIZON):
        step = paths[:, -task.order :] @ model.coefficients + float(model.intercept)
        paths = np.column_stack([paths, step])
        impulse = np.append(impulse, impulse[-task.order :] @ model.coefficients)
    std = np.sqrt(model.noise_variance * np.cumsum(impulse[task.order - 1 : -1] ** 2))
    mean = paths[:, task.order :]
    return jaxts.NormalPrediction(mean, np.broadcast_to(std, mean.shape), np.int32(0))


def run(report: Report) -> None:
    note = "Forecasts from complete histories. NUTS runs on the smaller task only."
    methods = {
        "ESN ensemble": baselines.fit_esn,
        "MLP by SVI": baselines.fit_mlp,
        "MLP by NUTS": functools.partial(baselines.fit_mlp, method="nuts"),
    }
    with report.table("Accuracy", note) as rows:
        for task in (mackey_glass_task(), gas_flow_task()):
            histories, actual = task.windows(HORIZON, HISTORIES)
            linear = scores(actual, linear_forecasts(task))
            rows.append({"task": task.name, "model": "linear AR", **linear})
            for name, fit in methods.items():
                if "NUTS" in name and len(task.sequences) > 1:
                    continue
                with warnings.catch_warnings(action="ignore", category=jaxts.StatusWarning):
                    model = fit(KEY, **task.training, order=task.order)
                prediction = sample_all(baselines.forecast, model, histories, HORIZON)
                row = {"task": task.name, "model": name, **scores(actual, prediction)}
                rows.append(row | {"status": jaxts.Status(int(model.status)).name})
