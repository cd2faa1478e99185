"""The claims of the thesis on online kernel learning.

Only its abstract was available, so the methods and these experiments are reconstructions, and the
methods' default settings were chosen with these simulations in view. Every model chooses its width
and ridge on the training rows, goes on learning, and is scored on the later rows against the
noise-free truth. "Ratio" is the geometric mean over 20 seeds of the method's RMSE over the rival's.
A claim holds if the method wins on at least 15 seeds (a sign test at 5%).
"""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.signal import lfilter

from benchmarks._soft_rivals import just_in_time
from benchmarks.harness import Report
from jaxts import datasets, softsensor

SEEDS, WINS, BUDGET = 20, 15, 100
# A row of a batch is two hours.
ROWS, BATCHES, TRAINING_BATCHES = 200, 5, 3


class Task(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    truth: np.ndarray
    train: int
    delay: int = 1
    batch: Any = None
    mode: Any = None


def run(report: Report) -> None:
    hammerstein(report)
    note = (
        f"Penicillin: {TRAINING_BATCHES} training and {BATCHES - TRAINING_BATCHES} test batches of "
        f"400 hours in {ROWS} rows, with assays 4 hours late and 2% noise, every 12 hours for "
        "biomass and every 24 for product; its modes are the phases before and after feed starts. "
        "Modes: `datasets.multimode`, 600 training and 400 test rows. Cluttered modes: the same "
        "with five irrelevant inputs and one assay in 20 far off, which is the case that ALKL is "
        "made for. The global model is `fit_recursive`. The local, or just-in-time, model has its "
        f"kernel and is refitted on the 32 nearest assays. All keep {BUDGET} assays."
    )
    with report.table("Soft sensors", note) as table:
        for task, method, rivals in [
            ("biomass", "ALW-KR", ("global", "local")),
            ("modes", "ALW-KR", ("global", "local")),
            ("product", "time-weighted", ("plain kernel, with graph", "global", "no graph")),
            ("biomass", "MK-LSSVR", ("global",)),
            ("modes", "MK-LSSVR", ("global",)),
            ("biomass", "ALKL", ("global", "local")),
            ("cluttered modes", "ALKL", ("global", "local")),
        ]:
            table += [
                {"data": task, "method": method, "rival": rival}
                | verdict(errors(task, method), errors(task, rival))
                for rival in rivals
            ]
    default(report)


def default(report: Report) -> None:
    note = (
        "`fit` against the global model. Its sharp kernel was added for the modes, with the width "
        "chosen on other seeds."
    )
    with report.table("The default on the same data", note) as table:
        for task in TASKS:
            table.append({"data": task} | verdict(errors(task, "default"), errors(task, "global")))


def verdict(ours: np.ndarray, theirs: np.ndarray) -> dict[str, Any]:
    wins = int(np.sum(ours < theirs))
    row = {"RMSE": ours.mean(), "rival's RMSE": theirs.mean()}
    ratio = np.exp(np.mean(np.log(ours / theirs)))
    return row | {"ratio": ratio, "wins": wins, "holds": wins >= WINS}


def hammerstein(report: Report) -> None:
    note = (
        "`datasets.hammerstein`, 400 training and 600 test rows. The RMSE is of one-step estimates "
        "of the noisy output, and cannot be below 0.0318. The rival is `fit_recursive` with "
        "`tune=True` on the same ten lags; both keep 200 nodes. In the changed plant, f changes "
        "sign at row 600, and rows from 700 on are scored. The errors in a, b and f (RMSE over the "
        "last inputs, as a share of its standard deviation) are the worst seed's at the end."
    )
    with report.table("Hammerstein identification", note) as table:
        for changed in (False, True):
            logs = [_hammerstein_log(seed, changed) for seed in range(SEEDS)]
            scored = slice(300 if changed else 0, None)
            theirs = np.array([_rmse(_narx(log)[scored], log.y[400:][scored]) for log in logs])
            for threshold in (0.0, 2.0):
                ours, *misses = np.transpose([_identified(log, threshold, scored) for log in logs])
                row = {"plant": "changed" if changed else "steady", "threshold": threshold}
                worst = dict(zip(("a", "b", "f", "restarts"), np.max(misses, axis=1), strict=True))
                table.append(row | verdict(ours, theirs) | worst)


def _hammerstein_log(seed: int, changed: bool) -> datasets.HammersteinLog:
    log = jax.device_get(datasets.hammerstein(jax.random.key(seed), 1000))
    if not changed:
        return log
    change = np.where(np.arange(1000) >= 600, -2 * log.mapped, 0)
    y = log.y + lfilter(log.b, np.append(1, -log.a), change)
    return log._replace(y=y, mapped=log.mapped + change)


def _identified(log: Any, threshold: float, scored: slice) -> tuple[float, ...]:
    model = softsensor.fit_hammerstein(
        log.x[:400], log.y[:400], output_lags=6, input_lags=3, threshold=threshold
    )
    model, p = softsensor.run(model, log.x[400:], log.y[400:])
    a, b = jax.device_get(softsensor.linear_part(model))
    f = _rmse(softsensor.static_map(model, log.x[700:]), log.mapped[700:]) / log.mapped.std()
    error = _rmse(np.asarray(p.mean)[scored], log.y[400:][scored])
    return error, abs(a - log.a).max(), abs(b - log.b).max(), f, int(model.learner.restarts)


def _narx(log: Any) -> np.ndarray:
    lagged = [np.roll(log.y, lag) for lag in range(1, 7)] + [np.roll(log.x, j) for j in range(4)]
    x = np.column_stack(lagged)
    model = softsensor.fit_recursive(x[6:400], log.y[6:400], budget=200, tune=True)
    return np.asarray(softsensor.run(model, x[400:], log.y[400:])[1].mean)


@functools.cache
def _batches(seed: int) -> datasets.PenicillinBatch:
    keys = jax.random.split(jax.random.key(seed), BATCHES)
    return jax.tree.map(lambda a: np.asarray(a)[:, 1::2], jax.vmap(datasets.penicillin)(keys))


def _fermenter(seed: int, target: str, every: int) -> Task:
    batches, rng = _batches(seed), np.random.default_rng(seed)
    truth, (batch, row) = (
        np.ravel(getattr(batches, target)),
        divmod(np.arange(BATCHES * ROWS), ROWS),
    )
    assayed = row % every == rng.integers(every, size=BATCHES)[batch]
    y = np.where(assayed, truth + 0.02 * truth.std() * rng.normal(size=len(truth)), np.nan)
    x, fed = np.concatenate(np.asarray(batches.online)), np.ravel(batches.feed) > 0
    return Task(x, y, truth, TRAINING_BATCHES * ROWS, 2, batch, fed.astype(int))


def _modes(seed: int, cluttered: bool) -> Task:
    x, y, truth, mode = jax.device_get(datasets.multimode(jax.random.key(seed), 1000))
    if cluttered:
        rng = np.random.default_rng(seed)
        x = np.column_stack([x, rng.normal(size=(len(x), 5))])
        y = y + 3 * rng.normal(size=len(y)) * (rng.random(len(y)) < 0.05)
    return Task(x, y, truth, 600, mode=mode)


TASKS: dict[str, Callable[[int], Task]] = {
    "biomass": lambda seed: _fermenter(seed, "biomass", 6),
    "product": lambda seed: _fermenter(seed, "penicillin", 12),
    "modes": lambda seed: _modes(seed, cluttered=False),
    "cluttered modes": lambda seed: _modes(seed, cluttered=True),
}
FITS: dict[str, Callable[..., softsensor.Sensor]] = {
    "default": softsensor.fit,
    "global": softsensor.fit_recursive,
    "ALW-KR": softsensor.fit_locally_weighted,
    "time-weighted": softsensor.fit_time_weighted,
    "plain kernel, with graph": functools.partial(softsensor.fit_time_weighted, time_width=1e9),
    "no graph": functools.partial(softsensor.fit_time_weighted, smoothing=0),
    "MK-LSSVR": softsensor.fit_multimode,
    "ALKL": softsensor.fit_adaptive_local,
}


@functools.cache
def errors(task: str, method: str) -> np.ndarray:
    tasks = map(TASKS[task], range(SEEDS))
    return np.array([_rmse(estimates(t, method), t.truth[t.train :]) for t in tasks])


def estimates(task: Task, method: str) -> Any:
    x, y, _, train, delay, batch, mode = task
    early, late = (None, None) if batch is None else (batch[:train], batch[train:])
    options = {"delay": delay, "sequence_id": early}
    options |= {} if method == "default" else {"budget": BUDGET}
    options |= {"mode": mode[:train], "num_modes": 3} if method == "MK-LSSVR" else {}
    model: Any = FITS["global" if method == "local" else method](x[:train], y[:train], **options)
    if method != "local":
        return softsensor.run(model, x[train:], y[train:], sequence_id=late)[1].mean
    width = np.asarray(model.learner.kernel.width) * x[:train].std(axis=0)
    return just_in_time(x / width, y, delay, train, float(model.learner.ridge), BUDGET)


def _rmse(estimates: Any, truth: np.ndarray) -> float:
    return float(np.sqrt(np.mean((np.asarray(estimates) - truth) ** 2)))
