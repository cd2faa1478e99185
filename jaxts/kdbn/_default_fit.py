"""Fitting the default model."""

from typing import Any

import equinox as eqx
import jax
from jax.flatten_util import ravel_pytree
from jaxtyping import Array, Float, Int

from jaxts._core import (
    as_count,
    column_names,
    compiled_for_one_use,
    is_traced,
    non_finite,
    report,
    void_if_failed,
    worst,
)
from jaxts.kdbn._calibration import Calibration, fit_calibration
from jaxts.kdbn._data import MAX_HORIZON, as_training
from jaxts.kdbn._default import DefaultModel
from jaxts.kdbn._kernel_search import choose_kernel_expert
from jaxts.kdbn._rehearsal import MIN_WINDOWS, rehearse
from jaxts.kdbn._signals import Signals

_MAX_CALIBRATED_STEPS = 256


def fit(
    series: Any, horizon: int = 12, *, inputs: Any = None, sequence_id: Any = None
) -> DefaultModel:
    """Fit the forecaster that needs no settings, and whose intervals hold under drift.

    It fits a network with linear nodes and, if held-out data shows that it helps, one with
    kernel nodes. It then forecasts held-out stretches of the series, and learns from its errors
    how to weigh the two, how to use recent and seasonal errors, and how wide, skewed and
    heavy-tailed the intervals should be. Time is at most linear in the rows.

        model = kdbn.fit(series, horizon=12)
        lower, upper = kdbn.forecast(model, series, 12).interval(0.95)

    Args:
        series: Evenly spaced values, NaN where missing.
        horizon: The furthest step to calibrate, up to 256. The model can forecast beyond it.
        inputs: Other sensors, (rows, sensors), with gaps of their own.
        sequence_id: A label per row, if the rows are several sequences end to end.
    """
    steps = min(as_count(horizon, "horizon", maximum=MAX_HORIZON), _MAX_CALIBRATED_STEPS)
    rehearsal = rehearse(*as_training(series, inputs, sequence_id), horizon=steps)
    kernel, signals = choose_kernel_expert(rehearsal)
    calibration, status = _calibrate(
        signals, rehearsal.held_out.actual, rehearsal.status, (rehearsal.linear, kernel)
    )
    model = DefaultModel(
        linear=rehearsal.linear,
        kernel=kernel,
        periods=rehearsal.periods,
        calibration=calibration,
        scaling=rehearsal.scaling,
        status=status,
        sentinels=rehearsal.sentinels,
        names=column_names(inputs, "inputs"),
    )
    return report(
        void_if_failed(model) if is_traced(status) else model,
        TOO_FEW_ROWS=f"`series` needs {MIN_WINDOWS + 1} observations, and one more for each "
        "further sequence.",
    )


@compiled_for_one_use
def _calibrate(
    signals: Signals, actual: Float[Array, "folds forecasts horizon"], status: Array, networks: Any
) -> tuple[Calibration, Int[Array, ""]]:
    """The calibration and the model's status. No shape here grows with a long series."""
    pooled = jax.tree.map(lambda by_fold: jax.lax.collapse(by_fold, 0, 2), (signals, actual))
    calibration = fit_calibration(*pooled)
    # One check of all the numbers compiles far faster than one for each array.
    numbers = ravel_pytree(eqx.filter((calibration, networks), eqx.is_inexact_array))[0]
    return calibration, worst(status, non_finite(numbers))
