import numpy as np

from jaxts import dbn
from tests.contract.row import Row, Setting, example_series


def delayed(length, seed=0):
    """An oscillation and a noisy copy two steps later, with gaps in different rows."""
    first = example_series(length + 2, seed)
    noise = np.random.default_rng(seed).normal(0, 0.2, (length, 2))
    return np.column_stack([first[2:], first[:-2]]) + noise


DATA = {"train": {"series": delayed(120)}, "query": {"history": delayed(20, seed=1)}}
SMALL = {"max_lag": 3, "max_parents": 2}
AWKWARD = {"test_awkward_columns_give_finite_results": "`tests/dbn` has dead and copied columns."}

ROWS = [
    Row(
        "dbn.fit",
        fit=lambda key, series, smoothing: dbn.fit(series, smoothing=smoothing, **SMALL),
        predict=lambda key, model, history: dbn.forecast(model, history, 3, num_samples=256),
        **DATA,
        settings={"smoothing": Setting(1.0)},
        smooth_in=["smoothing"],
        oversized=lambda: dbn.fit(np.ones((2000, 300)), max_lag=1000),
        waived=AWKWARD,
    ),
    Row(
        "dbn.fit.continuous",
        fit=lambda key, series: dbn.fit(series, continuous=True, **SMALL),
        predict=lambda key, model, history: dbn.forecast(model, history, 3),
        **DATA,
        waived=AWKWARD,
    ),
]
