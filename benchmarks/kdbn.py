"""KDBN accuracy.

Scores are against the noisy values and pooled over all steps. Intervals are 95%.
"""

from typing import Any

import jax
import numpy as np

from benchmarks import _tasks as tasks
from benchmarks._kalman import KalmanAR
from benchmarks.harness import Report
from jaxts import datasets, kdbn, metrics

# Other columns and stretches of the same files, and other files, as (file, column, first row).
# The default's constants were chosen on these and on simulations, not on the eight above.
OTHER_SERIES = [
    *[
        ("blast_furnace.csv.gz", name, first)
        for first, names in {
            0: ["atm_humid", "skin_temp_avg"],
            6000: ["cb_press", "o2_flow", "co"],
            11000: ["cb_temp", "pci", "top_temp2"],
            16000: ["steam_flow", "hb_temp", "h2"],
            20000: ["top_press"],
        }.items()
        for name in names
    ],
    *[
        ("air_quality.csv.gz", name, first)
        for name, first in [
            ("co_gt", 4500),
            ("pt08_s1_co", 0),
            ("nox_gt", 3000),
            ("t", 0),
            ("rh", 4000),
            ("ah", 2000),
        ]
    ],
    ("steel_energy.csv.gz", "lagging_current_reactive_power_kvarh", 12000),
    ("steel_energy.csv.gz", "leading_current_power_factor", 20000),
    *[("skab.csv.gz", name, 0) for name in ("current", "temperature", "volume_flow_raterms")],
    *[("occupancy.csv.gz", name, 3000) for name in ("temperature", "co2", "light")],
    *[("eeg_eye_state.csv.gz", name, 1000) for name in ("AF3", "O1")],
    *[("ozone_8hr.csv.gz", name, 0) for name in ("T_AV", "WSR_AV", "SLP")],
    *[("debutanizer.csv", name, 0) for name in ("u1", "u3", "u5")],
    *[("sru.csv.gz", name, 5000) for name in ("u1", "u3", "y2")],
    ("fcc_sim.csv.gz", "x21", 0),
    ("tep_test.csv.gz", "xmeas7", 0),
    *[("metal_etch.csv.gz", name, 0) for name in ("endpt_a", "pressure")],
]
LENGTHS = (24, 512)


def run(report: Report) -> None:
    published_on_mackey_glass(report)
    default_on_real_series(report)
    default_on_other_series(report)


def published_on_mackey_glass(report: Report) -> None:
    note = (
        "Order 30 and width 1.673, trained on 530 points with noise variance 0.001. Steps 1 to 30 "
        "after each of 300 later histories of 30 values, over 20 seeds."
    )
    with report.table("The published model on Mackey-Glass", note) as rows:
        runs = [tasks.mackey_glass_task(seed) for seed in range(20)]
        models = [kdbn.fit_published(t.sequences[0], 30, tasks.MACKEY_GLASS_WIDTH) for t in runs]
        histories, actual = np.swapaxes([task.windows(30, 300) for task in runs], 0, 1)
        for share in (0.0, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5):
            cases = zip(models, tasks.hidden(histories, share), strict=True)
            each = [tasks.forecast_all(model, gappy, 30) for model, gappy in cases]
            pooled = jax.tree.map(lambda *leaves: np.stack(leaves), *each)
            row = {name: f"{value:.4f}" for name, value in tasks.scores(actual, pooled).items()}
            rows.append({"missing": f"{share:.0%}", **row})


def compare(series: tasks.Series, rival_lengths: tuple[int, int] = LENGTHS) -> dict[str, Any]:
    """The default's interval score over the AR's, and its coverage, for each history length."""
    train = series[: tasks.TRAINING_ROWS]
    model, rival = kdbn.fit(train, horizon=12), KalmanAR(train, 24)
    histories, actual = tasks.windows(series, len(train) + 24, max(LENGTHS), 12, 300)
    histories, row = tasks.hidden(histories, 0.3), {}
    for length, rival_length in zip(LENGTHS, rival_lengths, strict=True):
        ours = tasks.forecast_all(model, histories[:, -length:], 12)
        theirs = rival.forecast_all(histories[:, -rival_length:], 12)
        if length == LENGTHS[0]:
            row["AR score"] = metrics.interval_score(actual, theirs)
            row["AR coverage"] = metrics.picp(actual, theirs)
        ratio = metrics.interval_score(actual, ours) / metrics.interval_score(actual, theirs)
        row |= {f"ratio, {length}": ratio, f"coverage, {length}": metrics.picp(actual, ours)}
    return row | {"kernel used": bool(model.kernel.helps)}


def summary(rows: list[dict[str, Any]]) -> dict[str, Any]:
    ratios = [f"ratio, {length}" for length in LENGTHS]
    means = {name: np.exp(np.mean([np.log(row[name]) for row in rows])) for name in ratios}
    return {"series": "**geometric mean**", **means}


def default_on_real_series(report: Report) -> None:
    note = (
        "Each series is cut to 4,500 rows, has its own gaps interpolated, and is standardised and "
        "trained on the first 1,500. Twelve steps are forecast from 300 later origins, with each "
        "value of the history hidden with probability 0.3. The ratio is the interval score of "
        "`kdbn.fit` over that of an AR(24) with statsmodels' Kalman filter, both given 24 or 512 "
        "values of history. Lower is better."
    )
    with report.table("The default model on eight real series", note) as rows:
        for name, source in tasks.REAL_SERIES.items():
            rows.append({"series": name, **compare(tasks.prepared(tasks.column(report, *source)))})
        rows.append(summary(rows))
    with report.table("The default model on simulations", "The same protocol.") as rows:
        key, noise = jax.random.key(0), np.random.default_rng(0).normal(size=4500)
        chaos = np.asarray(datasets.mackey_glass(key, 4500))
        for name, series in {
            "Mackey-Glass": chaos,
            "Mackey-Glass, drifting after training": chaos
            + np.clip(np.arange(-1500, 3000), 0, None) / 3000,
            "gas flow": datasets.gas_flow(key, 4500),
            "AR(1), for which the rival is exact": datasets.level_dependent_noise(key, 4500, 1.0),
            "white noise": noise,
        }.items():
            rows.append({"series": name, **compare(tasks.prepared(series))})


def default_on_other_series(report: Report) -> None:
    note = (
        "The same protocol on the series that the default's constants were chosen on, so these "
        "figures are optimistic. The AR gets 72 values in place of 512, to save time."
    )
    with report.table("The default model on its development series", note) as rows:
        for file, name, first in OTHER_SERIES:
            series = tasks.prepared(tasks.column(report, file, name)[first:])
            rows.append({"series": f"{file.split('.')[0]}, `{name}`", **compare(series, (24, 72))})
        rows.append(summary(rows))
