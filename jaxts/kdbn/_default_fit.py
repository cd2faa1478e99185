"""Fitting the default model."""

from typing import Any

import jax
import jax.numpy as jnp

from jaxts._core import (
    Status,
    as_count,
    column_names,
    compiled_for_one_use,
    flag,
    judged,
    report,
    with_names,
    worst,
)
from jaxts.kdbn._calibration import fit_calibration
from jaxts.kdbn._data import MAX_HORIZON, as_training
from jaxts.kdbn._default import DefaultModel
from jaxts.kdbn._kernel_search import choose_kernel_expert
from jaxts.kdbn._rehearsal import MIN_WINDOWS, Rehearsal, rehearse
from jaxts.kdbn._signals import KernelExpert, Signals

_MAX_CALIBRATED_STEPS = 256
_ENOUGH_WINDOWS = 30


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
    model = _calibrate(rehearsal, *choose_kernel_expert(rehearsal))
    model = with_names(model, column_names(inputs, "inputs"))
    return report(
        model,
        TOO_FEW_ROWS=f"`series` needs {MIN_WINDOWS + 1} observations, and one more for each "
        "further sequence.",
    )


@compiled_for_one_use
def _calibrate(rehearsal: Rehearsal, kernel: KernelExpert, signals: Signals) -> DefaultModel:
    actual, count = rehearsal.held_out.actual, jnp.sum(rehearsal.windows.used)
    horizon = actual.shape[-1]
    pooled = jax.tree.map(lambda by_fold: jax.lax.collapse(by_fold, 0, 2), (signals, actual))
    status = worst(
        rehearsal.status,
        flag(count < MIN_WINDOWS, Status.TOO_FEW_ROWS),
        flag(count < max(_ENOUGH_WINDOWS, 2 * horizon), Status.FEW_CALIBRATION_POINTS),
        # Sequences much shorter than the horizon never show its later steps.
        flag(jnp.all(jnp.isnan(actual[..., horizon // 2 :])), Status.FEW_CALIBRATION_POINTS),
    )
    model = DefaultModel(
        linear=rehearsal.linear,
        kernel=kernel,
        periods=rehearsal.periods,
        calibration=fit_calibration(*pooled),
        scaling=rehearsal.scaling,
        status=status,
    )
    return judged(model)
