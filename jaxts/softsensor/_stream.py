"""Running a fitted sensor: over many rows, over one, and on an assay that has just come in."""

import dataclasses
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxts._core import (
    NormalPrediction,
    Status,
    Values,
    as_floats,
    as_named_matrix,
    as_named_row,
    compiled,
    flag,
    in_transform,
    is_traced,
    narrow,
    non_finite,
    pad_back,
    progress_bar,
    report,
    unnamed,
    void_if_failed,
    with_names,
    worst,
)
from jaxts.softsensor._arguments import as_delays, as_labels, as_rows, usable_delays
from jaxts.softsensor._calibration import MIN_CALIBRATION
from jaxts.softsensor._learner import UNKNOWN_MODE
from jaxts.softsensor._loops import as_one_kernel
from jaxts.softsensor._sensor import Readings, Sensor, learn_late, step

Kind = TypeVar("Kind")

# Plain calls go through in blocks of one size, so no length of stream compiles anything new.
_BLOCK_ROWS = 1024
_LEAST_SPREAD_IN_EPSILONS = 32

FEW_ASSAYS = f"A soft sensor needs {MIN_CALIBRATION} assays; this passes once it has learned them."


def run(
    model: Sensor,
    x: Any,
    y: Any = None,
    *,
    delay: Any = None,
    sequence_id: Any = None,
    progress: bool = False,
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
        progress: Show a bar, on a plain call.
    """
    checked_model(model)
    readings = _as_readings(model, *as_rows(x, y, sequence_id, model.names), delay)
    after, prediction = advance(unnamed(model), readings, progress)
    return with_names(after, model.names), report(prediction, FEW_CALIBRATION_POINTS=FEW_ASSAYS)


def update(
    model: Sensor, x: Any, y: Any = np.nan, *, delay: Any = None, sequence_id: Any = None
) -> tuple[Sensor, NormalPrediction]:
    """`run` on one row, with a scalar estimate. It is also a step for `jax.lax.scan`."""
    checked_model(model)
    row, assay = as_named_row(x, "x", model.names), as_floats(y, "y")
    if assay.size != 1 or row.ndim > 2 or (row.ndim == 2 and len(row) != 1):
        raise ValueError(
            f"`x` must be one row and `y` one number, but they have shapes {row.shape} and "
            f"{assay.shape}. Use `run` for several rows."
        )
    labels = as_labels(None if sequence_id is None else [sequence_id], 1)
    readings = _as_readings(model, row.reshape(1, -1), assay.reshape(1), labels, delay)
    narrowed_first = not isinstance(row, np.ndarray)
    after, prediction = _update(unnamed(model), readings, narrowed_first=narrowed_first)
    return with_names(after, model.names), report(prediction, FEW_CALIBRATION_POINTS=FEW_ASSAYS)


def learn(model: Sensor, y: Any, *, age: Any = 1) -> Sensor:
    """Learn an assay that has just come in, for a row that was estimated without it.

    `age` counts back from the next row, so 1 is the latest row. The result is that of having given
    `y` with that row and `delay=age`. NaN changes nothing.
    """
    checked_model(model)
    assay = as_floats(y, "y")
    if assay.size != 1:
        raise ValueError(f"`y` must be one assay, but has shape {assay.shape}.")
    assay = narrow(assay.reshape(1), "y", model.origin.dtype)
    ages = as_delays(age, assay, model.max_delay, "age")
    if not is_traced(model, ages) and np.asarray(model.time).astype(np.uint32) < ages[0]:
        raise ValueError(f"`age` is {age}, but the sensor has seen only {model.time} rows.")
    model = with_names(_learn(unnamed(model), assay, ages), model.names)
    return model if is_traced(model) or not Status(int(model.status)).failed else report(model)


def checked_model(model: Any) -> None:
    if not isinstance(model, Sensor):
        raise ValueError(f"`model` must be a fitted soft sensor, but is a {type(model).__name__}.")
    if model.origin.ndim != 1:
        raise ValueError("`model` is a batch of sensors. Use it under `jax.vmap`.")


def learner_of(model: Sensor, kind: type[Kind], made_by: str) -> Kind:
    checked_model(model)
    if not isinstance(model.learner, kind):
        raise ValueError(f"`model` must come from `softsensor.{made_by}`.")
    return model.learner


def standardised_inputs(model: Sensor, x: Any) -> Array:
    """`x` in the learner's units, NaN where it is missing and 0 where it is ignored."""
    screen, x = model.screen, as_named_matrix(x, "x", model.names)
    scores = screen.scaling.standardise(jnp.asarray(_centred_inputs(model, x)))
    return jnp.where(screen.used[None], scores, 0)


def _centred_inputs(model: Sensor, x: Values) -> Values:
    """`x` from the sensor's origin. Subtracting first keeps float64 inputs with an offset apart."""
    inputs, dtype = len(model.origin), model.origin.dtype
    if x.shape[1] != inputs:
        raise ValueError(
            f"`x` must have {inputs} inputs in each row, as in training, but has shape {x.shape}."
        )
    if is_traced(model.origin, x):
        return narrow(x, "x", dtype) - jnp.asarray(model.origin)[None]
    return narrow(x - np.asarray(model.origin)[None], "x", dtype)


def _as_readings(model: Sensor, x: Values, y: Values, labels: Values, delay: Any) -> Readings:
    y = narrow(y, "y", model.origin.dtype)
    delays = None if delay is None else as_delays(delay, y, model.max_delay)
    return Readings(_centred_inputs(model, x), y, delays, labels, unknown_modes(len(y)))


def unknown_modes(rows: int) -> np.ndarray:
    return np.full(rows, UNKNOWN_MODE, np.int32)


def advance(
    model: Sensor, readings: Readings, progress: bool = False
) -> tuple[Sensor, NormalPrediction]:
    """`run` on checked readings, without raising or warning."""
    rows = len(readings.y)
    if in_transform(model, readings):
        narrowed_first = not isinstance(readings.x, np.ndarray)
        return _advance(model, readings, np.int32(rows), narrowed_first=narrowed_first)
    if readings.delay is None:
        readings = readings._replace(delay=np.full(rows, model.delay, np.float32))
    parts, fused = [], model.learner.light
    with progress_bar(rows, "row", progress) as bar:
        for start in range(0, max(rows, 1), _BLOCK_ROWS):
            count = min(_BLOCK_ROWS, rows - start)
            block = Readings(
                *(pad_back(values[start : start + count], _BLOCK_ROWS, 0) for values in readings)
            )
            model, part = _advance(model, block, np.int32(count), narrowed_first=False, fused=fused)
            # Waiting only for the block before lets the next be prepared while this one runs.
            jax.block_until_ready(parts[-1:])
            parts.append((part.mean, part.std, part.status))
            bar.update(count)
    means, stds, statuses = zip(*jax.device_get(parts), strict=True)
    joined = np.concatenate(means)[:rows], np.concatenate(stds)[:rows], max(statuses)
    return model, NormalPrediction(*jax.device_put(joined))


@compiled
def _advance(
    model: Sensor, readings: Readings, count: Any, *, narrowed_first: bool, fused: bool = False
) -> tuple[Sensor, NormalPrediction]:
    rows = len(readings.y)
    delay = jnp.full(rows, model.delay) if readings.delay is None else readings.delay
    delay, bad_delay = usable_delays(delay.astype(model.origin.dtype), readings.y, model.max_delay)
    real = jnp.arange(rows, dtype=jnp.int32) < count
    given = model, readings._replace(delay=delay), real
    after, scores = as_one_kernel(_scan, *given) if fused else _scan(*given)
    mean, std = model.target.restore(scores[:, 0]), model.target.scale * scores[:, 1]
    lasting = worst(non_finite(mean, std), flag(bad_delay, Status.BAD_SETTING))
    if narrowed_first:
        lasting = worst(lasting, _resolution_status(model))
    # An inf counts as missing, so it voids this call's estimates and leaves the sensor sound.
    infinite = jnp.any(jnp.isinf(readings.x)) | jnp.any(jnp.isinf(readings.y))
    status = worst(model.status, lasting, flag(infinite, Status.INFINITE_INPUT))
    return _with_status(after, lasting), void_if_failed(NormalPrediction(mean, std, status))


def _scan(model: Sensor, readings: Readings, real: Array) -> tuple[Sensor, Array]:
    return jax.lax.scan(lambda sensor, row: step(sensor, *row), model, (readings, real))


@compiled
def _update(
    model: Sensor, readings: Readings, *, narrowed_first: bool
) -> tuple[Sensor, NormalPrediction]:
    model, p = _advance(model, readings, np.int32(1), narrowed_first=narrowed_first)
    return model, NormalPrediction(p.mean[0], p.std[0], p.status)


@compiled
def _learn(model: Sensor, y: Values, age: Values) -> Sensor:
    age, bad_age = usable_delays(age, y, model.max_delay)
    after = learn_late(model, jnp.asarray(y)[0], age[0])
    return _with_status(after, flag(bad_age, Status.BAD_SETTING))


def _with_status(model: Sensor, more: Array) -> Sensor:
    calibrated = model.calibration.assays >= MIN_CALIBRATION
    passed = calibrated & (model.status == np.int32(Status.FEW_CALIBRATION_POINTS))
    return dataclasses.replace(model, status=worst(jnp.where(passed, 0, model.status), more))


def _resolution_status(model: Sensor) -> Int[Array, ""]:
    rounding = jnp.finfo(model.origin.dtype).eps * jnp.abs(model.origin)
    coarse = model.screen.scaling.scale < _LEAST_SPREAD_IN_EPSILONS * rounding
    return flag(model.screen.used & coarse, Status.LOST_PRECISION)
