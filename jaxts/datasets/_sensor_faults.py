"""A plant with redundant sensors, and the errors that screening should find."""

from typing import Any, Literal, NamedTuple, get_args

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, PRNGKeyArray

from jaxts._core import (
    Values,
    as_count,
    as_floats,
    as_matrix,
    as_number,
    compiled,
    narrow,
    pad_back,
    take_rows,
)
from jaxts.datasets._lengths import standard_length

FaultKind = Literal["spike", "bias", "drift", "stuck", "noisy"]

MAX_CELLS = 2**28

_DRIVERS, _PERSISTENCE, _NOISE = 3, 0.8, 0.2


class Spoilt(NamedTuple):
    """Data with errors put in, and where: cells of a series, or whole tests."""

    values: Float[Array, "..."]
    faulty: Bool[Array, "..."]


def sensor_plant(
    key: PRNGKeyArray, length: int, *, num_channels: int = 12, disturbance: Any = None
) -> Float[Array, "length channels"]:
    """Simulate sensors that each read a mix of three hidden AR(1) drivers, plus noise.

    Every channel has mean 0 and variance 1, of which 96% comes from the drivers. The key sets the
    plant too, so cut one run in two for training and testing. `disturbance`, one value per row, is
    added to the first driver in its standard deviations: a real event, which all sensors agree on.
    """
    channels = as_count(num_channels, "num_channels", maximum=MAX_CELLS)
    length = as_count(length, "length", maximum=MAX_CELLS // channels)
    push = np.zeros(length) if disturbance is None else as_floats(disturbance, "disturbance")
    if push.shape != (length,):
        raise ValueError(f"`disturbance` must have shape ({length},), but has {push.shape}.")
    push = _padded(narrow(push, "disturbance"))
    return take_rows(_simulate(key, push, channels=channels), slice(length))


def _padded(rows: Values) -> Values:
    """Later rows change no earlier draw, so these only spare a compilation for each length."""
    return pad_back(rows, standard_length(len(rows), rows))


@compiled
def _simulate(key: PRNGKeyArray, disturbance: Array, *, channels: int) -> Array:
    dtype, length = disturbance.dtype, len(disturbance)
    mix_key, noise_key = jax.random.split(key)
    mix = jax.random.normal(mix_key, (_DRIVERS, channels), dtype)
    mix *= (1 - _NOISE**2) ** 0.5 / jnp.linalg.norm(mix, axis=0, keepdims=True)
    draws = jax.random.normal(noise_key, (length + 1, _DRIVERS + channels), dtype)

    def step(level: Array, shock: Array) -> tuple[Array, Array]:
        level = _PERSISTENCE * level + (1 - _PERSISTENCE**2) ** 0.5 * shock
        return level, level

    _, drivers = jax.lax.scan(step, draws[0, :_DRIVERS], draws[1:, :_DRIVERS])
    return drivers.at[:, 0].add(disturbance) @ mix + _NOISE * draws[1:, _DRIVERS:]


def inject_fault(
    key: PRNGKeyArray,
    series: Any,
    kind: FaultKind,
    *,
    channel: int,
    start: int,
    length: int = 1,
    size: Any = None,
) -> Spoilt:
    """A copy of `series`, (rows, channels), in which one sensor fails for `length` rows.

    `size` is in the data's units: the offset of a "spike" or "bias", the last offset of a "drift",
    or the standard deviation of a "noisy" sensor. A "stuck" one repeats its first reading.
    """
    if kind not in get_args(FaultKind):
        raise ValueError(f"`kind` must be one of {get_args(FaultKind)}, not {kind!r}.")
    if size is None and kind != "stuck":
        raise ValueError(f"A fault of kind {kind!r} needs a `size`.")
    values = narrow(as_matrix(series, "series"), "series")
    channel = as_count(channel, "channel", 0, values.shape[1] - 1)
    start = as_count(start, "start", 0, len(values) - 1)
    length = as_count(length, "length", maximum=len(values) - start)
    size = as_number(0 if size is None else size, "size", values.dtype, low=-np.inf)
    spoilt = _inject(key, _padded(values), channel, start, length, size, kind=kind)
    return take_rows(spoilt, slice(len(values)))


@compiled
def _inject(
    key: PRNGKeyArray,
    series: Array,
    channel: Array,
    start: Array,
    length: Array,
    size: Array,
    *,
    kind: FaultKind,
) -> Spoilt:
    age, readings = jnp.arange(len(series)) - start, series[:, channel]
    during = (age >= 0) & (age < length) & ~jnp.isnan(readings)
    match kind:
        case "stuck":
            wrong = readings[jnp.argmax(during)]
        case "drift":
            wrong = readings + size * (age + 1).astype(size.dtype) / length.astype(size.dtype)
        case "noisy":
            wrong = readings + size * jax.random.normal(key, readings.shape, size.dtype)
        case _:
            wrong = readings + size
    faulty = jnp.zeros(series.shape, bool).at[:, channel].set(during)
    return Spoilt(series.at[:, channel].set(jnp.where(during, wrong, readings)), faulty)


def inject_lapses(
    key: PRNGKeyArray, tests: Any, fraction: Any = 0.15, *, missed: Any = 0.25, floor: Any = 0.0
) -> Spoilt:
    """A copy of `tests`, (subjects, repeats, locations), with lapses of attention.

    Each test has a lapse with probability `fraction`. In it each location is missed with
    probability `missed`, and then reads anywhere between `floor` and its true reading.
    """
    values = narrow(as_floats(tests, "tests"), "tests")
    if values.ndim != 3:
        raise ValueError(
            f"`tests` must have shape (subjects, repeats, locations), but has {values.shape}."
        )
    fraction = as_number(fraction, "fraction", values.dtype, low=0, high=1)
    missed = as_number(missed, "missed", values.dtype, low=0, high=1)
    floor = as_number(floor, "floor", values.dtype, low=-np.inf)
    return take_rows(_lapse(key, _padded(values), fraction, missed, floor), slice(len(values)))


@compiled
def _lapse(key: PRNGKeyArray, tests: Array, fraction: Array, missed: Array, floor: Array) -> Spoilt:
    turn_key, cell_key = jax.random.split(key)
    turn = jax.random.uniform(turn_key, (*tests.shape[:2], 1), tests.dtype)
    place = jax.random.uniform(cell_key, tests.shape, tests.dtype)
    struck = (turn < fraction) & (place < missed) & (tests > floor)
    # Where a location is missed, this is uniform again.
    depth = place / jnp.where(struck, missed, 1)
    spoilt: Any = jnp.where(struck, floor + depth * (tests - floor), tests)
    return Spoilt(spoilt, struck.any(axis=2))
