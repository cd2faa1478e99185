"""Series that are long enough for the textbook VAR."""

import functools
from typing import Any

import jax
import numpy as np
from jaxtyping import Float

from benchmarks.harness import Report, measure, measure_peer, require, speedup
from jaxts import var

BATCH, ROWS, MAX_ORDER = 1000, 200, 8
TRIALS, TRAINING_ROWS, TEST_ROWS = 20, 250, 250

Series = Float[np.ndarray, "rows variables"]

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


def simulated(count: int, rows: int, radius: float) -> Float[np.ndarray, "count rows 3"]:
    """Series from random VAR(2) processes of the given spectral radius."""
    rng = np.random.default_rng(0)
    companion = np.tile(np.eye(6, k=-3), (count, 1, 1))
    companion[:, :3] = rng.normal(size=(count, 3, 6))
    shrink = radius / np.abs(np.linalg.eigvals(companion)).max(axis=1)
    first, second = (companion[:, :3, 3 * i : 3 * i + 3] for i in range(2))
    first, second = first * shrink[:, None, None], second * shrink[:, None, None] ** 2
    series = rng.normal(size=(rows + 100, count, 3, 1))
    for t in range(2, len(series)):
        series[t] += first @ series[t - 1] + second @ series[t - 2]
    return np.ascontiguousarray(series[100:, :, :, 0].swapaxes(0, 1))


def batch_against_statsmodels(report: Report) -> None:
    note = (
        f"{BATCH} simulated series of {ROWS} rows and 3 variables. Each fit chooses an order up to "
        f"{MAX_ORDER} by AIC and refits at that order. statsmodels and the plain call are timed "
        "on a tenth of them, and times are per series. The target for the batch is 30x."
    )
    with report.table("Least squares with order selection against statsmodels", note) as table:
        peer = require("statsmodels.tsa.api").VAR
        series = simulated(BATCH, ROWS, 0.8)
        some = series[: BATCH // 10]
        fit = functools.partial(var.fit_least_squares, max_order=MAX_ORDER)
        batched = jax.jit(jax.vmap(fit))
        theirs = measure_peer(lambda: [peer(s).fit(MAX_ORDER, ic="aic").k_ar for s in some], 3)
        theirs = theirs.per(len(some))
        for name, ours in {
            "plain": measure(lambda: [fit(s).order for s in some], 3).per(len(some)),
            "jit of vmap": measure(lambda: batched(series).order).per(BATCH),
        }.items():
            same = np.mean(np.asarray(ours.result)[: len(some)] == theirs.result)
            table.append(
                {"call": name, **ours.columns(), "peer (ms)": 1e3 * theirs.seconds}
                | {"speed-up": speedup(ours, theirs), "same order": f"{same:.0%}"}
            )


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
