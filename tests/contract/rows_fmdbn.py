import numpy as np

from jaxts import fmdbn
from tests.contract.row import Row, Setting, example_series


def example(length, seed=0):
    """Two attributes and a class that follows the first, with gaps in all three."""
    rng = np.random.default_rng(seed)
    first = example_series(length, seed)
    x = np.column_stack([first, np.nan_to_num(first, nan=2)]) + rng.normal(0, 0.4, (length, 2))
    labels = (np.sin(0.55 * np.arange(length)) + np.nan_to_num(first - 2) > 0).astype(float)
    labels[length // 3] = np.nan
    return x, labels


X, LABELS = example(56)

ROWS = [
    Row(
        "fmdbn.fit",
        fit=lambda key, labels, x, shrinkage: fmdbn.fit(
            x, labels, num_classes=2, warmup=20, shrinkage=shrinkage
        ),
        predict=lambda key, model, x_new: fmdbn.predict(model, x_new, restart=True),
        train={"labels": LABELS, "x": X},
        query={"x_new": example(20, seed=1)[0]},
        settings={"shrinkage": Setting(8.0)},
        values_of=lambda result: result.probabilities[None],
        unitless=True,
        labels=["labels"],
        causal=True,
        smooth_in=["x", "x_new", "shrinkage"],
        oversized=lambda: fmdbn.fit(np.ones((4, 1000)), [0, 1, 0, 1]),
        waived={
            "test_bad_arguments_are_named": "Both inputs are called `x`; see tests/fmdbn.",
        },
    ),
]
