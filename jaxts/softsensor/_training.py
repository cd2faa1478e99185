"""What every fit shares: check the data, scale it, build a learner, and run it over the rows."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Names,
    Scaling,
    Status,
    Values,
    as_count,
    as_floats,
    check_resolution,
    column_names,
    compiled,
    data_status,
    fit_scaling,
    flag,
    is_traced,
    judged,
    masked_mean,
    narrow,
    pad_front,
    padded_length,
    position_in_sequence,
    spread_rows,
    with_names,
    without_wild_values,
    worst,
)
from jaxts.softsensor._arguments import MAX_DELAY, as_delays, as_rows, usable_delays
from jaxts.softsensor._calibration import MIN_CALIBRATION, start_calibration
from jaxts.softsensor._learner import UNKNOWN_MODE, Learner
from jaxts.softsensor._screen import start_screen
from jaxts.softsensor._sensor import SAME_SEQUENCE, Readings, Sensor, no_pending
from jaxts.softsensor._stream import FEW_ASSAYS, advance, unknown_modes

MAX_INPUTS, MAX_BUDGET, MIN_ASSAYS = 512, 1024, 4
ADVICE = {
    "TOO_FEW_ROWS": f"A soft sensor needs {MIN_ASSAYS} rows that have inputs and an assay.",
    "FEW_CALIBRATION_POINTS": FEW_ASSAYS,
    "RIDGE_TOO_SMALL": "The sensor uses the least ridge that is safe for its `budget`.",
}

_USUAL_MAX_DELAY = 64
_MOST_TRIMMED = 32
_FENCE = 3
# The range of each real-valued setting, by name.
_POSITIVE, _FROM_ZERO, _SHARE = (1e-30, 1e30), (0, 1e30), (0, 1)
_RANGES = {
    **dict.fromkeys(("ridge", "memory", "time_width"), _POSITIVE),
    **dict.fromkeys(("threshold", "emphasis", "smoothing"), _FROM_ZERO),
    **dict.fromkeys(("sharing", "supervision", "distance_share"), _SHARE),
}


class Data(NamedTuple):
    """Checked training rows, with `origin` taken off the inputs."""

    readings: Readings
    origin: Values
    max_delay: int
    names: Names


class Training(NamedTuple):
    """The training rows in standard units, with NaN for missing and wild values.

    `interval` is the mean number of rows per assay, and `delay` their mean delay.
    """

    x: Float[Array, "rows inputs"]
    y: Float[Array, " rows"]
    sequence: Int[Array, " rows"]
    position: Int[Array, " rows"]
    mode: Int[Array, " rows"]
    scaling: Scaling
    interval: Float[Array, ""]
    delay: Float[Array, ""]

    def sample(self, limit: int) -> tuple[Array, Array, Bool[Array, " slots"]]:
        """Up to `limit` evenly spread assayed rows, with 0 for gaps, and the slots they fill."""
        rows, filled = spread_rows(~jnp.isnan(self.y), limit)
        x, y = self.x[rows], self.y[rows]
        return jnp.where(filled[:, None] & ~jnp.isnan(x), x, 0), jnp.where(filled, y, 0), filled


class Built(NamedTuple):
    """A learner that has seen no row. `sensitivity` replaces a linear estimate of it."""

    learner: Learner
    status: Any = 0
    sensitivity: Float[Array, " inputs"] | None = None


def as_data(x: Any, y: Any, delay: Any, max_delay: Any, sequence_id: Any) -> Data:
    """Check the arguments that all fits have."""
    names = column_names(x, "x")
    x, y, labels = as_rows(x, y, sequence_id)
    if not 1 <= x.shape[1] <= MAX_INPUTS:
        raise ValueError(f"`x` must have at least 1 and at most {MAX_INPUTS} inputs: {x.shape}.")
    dtype = jax.dtypes.canonicalize_dtype(np.result_type(x.dtype, y.dtype))
    origin = np.zeros(x.shape[1], dtype)
    if isinstance(x, np.ndarray) and len(x):
        # The value nearest zero in each column's range, rounded so that the sensor can hold it.
        rounded = narrow(x, "x", dtype)
        origin = np.nan_to_num(np.clip(origin, np.fmin.reduce(rounded), np.fmax.reduce(rounded)))
        x = x - origin[None]
    check_resolution(x, "x", dtype)
    check_resolution(y, "y", dtype)
    x, y = narrow(x, "x", dtype), narrow(y, "y", dtype)

    limit = MAX_DELAY if max_delay is None else as_count(max_delay, "max_delay", 1, MAX_DELAY)
    delays = as_delays(delay, y, limit)
    if max_delay is None:
        longest = 0
        if isinstance(delays, np.ndarray):
            assayed = ~np.isnan(y if isinstance(y, np.ndarray) else delays)
            longest = math.ceil(delays.max(initial=0, where=assayed))
        limit = min(padded_length(2 * longest, _USUAL_MAX_DELAY), MAX_DELAY)
    return Data(Readings(x, y, delays, labels, unknown_modes(len(y))), origin, limit, names)


def prompt_max_delay(delay: Any, max_delay: Any) -> Any:
    """1 if assays come at once and nothing else is asked for, which makes a step faster."""
    return 1 if max_delay is None and type(delay) is int and delay in (0, 1) else max_delay


def train(
    data: Data, build: Callable[..., Built], settings: dict[str, Any], **options: Any
) -> Sensor:
    """Run `build(training, **settings, **options)` over the rows. The options are static."""
    readings, dtype = data.readings, data.origin.dtype
    settings = {name: _as_setting(value, name, dtype) for name, value in settings.items()}
    rows = len(readings.y)
    length = max(rows, 2 * _MOST_TRIMMED) if is_traced(readings) else padded_length(rows)
    fills = np.nan, np.nan, 1, SAME_SEQUENCE, UNKNOWN_MODE
    padded = Readings(*(pad_front(a, length, f) for a, f in zip(readings, fills, strict=True)))
    model = _start(
        padded,
        data.origin,
        settings,
        build=build,
        options=tuple(options.items()),
        max_delay=data.max_delay,
    )
    if is_traced(model) or not Status(int(model.status)).failed:
        model, _ = advance(model, readings)
    return with_names(_judged(model), data.names)


def _as_setting(value: Any, name: str, dtype: Any) -> Any:
    if value is None or name not in _RANGES:
        return value
    number, (low, high) = as_floats(value, name), _RANGES[name]
    if number.ndim:
        raise ValueError(f"`{name}` must be one number. Use `jax.vmap` for a sweep.")
    if isinstance(number, np.ndarray) and not low <= number <= high:
        wanted = {_POSITIVE: "positive", _FROM_ZERO: "0 or more", _SHARE: "from 0 to 1"}[low, high]
        raise ValueError(f"`{name}` must be finite and {wanted}, but is {value}.")
    return narrow(number, name, dtype)


@compiled
def _start(
    readings: Readings,
    origin: Values,
    settings: dict[str, Any],
    *,
    build: Callable[..., Built],
    options: tuple[tuple[str, Any], ...],
    max_delay: int,
) -> Sensor:
    columns = jnp.column_stack([readings.x, readings.y])
    dtype, inputs = columns.dtype, len(origin)
    starts = readings.label[1:] != readings.label[:-1]
    sequence = jnp.cumsum(jnp.pad(starts, (1, 0)), dtype=jnp.int32)
    position = position_in_sequence(jnp.any(jnp.isfinite(readings.x), axis=1), sequence)
    live = position >= 0
    tame, wild = _tamed(jnp.where(live[:, None], columns, jnp.nan))
    both = fit_scaling(tame)
    scores, assayed = both.standardise(tame), ~jnp.isnan(tame[:, -1])
    count = jnp.sum(assayed, dtype=dtype)
    delays, _ = usable_delays(readings.delay, readings.y, max_delay)
    training = Training(
        x=scores[:, :-1],
        y=scores[:, -1],
        sequence=sequence,
        position=position,
        mode=readings.mode,
        scaling=Scaling(both.offset[:-1], both.scale[:-1]),
        interval=jnp.maximum(jnp.sum(live, dtype=dtype) / jnp.maximum(count, 1), 1),
        delay=jnp.maximum(masked_mean(delays.astype(dtype), assayed), 1),
    )

    bad = [jnp.zeros((), bool)]
    for name in settings.keys() & _RANGES.keys():
        if (value := settings[name]) is not None:
            bad.append(~((value >= _RANGES[name][0]) & (value <= _RANGES[name][1])))
            settings[name] = jnp.where(bad[-1], 1, value)
    learner, status, sensitivity = build(training, **settings, **dict(options))
    if sensitivity is None:
        sensitivity = _linear_sensitivity(training)
    start = jnp.zeros((), jnp.int32)
    return Sensor(
        learner=learner,
        origin=jnp.asarray(origin),
        screen=start_screen(training.scaling, training.x, sensitivity),
        target=Scaling(both.offset[-1], both.scale[-1]),
        calibration=start_calibration(jnp.any(jnp.abs(training.y) > 0), dtype),
        pending=no_pending(learner, inputs, max_delay, dtype),
        delay=jnp.max(delays, where=assayed, initial=1),
        time=start,
        position=start - 1,
        label=start + SAME_SEQUENCE,
        status=worst(
            status,
            wild,
            data_status(columns),
            flag(jnp.stack(bad), Status.BAD_SETTING),
            flag(count < MIN_ASSAYS, Status.TOO_FEW_ROWS),
        ),
    )


@compiled
def _judged(model: Sensor) -> Sensor:
    few = flag(model.calibration.assays < MIN_CALIBRATION, Status.FEW_CALIBRATION_POINTS)
    # The settings were chosen on the training rows, whose errors are no reason to narrow.
    calibration = dataclasses.replace(
        model.calibration, stretch=jnp.maximum(model.calibration.stretch, 0)
    )
    return judged(
        dataclasses.replace(model, calibration=calibration, status=worst(model.status, few))
    )


def _tamed(columns: Float[Array, "rows columns"]) -> tuple[Array, Int[Array, ""]]:
    """The columns without sentinels and stray extremes, and WILD_VALUES if there were sentinels."""
    kept, status = without_wild_values(columns)
    return _trimmed(kept), status


def _trimmed(columns: Float[Array, "rows columns"]) -> Float[Array, "rows columns"]:
    """NaN for values far outside the range of the central 98%, which would ruin the scaling."""
    values = jax.lax.stop_gradient(columns).T
    finite = jnp.isfinite(values)
    count = jnp.sum(finite, axis=1, dtype=jnp.int32, keepdims=True)
    rank = jnp.where(count < 8, 0, jnp.minimum(1 + count // 100, _MOST_TRIMMED - 1))

    def upper(values: Array) -> Array:
        largest, _ = jax.lax.top_k(jnp.where(finite, values, -jnp.inf), _MOST_TRIMMED)
        return jnp.take_along_axis(largest, rank, axis=1)

    low, high = -upper(-values), upper(values)
    margin = jnp.where(high > low, _FENCE * (high - low), jnp.inf)
    wild = (values < low - margin) | (values > high + margin)
    return jnp.where((finite & ~wild).T, columns, jnp.nan)


def _linear_sensitivity(training: Training) -> Float[Array, " inputs"]:
    """Squared ridge coefficients, plus an even share of the variance that they leave."""
    x, y, filled = training.sample(512)
    inputs, count = x.shape[1], jnp.maximum(jnp.sum(filled, dtype=x.dtype), 1)
    gram = x.T @ x / count + 0.05 * jnp.eye(inputs, dtype=x.dtype)
    slopes = cho_solve(cho_factor(gram), y @ x / count)
    return slopes**2 + (masked_mean((y - x @ slopes) ** 2, filled) + 0.01) / inputs
