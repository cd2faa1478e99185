"""`dbn` on two public simulations of chemical plants, against networks without cross-links."""

import warnings
from typing import Any

import numpy as np
import pandas as pd

import jaxts
from benchmarks.harness import Report
from jaxts import dbn

KINDS = {"tables": False, "continuous": True}


def rivals(names: Any) -> dict[str, dict[str, Any]]:
    others = [(parent, child) for parent in names for child in names if parent != child]
    return {
        "no links": {"forbidden": [(None, None)], "pairs": False},
        "own past only": {"forbidden": others, "pairs": False},
        "`fit`": {},
    }


def normal_runs(report: Report) -> dict[str, list[pd.DataFrame]]:
    """Each plant's rows to train on, and to score."""
    long, short = (pd.read_csv(report.data_file(f"tep_{p}.csv.gz")) for p in ("test", "train"))
    cracker = pd.read_csv(report.data_file("fcc_sim.csv.gz"), nrows=10_080).iloc[:, 2:]
    return {
        "Tennessee Eastman": [part[part["fault"] == 0].iloc[:, 3:] for part in (long, short)],
        "Catalytic cracker": [cracker[:7000], cracker[7000:]],
    }


def held_out(report: Report) -> None:
    note = (
        "Mean log likelihood per value on later rows, in nats above a network with no links, with "
        "lags to 10. Tennessee Eastman (Braatz group, University of Illinois): the normal test run "
        "trains and the normal training run scores. Catalytic cracker (ML-PSE): the first 7,000 "
        "normal rows train and the other 3,080 score."
    )
    with report.table("Plant data: prediction", note) as rows:
        for plant, (train, test) in normal_runs(report).items():
            for kind, continuous in KINDS.items():
                means = {}
                for name, options in rivals(train.columns).items():
                    model = dbn.fit(train, continuous=continuous, progress=False, **options)
                    means[name] = np.mean(np.asarray(dbn.log_likelihood(model, test).terms)[10:])
                floor = means.pop("no links")
                gains = {name: mean - floor for name, mean in means.items()}
                links = len(model.links(own=False))
                rows.append({"plant": plant, "network": kind, **gains, "cross-links": links})


def forecasts(report: Report) -> None:
    note = (
        "A continuous network on the same Tennessee Eastman rows, from 20 origins: the root mean "
        "square error in training deviations, and the coverage of 95% intervals. These data were "
        "in view when the damping of unstable loops was designed."
    )
    longest = 300
    with report.table("Plant data: forecasts", note) as rows:
        train, test = normal_runs(report)["Tennessee Eastman"]
        model = dbn.fit(train, continuous=True, progress=False)
        values, scale = test.to_numpy(), train.std().to_numpy()
        origins = np.linspace(20, len(test) - longest, 20).astype(int)
        with warnings.catch_warnings(action="ignore", category=jaxts.StatusWarning):
            ahead = [dbn.forecast(model, test[:origin], longest) for origin in origins]
        for steps in (1, 10, longest):
            truth = values[origins + steps - 1]
            mean, std = np.stack([(p.mean, p.std) for p in ahead], axis=1)[:, :, steps - 1]
            guesses = {
                "`forecast`": mean,
                "last value": values[origins - 1],
                "mean": train.mean().to_numpy(),
            }
            errors = {n: np.sqrt(np.mean(((g - truth) / scale) ** 2)) for n, g in guesses.items()}
            coverage = np.mean(np.abs(mean - truth) < 1.96 * std)
            rows.append({"steps": steps, **errors, "coverage": coverage})


def faults(report: Report) -> None:
    note = (
        "Tennessee Eastman: normal operation and eight faults, each with about 480 training rows "
        "of 52 variables, and lags to 3. The share of the test runs' rows, from the onset of the "
        "fault, that `classify` gets right online. Guessing gets 0.11."
    )
    with report.table("Plant data: operating states", note) as rows:
        train, test = (pd.read_csv(report.data_file(f"tep_{p}.csv.gz")) for p in ("train", "test"))
        tags, labels = train.columns[3:], train["fault"].astype(str)
        for kind, continuous in KINDS.items():
            rows.append({"network": kind})
            for name, options in rivals(tags).items():
                options = options | {"max_lag": 3, "continuous": continuous, "sequence_id": labels}
                with warnings.catch_warnings(action="ignore", category=jaxts.StatusWarning):
                    library = dbn.fit_library(train[tags], labels, progress=False, **options)
                    right = [
                        dbn.classify(library, run[tags]).most_likely()[160:] == str(fault)
                        for fault, run in test.groupby("fault")
                    ]
                rows[-1][name] = np.mean(right)
