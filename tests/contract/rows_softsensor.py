import numpy as np

from jaxts import softsensor
from tests.contract.row import Row, example_regression

X, Y = example_regression(72)

ROWS = [
    Row(
        "softsensor.fit",
        fit=lambda key, x, y: softsensor.fit(x, y, delay=2, max_delay=2, max_lag=2, budget=8),
        # Within a batch, missing rows take time. In front of a new one they change nothing.
        predict=lambda key, model, x_new, y_new: softsensor.run(
            model, x_new, y_new, sequence_id=np.ones(len(x_new), int)
        )[1],
        train={"x": X[:58], "y": Y[:58]},
        query={"x_new": X[58:], "y_new": Y[58:]},
        causal=True,
        # The relevance of the lags is held fixed, as a choice.
        smooth_in=("x_new", "y_new"),
        oversized=lambda: softsensor.fit(np.zeros((9, 600)), np.zeros(9)),
        waived={
            "test_bad_arguments_are_named": "`fit` and `run` share names; see test_arguments.py."
        },
    )
]
