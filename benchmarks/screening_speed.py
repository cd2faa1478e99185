"""Screening: speed.

The data sets are credited on the [accuracy page](#screening). The occupancy data is by Candanedo
and Feldheim.
"""

import dataclasses
import functools
from typing import Any

import jax
import numpy as np

from benchmarks import _screening_fields, _screening_tep
from benchmarks.harness import Report, Timing, measure, measure_peer, require, speedup
from jaxts import screening

CHANNELS, EPOCHS, BATCH = 52, 30, 8


def run(report: Report) -> None:
    maps(report)
    process(report)


def plant(rows: int) -> np.ndarray:
    """Independent float64 rows with six drivers, built in place."""
    rng = np.random.default_rng(0)
    mix, values = rng.normal(size=(6, CHANNELS)), rng.normal(size=(rows, CHANNELS))
    for block in np.array_split(values, 100):
        block += rng.normal(size=(len(block), 6)) @ mix
    return values


def _map_data(report: Report) -> dict[str, np.ndarray]:
    read_csv = require("pandas").read_csv
    faults = read_csv(report.data_file("tep_train.csv.gz")).iloc[:, 3:].to_numpy()
    room = read_csv(report.data_file("occupancy.csv.gz")).query("split == 'train'")
    room = room.iloc[:, 2:7].to_numpy()
    return {
        "Halifax": _screening_fields.read(report)[0].reshape(-1, 52),
        "Tennessee Eastman": (faults - faults.mean(axis=0)) / faults.std(axis=0),
        "occupancy": (room - room.mean(axis=0)) / room.std(axis=0),
    }


def _time_minisom(values: np.ndarray, online: bool) -> Timing:
    timing = measure(lambda: _minisom(values, online), repeats=0)
    return dataclasses.replace(timing, warm=(timing.cold,))


def _minisom(values: np.ndarray, online: bool) -> np.ndarray:
    peer = require("minisom").MiniSom(8, 8, values.shape[1], random_seed=0)
    peer.pca_weights_init(values)
    if online:
        peer.train(values, EPOCHS * len(values), random_order=True)
    else:
        peer.train_batch_offline(values, EPOCHS)
    return peer.get_weights()


def _quality(weights: Any, values: np.ndarray) -> dict[str, float]:
    judge = require("minisom").MiniSom(8, 8, values.shape[1])
    judge.get_weights()[:] = weights
    return {
        "quantisation error": judge.quantization_error(values),
        "topographic error": judge.topographic_error(values),
    }


def maps(report: Report) -> None:
    note = (
        f"An 8 x 8 map, {EPOCHS} passes from the principal plane, with each library's defaults. "
        "MiniSom measures both errors. Speed-ups are over its faster rule. It compiles nothing "
        "and its loop over rows is in Python, so it is timed once. The speed-up is for warm "
        f"calls: a first call on a small table loses. A batch holds {BATCH} final widths, and is "
        "timed per map."
    )
    with report.table("The self-organising map against MiniSom", note) as rows:
        require("minisom")
        for name, values in _map_data(report).items():
            peers = {
                f"MiniSom, {rule}": _time_minisom(values, online)
                for rule, online in (("online", True), ("batch", False))
            }
            ours = {"`fit_map`": measure(lambda values=values: screening.fit_map(values).weights)}
            if name == "Halifax":
                ours |= _transformed_maps(values)
            fastest = min(peers.values(), key=lambda timing: timing.seconds)
            for method, timing in (ours | peers).items():
                row = {"data": f"{name}, {len(values):,} x {values.shape[1]}", "method": method}
                ratio = speedup(timing, fastest) if method in ours else None
                rows.append(
                    row | timing.columns() | {"speed-up": ratio} | _quality(timing.result, values)
                )


def _transformed_maps(values: np.ndarray) -> dict[str, Timing]:
    def fit(values: Any, width: Any) -> Any:
        return screening.fit_map(values, end_width=width).weights

    widths = np.linspace(0.25, 0.6, BATCH)
    jitted, batch = jax.jit(fit), jax.jit(jax.vmap(fit, (None, 0)))
    return {
        "`fit_map` under `jit`": measure(lambda: jitted(values, widths[0])),
        "`fit_map` in a batch": measure(lambda: np.asarray(batch(values, widths))[0]).per(BATCH),
    }


def process(report: Report) -> None:
    note = (
        f"{CHANNELS} channels. No peer gives verdicts or repairs, so `screen` stands beside "
        "scikit-learn's Mahalanobis distance, which is faster, but is only its first step and "
        "takes no gaps. `screen_pca` stands beside the same two statistics from scikit-learn's "
        "PCA."
    )
    with report.table("Process screening", note) as rows:
        normal, values = np.split(plant(101_000), [1000])
        fitting = measure(lambda: screening.fit(normal))
        rows.append({"call": "`fit`", "rows": len(normal), **fitting.columns()})
        model, pca = fitting.result, screening.fit_pca(normal, 6)
        distance, statistics = _screening_tep.mahalanobis(normal), _peer_pca(normal, 6)
        gappy = np.where(np.random.default_rng(0).random(values.shape) < 0.05, np.nan, values)
        screen = functools.partial(screening.screen, model)
        batch, screen_pca = jax.jit(jax.vmap(screen)), functools.partial(screening.screen_pca, pca)
        for name, call, peer, series in [
            ("`screen`", screen, distance, values[:1]),
            ("`screen`", screen, distance, values[:1000]),
            ("`screen`", screen, distance, values),
            ("`screen`, 5% of cells missing", screen, None, gappy[:20_000]),
            ("`screen` under `jit`", jax.jit(screen), distance, values[:1000]),
            (
                "`screen`, 20 series under `vmap`",
                batch,
                None,
                values[:20_000].reshape(20, 1000, -1),
            ),
            ("`screen_pca`", screen_pca, statistics, values[:1000]),
            ("`screen_pca`", screen_pca, statistics, values),
        ]:
            ours = measure(functools.partial(call, series), repeats=3)
            row = {"call": name, "rows": series.size // CHANNELS, **ours.columns()}
            if peer is not None:
                theirs = measure_peer(functools.partial(peer, series), repeats=2)
                row |= {"peer (ms)": 1e3 * theirs.seconds, "speed-up": speedup(ours, theirs)}
            rows.append(row)


def _peer_pca(normal: np.ndarray, components: int) -> Any:
    mean, scale = normal.mean(axis=0), normal.std(axis=0, ddof=1)
    fitted = require("sklearn.decomposition").PCA(components).fit((normal - mean) / scale)

    def statistics(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = (rows - mean) / scale
        scores = fitted.transform(rows)
        spe = np.sum((rows - fitted.inverse_transform(scores)) ** 2, axis=1)
        return np.sum(scores**2 / fitted.explained_variance_, axis=1), spe

    return statistics
