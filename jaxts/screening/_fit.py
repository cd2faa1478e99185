"""Learning what a process looks like when nothing is wrong."""

import dataclasses
from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Names,
    Status,
    as_number,
    compiled_for_one_use,
    flag,
    judged,
    number_status,
    report,
    storable,
    unnamed,
    with_names,
)
from jaxts.screening._blocks import map_blocks, padded
from jaxts.screening._channels import MIN_ROWS, ROWS_NEEDED, Channels, survey
from jaxts.screening._inputs import (
    as_false_alarm,
    check_model,
    column_indices,
    false_alarm_status,
    matched_table,
    sequence_starts,
    training_table,
)
from jaxts.screening._limits import (
    FEW_ROWS,
    Evidence,
    Limits,
    few_rows,
    fit_limits,
    gather_evidence,
    run_limit,
)
from jaxts.screening._normal import Normal
from jaxts.screening._training import held_out, sharpening, train
from jaxts.screening._wandering import with_reserve, with_slack

# With this much slack a channel's limits are over twice as wide as its own range would make them.
_HALF_BLIND = 3


@storable("screening.Model")
class Model(eqx.Module):
    """A process in normal operation.

    Attributes:
        manipulated: The channels that are never blamed as sensors.
        ridge: What was added to the diagonal of the correlation matrix.
        slack: What was added on top of that for each channel whose level wandered in training.
        set_aside: How many of each channel's training readings were wild, and read as gaps.
        sentinels: The value, such as -9999, that marked each channel's outages in training; else 0.
        names: The training frame's columns, or None.
    """

    channels: Channels
    normal: Normal
    limits: Limits
    manipulated: Bool[Array, " channels"]
    ridge: Float[Array, ""]
    slack: Float[Array, " channels"]
    set_aside: Int[Array, " channels"]
    sentinels: Float[Array, " channels"] | None
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)

    @property
    def redundancy(self) -> Float[Array, " channels"]:
        """The share of each channel's variance that the others explain, R²."""
        diagonal = jnp.diagonal(self.normal.precision, axis1=-2, axis2=-1)
        explained = 1 - 1 / (diagonal * (1 + self.ridge[..., None]))
        return jnp.where(self.channels.varies, jnp.maximum(explained, 0), 0)


def fit(
    normal_rows: Any,
    *,
    false_alarm: Any = 0.01,
    window: Any = 20,
    manipulated: Any = (),
    ridge: Any = None,
    sequence_id: Any = None,
) -> Model:
    """Fit a Gaussian and alarm limits to rows of normal operation, for `screen`.

    Limits taken from the fitted rows themselves raise far too many alarms on a process that
    wanders. So each third of the rows is inspected by a Gaussian fitted to the other two, and the
    limits come from that. A channel whose level differs from third to third, in a way that the
    others do not explain, is expected to wander further: it gets `slack`, which makes it less
    sensitive. The cost is O(rows channels²), times a few EM steps if there are gaps.

    Args:
        normal_rows: Evenly spaced rows, (rows, channels), NaN where missing. A frame's column
            names are remembered.
        false_alarm: The share of normal rows that may raise an alarm.
        window: How many rows are averaged to find small, lasting faults. Use 1 if the rows are
            not in time order.
        manipulated: The names or positions of valves and set points. They are never blamed as
            sensors. A disturbance that a controller cancels before any other channel shows it
            moves only its valve, which would pass for a sensor fault.
        ridge: Added to the diagonal of the correlation matrix. By default the value from 1e-4
            upwards with the best held-out likelihood.
        sequence_id: A label per row, if the rows are several runs end to end.
    """
    rows, names, _ = training_table(normal_rows, "normal_rows")
    starts = padded(sequence_starts(normal_rows, "normal_rows", sequence_id, len(rows)))
    is_manipulated = np.zeros(rows.shape[1], bool)
    is_manipulated[column_indices(manipulated, names, rows.shape[1], "manipulated")] = True
    shape, rows = rows.shape, padded(rows)
    model = _fit(
        rows,
        starts,
        is_manipulated,
        as_false_alarm(false_alarm, rows.dtype),
        as_number(window, "window", rows.dtype, low=1),
        None if ridge is None else as_number(ridge, "ridge", rows.dtype),
    )
    doubt = few_rows(*shape)
    return report(with_names(model, names), TOO_FEW_ROWS=ROWS_NEEDED, FEW_CALIBRATION_POINTS=doubt)


def calibrate(
    model: Model, normal_rows: Any, *, false_alarm: Any = 0.01, sequence_id: Any = None
) -> Model:
    """The same Gaussian with limits set on a separate normal run, which makes them tighter."""
    check_model(model, Model, "fit")
    rows = matched_table(normal_rows, "normal_rows", model.names, model.normal.mean).values
    starts = sequence_starts(normal_rows, "normal_rows", sequence_id, len(rows))
    false_alarm = as_false_alarm(false_alarm, rows.dtype)
    calibrated = _calibrate(unnamed(model), padded(rows), padded(starts), false_alarm)
    calibrated = with_names(calibrated, model.names)
    return report(calibrated, TOO_FEW_ROWS=ROWS_NEEDED, FEW_CALIBRATION_POINTS=FEW_ROWS)


@compiled_for_one_use
def _fit(
    rows: Array,
    starts: Array,
    manipulated: Array,
    false_alarm: Array,
    window: Array,
    ridge: Array | None,
) -> Model:
    training, slack = with_slack(train(rows, ridge))
    evidence = held_out(training, training.without_fold, gather_evidence)
    run = run_limit(training.survey, rows, starts)
    limits, doubt = fit_limits(evidence, training.present, starts, run, false_alarm, window)
    limits = dataclasses.replace(limits, cell=sharpening(training) * limits.cell)
    model = Model(
        channels=training.survey.channels,
        normal=training.normal,
        limits=with_reserve(limits, training.normal, slack),
        manipulated=manipulated,
        ridge=training.ridge,
        slack=slack,
        set_aside=training.survey.set_aside,
        sentinels=training.survey.sentinels,
        status=training.status,
    )
    return judged(
        model,
        doubt,
        flag(slack > _HALF_BLIND, Status.FEW_CALIBRATION_POINTS),
        false_alarm_status(false_alarm),
        number_status(window, low=1),
        jnp.int32(Status.OK) if ridge is None else number_status(ridge),
    )


@compiled_for_one_use
def _calibrate(model: Model, rows: Array, starts: Array, false_alarm: Array) -> Model:
    found = survey(rows)._replace(channels=model.channels)

    def gather(block: Array) -> tuple[Evidence, Array]:
        cells = found.read(block)
        return gather_evidence(model.normal, cells, cells.present), cells.present

    evidence, present = map_blocks(gather, rows)
    run = jnp.maximum(model.limits.run, run_limit(found, rows, starts))
    limits, doubt = fit_limits(evidence, present, starts, run, false_alarm, model.limits.window)
    limits = with_reserve(limits, model.normal, model.slack)
    # A doubt about the old limits goes with them.
    status = jnp.where(model.status == np.int32(Status.FEW_CALIBRATION_POINTS), 0, model.status)
    return judged(
        dataclasses.replace(model, limits=limits, status=status),
        doubt,
        false_alarm_status(false_alarm),
        flag(jnp.sum(present) < MIN_ROWS, Status.TOO_FEW_ROWS),
        found.status,
    )
