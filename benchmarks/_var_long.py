"""Series that are long enough for the textbook VAR."""

from typing import Any

import jax
import numpy as np

from benchmarks._var_rivals import Series, simulated
from benchmarks.harness import Report, require
from jaxts import var

MAX_ORDER = 8
TRIALS, TRAINING_ROWS, TEST_ROWS = 20, 250, 250


# Lütkepohl models his data in log differences, of which the first 75 run to 1978.
REAL = {
    "Lütkepohl E1": ("lutkepohl_e1.csv", lambda x: np.diff(np.log(x[:, 1:]), axis=0)),
    "Canada": ("canada_macro.csv", lambda x: x[:, 1:]),
    "Box-Jenkins gas furnace": ("gas_furnace.csv", lambda x: x),
}
E1_ROWS = 75


def real(report: Report, name: str) -> Series:
    file, prepare = REAL[name]
    return prepare(np.genfromtxt(report.data_file(file), delimiter=",", skip_header=1))


def agreement_with_statsmodels(report: Report) -> None:
    note = (
        "The largest differences in a VAR(2), and in the criteria up to order 8. Forecasts and "
        "95% limits, 8 steps ahead, are in standard deviations of the series."
    )
    with report.table("Least squares and order selection beside statsmodels", note) as table:
        for name, rows in (("Lütkepohl E1", E1_ROWS), ("Canada", None)):
            series = real(report, name)[:rows]
            peer = require("statsmodels.tsa.api").VAR(series)
            fitted, selected = peer.fit(2), peer.select_order(MAX_ORDER)
            limits = np.array(fitted.forecast_interval(series[-2:], 8))
            criteria = ("aic", "bic", "hqic")
            for wide in (True, False):
                with jax.enable_x64(wide):
                    model = var.fit_least_squares(series, 2)
                    ours = jax.device_get(var.select_order(series, MAX_ORDER))
                    prediction = var.forecast(model, series, 8)
                    forecasts = np.array([prediction.mean, *prediction.interval(0.95)])
                    coefficients = np.asarray(model.coefficients)
                gaps = [np.abs(getattr(ours, c) - selected.ics[c]).max() for c in criteria]
                table.append(
                    {
                        "data": name,
                        "precision": "float64" if wide else "float32",
                        "coefficients": np.abs(coefficients - fitted.coefs).max(),
                        "forecasts": np.abs((forecasts - limits) / series.std(axis=0)).max(),
                        "criteria": max(gaps),
                        "orders by AIC, BIC, HQ": str([int(ours.best(c)) for c in criteria]),
                        "statsmodels": str([int(getattr(selected, c)) for c in criteria]),
                    }
                )


def default_against_least_squares(report: Report) -> None:
    note = (
        "One-step RMSE of `var.fit` over that of least squares, averaged over the variables. Both "
        f"are fitted once. Simulations are {TRIALS} random VAR(2) processes of 3 variables, scored "
        f"on {TEST_ROWS} later rows, and least squares is told the true order. Real series are "
        "scored on their last 30%, and AIC chooses the order. The target is 1.02 or less."
    )
    with report.table("The default on long series", note) as table:
        for radius in (0.3, 0.8, 0.98):
            trials = simulated(TRIALS, TRAINING_ROWS + TEST_ROWS, radius)
            ratios, *covered = np.transpose([_compare(s, TRAINING_ROWS, 2) for s in trials])
            table.append(
                {"data": f"simulated, radius {radius}", "training rows": TRAINING_ROWS}
                | {"ratio": f"{ratios.mean():.3f}", "worst": f"{ratios.max():.3f}"}
                | _coverages(*covered)
            )
        for name in REAL:
            series = real(report, name)
            rows = int(0.7 * len(series))
            ratio, *covered = _compare(series, rows, None)
            table.append(
                {"data": name, "training rows": rows, "ratio": f"{ratio:.3f}"}
                | _coverages(*covered)
            )


def held_through_a_change(report: Report) -> None:
    note = (
        "`var.fit` and least squares are fitted before the change and held. Simulations are those "
        "above with radius 0.8, scored on all the rows after it. The ratio is of one-step RMSEs. "
        "The default's corrections were chosen with such changes and these levels in view."
    )
    with report.table("A model held fixed through a change", note) as table:
        trials = simulated(TRIALS, TRAINING_ROWS + TEST_ROWS, 0.8)
        after = (np.arange(TRAINING_ROWS + TEST_ROWS) >= TRAINING_ROWS)[:, None]
        changes = {
            "three times the noise": lambda s: np.where(after, 3 * s, s),
            "a shift of 5 standard deviations": lambda s: s + 5 * after * s.std(axis=0),
        }
        for name, change in changes.items():
            ratios, *covered = np.transpose([_compare(change(s), TRAINING_ROWS, 2) for s in trials])
            table.append({"data": name, "ratio": f"{ratios.mean():.3f}"} | _coverages(*covered))
        file = report.data_file(REAL["Lütkepohl E1"][0])
        levels = np.genfromtxt(file, delimiter=",", skip_header=1)[:, 1:]
        ratio, *covered = _compare(levels, int(0.7 * len(levels)), None)
        table.append(
            {"data": "Lütkepohl's growing levels, last 30%", "ratio": f"{ratio:.3f}"}
            | _coverages(*covered)
        )


def _coverages(ours: Any, theirs: Any) -> dict[str, str]:
    return {"95% coverage": f"{np.mean(ours):.1%}", "of least squares": f"{np.mean(theirs):.1%}"}


def _compare(series: Series, rows: int, order: int | None) -> tuple[float, ...]:
    # Missing rows in front change nothing, and let all these series share compilations.
    training = var.stack([series[:rows], series[:1].repeat(TRAINING_ROWS, axis=0)])[0]
    ours = var.one_step(var.fit(training), series)
    theirs = var.one_step(var.fit_least_squares(training, order, max_order=MAX_ORDER), series)
    mine, other = (((np.asarray(p.mean) - series)[rows:] ** 2).mean(axis=0) for p in (ours, theirs))
    limits = (np.asarray(p.interval(0.95)) for p in (ours, theirs))
    covered = (((lower <= series) & (series <= upper))[rows:].mean() for lower, upper in limits)
    return np.sqrt(mine / other).mean(), *covered
