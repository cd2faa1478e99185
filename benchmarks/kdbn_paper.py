"""The KDBN paper's comparison.

Every method sees the same histories, of as many values as the order, and forecasts 30 steps.
The networks fill gaps from their nearest training windows. CWC has eta = 10 and mu = 0.95, and
NMPIW is relative to the range of the values that followed. Scores are means over the repeats,
each with its own data, fits and 24 histories. A sampler that collapses gives no forecast: it is
scored on the rest, which flatters it. Times are per window, in a batch. A node has up to 16
kernels on Mackey-Glass and 32 elsewhere.
"""

import functools
import time
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import jax
import numpy as np

import jaxts
from benchmarks import _tasks as tasks
from benchmarks._tasks import Task
from benchmarks.harness import Report, require
from jaxts import baselines, kdbn, metrics, plot

SHARES = (0.05, 0.1, 0.3, 0.5)
HORIZON = 30
HISTORIES = 24
FIGURE = Path(__file__).parents[1] / "docs" / "kdbn_paper.png"

Forecaster = Callable[[tasks.Windows], jaxts.Prediction]


def run(report: Report) -> None:
    warnings.simplefilter("ignore", jaxts.StatusWarning)
    note = "20 repeats, trained on 530 points, with order 30 and width 1.673."
    with report.table("Mackey-Glass", note) as rows:
        rows += compare(map(tasks.mackey_glass_task, range(20)), tasks.MACKEY_GLASS_WIDTH)

    task = tasks.gas_flow_task()
    width = chosen_width(task)
    note = (
        "The paper's data is private, so this flow is **simulated**. 50 repeats of 500 sequences "
        "of 80 values, with order 45. Ten-fold cross-validation on the first chose width "
        f"{width:.0f}."
        f"\n\n![Intervals on the simulated gas flow]({FIGURE.name})"
    )
    with report.table("Simulated gas flow", note) as rows:
        rows += compare(map(tasks.gas_flow_task, range(50)), width)
        draw_intervals(task, width)

    note = (
        "The cold blast flow of a real furnace, every ten minutes, with its own gaps left in. Five "
        "stretches of 5,000 rows, each trained on its first 3,000 with order 45. The width is "
        "cross-validated on the first stretch. The default model is added."
    )
    with report.table("A real blast furnace log", note) as rows:
        log = require("pandas").read_csv(
            report.data_file("blast_furnace.csv.gz"), index_col="timestamp", parse_dates=True
        )
        flow = jaxts.frames.to_grid(log["cb_flow"], "10min", combine="mean").to_numpy()
        stretches = [Task("", s[None, :3000], s[3000:], 45) for s in flow[:25_000].reshape(5, -1)]
        rows += compare(stretches, chosen_width(stretches[0]), with_default=True)


def basis(task: Task) -> int:
    return 16 if task.name == "Mackey-Glass" else 32


def chosen_width(task: Task) -> float:
    widths = np.nanstd(task.sequences) * np.geomspace(2, 32, 5)
    search = kdbn.cross_validate(
        **task.training,
        widths=widths,
        orders=[task.order],
        folds=10,
        horizon=HORIZON,
        max_basis=basis(task),
    )
    return float(search.best["width"])


def fit_all(task: Task, width: float, seed: int, with_default: bool) -> dict[str, Forecaster]:
    key, data = jax.random.key(seed), task.training
    network = kdbn.fit_published(**data, order=task.order, width=width, max_basis=basis(task))

    def sampled(forecast: Callable[..., Any], model: Any) -> Forecaster:
        return lambda histories: tasks.sample_all(forecast, model, histories, HORIZON)

    forecasters = {
        "KDBN, variational": functools.partial(tasks.forecast_all, network, horizon=HORIZON),
        "KDBN, likelihood weighting": sampled(baselines.likelihood_weighting, network),
        "Bayesian MLP": sampled(
            baselines.forecast, baselines.fit_mlp(key, **data, order=task.order)
        ),
        "bootstrap ESN": sampled(
            baselines.forecast, baselines.fit_esn(key, **data, order=task.order)
        ),
    }
    if with_default:
        default = kdbn.fit(**data, horizon=HORIZON)
        forecasters["`kdbn.fit`"] = functools.partial(tasks.forecast_all, default, horizon=HORIZON)
    return forecasters


def compare(repeats: Iterable[Task], width: float, with_default: bool = False) -> list[dict]:
    results: dict[tuple[float, str], list[dict[str, float]]] = {}
    for seed, task in enumerate(repeats):
        forecasters = fit_all(task, width, seed, with_default)
        histories, actual = task.windows(HORIZON, HISTORIES)
        for share in SHARES:
            gappy = tasks.hidden(histories, share, seed)
            for name, forecaster in forecasters.items():
                results.setdefault((share, name), []).append(assess(forecaster, gappy, actual))
    return [
        {
            "missing": f"{share:.0%}",
            "method": name,
            **{score: np.nanmean([run[score] for run in runs]) for score in runs[0]},
            # The first repeat compiles.
            "time (ms)": np.median([run["time (ms)"] for run in runs[1:]]),
            "no forecast": f"{np.mean([run['no forecast'] for run in runs]):.0%}",
        }
        for (share, name), runs in results.items()
    ]


def assess(forecaster: Forecaster, histories: tasks.Windows, actual: tasks.Windows) -> dict:
    start = time.perf_counter()
    prediction = jax.block_until_ready(forecaster(histories))
    seconds = time.perf_counter() - start
    mean, interval = np.asarray(prediction.mean), prediction.interval(0.95)
    failed, span = np.isnan(mean[:, 0]), np.nanmax(actual) - np.nanmin(actual)
    cost = {"time (ms)": 1e3 * seconds / len(histories), "no forecast": failed.mean()}
    actual = np.where(failed[:, None], np.nan, actual)
    if np.isnan(actual).all():
        return dict.fromkeys(["RMSE", "PICP", "NMPIW", "CWC", "interval score"], np.nan) | cost
    return {
        "RMSE": float(metrics.rmse(actual, mean)),
        "PICP": float(metrics.picp(actual, interval)),
        "NMPIW": float(metrics.nmpiw(actual, interval, data_range=span)),
        "CWC": float(metrics.cwc(actual, interval, data_range=span)),
        "interval score": float(metrics.interval_score(actual, interval)),
    } | cost


def draw_intervals(task: Task, width: float) -> None:
    model = kdbn.fit_published(
        **task.training, order=task.order, width=width, max_basis=basis(task)
    )
    history, actual = np.split(task.later[: task.order + HORIZON], [task.order])
    figure = require("matplotlib.figure").Figure(figsize=(11, 7), layout="constrained")
    for ax, share in zip(figure.subplots(2, 2, sharey=True).flat, SHARES, strict=True):
        gappy = tasks.hidden(history, share)
        prediction = kdbn.forecast(model, gappy, HORIZON)
        label = "simulated gas flow (km³/h)"
        plot.fan_chart(gappy, prediction, actual=actual, levels=[0.95], label=label, ax=ax)
        ax.set_title(f"{share:.0%} missing")
    FIGURE.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(FIGURE, dpi=80)
