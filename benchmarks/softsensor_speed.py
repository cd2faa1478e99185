"""Speed of the soft sensors and the penicillin simulator.

jaxts computes in float32 and the peers in float64. Streams have five inputs and an assay on every
row, which is learned before the next.
"""

import functools
import math
from typing import Any

import jax
import numpy as np
from scipy.integrate import odeint, solve_ivp

from benchmarks._soft_numpy import RIDGE, WIDTH, bordered_inverse, kernel, numpy_stream, stream
from benchmarks.harness import Report, Timing, measure, measure_peer, require, speedup
from jaxts import datasets, softsensor

TRAIN, BATCH = 1000, 4


def run(report: Report) -> None:
    recursive_updates(report)
    a_million_updates(report)
    simulator(report)


@functools.cache
def fitted(budget: int) -> softsensor.Sensor:
    return softsensor.fit_recursive(*stream(TRAIN), width=WIDTH, ridge=RIDGE, budget=budget)


def recursive_updates(report: Report) -> None:
    note = (
        "`fit_recursive`: an estimate with its variance, and an update, per row. A batch is a "
        f"jitted `vmap` over {BATCH} streams, and `update` is a Python call a row. The NumPy peer "
        "updates one triangle of the bordered inverse in place with BLAS, and neither screens its "
        "data nor calibrates. scikit-learn refits `KernelRidge` and gives no variance. The last "
        "column is the largest difference from the NumPy peer's estimates. The fit has already "
        "compiled the plain `run`."
    )
    with report.table("A streamed update", note) as table:
        ridge = require("sklearn.kernel_ridge").KernelRidge(alpha=RIDGE, kernel="rbf")
        for budget, rows in ((100, 4096), (400, 1024)):
            table += _update_rows(ridge.set_params(gamma=0.5 / WIDTH**2), budget, rows)


def _update_rows(refitted: Any, budget: int, rows: int) -> list[dict[str, Any]]:
    model, (x, y), few = fitted(budget), stream(rows, 1), 256
    batch = [np.stack(a) for a in zip(*(stream(rows, 1 + i) for i in range(BATCH)), strict=True)]

    def plain(x: Any, y: Any) -> Any:
        return softsensor.run(model, x, y)[1].mean

    def one_by_one() -> Any:
        sensor, means = model, []
        for row, assay in zip(x[:few], y[:few], strict=True):
            sensor, p = softsensor.update(sensor, row, assay)
            means.append(p.mean)
        return np.array(means)

    def refit() -> None:
        for row in range(budget, budget + 20):
            refitted.fit(x[row - budget : row], y[row - budget : row]).predict(x[row][None])

    window = [values[-budget:] for values in stream(TRAIN)]
    start = bordered_inverse(window[0])
    numpy = measure_peer(lambda: numpy_stream(start, *window, x, y), 3).per(rows)
    sklearn = measure_peer(refit, 3).per(20)
    jitted, batched = jax.jit(plain), jax.jit(jax.vmap(plain))
    timings = {
        "`run`": measure(lambda: plain(x, y)).per(rows),
        "jit": measure(lambda: jitted(x, y)).per(rows),
        "batch": measure(lambda: batched(*batch), 3).per(BATCH * rows),
        "`update`": measure(one_by_one, 3).per(few),
    }
    return [
        {"budget": budget, "call": call, **_per_row(ours), "NumPy (µs)": 1e6 * numpy.seconds}
        | {"over NumPy": speedup(ours, numpy), "over scikit-learn": speedup(ours, sklearn)}
        | {"difference": np.abs(np.ravel(ours.result)[:few] - numpy.result[:few, 0]).max()}
        for call, ours in timings.items()
    ]


def _per_row(timing: Timing) -> dict[str, Any]:
    return {"first call (s)": timing.cold, "per row (µs)": 1e6 * timing.seconds}


def a_million_updates(report: Report) -> None:
    note = (
        "Float32, a budget of 100, and no refactorisation. The error is the largest on 64 rows "
        "against a float64 solve on the latest 100 assays; the target's standard deviation is 0.8."
    )
    with report.table("A long stream", note) as table:
        model, probes = fitted(100), stream(64, 99)[0]
        for part in range(1, 11):
            x, y = stream(100_000, 100 + part)
            model, _ = softsensor.run(model, x, y)
            if part in (1, 3, 10):
                weights = bordered_inverse(x[-100:]) @ np.append(y[-100:], 0)
                exact = kernel(probes, x[-100:]) @ weights[:-1] + weights[-1]
                error = np.abs(softsensor.run(model, probes)[1].mean - exact).max()
                size = sum(leaf.nbytes for leaf in jax.tree.leaves(model))
                table.append(
                    {"updates": f"{part * len(y):,}", "error": error, "state (bytes)": size}
                )


