import dataclasses

import numpy as np

from jaxts import baselines, kdbn
from jaxts._core import is_traced, void_if_failed, worst
from tests.contract.row import Row, Setting, example_series

SERIES, HISTORY = example_series(200), example_series(20, seed=1)


# The rows use a narrow kernel: a wide one has near ties among its centres, which rounding decides.
def fit_published(key, series, width, inputs=None):
    return kdbn.fit_published(series, 4, width, inputs=inputs, max_basis=8)


def published_row(name, predict, **changes):
    """These rows share one compilation of the fit."""
    fields = {
        "fit": fit_published,
        "train": {"series": SERIES},
        "query": {"history": HISTORY},
        "settings": {"width": Setting(0.7, power=1)},
        "variant": True,
    }
    return Row(name, predict=predict, **fields | changes)


def sensors(series, seed):
    """One that leads the series by a step, and one that tells nothing."""
    noise = np.random.default_rng(seed).normal(size=(len(series), 2))
    return np.column_stack([np.roll(series, -1), np.zeros(len(series))]) + [0.3, 1] * noise


def run_stream(key, stream, series_new):
    """The battery expects one status for all the rows."""
    stream, prediction = kdbn.run(stream, series_new)
    statuses = prediction.status, stream.status
    if is_traced(statuses):
        return void_if_failed(dataclasses.replace(prediction, status=worst(*statuses)))
    return dataclasses.replace(prediction, status=np.append(*statuses).max())


ROWS = [
    Row(
        "kdbn.fit",
        fit=lambda key, series: kdbn.fit(series, 3),
        predict=lambda key, model, history: kdbn.forecast(model, history, 3),
        train={"series": SERIES},
        query={"history": example_series(60, seed=1)},
        # The gradient of the whole fit takes many minutes to compile.
        smooth_in=["history"],
        oversized=lambda: kdbn.fit(np.ones(100), inputs=np.ones((100, 500))),
    ),
    published_row(
        "kdbn.fit_published",
        lambda key, model, history: kdbn.forecast(model, history, 6),
        oversized=lambda: kdbn.fit_published(np.ones(10_000), 5000, 1.0),
    ),
    published_row(
        "kdbn.fit_published.inputs",
        lambda key, model, inputs_new, history: kdbn.forecast(model, history, 3, inputs=inputs_new),
        train={"inputs": sensors(SERIES, 2), "series": SERIES},
        query={"inputs_new": sensors(HISTORY, 3), "history": HISTORY},
        settings={"width": Setting(1.5, power=1)},
        smooth_in=["inputs_new", "history"],
        waived={"test_awkward_columns_give_finite_results": "It adds more than 15 inputs."},
    ),
    published_row(
        "kdbn.impute",
        lambda key, model, series_new: kdbn.impute(model, series_new),
        query={"series_new": HISTORY},
        smooth_in=["series_new"],
        waived={"test_pure_noise_gives_its_mean_and_level": "Observed values come back exactly."},
    ),
    published_row(
        "kdbn.run",
        run_stream,
        fit=lambda key, **data: kdbn.start_stream(fit_published(key, **data), [], 6),
        query={"series_new": HISTORY},
        causal=True,
        smooth_in=["series_new"],
    ),
    published_row(
        "baselines.likelihood_weighting",
        lambda key, model, history: baselines.likelihood_weighting(key, model, history, 3),
        smooth_in=["history"],
        sampling_tolerance=0.15,
        strict_promotion=False,
    ),
    # Hamiltonian paths amplify rounding, so runs agree only as two samples do.
    published_row(
        "baselines.nuts",
        lambda key, model, history: baselines.nuts(key, model, history, 3, 400),
        smooth_in=[],
        tolerance=0.2,
        tolerance64=0.2,
        repeatable_doubts=False,
        strict_promotion=False,
    ),
]
