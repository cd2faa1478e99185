"""Taking a sensor over checked rows, with a status in place of errors."""

import dataclasses
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxts._core import (
    NormalPrediction,
    Status,
    compiled,
    flag,
    in_transform,
    non_finite,
    pad_back,
    progress_bar,
    void_if_failed,
    without_sentinels,
    worst,
)
from jaxts.softsensor._arguments import as_labels, unknown_modes, usable_delays, usual_delays
from jaxts.softsensor._calibration import MIN_CALIBRATION
from jaxts.softsensor._sensor import Readings, Sensor, learn_late, step

# Plain calls go through in blocks of one size, so no length of stream compiles anything new.
_BLOCK_ROWS = 1024
_LEAST_SPREAD_IN_EPSILONS = 32


def advance(
    model: Sensor, readings: Readings, progress: bool = False
) -> tuple[Sensor, NormalPrediction]:
    """The sensor after the rows, and its estimate of each."""
    if in_transform(model, readings):
        return _all_rows(model, readings, narrowed_first=not isinstance(readings.x, np.ndarray))
    rows, parts = len(readings.y), []
    with progress_bar(rows, "row", progress and rows > _BLOCK_ROWS) as bar:
        for start in range(0, max(rows, 1), _BLOCK_ROWS):
            count = min(_BLOCK_ROWS, rows - start)
            block = (pad_back(values[start : start + count], _BLOCK_ROWS, 0) for values in readings)
            model, part = _rows(model, Readings(*block), np.int32(count))
            # Waiting only for the block before lets the next be prepared while this one runs.
            jax.block_until_ready(parts[-1:])
            parts.append((part.mean, part.std, part.status))
            bar.update(count)
    means, stds, statuses = zip(*parts, strict=True)
    joined = np.concatenate(means)[:rows], np.concatenate(stds)[:rows], np.max(statuses)
    return model, NormalPrediction(*jax.device_put(joined))


@compiled
def advance_one(
    model: Sensor, x: Array, y: Array, delay: Any, label: Any, *, narrowed_first: bool
) -> tuple[Sensor, NormalPrediction]:
    """`advance` over one row. Each argument takes time to pass, so the last two may be None."""
    delay = usual_delays(model, 1) if delay is None else delay
    label = as_labels(None, 1) if label is None else label
    readings = Readings(x, y, delay, label, unknown_modes(1))
    model, p = _all_rows(model, readings, narrowed_first=narrowed_first)
    return model, NormalPrediction(p.mean[0], p.std[0], p.status)


@compiled
def with_late_assay(model: Sensor, y: Array, age: Array) -> Sensor:
    """The sensor once it has learned `y[0]`, the assay of the row `age[0]` rows back."""
    age, bad_age = usable_delays(age, y, model.max_delay)
    after = learn_late(model, _usable_assays(model, y)[0], age[0])
    return _with_status(after, flag(bad_age, Status.BAD_SETTING))


@compiled
def _all_rows(
    model: Sensor, readings: Readings, *, narrowed_first: bool
) -> tuple[Sensor, NormalPrediction]:
    if narrowed_first:
        model = dataclasses.replace(model, status=worst(model.status, _resolution_status(model)))
    return _rows(model, readings, None)


@compiled
def _rows(model: Sensor, readings: Readings, count: Any) -> tuple[Sensor, NormalPrediction]:
    """If there is a `count`, the later rows are padding, and there are no derivatives."""
    delay, bad_delay = usable_delays(readings.delay, readings.y, model.max_delay)
    sentinels = model.sentinels
    usable = readings._replace(
        x=without_sentinels(readings.x, None if sentinels is None else sentinels[:, :-1]),
        y=_usable_assays(model, readings.y),
        delay=delay,
    )

    def one_row(row: Array, state: tuple[Sensor, Array]) -> tuple[Sensor, Array]:
        at_row = jax.tree.map(lambda a: jax.lax.dynamic_index_in_dim(a, row, 0, False), usable)
        sensor, moments = step(state[0], at_row)
        return sensor, jax.lax.dynamic_update_index_in_dim(state[1], moments, row, 0)

    if count is None:
        after, scores = jax.lax.scan(step, model, usable)
    else:
        scores = jnp.zeros((len(readings.y), 2), model.origin.dtype)
        after, scores = jax.lax.fori_loop(jnp.int32(0), count, one_row, (model, scores))
    mean, std = model.target.restore(scores[:, 0]), model.target.scale * scores[:, 1]
    lasting = worst(non_finite(mean, std), flag(bad_delay, Status.BAD_SETTING))
    # An inf counts as missing, so it voids this call's estimates and leaves the sensor sound.
    infinite = jnp.any(jnp.isinf(readings.x)) | jnp.any(jnp.isinf(readings.y))
    status = worst(model.status, lasting, flag(infinite, Status.INFINITE_INPUT))
    return _with_status(after, lasting), void_if_failed(NormalPrediction(mean, std, status))


def _usable_assays(model: Sensor, y: Array) -> Array:
    return without_sentinels(y, None if model.sentinels is None else model.sentinels[:, -1])


def _with_status(model: Sensor, more: Array) -> Sensor:
    calibrated = model.calibration.assays >= MIN_CALIBRATION
    passed = calibrated & (model.status == np.int32(Status.FEW_CALIBRATION_POINTS))
    return dataclasses.replace(model, status=worst(jnp.where(passed, 0, model.status), more))


def _resolution_status(model: Sensor) -> Int[Array, ""]:
    rounding = jnp.finfo(model.origin.dtype).eps * jnp.abs(model.origin)
    coarse = model.screen.scaling.scale < _LEAST_SPREAD_IN_EPSILONS * rounding
    return flag(model.screen.used & coarse, Status.LOST_PRECISION)
