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
    Values,
    compiled,
    compiled_with_packing,
    flag,
    in_transform,
    non_finite,
    progress_bar,
    void_if_failed,
    worst,
)
from jaxts.softsensor._arguments import usable_delays
from jaxts.softsensor._calibration import MIN_CALIBRATION
from jaxts.softsensor._sensor import Readings, Sensor, learn_late, step
from jaxts.softsensor._strays import without_sentinels

# Plain calls go through in blocks of one size, so a fit compiles all that its stream will need.
_BLOCK_ROWS = 256
_LEAST_SPREAD_IN_EPSILONS = 32


def advance(
    model: Sensor, readings: Readings, progress: bool = False
) -> tuple[Sensor, NormalPrediction]:
    """The sensor after the rows, and its estimate of each."""
    if in_transform(model, readings):
        return _traced_rows(model, readings, narrowed_first=not isinstance(readings.x, np.ndarray))
    rows, parts = len(readings.y), []
    with progress_bar(rows, "row", progress and rows > _BLOCK_ROWS) as bar:
        for start in range(0, max(rows, 1), _BLOCK_ROWS):
            model, part = _one_block(model, readings, start)
            parts.append((part.mean, part.std, part.status))
            bar.update(min(_BLOCK_ROWS, rows - start))
    means, stds, statuses = zip(*parts, strict=True)
    joined = np.concatenate(means)[:rows], np.concatenate(stds)[:rows], max(statuses)
    return model, NormalPrediction(*jax.device_put(joined))


def advance_one(model: Sensor, readings: Readings) -> tuple[Sensor, NormalPrediction]:
    """`advance` over one row, with a scalar estimate."""
    if in_transform(model, readings):
        model, estimates = advance(model, readings)
    else:
        model, estimates = _one_block(model, readings, 0)
    return model, jax.tree.map(lambda leaf: leaf[0] if leaf.ndim else leaf, estimates)


def with_late_assay(model: Sensor, y: Values, age: Values) -> Sensor:
    """The sensor once it has learned `y[0]`, the assay of the row `age[0]` rows back."""
    return (_traced_assay if in_transform(model, y, age) else _plain_assay)(model, y, age)


def _one_block(model: Sensor, readings: Readings, start: int) -> tuple[Sensor, NormalPrediction]:
    count = min(_BLOCK_ROWS, len(readings.y) - start)

    def block(values: np.ndarray) -> np.ndarray:
        padded = np.zeros((_BLOCK_ROWS, *values.shape[1:]), values.dtype)
        padded[:count] = values[start : start + count]
        return padded

    return _plain_rows(model, Readings(*map(block, readings)), np.int32(count))


def _rows(model: Sensor, readings: Readings, count: Any) -> tuple[Sensor, NormalPrediction]:
    """Only the first `count` rows are real. Derivatives need that to be a Python number."""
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

    after, scores = model, jnp.zeros((len(readings.y), 2), model.origin.dtype)
    if len(scores):
        after, scores = jax.lax.fori_loop(0, count, one_row, (after, scores))
    mean, std = model.target.restore(scores[:, 0]), model.target.scale * scores[:, 1]
    lasting = worst(non_finite(mean, std), flag(bad_delay, Status.BAD_SETTING))
    # An inf counts as missing, so it voids this call's estimates and leaves the sensor sound.
    infinite = jnp.any(jnp.isinf(readings.x)) | jnp.any(jnp.isinf(readings.y))
    status = worst(model.status, lasting, flag(infinite, Status.INFINITE_INPUT))
    return _with_status(after, lasting), void_if_failed(NormalPrediction(mean, std, status))


_plain_rows = compiled_with_packing(_rows)


@compiled
def _traced_rows(
    model: Sensor, readings: Readings, *, narrowed_first: bool
) -> tuple[Sensor, NormalPrediction]:
    if narrowed_first:
        model = dataclasses.replace(model, status=worst(model.status, _resolution_status(model)))
    return _rows(model, readings, len(readings.y))


def _assay(model: Sensor, y: Array, age: Array) -> Sensor:
    age, bad_age = usable_delays(age, y, model.max_delay)
    after = learn_late(model, _usable_assays(model, y)[0], age[0])
    return _with_status(after, flag(bad_age, Status.BAD_SETTING))


_plain_assay, _traced_assay = compiled_with_packing(_assay), compiled(_assay)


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
