import numpy as np

from jaxts import baselines, kdbn
from tests.contract.row import Row, Setting, example_series


# The rows use a narrow kernel: a wide one has near ties among its centres, which rounding decides.
def fit_published(key, series, width):
    return kdbn.fit_published(series, 4, width, max_basis=8)


ROWS = [
    Row(
        "kdbn.fit_published",
        fit=fit_published,
        predict=lambda key, model, history: kdbn.forecast(model, history, 6),
        train={"series": example_series(200)},
        query={"history": example_series(20, seed=1)},
        settings={"width": Setting(0.7, power=1)},
        oversized=lambda: kdbn.fit_published(np.ones(10_000), 5000, 1.0),
    ),
    Row(
        "kdbn.fit",
        fit=lambda key, series: kdbn.fit(series, 3),
        predict=lambda key, model, history: kdbn.forecast(model, history, 3),
        train={"series": example_series(200)},
        query={"history": example_series(60, seed=1)},
        # The gradient of the whole fit takes many minutes to compile.
        smooth_in=["history"],
        oversized=lambda: kdbn.fit(np.ones(100), inputs=np.ones((100, 500))),
    ),
    Row(
        "baselines.likelihood_weighting",
        fit=fit_published,
        predict=lambda key, model, history: baselines.likelihood_weighting(key, model, history, 3),
        train={"series": example_series(200)},
        query={"history": example_series(20, seed=1)},
        settings={"width": Setting(0.7, power=1)},
        smooth_in=["history"],
        sampling_tolerance=0.15,
        strict_promotion=False,
    ),
]