def simulator(report: Report) -> None:
    note = (
        "Batches of 400 hours under ideal control. LSODA integrates six states with constant "
        "supplies, in a loop of which 16 batches are timed; jaxts also follows their noise. "
        "Errors are the largest in penicillin (g/L) on the nominal batch, against LSODA at a "
        "tolerance of 1e-10. The peer's tolerance is 1e-5. It is timed at its fastest, through "
        "`odeint`, and through `solve_ivp`, which takes each step from Python."
    )
    with report.table("The penicillin simulator beside SciPy's LSODA", note) as table:
        feeds, exact = np.linspace(0.039, 0.045, 16), _lsoda(0.0426, 1e-10)
        theirs = measure_peer(lambda: [_lsoda(feed, 1e-5) for feed in feeds], 3).per(len(feeds))
        usual = measure_peer(lambda: [_lsoda(f, 1e-5, quick=False) for f in feeds], 2).per(
            len(feeds)
        )
        key = jax.random.key(0)
        one = measure(lambda: datasets.penicillin(key))
        many, keys = jax.jit(jax.vmap(datasets.penicillin)), jax.random.split(key, 256)
        nominal = datasets.penicillin(key, spread=0, input_noise=0).penicillin
        for batches, ours in ((1, one), (256, measure(lambda: many(keys)).per(256))):
            table.append(
                {"batches": batches, "first call (s)": ours.cold}
                | {"per batch (ms)": 1e3 * ours.seconds, "LSODA (ms)": 1e3 * theirs.seconds}
                | {"over `odeint`": speedup(ours, theirs), "over `solve_ivp`": speedup(ours, usual)}
                | {"error": np.abs(nominal - exact).max()}
                | {"LSODA error": np.abs(_lsoda(0.0426, 1e-5) - exact).max()}
            )


_VIGOUR = 0.092 / (1 + 1e-5 + 1 / 7) * 7e3 * math.exp(-5100 / (1.987 * 298))
_DEATH, _EVAPORATION = 1e33 * math.exp(-50000 / (1.987 * 298)), 1e-4 * math.expm1(1.25)


def _rates(_: float, state: np.ndarray, feed: float) -> tuple[float, ...]:
    s, c, x, p, v, _ = state.tolist()
    limited, dilution, filling = (
        x * (1 + math.tanh(29 - 50 * c)) / 2,
        feed / v,
        feed - _EVAPORATION * v,
    )
    growth = _VIGOUR * s / (0.15 * x + s) * c / (0.0232 * limited + c) - _DEATH
    production = 0.005 * s / (2e-4 + s + 10 * s * s) * c**3 / (5e-4 * limited + c**3)
    transfer, growing = 205.28 * (30 / v) ** 0.4, (growth - dilution) * x
    return (
        600 * dilution - (growth / 0.45 + production / 0.9 + 0.014) * x - s * filling / v,
        transfer * (1.16 - c) - (growth / 0.04 + production / 0.2 + 0.467) * x - dilution * c,
        growing,
        production * x - (0.04 + dilution) * p,
        filling,
        growing / 7 + 4e-7 * x + 1e-4,
    )


def _lsoda(feed: float, tolerance: float, quick: bool = True) -> np.ndarray:
    """Hourly penicillin. `solve_ivp` finds the feed's start, and the quicker `odeint` goes on."""

    def starved(_: float, state: np.ndarray, feed: float) -> float:
        return state[0] - 0.3

    starved.terminal = True
    hours, limits = np.arange(1.0, 401), {"rtol": tolerance, "atol": tolerance / 100}
    start = [15, 1.16, 0.1, 0, 100, 0.5]
    first = solve_ivp(_rates, (0, 400), start, "LSODA", hours, events=starved, args=(0,), **limits)
    later = np.append(first.t_events[0], hours[len(first.t) :])
    if not quick:
        rest = solve_ivp(
            _rates, later[[0, -1]], first.y_events[0][0], "LSODA", later, args=(feed,), **limits
        )
        return np.append(first.y[3], rest.y[3, 1:])
    rest = odeint(_rates, first.y_events[0][0], later, (feed,), tfirst=True, mxstep=10**5, **limits)
    return np.append(first.y[3], rest[1:, 3])
