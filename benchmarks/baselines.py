"""The neural baselines.

Both tasks are simulated, and scored on 30 steps after each of 100 later histories, against the
noisy values. Mackey-Glass trains on 530 points with order 30, and the gas flow on 500 sequences
of 80 with order 45.
"""

import functools
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np

import jaxts
from benchmarks._tasks import Task, gas_flow_task, mackey_glass_task, sample_all, scores
from benchmarks.harness import Report, measure, measure_peer, require, speedup
from jaxts import baselines

HORIZON = 30
HISTORIES = 100
KEY = jax.random.key(0)


def fit_on(task: Task, fit: Callable[..., Any], key: jax.Array = KEY) -> Any:
    return fit(key, **task.training, order=task.order)


def reservoirpy_ensemble(task: Task, model: baselines.EchoStateEnsemble) -> Callable[[], Any]:
    """Fit readouts for the model's own reservoirs, on as many examples as it used."""
    nodes = require("reservoirpy.nodes")
    # As in `fit_esn`: overlapping segments of up to twice the order, each run from rest.
    order, values = task.order, task.sequences.astype(float)
    values = (values - values.mean()) / values.std()
    starts = range(0, values.shape[1] - order, order)
    segments = [row[start : start + 2 * order, None] for row in values for start in starts]
    segments = segments[: 4096 // order]
    inputs = [segment[:-1] for segment in segments]
    y = np.concatenate([segment[order:] for segment in segments])
    reservoirs = jax.device_get(model.members.reservoir)
    ring = np.roll(np.eye(reservoirs.bias.shape[1]), 1, axis=0)

    def fit() -> list[Any]:
        rng, readouts = np.random.default_rng(0), []
        for weights, bias, radius, leak in zip(*jax.tree.leaves(reservoirs), strict=True):
            reservoir = nodes.Reservoir(W=radius * ring, Win=weights.T, bias=bias, lr=float(leak))
            runs = zip(reservoir.run(inputs), inputs, strict=True)
            x = np.concatenate([np.hstack(run)[order - 1 :] for run in runs])
            drawn = rng.integers(len(y), size=len(y))
            readouts.append(nodes.Ridge(ridge=5e-4 * len(y) * x.var()).fit(x[drawn], y[drawn]))
        return readouts

    return fit


def compare_fits(report: Report) -> None:
    note = (
        "Twenty reservoirs of 100 units. reservoirpy gets the same weights, and fits bootstrap "
        "readouts on the same kind and number of segments. The time for jaxts also covers the "
        "out-of-bag noise, the calibration and the windows for imputation, which the peer skips."
    )
    with report.table("Fitting the ESN ensemble", note) as rows:
        for task in (mackey_glass_task(), gas_flow_task()):
            fit = functools.partial(fit_on, task, baselines.fit_esn)
            ours = measure(fit)
            peer = measure_peer(reservoirpy_ensemble(task, ours.result), repeats=3)
            batch = functools.partial(jax.jit(jax.vmap(fit)), jax.random.split(KEY, 4))
            timings = {
                "plain call": ours,
                "jit": measure(functools.partial(jax.jit(fit), KEY)),
                "batch of 4, each": measure(batch, repeats=3).per(4),
            }
            rows.append({"task": task.name, "fit": "reservoirpy", **peer.columns()})
            for name, timing in timings.items():
                ratio = speedup(timing, peer)
                rows.append({"task": task.name, "fit": name, **timing.columns(), "speed-up": ratio})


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


def compare_forecasts(report: Report) -> None:
    note = "Fit times, and forecasts from complete histories. NUTS runs on the smaller task only."
    methods = {
        "ESN ensemble": (baselines.fit_esn, 3),
        "MLP by SVI": (baselines.fit_mlp, 3),
        "MLP by NUTS": (functools.partial(baselines.fit_mlp, method="nuts"), 1),
    }
    with report.table("Accuracy and cost", note) as rows:
        for task in (mackey_glass_task(), gas_flow_task()):
            histories, actual = task.windows(HORIZON, HISTORIES)
            linear = scores(actual, linear_forecasts(task))
            rows.append({"task": task.name, "model": "linear AR", **linear})
            for name, (fit, repeats) in methods.items():
                if "NUTS" in name and len(task.sequences) > 1:
                    continue
                with warnings.catch_warnings(action="ignore", category=jaxts.StatusWarning):
                    fitting = measure(functools.partial(fit_on, task, fit), repeats)
                forecasts = measure(
                    functools.partial(
                        sample_all, baselines.forecast, fitting.result, histories, HORIZON
                    ),
                    3,
                )
                rows.append(
                    {
                        "task": task.name,
                        "model": name,
                        **scores(actual, forecasts.result),
                        "status": jaxts.Status(int(fitting.result.status)).name,
                        **fitting.columns(),
                        "forecast (ms a window)": 1e3 * forecasts.per(HISTORIES).seconds,
                    }
                )


def run(report: Report) -> None:
    compare_fits(report)
    compare_forecasts(report)
