"""Varying noise, other sensors and streaming."""

import functools
import warnings
from typing import Any

import jax
import numpy as np

import jaxts
from benchmarks import _tasks as tasks
from benchmarks.harness import Report
from jaxts import datasets, kdbn, metrics, selection

STRETCH = 200


def run(report: Report) -> None:
    warnings.simplefilter("ignore", jaxts.StatusWarning)
    varying_noise(report)
    other_sensors(report)
    streaming(report)


def varying_noise(report: Report) -> None:
    note = (
        "`datasets.level_dependent_noise`, 20 seeds, trained on 1,000 values with order 3 and a "
        "width of three standard deviations. The score is over steps 1 to 3 after 2,000 later "
        "histories, and the change is that from `varying_noise=True`."
    )
    with report.table("Noise that depends on the inputs", note) as rows:
        for ratio in (5.0, 1.0):
            by_seed = np.array([_noise_scores(ratio, seed) for seed in range(20)])
            for share, (constant, varying) in zip((0, 0.3), by_seed.T, strict=True):
                rows.append(
                    {
                        "noise ratio": ratio,
                        "missing": f"{share:.0%}",
                        "constant": constant.mean(),
                        "varying": varying.mean(),
                        "change": f"{varying.mean() / constant.mean() - 1:+.1%}",
                        "worst seed": f"{np.max(varying / constant) - 1:+.1%}",
                    }
                )


def _noise_scores(ratio: float, seed: int) -> list[list[float]]:
    series = np.asarray(datasets.level_dependent_noise(jax.random.key(seed), 6000, ratio))
    train, (histories, actual) = series[:1000], tasks.windows(series, 1003, 3, 3, 2000)
    models = [kdbn.fit_published(train, 3, 3 * train.std(), varying_noise=v) for v in (False, True)]
    return [
        [
            float(metrics.interval_score(actual, tasks.forecast_all(model, gappy, 3)))
            for gappy in (histories, tasks.hidden(histories, 0.3, seed))
        ]
        for model in models
    ]


def other_sensors(report: Report) -> None:
    note = (
        "Box and Jenkins' gas furnace: `kdbn.fit` on the first 148 rows, and a forecast of the CO2 "
        "from every later row. Gaps hide a fifth of the gas rates, in training too."
    )
    with report.table("The gas rate as an input", note) as rows:
        gas, co2 = (tasks.column(report, "gas_furnace.csv", name) for name in ("gas_rate", "co2"))
        backtest = functools.partial(selection.backtest, horizon=5, start=148, context=48)
        alone = backtest(lambda rows: kdbn.fit(rows, 5), kdbn.forecast, co2)
        results = {"CO2 alone": alone}
        for name, rate in (
            ("past gas rate", gas),
            ("past gas rate, with gaps", tasks.hidden(gas, 0.2)),
        ):
            results[name] = backtest(
                _fit_with_input, _with_input, np.column_stack([rate, co2]), target=1
            )
        reference = metrics.rmse(alone.actual, alone.prediction, axis=0)[-1]
        for name, result in results.items():
            errors = metrics.rmse(result.actual, result.prediction, axis=0)
            rows.append(
                {
                    "inputs": name,
                    "RMSE, step 1": errors[0],
                    "RMSE, step 5": errors[-1],
                    "change at step 5": f"{errors[-1] / reference - 1:+.1%}",
                    "95% coverage": metrics.picp(result.actual, result.prediction),
                }
            )


def _fit_with_input(rows: Any) -> kdbn.Model:
    return kdbn.fit(rows[:, 1], 5, inputs=rows[:, 0])


def _with_input(model: kdbn.Model, rows: Any, horizon: int) -> jaxts.Prediction:
    return kdbn.forecast(model, rows[:, 1], horizon, inputs=rows[:, 0])


def streaming(report: Report) -> None:
    note = (
        f"`kdbn.fit` on the first {tasks.TRAINING_ROWS:,} rows, then a stream through all the rest "
        "with its own gaps, never refitted, scored over steps 1 to 12. The ratio is the interval "
        f"score over that with `rate=0`. The worst stretch is the lowest coverage of {STRETCH} "
        "consecutive forecasts."
    )
    with report.table("Streaming with recalibration", note) as rows:
        for name, source in tasks.REAL_SERIES.items():
            train, rest = np.split(tasks.column(report, *source), [tasks.TRAINING_ROWS])
            model = kdbn.fit(train, 12)
            fixed = _stream_scores(kdbn.start_stream(model, train, 12, rate=0), rest)
            stream = kdbn.start_stream(model, train, 12)
            adaptive = _stream_scores(stream, rest)
            rows.append(
                {
                    "series": name,
                    "rows": f"{len(rest):,}",
                    "coverage": adaptive["coverage"],
                    "without": fixed["coverage"],
                    "score ratio": f"{adaptive['score'] / fixed['score']:.3f}",
                    "worst stretch": adaptive["worst"],
                    "worst without": fixed["worst"],
                }
            )


def _stream_scores(stream: kdbn.Stream, series: tasks.Series) -> dict[str, float]:
    bounds = []
    # Chunks of one size share a compilation across series.
    for chunk in np.append(series, np.full(-len(series) % 1024, np.nan)).reshape(-1, 1024):
        stream, prediction = kdbn.run(stream, chunk)
        bounds.append(prediction.interval(0.95))
    lower, upper = np.concatenate(bounds, axis=1)[:, : len(series)]
    actual = np.lib.stride_tricks.sliding_window_view(np.append(series, [np.nan] * 11), 12)
    covered, seen = (actual >= lower) & (actual <= upper), ~np.isnan(actual)
    hits, tries = (np.convolve(a.sum(axis=1), np.ones(STRETCH), "valid") for a in (covered, seen))
    full = tries >= tries.max() / 2
    return {
        "coverage": float(metrics.picp(actual, (lower, upper))),
        "score": float(metrics.interval_score(actual, (lower, upper))),
        "worst": float(np.min(hits[full] / tries[full])),
    }
