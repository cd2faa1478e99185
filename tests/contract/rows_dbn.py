from typing import Any, NamedTuple

import numpy as np

from jaxts import dbn
from tests.contract.row import Row, Setting, example_series


def delayed(length, seed=0):
    """An oscillation and a noisy copy two steps later, with gaps in different rows."""
    first = example_series(length + 2, seed)
    noise = np.random.default_rng(seed).normal(0, 0.2, (length, 2))
    return np.column_stack([first[2:], first[:-2]]) + noise


TRAIN = {"series": delayed(120)}
DATA = {"train": TRAIN, "query": {"history": delayed(20, seed=1)}}
NO_QUERY = {"train": TRAIN, "query": {}, "unitless": True, "variant": True}
STREAM = {
    "train": TRAIN,
    "query": {"rows": delayed(20, seed=1)},
    "unitless": True,
    "causal": True,
    "variant": True,
}
SMALL = {"max_lag": 3, "max_parents": 2}
AWKWARD = {"test_awkward_columns_give_finite_results": "`tests/dbn` has dead and copied columns."}
ON_THE_HOST = dict.fromkeys(
    [
        "test_a_jitted_batch_equals_a_loop_of_plain_calls",
        "test_gradients_match_differences",
        "test_float32_agrees_with_float64",
        "test_float64_is_tight",
        "test_float32_stays_float32_under_strict_promotion",
        "test_it_exports_with_products_at_the_highest_precision",
        "test_a_batch_follows_the_units",
        "test_no_rows_at_all_are_refused",
        "test_a_failed_member_gets_a_status_and_nan",
        "test_memory_is_linear_in_rows_or_limited",
    ],
    "The rows seen so far decide how many checks fall due, so a monitor is never traced.",
)


class States(NamedTuple):
    states: Any
    edges: Any
    status: Any


def forecast(key, model, history):
    return dbn.forecast(model, history, 3, num_samples=256)


def explain(key, model, **options):
    return dbn.explain(key, model, states={(1, 0): 0}, effective_samples=100, **options)


def spells(series):
    """Two operating states in turn. Counted from the end, so that rows in front move none."""
    return np.arange(len(series))[::-1] // 30 % 2


ROWS = [
    Row(
        "dbn.fit",
        fit=lambda key, series, smoothing: dbn.fit(series, smoothing=smoothing, **SMALL),
        predict=forecast,
        **DATA,
        settings={"smoothing": Setting(1.0)},
        smooth_in=["smoothing"],
        oversized=lambda: dbn.fit(np.ones((2000, 300)), max_lag=1000),
        waived=AWKWARD,
    ),
    Row(
        "dbn.fit.continuous",
        fit=lambda key, series: dbn.fit(series, continuous=True, **SMALL),
        predict=forecast,
        **DATA,
        variant=True,
        waived=AWKWARD,
    ),
    Row(
        "dbn.fit_evolved",
        fit=lambda key, series: dbn.fit_evolved(
            key, series, method="ga", population=4, generations=2, **SMALL
        ),
        predict=forecast,
        **DATA,
        smooth_in=[],
        variant=True,
        waived=AWKWARD,
    ),
    Row(
        "dbn.fit_parameters",
        fit=lambda key, series: dbn.fit_parameters(
            series, [(0, 0, 1), (0, 1, 2)], continuous=True, **SMALL
        ),
        predict=forecast,
        **DATA,
        variant=True,
    ),
    Row(
        "dbn.fit_discretiser",
        fit=lambda key, series: dbn.fit_discretiser(series),
        predict=lambda key, model, rows: States(model.states(rows), model.edges, model.status),
        **STREAM,
        values_of=lambda result: result.states.T.astype(result.edges.dtype),
        smooth_in=[],
        waived={
            "test_a_failed_member_gets_a_status_and_nan": "States are integers, so never NaN.",
        },
    ),
    Row(
        "dbn.fit_library",
        fit=lambda key, series: dbn.fit_library(series, spells(series), continuous=True, **SMALL),
        predict=lambda key, model, rows: dbn.classify(model, rows, stay=0.9),
        **STREAM,
        values_of=lambda result: result.probabilities.T,
        waived=AWKWARD,
    ),
    Row(
        "dbn.fit_monitor",
        fit=lambda key, series, false_alarm: dbn.fit_monitor(
            series, window=16, every=1, false_alarm=false_alarm, continuous=True, **SMALL
        ),
        predict=lambda key, model, rows: dbn.watch(model, rows)[1],
        **STREAM,
        settings={"false_alarm": Setting(0.01)},
        values_of=lambda checks: np.arcsinh(checks.evidence.T),
        waived=AWKWARD | ON_THE_HOST,
    ),
    Row(
        "dbn.explain",
        fit=lambda key, series: dbn.fit(series, **SMALL),
        predict=lambda key, model: explain(key, model, warm_up=8),
        **NO_QUERY,
        values_of=lambda why: why.posterior,
        smooth_in=[],
        waived=AWKWARD,
    ),
    Row(
        "dbn.explain.continuous",
        fit=lambda key, series: dbn.fit(series, continuous=True, **SMALL),
        predict=explain,
        **NO_QUERY,
        values_of=lambda why: why.posterior,
        smooth_in=[],
        waived=AWKWARD,
    ),
    Row(
        "dbn.bootstrap",
        fit=lambda key, series: dbn.bootstrap(
            key, series, num_resamples=3, continuous=True, **SMALL
        ),
        predict=lambda key, model: model,
        **NO_QUERY,
        values_of=lambda confidence: confidence.by_lag,
        smooth_in=[],
        waived=AWKWARD,
    ),
]
