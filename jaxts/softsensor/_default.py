"""The soft sensor to use unless there is a reason not to."""

from typing import Any

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts._core import as_count, compiled, report
from jaxts.softsensor._bank import Bank, build_bank
from jaxts.softsensor._data import as_data
from jaxts.softsensor._reading import learner_of
from jaxts.softsensor._sensor import Sensor
from jaxts.softsensor._training import ADVICE, train

MAX_LAG, MAX_CENTRES = 2048, 512


def fit(
    x: Any,
    y: Any,
    *,
    delay: Any = 1,
    max_delay: int | None = None,
    sequence_id: Any = None,
    max_lag: int = 120,
    budget: int = 96,
) -> Sensor:
    """Fit a soft sensor that chooses its own lags and settings, and goes on learning in `run`.

    Eight Kalman filters track a linear function of the lagged inputs plus a Gaussian process,
    some with a disturbance or the earlier assays as well. Each is weighted by its recent mean
    squared error to the power -8, measured with the assays' true delay. A fit is linear in the
    rows, and a row costs O((70 + budget)²).

    Args:
        x: Inputs, (rows, inputs), evenly spaced in time. NaN is a missing input.
        y: Assays, on the rows at which they were sampled; NaN where there is none.
        delay: `y[t]` first informs row `t + delay`: one number, or one per row.
        max_delay: The longest delay that will ever be given. By default it is at least 64, and at
            least twice the longest in training.
        sequence_id: A label per row, if the rows are several batches end to end.
        max_lag: How many rows back an input may matter.
        budget: The number of centres of the Gaussian process.
    """
    options = {
        "max_lag": as_count(max_lag, "max_lag", 0, MAX_LAG),
        "budget": as_count(budget, "budget", 3, MAX_CENTRES),
    }
    data = as_data(x, y, delay, max_delay, sequence_id)
    return report(train(data, build_bank, {}, **options), **ADVICE)


def lag_relevance(model: Sensor) -> Float[Array, "lags inputs"]:
    """The share of the target that `fit` ascribed to each input at each lag. It sums to 1."""
    return _lag_relevance(learner_of(model, Bank, "fit"))


@compiled
def _lag_relevance(bank: Bank) -> Float[Array, "lags inputs"]:
    window = bank.window
    by_span = jnp.zeros_like(window.averager @ window.history)
    return window.averager.T @ by_span.at[window.spans, window.inputs].set(bank.relevance)
