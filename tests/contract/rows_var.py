import numpy as np

from jaxts import var
from tests.contract.row import Row, Setting, example_series


def pair(length, seed=0):
    """Two related variables, with gaps in different rows."""
    first = example_series(length, seed)
    second = np.roll(example_series(length, seed + 7), -2) + 0.5 * np.nan_to_num(first - 2)
    noise = np.random.default_rng(seed).normal(0, 0.2, (length, 2))
    return np.column_stack([first, second]) + noise


PAIR = {"train": {"series": pair(56)}, "query": {"history": pair(20, seed=1)}}
# One variable spares the battery's compilation for wide data, which `tests/var` covers.
SINGLE = {"train": {"series": pair(56)[:, 0]}, "query": {"history": pair(20, seed=1)[:, 0]}}
# A search takes another path after any change in rounding, so runs agree as two optima do.
SEARCH = {"smooth_in": ["history"], "tolerance": 0.05, "tolerance64": 0.05}


def forecast(key, model, history):
    return var.forecast(model, history, 3)


def one_step(key, model, history):
    return var.one_step(model, history)


def fit_halves(key, cohort, half_life):
    # The same shapes and settings as the row of `var.fit`, whose compiled program this finds.
    return var.fit_cohort([cohort[:-28], cohort[-28:]], half_life=half_life, max_order=2)


ROWS = [
    Row(
        "var.fit",
        fit=lambda key, series, half_life: var.fit(series, half_life=half_life, max_order=2),
        predict=forecast,
        **PAIR,
        settings={"half_life": Setting(80.0)},
        oversized=lambda: var.fit(np.ones((4, 1000))),
        waived={
            "test_awkward_columns_give_finite_results": "`tests/var` has these shapes already."
        },
    ),
    Row(
        "var.fit_cohort",
        fit=fit_halves,
        predict=one_step,
        train={"cohort": pair(56)},
        query=PAIR["query"],
        settings={"half_life": Setting(80.0)},
        causal=True,
        oversized=lambda: var.fit_cohort(np.ones((2, 4, 1000))),
        variant=True,
    ),
    Row(
        "var.fit_least_squares",
        fit=lambda key, series: var.fit_least_squares(series, max_order=2),
        predict=forecast,
        **PAIR,
        oversized=lambda: var.fit_least_squares(np.ones((100, 20)), 1000),
    ),
    Row(
        "var.fit_yule_walker",
        fit=lambda key, series: var.fit_yule_walker(series, max_order=2),
        predict=forecast,
        **SINGLE,
        oversized=lambda: var.fit_yule_walker(np.ones((100, 20)), 1000),
        variant=True,
    ),
    Row(
        "var.fit_noise",
        fit=lambda key, series: var.fit_noise(series),
        predict=one_step,
        **SINGLE,
        causal=True,
        variant=True,
    ),
    Row(
        "var.fit_varga",
        fit=lambda key, series, bound: var.fit_varga(
            key, series, max_order=1, population=16, generations=60, norm="squared", bound=bound
        ),
        predict=forecast,
        **SINGLE,
        settings={"bound": Setting(1.25)},
        oversized=lambda: var.fit_varga(None, np.ones((10, 76)), population=10**6),
        variant=True,
        **SEARCH,
    ),
    Row(
        "var.fit_holt_winters",
        fit=lambda key, series: var.fit_holt_winters(key, series, norm="squared"),
        predict=forecast,
        **SINGLE,
        variant=True,
        **SEARCH,
    ),
]
