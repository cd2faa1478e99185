"""Recursive identification of a static map followed by linear dynamics."""

from typing import Any

import jax.numpy as jnp

from jaxts._core import Status, as_count, flag, report, worst
from jaxts.kernels import Gaussian
from jaxts.softsensor._data import MAX_BUDGET, as_data
from jaxts.softsensor._hammerstein_learner import Hammerstein, no_past
from jaxts.softsensor._hammerstein_model import centred_kernel
from jaxts.softsensor._hammerstein_settings import complete_rows, likeliest
from jaxts.softsensor._kernel_settings import as_kernel, given_settings, trial_ridges, trial_widths
from jaxts.softsensor._nodes import Scalar, no_nodes
from jaxts.softsensor._sensor import Sensor
from jaxts.softsensor._training import ADVICE, Built, Training, train

MAX_ORDER = 32

_REFERENCES = 64


def fit_hammerstein(
    x: Any,
    y: Any,
    *,
    output_lags: int,
    input_lags: int,
    width: Any = None,
    ridge: Any = None,
    budget: int = 200,
    threshold: Any = 2.0,
    sequence_id: Any = None,
) -> Sensor:
    """Identify y(t) = a₁ y(t - 1) + … + b₀ f(x(t)) + b₁ f(x(t - 1)) + … + noise, recursively.

    `run` gives one-step estimates and goes on learning; `linear_part` and `static_map` read the
    two blocks at any time. If the squared error stays above 9 times its usual level, the plant
    has changed, and the model restarts from its latest nodes. Each output must arrive with its
    row. A gap is bridged by the model's own estimates, and only rows whose lags were all measured
    are learned. A row costs O(budget²).

    Args:
        x: The plant's input, (rows,) or (rows, inputs).
        y: Its output; NaN where it is missing.
        output_lags: The number of coefficients a.
        input_lags: The last lag of b, which has one more coefficient than this.
        width: The width of the Gaussian kernel for f. This and `ridge` default to the values of
            greatest restricted likelihood on the training rows.
        ridge: The penalty.
        budget: The number of key nodes. The oldest makes room.
        threshold: Once the budget is full, admit only the rows that are missed by this many
            standard deviations of the noise. 0 gives a sliding window.
        sequence_id: A label per row, if the rows are several experiments end to end.
    """
    data = as_data(x, y, 1, 1, sequence_id)
    order = as_count(output_lags, "output_lags", 1, MAX_ORDER)
    options = {
        "order": order,
        "lags": as_count(input_lags, "input_lags", 0, MAX_ORDER) + 1,
        "budget": as_count(budget, "budget", order + 8, MAX_BUDGET),
    }
    settings = {"kernel": as_kernel(width, None, data), "ridge": ridge, "threshold": threshold}
    need = f"It needs {order + 3} rows whose output, input and lags were all measured."
    return report(train(data, _build, settings, **options), **ADVICE | {"TOO_FEW_ROWS": need})


def _build(
    training: Training,
    kernel: Gaussian | None,
    ridge: Scalar | None,
    threshold: Scalar,
    order: int,
    lags: int,
    budget: int,
) -> Built:
    dtype, inputs = training.x.dtype, training.x.shape[1]
    kernel, ridge, status = given_settings(training, kernel, ridge, budget * lags)
    references, _, filled = training.sample(_REFERENCES)
    complete = complete_rows(training, order, lags)
    if kernel is None or ridge is None:
        widths = trial_widths(references) if kernel is None else jnp.asarray(kernel.width)[None]
        ridges = trial_ridges(ridge, budget * lags, dtype)
        width, ridge = likeliest(training, widths, ridges, complete, order, lags)
        kernel = Gaussian(width)
    centred = centred_kernel(jnp.asarray(kernel.width), references, filled)
    one, start = jnp.ones((), dtype), jnp.zeros((), jnp.int32)
    nodes = no_nodes(budget, lags * (inputs + 1), dtype, columns=order + 2)
    past = no_past(centred, lags, order)
    model = Hammerstein(centred, ridge, threshold, nodes, past, one, one, start, start, start)
    return Built(model, worst(status, flag(jnp.sum(complete) < order + 3, Status.TOO_FEW_ROWS)))
