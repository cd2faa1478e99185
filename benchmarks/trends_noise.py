"""Trend analysis under other noise.

The batches are those [above](#trends). The treatment of correlated noise was chosen with other
batches of these same faults in view.
"""

from typing import Any

import numpy as np

from benchmarks.harness import Report, require
from benchmarks.trends import CANDIDATES, HOURS, batches, curves, percent, true_transitions
from jaxts import trends

NOISE = 0.02
EVERY = list(CANDIDATES.values())


def run(report: Report) -> None:
    alarms(report)
    correlation(report)


def correlated(rng: np.random.Generator, shape: tuple[int, int], rho: float) -> np.ndarray:
    shocks = NOISE * rng.normal(size=shape)
    shocks[:, 1:] *= np.sqrt(1 - rho**2)
    return require("scipy.signal").lfilter([1], [1, -rho], shocks)


def alarms(report: Report) -> None:
    note = (
        "100 batches a row, with noise of about 0.02. The alarm should stay off when the true "
        "sequence is listed, and go on when it is not. Wandering supplies bend the real curve, so "
        "that it is no longer exactly BC."
    )
    with report.table("The alarm, and noise that breaks the assumptions", note) as table:
        rng, clean = np.random.default_rng(1), curves("normal")[:100]
        white = NOISE * rng.normal(size=clean.shape)

        def add(name: str, ys: np.ndarray, true: str = "BC", listed: Any = EVERY) -> None:
            found = [trends.diagnose(HOURS, y, listed) for y in ys]
            right = percent([d.sequence == true for d in found]) if true in listed else "not listed"
            alarms = percent([d.alarm for d in found])
            table.append({"batches": name, "named right": right, "alarms": alarms})

        add("normal, white noise", clean + white)
        add("normal, Student noise of 3 degrees", clean + 0.012 * rng.standard_t(3, clean.shape))
        add("normal, lag-one correlation 0.5", clean + correlated(rng, clean.shape, 0.5))
        drift = correlated(rng, clean.shape, 0.9)
        add("normal, lag-one correlation 0.9", clean + drift)
        add("normal, half white and half correlated 0.9", clean + (white + drift) / np.sqrt(2))
        add("normal, a quarter correlated 0.9", clean + np.sqrt(0.75) * white + drift / 2)
        mixed = curves("aeration")[:100] + (white + drift) / np.sqrt(2)
        add("aeration, half white and half correlated 0.9", mixed, "BCBC")
        add("normal, noise of 2% of the value, no weights", clean * (1 + white))
        add("normal, wandering supplies", curves("normal", 1)[:100] + white)
        for condition, sequence in CANDIDATES.items():
            sparse = np.where(HOURS % 12 == 4, batches(condition, NOISE), np.nan)
            add(f"{condition}, one value in 12 h", sparse, sequence)
        for condition, sequence in list(CANDIDATES.items())[1:]:
            others = [s for s in EVERY if s != sequence]
            add(condition, batches(condition, NOISE), sequence, others)


def correlation(report: Report) -> None:
    note = (
        "30 batches a row. `alarms` is with only BC listed, so it should be 0 for normal batches "
        "alone. `covered` is the share of true transitions within their 90% intervals."
    )
    with report.table("Correlated noise", note) as table:
        rng = np.random.default_rng(2)
        for step, rho in ((1, 0.9), (4, 0), (4, 0.5), (4, 0.9)):
            hours = np.where(HOURS % step == 0, HOURS, np.nan)
            for condition, sequence in CANDIDATES.items():
                clean = curves(condition)[:30]
                ys = clean + correlated(rng, (len(clean), len(HOURS) // step), rho).repeat(step, 1)
                truth = np.array([true_transitions(curve, sequence) for curve in clean])
                intervals = [trends.posterior(hours, y, sequence).interval(0.9) for y in ys]
                start, end = np.swapaxes(intervals, 0, 1)
                names = [trends.diagnose(hours, y, EVERY).sequence for y in ys]
                alarms = [trends.diagnose(hours, y, ["BC"]).alarm for y in ys]
                table.append(
                    {
                        "values": len(HOURS) // step,
                        "correlation": rho,
                        "condition": condition,
                        "named right": percent([name == sequence for name in names]),
                        "alarms": percent(alarms),
                        "covered": percent((start <= truth) & (truth <= end)),
                        "mean width (h)": round(np.mean(end - start)),
                    }
                )
