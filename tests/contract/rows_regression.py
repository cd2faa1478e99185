import numpy as np

from jaxts import regression
from tests.contract.row import Row, Setting, example_regression

X, Y = example_regression(56)


def row(name, fit, too_large, **options):
    return Row(
        f"regression.{name}",
        fit=lambda key, **arguments: fit(**arguments),
        predict=lambda key, model, x_new: regression.predict(model, x_new),
        train={"x": X, "y": Y},
        query={"x_new": example_regression(7, seed=1)[0]},
        time_series=False,
        causal=True,
        oversized=lambda: fit(np.zeros(too_large), np.zeros(too_large[0])),
        **options,
    )


ROWS = [
    row("fit_linear", regression.fit_linear, (2, 5000), settings={"ridge": Setting(0.5)}),
    row(
        "fit_rvm",
        lambda x, y, width=None: regression.fit_rvm(x, y, width=width, max_basis=8),
        (2**20 + 1, 1),
        settings={"width": Setting(2.0, power=1)},
    ),
    row(
        "fit_lssvr",
        regression.fit_lssvr,
        (9000, 1),
        settings={"width": Setting(2.0, power=1), "ridge": Setting(0.3)},
        linear_memory=False,
    ),
]
