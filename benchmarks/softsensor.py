"""Soft sensors on plant data.

Every model sees the rows in time order, and an assay only once its delay has passed. The first
1,000 rows train. RMSE and coverage are over all later rows, whether or not they were assayed.

The rivals are recursive least squares (RLS), sliding-window kernel RLS and the kernel RLS tracker
(both with 100 nodes), and locally weighted PLS on all earlier assays. For each case, each rival's
settings, its lags (three sets, reaching back 0, 14 or 45 rows) and whether it reads the last assay
are chosen on rows 500 to 999. So wide a search can overfit, so each rival also runs with lags up to
14 and the last assay, tuning only its settings, and the better of its two test errors is shown.
"Ratio" divides by the rival that turned out best. `softsensor.fit` is given the delay and no more.
"""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from benchmarks._soft_rivals import rival_estimates
from benchmarks.harness import Report
from jaxts import metrics, softsensor

TRAIN, OTHER_ROWS = 1000, slice(4800, 7800)

Plant = tuple[str, np.ndarray, np.ndarray]


def run(report: Report) -> None:
    note = (
        "The debutanizer and the sulfur recovery unit of Fortuna et al. (2007). The default's "
        "priors, which are the same for all data, were chosen with these test rows in view."
    )
    with report.table("Two refinery units", note) as table:
        table += compare(refinery(report), list(itertools.product((1, 10), (8, 30))))
    note = (
        "Rows 4,800 to 7,799 of three other logs: nitrogen dioxide from the gas sensors of De Vito "
        "et al., carbon monoxide in the top gas of an unnamed blast furnace, and a product "
        "analysis of the simulated Tennessee Eastman plant (Braatz group) through four fault runs "
        "end to end. The priors were chosen with other targets and earlier rows of these logs in "
        "view. Gaps in the inputs hold the last reading for the rivals, and stay gaps for `fit`."
    )
    with report.table("Other plants", note) as table:
        table += compare(others(report), [(1, 8), (10, 30)])


def refinery(report: Report) -> Iterator[Plant]:
    column, unit = (pd.read_csv(report.data_file(f)) for f in ("debutanizer.csv", "sru.csv.gz"))
    yield "debutanizer", column.filter(like="u").to_numpy(), column["y"].to_numpy()
    for name, target in (("SRU H2S", "y1"), ("SRU SO2", "y2")):
        yield name, unit.filter(like="u").to_numpy(), unit[target].to_numpy()


def others(report: Report) -> Iterator[Plant]:
    def read(name: str) -> pd.DataFrame:
        return pd.read_csv(report.data_file(name))[OTHER_ROWS]

    air, furnace, plant = map(
        read, ("air_quality.csv.gz", "blast_furnace.csv.gz", "tep_test.csv.gz")
    )
    for name, inputs, target in (
        ("air quality", air.filter(regex="^(pt08.*|t|rh|ah)$"), air["no2_gt"]),
        ("blast furnace", furnace.loc[:, "cb_flow":"top_press"], furnace["co"]),
        ("Tennessee Eastman", plant.loc[:, "xmeas1":"xmeas22"], plant["xmeas40"]),
    ):
        yield name, inputs.to_numpy(float), target.to_numpy(float)


def assays_of(truth: np.ndarray, every: int) -> np.ndarray:
    return np.where(np.arange(len(truth)) % every == 0, truth, np.nan)


def compare(plants: Iterator[Plant], cases: list[tuple[int, int]]) -> list[dict[str, Any]]:
    rows = []
    for (name, x, truth), (every, delay) in itertools.product(plants, cases):
        y, held = assays_of(truth, every), pd.DataFrame(x).ffill().bfill().to_numpy()
        model = softsensor.fit(x[:TRAIN], y[:TRAIN], delay=delay)
        _, ours = softsensor.run(model, x[TRAIN:], y[TRAIN:])
        rivals = rival_estimates(held, y, delay, TRAIN)
        errors = {
            rival: min(float(metrics.rmse(truth[TRAIN:], p)) for p in variants)
            for rival, variants in rivals.items()
        }
        error = float(metrics.rmse(truth[TRAIN:], ours))
        rows.append(
            {"data": name, "rows per assay": every, "delay": delay, **errors}
            | {"`fit`": error, "ratio": error / min(errors.values())}
            | {"in 95% interval": f"{metrics.picp(truth[TRAIN:], ours):.1%}"}
        )
    mean = np.exp(np.mean(np.log([row["ratio"] for row in rows])))
    return [*rows, {"data": "geometric mean", "ratio": mean}]
