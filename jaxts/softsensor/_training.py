"""What every fit does: scale the rows, build a learner, and run it over them."""

import dataclasses
from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Scaling,
    Status,
    Values,
    as_number,
    compiled_for_one_use,
    data_status,
    find_sentinels,
    fit_scaling,
    flag,
    is_traced,
    judged,
    masked_mean,
    number_status,
    pad_front,
    position_in_sequence,
    spread_rows,
    with_names,
    worst,
)
from jaxts.softsensor._advance import advance
from jaxts.softsensor._arguments import usable_delays
from jaxts.softsensor._calibration import FEW_ASSAYS, MIN_CALIBRATION, start_calibration
from jaxts.softsensor._data import Data
from jaxts.softsensor._learner import UNKNOWN_MODE, Learner
from jaxts.softsensor._screen import start_screen
from jaxts.softsensor._sensor import (
    SAME_SEQUENCE,
    Readings,
    Sensor,
    has_failed_already,
    no_pending,
)
from jaxts.softsensor._strays import MOST_STRAYS, without_strays

MIN_ASSAYS = 4
ADVICE = {
    "TOO_FEW_ROWS": f"A soft sensor needs {MIN_ASSAYS} rows that have inputs and an assay.",
    "FEW_CALIBRATION_POINTS": FEW_ASSAYS,
    "RIDGE_TOO_SMALL": "The sensor uses the least ridge that is safe for its `budget`.",
    "WILD_VALUES": "The sensor takes the same values as gaps when it runs.",
}

# The `low` and `high` of `as_number` for each real-valued setting.
_RANGES: dict[str, tuple[float | None, float]] = {
    **dict.fromkeys(("ridge", "half_life", "time_width"), (None, np.inf)),
    **dict.fromkeys(("threshold", "emphasis", "smoothing"), (0, np.inf)),
    **dict.fromkeys(("sharing", "supervision", "distance_share"), (0, 1)),
}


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


def train(
    data: Data, build: Callable[..., Built], settings: dict[str, Any], **options: Any
) -> Sensor:
    """Run `build(training, **settings, **options)` over the rows. The options are static."""
    readings, dtype = data.readings, data.origin.dtype
    settings = settings | {
        name: as_number(settings[name], name, dtype, *_RANGES[name]) for name in _numbers(settings)
    }
    length = _padded_rows(len(readings.y), is_traced(readings))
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
    if not has_failed_already(model):
        model, _ = advance(model, readings)
    return with_names(_judged(model), data.names)


def _numbers(settings: dict[str, Any]) -> list[str]:
    return [name for name, value in settings.items() if name in _RANGES and value is not None]


def _padded_rows(rows: int, traced: bool) -> int:
    """Each length takes seconds to compile and padding costs little, so they grow fourfold."""
    length = 2 * MOST_STRAYS
    while length < rows:
        length = rows if traced else 4 * length
    return length


@compiled_for_one_use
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
    zero = jnp.pad(-origin, (0, 1))
    tame, sentinels, wild = find_sentinels(jnp.where(live[:, None], columns, jnp.nan), zero)
    usual = without_strays(tame)
    both = fit_scaling(usual)
    # A rare shut-off is a state to learn, but the scale must still resolve the running plant.
    shut_off = jnp.pad(tame[:, :-1] == -origin[None], ((0, 0), (0, 1)))
    scores, assayed = both.standardise(jnp.where(shut_off, tame, usual)), ~jnp.isnan(usual[:, -1])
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

    vetting = {name: number_status(settings[name], *_RANGES[name]) for name in _numbers(settings)}
    settings |= {name: jnp.where(code > 0, 1, settings[name]) for name, code in vetting.items()}
    learner, status, sensitivity = build(training, **settings, **dict(options))
    if sensitivity is None:
        sensitivity = _linear_sensitivity(training)
    start = jnp.zeros((), jnp.int32)
    return Sensor(
        learner=learner,
        origin=jnp.asarray(origin),
        sentinels=sentinels,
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
            *vetting.values(),
            flag(count < MIN_ASSAYS, Status.TOO_FEW_ROWS),
        ),
    )


@compiled_for_one_use
def _judged(model: Sensor) -> Sensor:
    few = flag(model.calibration.assays < MIN_CALIBRATION, Status.FEW_CALIBRATION_POINTS)
    # The settings were chosen on the training rows, whose errors are no reason to narrow.
    calibration = dataclasses.replace(
        model.calibration, stretch=jnp.maximum(model.calibration.stretch, 0)
    )
    return judged(
        dataclasses.replace(model, calibration=calibration, status=worst(model.status, few))
    )


def _linear_sensitivity(training: Training) -> Float[Array, " inputs"]:
    """Squared ridge coefficients, plus an even share of the variance that they leave."""
    x, y, filled = training.sample(512)
    inputs, count = x.shape[1], jnp.maximum(jnp.sum(filled, dtype=x.dtype), 1)
    gram = x.T @ x / count + 0.05 * jnp.eye(inputs, dtype=x.dtype)
    slopes = cho_solve(cho_factor(gram), y @ x / count)
    return slopes**2 + (masked_mean((y - x @ slopes) ** 2, filled) + 0.01) / inputs
