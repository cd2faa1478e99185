import numpy as np

from jaxts import baselines
from tests.contract.row import Row, Setting, example_series

DATA = {"train": {"series": example_series(150)}, "query": {"history": example_series(20, seed=1)}}

# Noise makes the posterior broad, so that short chains converge.
NOISY = example_series(90) + np.random.default_rng(2).normal(0, 0.5, 90)


def forecast(key, model, history):
    return baselines.forecast(key, model, history, 3)


def mlp_row(method, series, options, **tolerances):
    def fit(key, series, prior_scale):
        return baselines.fit_mlp(key, series, method=method, prior_scale=prior_scale, **options)

    return Row(
        f"baselines.fit_mlp.{method}",
        fit=fit,
        predict=forecast,
        train={"series": series},
        query=DATA["query"],
        settings={"prior_scale": Setting(1.0)},
        smooth_in=["history"],
        strict_promotion=False,
        variant=True,
        oversized=lambda: baselines.fit_mlp(None, DATA["train"]["series"], num_units=10**6),
        **tolerances,
    )


ROWS = [
    Row(
        "baselines.fit_nearest",
        fit=lambda key, series: baselines.fit_nearest(series, order=12),
        predict=lambda key, model, window: baselines.impute_nearest(model, window),
        train=DATA["train"],
        query={"window": DATA["query"]["history"]},
        variant=True,
        waived={"test_pure_noise_gives_its_mean_and_level": "Observed values come back exactly."},
    ),
    Row(
        "baselines.fit_esn",
        fit=lambda key, **arguments: baselines.fit_esn(
            key, order=8, num_units=10, num_members=4, **arguments
        ),
        predict=forecast,
        **DATA,
        settings={
            "radius": Setting(0.9),
            "leak": Setting(0.5),
            "input_scale": Setting(0.3),
            "ridge": Setting(1e-3),
        },
        oversized=lambda: baselines.fit_esn(None, DATA["train"]["series"], num_units=10**6),
    ),
    # Each precision draws other random numbers.
    mlp_row(
        "svi",
        DATA["train"]["series"],
        {"order": 6, "num_units": 3, "steps": 600},
        sampling_tolerance=0.15,
    ),
    # Hamiltonian paths amplify rounding, so runs agree only as two samples do.
    mlp_row(
        "nuts",
        NOISY,
        {"order": 3, "num_units": 2, "steps": 100},
        tolerance=0.3,
        tolerance64=0.3,
        repeatable_doubts=False,
    ),
]
