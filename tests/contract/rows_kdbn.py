import numpy as np

from jaxts import kdbn
from tests.contract.row import Row, Setting, example_series

ROWS = [
    Row(
        "kdbn.fit_published",
        fit=lambda key, series, width: kdbn.fit_published(series, 4, width, max_basis=8),
        predict=lambda key, model, history: kdbn.forecast(model, history, 6),
        train={"series": example_series(200)},
        query={"history": example_series(20, seed=1)},
        settings={"width": Setting(2.0, power=1)},
        oversized=lambda: kdbn.fit_published(np.ones(10_000), 5000, 1.0),
    ),
    Row(
        "kdbn.fit",
        fit=lambda key, series: kdbn.fit(series, 3),
        predict=lambda key, model, history: kdbn.forecast(model, history, 3),
        train={"series": example_series(200)},
        query={"history": example_series(60, seed=1)},
        oversized=lambda: kdbn.fit(np.ones(100), inputs=np.ones((100, 500))),
    ),
]
