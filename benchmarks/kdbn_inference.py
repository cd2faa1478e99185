"""Variational inference beside the samplers.

Mackey-Glass has the paper's settings. The laser is standardised and trained on 1,500 values,
with order 24, width 5 and up to 48 kernels a node.
"""

import functools
import warnings
from typing import Any

import jax
import numpy as np

import jaxts
from benchmarks import _tasks as tasks
from benchmarks.harness import Report, Timing, measure, speedup
from jaxts import baselines, datasets, kdbn, metrics

NUTS_WINDOWS = 24
METHODS = ("linearised", "exact")


def run(report: Report) -> None:
    warnings.simplefilter("ignore", jaxts.StatusWarning)
    task = tasks.mackey_glass_task()
    model = kdbn.fit_published(task.sequences[0], 30, tasks.MACKEY_GLASS_WIDTH)
    against_weighting(report)
    note = (
        f"The missing values of {NUTS_WINDOWS} histories. The error is the mean distance between "
        "the two posterior means, in NUTS's standard deviations, and the spread is the mean of "
        "|ratio of standard deviations - 1|. NUTS has 2,000 draws from four chains, so its own "
        "noise is about 0.02 in both. Histories where it failed are left out and counted. Blocks "
        "are five values long."
    )
    with report.table("The posterior against NUTS", note) as rows:
        rows += against_nuts("Mackey-Glass", model, task.windows(1, NUTS_WINDOWS)[0])
        laser = tasks.prepared(tasks.column(report, *tasks.REAL_SERIES["laser"]))
        model = kdbn.fit_published(laser[: tasks.TRAINING_ROWS], 24, 5.0, max_basis=48)
        rows += against_nuts("laser", model, tasks.windows(laser, 1524, 24, 1, NUTS_WINDOWS)[0])


def against_weighting(report: Report) -> None:
    note = (
        "Mackey-Glass, 30 steps after 256 histories, over 10 seeds. Likelihood weighting has 500 "
        "samples, and its time leaves out finding its quantiles. Both are scored on the histories "
        "where it did not collapse."
    )
    with report.table("Against likelihood weighting", note) as rows:
        runs = [tasks.mackey_glass_task(seed) for seed in range(10)]
        models = [kdbn.fit_published(t.sequences[0], 30, tasks.MACKEY_GLASS_WIDTH) for t in runs]
        histories, actual = np.swapaxes([task.windows(30, 256) for task in runs], 0, 1)
        weighting = functools.partial(tasks.sample_all, baselines.likelihood_weighting)

        def timed(forecast: Any, gappy: tasks.Windows, repeats: int) -> tuple[Timing, Any]:
            each = [forecast(model, h, 30) for model, h in zip(models, gappy, strict=True)]
            timing = measure(lambda: forecast(models[0], gappy[0], 30), repeats).per(256)
            return timing, jax.tree.map(lambda *leaves: np.stack(leaves), *each)

        for share in (0.1, 0.3, 0.5):
            gappy = tasks.hidden(histories, share)
            ours, variational = timed(tasks.forecast_all, gappy, 15)
            theirs, sampled = timed(weighting, gappy, 3)
            failed = np.isnan(sampled.effective_samples)
            scored = np.where(failed[..., None], np.nan, actual)
            rows.append(
                {
                    "missing": f"{share:.0%}",
                    "variational (ms)": 1e3 * ours.seconds,
                    "weighting (ms)": 1e3 * theirs.seconds,
                    "speed-up": speedup(ours, theirs),
                    "variational score": f"{metrics.interval_score(scored, variational):.4f}",
                    "weighting score": f"{metrics.interval_score(scored, sampled):.4f}",
                    "median effective samples": np.nanmedian(sampled.effective_samples),
                    "collapsed": f"{failed.mean():.0%}",
                }
            )


@functools.partial(jax.jit, static_argnames="method")
def impute_all(model: kdbn.Model, histories: tasks.Windows, method: Any) -> jaxts.Prediction:
    return jax.vmap(lambda history: kdbn.impute(model, history, stage_one=method))(histories)


def against_nuts(name: str, model: kdbn.PublishedModel, histories: tasks.Windows) -> list[dict]:
    patterns = {f"{s:.0%} scattered": tasks.hidden(histories, s) for s in (0.1, 0.3, 0.5)}
    blocks = datasets.hide_blocks(jax.random.key(0), histories.T, 0.3, 5)
    rows = []
    for pattern, gappy in (patterns | {"30% in blocks": np.asarray(blocks).T}).items():
        each = [
            jax.jit(baselines.nuts, static_argnums=3)(jax.random.key(i), model, history, 1)
            for i, history in enumerate(gappy)
        ]
        mean, std = np.array([(p.window_mean, p.window_std) for p in each]).swapaxes(0, 1)
        failed = np.isnan(mean[:, 0])
        cells = np.isnan(gappy) & ~failed[:, None]
        row = {"series": name, "gaps": pattern, "NUTS failed": int(failed.sum())}
        for method in METHODS:
            ours = jax.device_get(impute_all(model, gappy, method))
            row[f"{method}: error"] = np.mean(np.abs(ours.mean - mean)[cells] / std[cells])
            row[f"{method}: spread"] = np.mean(np.abs(ours.std[cells] / std[cells] - 1))
        rows.append(row)
    return rows
