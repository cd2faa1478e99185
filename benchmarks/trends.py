"""Accuracy of trend analysis.

Penicillin batches have 400 hourly values, a recipe drawn from the usual spread between batches, and
white noise in g/L. Settings are the defaults, in float32, unless a table says otherwise. The
penalties of `diagnose` and `discover` and the form of the credible intervals were chosen with other
batches of these same faults in view. Some aeration batches have a faint convex stretch before the
air returns at 200 h; they count as BCBC too. [Other noise](#trends_noise) and
[speed](#trends_speed) are below.
"""

import functools
import itertools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
import pandas as pd

from benchmarks.harness import Report, require
from jaxts import datasets, trends

HOURS = np.arange(1.0, 401)
CANDIDATES = {"normal": "BC", "aeration": "BCBC", "feed_ramp": "BCDA"}
CONDITIONS = CANDIDATES | {"feed_cut_15": "BCBC", "feed_cut_30": "BCBC"}
BATCHES = 200


def run(report: Report) -> None:
    against_cvxpy(report)
    against_enumeration(report)
    diagnosis(report)
    discovery(report)
    intervals(report)
    running(report)
    titanium(report)
    growth(report)


@functools.cache
def curves(condition: str, input_noise: float = 0) -> np.ndarray:
    """In float64, so that second differences show the true inflections."""

    def simulate(key: jax.Array) -> jax.Array:
        return datasets.penicillin(key, condition, input_noise=input_noise).penicillin

    with jax.enable_x64(True):
        return np.asarray(jax.vmap(simulate)(jax.random.split(jax.random.key(7), BATCHES)))


def batches(condition: str, noise: float, count: int = 100) -> np.ndarray:
    rng = np.random.default_rng([list(CONDITIONS).index(condition), round(1000 * noise)])
    return curves(condition)[:count] + noise * rng.normal(size=(count, len(HOURS)))


def percent(hits: Any) -> str:
    return f"{100 * np.mean(hits):.3g}%"


def _oracle() -> Any:
    require("cvxpy")
    return require("tests.trends.oracle")


def against_cvxpy(report: Report) -> None:
    note = (
        "The largest relative difference from cvxpy with Clarabel, over the 13 primitives and BC, "
        "BCBC, BCDA and UL. The series rises and falls over 400 unsorted, uneven times with "
        "weights and scattered gaps. In the last row 20 of the knot intervals hold no data, and a "
        "roughness penalty that cvxpy lacks decides the curve there. Where an episode is flat, "
        "Clarabel's answer can depend on the BLAS kernel, which causes the one large float64 "
        "difference."
    )
    with report.table("Sum of squares against cvxpy", note) as table:
        oracle, rng = _oracle(), np.random.default_rng(0)
        t, weights = HOURS + rng.uniform(-0.5, 0.5, 400), rng.uniform(0.2, 5, 400)
        y = np.where(rng.random(400) < 0.05, np.nan, batches("feed_ramp", 0.02, 1)[0])
        order = rng.permutation(400)
        t, y = t[order], y[order]
        holed = np.where((t > 100) & (t < 300), np.nan, y)
        for name, (times, values, knots) in {
            "hours and g/L, 40 intervals": (t, y, 40),
            "epoch seconds, values x 1e6": (1.7e9 + 3600 * t, 1e6 * y, 40),
            "times x 1e-6, (values + 100) x 1e-6": (1e-6 * t, 1e-6 * (y + 100), 40),
            "default knots": (t, y, None),
            "middle half missing, default knots": (t, holed, None),
            "middle half missing, 40 equal intervals": (t, holed, 40),
        }.items():
            row: dict[str, Any] = {"data": name}
            for precision in ("float32", "float64"):
                with jax.enable_x64(precision == "float64"):
                    fits = [
                        trends.fit(times, values, sequence, knots=knots, weights=weights)
                        for sequence in (*trends.PRIMITIVES, *CANDIDATES.values(), "UL")
                    ]
                    worst = max(oracle.sse_error(fit, times, values, weights) for fit in fits)
                row[precision] = f"{worst:.1e}"
            table.append(row)


