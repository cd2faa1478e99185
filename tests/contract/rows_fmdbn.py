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
X_NEW, LABELS_NEW = example(20, seed=1)


def row(name, learn, predict=lambda key, result: result, *, smooth_in=(), **fields):
    """All rows share one pass, so each path through it is differentiated in one of them."""
    defaults = {
        "query": {},
        "values_of": lambda result: result.probabilities.reshape(1, -1, 2),
        "variant": True,
    }
    return Row(
        f"fmdbn.{name}",
        fit=lambda key, labels, x, shrinkage: learn(
            x, labels, num_classes=2, warmup=20 if "query" in fields else 8, shrinkage=shrinkage
        ),
        predict=predict,
        train={"labels": LABELS, "x": X},
        settings={"shrinkage": Setting(8.0)},
        unitless=True,
        labels=["labels", "labels_new"],
        smooth_in=smooth_in,
        oversized=lambda: learn(np.ones((4, 1000)), [0, 1, 0, 1]),
        **defaults | fields,
    )


ROWS = [
    row(
        "fit",
        fmdbn.fit,
        lambda key, model, x_new: fmdbn.predict(model, x_new, restart=True),
        query={"x_new": X_NEW},
        causal=True,
        smooth_in=["x_new"],
        variant=False,
    ),
    row(
        "fit_published",
        fmdbn.fit_published,
        lambda key, model, x_new, labels_new: fmdbn.run(model, x_new, labels_new, restart=True)[1],
        query={"x_new": X_NEW, "labels_new": LABELS_NEW},
        causal=True,
        # A model that has begun counts empty rows towards its blocks, so the query is not padded.
        time_series=False,
    ),
    row(
        "update",
        fmdbn.fit,
        # The battery spoils the last row but one.
        lambda key, model, x_new: fmdbn.update(model, x_new[-2:-1], 1)[1],
        query={"x_new": X_NEW},
        waived={"test_an_uneven_time_index_is_refused": "One row has no spacing."},
    ),
    row("progressive", fmdbn.progressive, smooth_in=["x", "shrinkage"]),
    row("progressive_published", fmdbn.progressive_published, smooth_in=["x", "shrinkage"]),
]
