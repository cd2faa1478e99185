import numpy as np

from jaxts import softsensor
from tests.contract.row import Row, Setting, example_regression
from tests.softsensor.support import BUDGET, SHAPES

X, Y = example_regression(72)
# Firm enough not to fit pure noise, as the settings that a fit chooses on it are.
SETTINGS = {"width": Setting(2.5, power=1), "ridge": Setting(1.0)}


def row(name, fit, **options):
    return Row(
        f"softsensor.{name}",
        fit=lambda key, **arguments: fit(**arguments),
        # Within a batch, missing rows take time. In front of a new one they change nothing.
        predict=lambda key, model, x_new, y_new: softsensor.run(
            model, x_new, y_new, sequence_id=np.ones(len(x_new), int)
        )[1],
        train={"x": X[:58], "y": Y[:58]},
        query={"x_new": X[58:], "y_new": Y[58:]},
        causal=True,
        oversized=lambda: fit(np.zeros((9, 600)), np.zeros(9)),
        **options,
    )


def variant(name, by_rows=lambda rows: {}, **options):
    def fit(x, y, **settings):
        shapes = SHAPES[name] | by_rows(len(x))
        return getattr(softsensor, name)(x, y, budget=BUDGET, **shapes, **settings)

    return row(name, fit, variant=True, **{"settings": SETTINGS} | options)


ROWS = [
    row(
        "fit",
        lambda x, y: softsensor.fit(x, y, delay=2, max_delay=2, max_lag=2, budget=8),
        # The relevance of the lags is held fixed, as a choice.
        smooth_in=("x_new", "y_new"),
    ),
    variant("fit_recursive"),
    variant("fit_hammerstein"),
    variant("fit_locally_weighted"),
    variant("fit_time_weighted", settings=SETTINGS | {"time_width": Setting(40.0)}),
    # Counting from the end keeps each row's mode when missing rows come in front.
    variant("fit_multimode", lambda rows: {"mode": np.arange(rows)[::-1] // 7 % 2}),
    # The projection is held fixed.
    variant("fit_adaptive_local", smooth_in=("x_new", "y_new", "width", "ridge")),
]