def against_enumeration(report: Report) -> None:
    note = (
        "cvxpy solves every choice among 12 knot intervals for the transitions of an aeration "
        "batch. The last column is the relative difference of the search from the best of them."
    )
    with report.table("The search against enumeration", note) as table:
        oracle, y = _oracle(), batches("aeration", 0.02, 1)[0]
        for sequence in ("BC", "CBC", "ULU", "BCBC"):
            fit = trends.fit(HOURS, y, sequence, knots=12)
            leaves = oracle.Oracle(HOURS, y, fit.knots).every_leaf(sequence)
            difference = f"{float(fit.sse) / min(leaves.values()) - 1:.0e}"
            counts = {"choices": len(leaves), "nodes": fit.nodes}
            table.append({"sequence": sequence, **counts, "difference": difference})


def _by_curve(y: np.ndarray) -> str:
    distances = {s: np.sum((y - curves(c).mean(axis=0)) ** 2) for c, s in CANDIDATES.items()}
    return min(distances, key=distances.__getitem__)


def diagnosis(report: Report) -> None:
    note = (
        "The share of batches given their true sequence among BC, BCBC and BCDA, at equal priors. "
        "The two feed cuts are BCBC with a second B of three hours. The nearest mean curve is a "
        "rival that needs labelled batches of the three conditions, where jaxts needs only letters."
    )
    with report.table("Diagnosis against noise", note) as table:
        rules: dict[str, Callable[[np.ndarray], str]] = {
            "diagnose": lambda y: trends.diagnose(HOURS, y, CANDIDATES).sequence,
            "diagnose_published": lambda y: (
                trends.diagnose_published(HOURS, y, CANDIDATES).sequence
            ),
            "nearest mean curve": _by_curve,
        }
        for rule, noise, count in (
            ("diagnose", 0.005, 100),
            ("diagnose", 0.02, BATCHES),
            ("diagnose", 0.05, 50),
            ("diagnose", 0.1, 50),
            ("diagnose", 0.2, 50),
            ("diagnose_published", 0.02, 100),
            ("nearest mean curve", 0.02, BATCHES),
            ("nearest mean curve", 0.2, BATCHES),
        ):
            shares = {
                f"{c} ({s})": percent([rules[rule](y) == s for y in batches(c, noise, count)])
                for c, s in CONDITIONS.items()
            }
            table.append({"rule": rule, "noise": noise, "batches": count, **shares})


def _letters(slopes: np.ndarray, curvatures: np.ndarray) -> np.ndarray:
    return np.array([["D", "A"], ["C", "B"]])[1 * (slopes >= 0), 1 * (curvatures >= 0)]


def discovery(report: Report) -> None:
    note = (
        "The share of batches whose true sequence is found among all of up to 8 episodes. The "
        "rival reads the signs off SciPy's smoothing spline, tuned by generalised cross-validation."
    )
    with report.table("Discovery with no list", note) as table:
        smoother = require("scipy.interpolate").make_smoothing_spline

        def by_signs(y: np.ndarray) -> str:
            spline = smoother(HOURS, y)
            letters = _letters(spline(HOURS[1:-1], 1), spline(HOURS[1:-1], 2))
            return "".join(letter for letter, _ in itertools.groupby(letters))

        for name, rule, noise, count in (
            ("discover", lambda y: trends.discover(HOURS, y).sequence, 0.005, 100),
            ("discover", lambda y: trends.discover(HOURS, y).sequence, 0.02, 50),
            ("smoothing spline", by_signs, 0.005, 20),
        ):
            shares = {
                f"{c} ({s})": percent([rule(y) == s for y in batches(c, noise, count)])
                for c, s in CANDIDATES.items()
            }
            table.append({"rule": name, "noise": noise, "batches": count, **shares})


def true_transitions(curve: np.ndarray, sequence: str) -> np.ndarray:
    letters = _letters(curve[2:] - curve[:-2], np.diff(curve, 2))
    changes = np.flatnonzero(letters[1:] != letters[:-1])
    if sequence == "BCBC":
        # Pass over the faint convex stretch that some batches have.
        changes = changes[[0, -2, -1]]
    assert "".join(letters[[0, *(changes + 1)]]) == sequence
    return HOURS[1:-1][changes] + 0.5


