"""Running a fitted sensor: over many rows, over one, and on an assay that has just come in."""

from typing import Any

import numpy as np

from jaxts._core import (
    NormalPrediction,
    as_floats,
    as_named_row,
    is_traced,
    narrow,
    report,
    unnamed,
    with_names,
)
from jaxts.softsensor._advance import advance, advance_one, with_late_assay
from jaxts.softsensor._arguments import (
    as_delays,
    as_labels,
    as_rows,
    centred_inputs,
    check_model,
    unknown_modes,
    usual_delays,
)
from jaxts.softsensor._calibration import FEW_ASSAYS
from jaxts.softsensor._sensor import Readings, Sensor, has_failed_already


def run(
    model: Sensor,
    x: Any,
    y: Any = None,
    *,
    delay: Any = None,
    sequence_id: Any = None,
    progress: bool = True,
) -> tuple[Sensor, NormalPrediction]:
    """Estimate each of the rows that follow those already seen, and learn as assays fall due.

    Returns the sensor after the last row, and the estimate of each row's assay. Any way of cutting
    a stream into calls gives the same result, since assays that are not yet due wait in the sensor.

    Args:
        x: Inputs, (rows, inputs). NaN is a missing input, which widens the interval.
        y: Assays, on the rows at which they were sampled; NaN where there is none.
        delay: `y[t]` first informs row `t + delay`: one number, or one per row. By default, the
            longest delay in training. An assay never informs its own row, so 0 acts as 1.
        sequence_id: A label per row. One that differs from the last starts a new batch.
        progress: Show a bar once a plain call has lasted two seconds.
    """
    check_model(model)
    x, y, labels = as_rows(x, y, sequence_id, model.names)
    x, y = centred_inputs(model, x), narrow(y, "y", model.origin.dtype)
    delays = usual_delays(model, len(y)) if delay is None else as_delays(delay, y, model.max_delay)
    readings = Readings(x, y, delays, labels, unknown_modes(len(y)))
    after, prediction = advance(unnamed(model), readings, progress)
    return with_names(after, model.names), report(prediction, FEW_CALIBRATION_POINTS=FEW_ASSAYS)


def update(
    model: Sensor, x: Any, y: Any = np.nan, *, delay: Any = None, sequence_id: Any = None
) -> tuple[Sensor, NormalPrediction]:
    """`run` on one row, with a scalar estimate. It is also a step for `jax.lax.scan`."""
    check_model(model)
    row, assay = as_named_row(x, "x", model.names), as_floats(y, "y")
    if assay.size != 1 or row.ndim > 2 or (row.ndim == 2 and len(row) != 1):
        raise ValueError(
            f"`x` must be one row and `y` one number, but they have shapes {row.shape} and "
            f"{assay.shape}. Use `run` for several rows."
        )
    row = centred_inputs(model, row.reshape(1, -1))
    assay = narrow(assay.reshape(1), "y", row.dtype)
    after, prediction = advance_one(
        unnamed(model),
        row,
        assay,
        None if delay is None else as_delays(delay, assay, model.max_delay),
        None if sequence_id is None else as_labels([sequence_id], 1),
        narrowed_first=not isinstance(row, np.ndarray),
    )
    return with_names(after, model.names), report(prediction, FEW_CALIBRATION_POINTS=FEW_ASSAYS)


def learn(model: Sensor, y: Any, *, age: Any = 1) -> Sensor:
    """Learn an assay that has just come in, for a row that was estimated without it.

    `age` counts back from the next row, so 1 is the latest row. The result is that of having given
    `y` with that row and `delay=age`. NaN changes nothing.
    """
    check_model(model)
    assay = as_floats(y, "y")
    if assay.size != 1:
        raise ValueError(f"`y` must be one assay, but has shape {assay.shape}.")
    assay = narrow(assay.reshape(1), "y", model.origin.dtype)
    ages = as_delays(age, assay, model.max_delay, "age")
    if not is_traced(model.time, ages) and np.asarray(model.time).astype(np.uint32) < ages[0]:
        raise ValueError(f"`age` is {age}, but the sensor has seen only {model.time} rows.")
    model = with_names(with_late_assay(unnamed(model), assay, ages), model.names)
    return report(model) if has_failed_already(model) else model