def intervals(report: Report) -> None:
    note = (
        "The coverage of 90% intervals in 100 batches, and their mean width in hours. The truth is "
        "where the differences of the noise-free batch change sign. A knot interval is 6.2 h."
    )
    with report.table("Credible intervals for transitions", note) as table:
        for condition, sequence in CANDIDATES.items():
            truth = np.array([true_transitions(c, sequence) for c in curves(condition)[:100]])
            rows: list[dict[str, Any]] = [
                {"condition": condition, "transition": f"{a} to {b}", "mean hour": hour}
                for (a, b), hour in zip(itertools.pairwise(sequence), truth.mean(0), strict=True)
            ]
            for noise in (0.005, 0.02, 0.05):
                found = [trends.posterior(HOURS, y, sequence) for y in batches(condition, noise)]
                start, end = np.swapaxes([posterior.interval(0.9) for posterior in found], 0, 1)
                covered = (start <= truth) & (truth <= end)
                for row, hits, widths in zip(rows, covered.T, (end - start).T, strict=True):
                    row[f"noise {noise}"] = f"{percent(hits)}, {widths.mean():.0f} h"
            table += rows


def running(report: Report) -> None:
    note = (
        "The share of 40 batches named as a fault by `running=True`, from their first hours at "
        "noise 0.02. The aeration fault first changes the shape at 200 h, and the feed ramp at "
        "about 180 h. Each hour is a separate look, so false calls add up over a batch."
    )
    with report.table("A batch still running", note) as table:
        for condition in CANDIDATES:
            row = {"condition": condition}
            for hours in (60, 120, 170, 190, 205, 215, 240):
                names = [
                    trends.diagnose(HOURS[:hours], y[:hours], CANDIDATES, running=True).name
                    for y in batches(condition, 0.02, 40)
                ]
                row[f"{hours} h"] = percent([name != "normal" for name in names])
            table.append(row)


def titanium(report: Report) -> None:
    note = (
        "49 values of de Boor and Rice (1968), whose highest is at 895 degrees. `discover` gets no "
        "list. The default knots are too few for so sharp a peak, which inflates the noise."
    )
    with report.table("The titanium peak", note) as table:
        data = pd.read_csv(report.data_file("titanium_heat.csv"))
        for knots in (None, 24):
            found = trends.discover(data["temperature"], data["y"], knots=knots)
            table.append(
                {
                    "intervals": f"{len(found.fit.knots) - 1}{'' if knots else ' (default)'}",
                    "sequence": found.sequence,
                    "transitions": ", ".join(f"{t:.0f}" for t in found.fit.transitions),
                    "SSE": found.fit.sse,
                    "noise": found.noise,
                    "alarm": found.alarm,
                }
            )


def growth(report: Report) -> None:
    note = (
        "Heights at 31 ages from 1 to 18, from the Berkeley study of Tuddenham and Snyder. "
        "`diagnose` chooses between C, growth that only slows, and CBC, with a spurt. Ages are "
        "medians over the children in whom it finds one. The check is the middle of the year after "
        "age 8 in which a child's raw height rose most."
    )
    with report.table("The pubertal growth spurt", note) as table:
        data = pd.read_csv(report.data_file("berkeley_growth.csv"))
        heights = data.pivot(index="age", columns=["sex", "child"], values="height_cm")
        for sex, name in (("F", "girls"), ("M", "boys")):
            own = heights[sex]
            found = [trends.diagnose(own.index, own[child], ["C", "CBC"]) for child in own]
            spurts = np.array([d.sequence == "CBC" for d in found])
            onset, peak = np.transpose([d.fit.transitions for d in found if d.sequence == "CBC"])
            # From age 8 the visits are half a year apart.
            raw = (own.loc[8:].diff(2).iloc[2:].idxmax() - 0.5).to_numpy()[spurts]
            table.append(
                {
                    "children": f"{len(found)} {name}",
                    "spurt found": spurts.sum(),
                    "alarms": sum(bool(d.alarm) for d in found),
                    "onset": np.median(onset),
                    "fastest growth": np.median(peak),
                    "raw fastest year": np.median(raw),
                    "within a year of it": percent(np.abs(peak - raw) <= 1),
                }
            )
