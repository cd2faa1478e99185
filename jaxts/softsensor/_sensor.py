"""A running soft sensor, and the one step that serves every way of calling it."""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import Names, Scaling, Status, choose, compiled, is_traced, storable
from jaxts.softsensor._calibration import Calibration, Issued, counted, issue, judge
from jaxts.softsensor._learner import Learner, Row
from jaxts.softsensor._loops import repeat, when
from jaxts.softsensor._screen import InputScreen, screened

SAME_SEQUENCE = np.iinfo(np.int32).min

_LARGEST_SCORE = 1e12


@storable("softsensor.Pending")
class Pending(eqx.Module):
    """The last `max_delay` rows, in a ring, kept for when their assays arrive.

    Attributes:
        records: Each row, the learner's memo of it, and the estimate that was issued.
        y: Assays that are known but not yet due.
        wait: The rows until each is due, or -1 if there is none.
        newest: The slot of the latest row.
    """

    records: tuple[Row, Any, Issued]
    y: Float[Array, " slots"]
    wait: Int[Array, " slots"]
    newest: Int[Array, ""]


@storable("softsensor.Sensor")
class Sensor(eqx.Module):
    """A fitted soft sensor, for `run`, `update` and `learn`. Its size never grows.

    Attributes:
        learner: The method's own state, in standardised units.
        origin: What is subtracted from the inputs before they are narrowed.
        sentinels: The wild values of each input, and then of the assays, that training met.
        delay: The delay of assays that come without one.
        time: The rows so far.
        position: The latest row's place in its sequence, or -1 before the first.
        label: A code for that sequence's label.
    """

    learner: Learner
    origin: Float[Array, " inputs"]
    sentinels: Float[Array, "2 inputs+1"] | None
    screen: InputScreen
    target: Scaling
    calibration: Calibration
    pending: Pending
    delay: Int[Array, ""]
    time: Int[Array, ""]
    position: Int[Array, ""]
    label: Int[Array, ""]
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)

    @property
    def max_delay(self) -> int:
        """The longest delay that an assay may have."""
        return self.pending.y.shape[-1]


class Readings(NamedTuple):
    """What arrives with a row, or with each of many. `x` is measured from the origin."""

    x: Any
    y: Any
    delay: Any
    label: Any
    mode: Any


def has_failed_already(sensor: Sensor) -> bool:
    """Whether the sensor is known to have failed, which under a transform it never is."""
    return not is_traced(sensor.status) and Status(int(sensor.status)).failed


def no_pending(learner: Learner, inputs: int, slots: int, dtype: Any) -> Pending:
    zero, start = jnp.zeros((), dtype), jnp.zeros((), jnp.int32)
    row = Row(jnp.zeros(inputs, dtype), start, start, zero, start)
    memo = jax.eval_shape(lambda: learner.observe(row)[1].memo)
    record = row, memo, Issued(zero, zero, zero)
    records = jax.tree.map(lambda leaf: jnp.zeros((slots, *leaf.shape), leaf.dtype), record)
    return Pending(records, jnp.zeros(slots, dtype), jnp.full(slots, -1, jnp.int32), start)


@compiled
def step(sensor: Sensor, readings: Readings) -> tuple[Sensor, Array]:
    """Estimate a row, then learn the assays that fall due. Gives the mean and the std.

    The rows before a sequence's first input take no time.
    """
    starts = (readings.label != SAME_SEQUENCE) & (readings.label != sensor.label)
    sensor = dataclasses.replace(
        sensor,
        position=jnp.where(starts, -1, sensor.position),
        label=jnp.where(starts, readings.label, sensor.label),
    )
    live = (sensor.position >= 0) | jnp.any(jnp.isfinite(readings.x))
    return when(live, _live_step, (sensor, jnp.arange(2, dtype=readings.x.dtype)), readings)


def learn_late(sensor: Sensor, y: Array, age: Int[Array, ""]) -> Sensor:
    """Learn an assay of the row `age` rows back, if the sensor still holds it."""
    record = _record(sensor.pending, (sensor.pending.newest + 1 - age) % sensor.max_delay)
    usable = jnp.isfinite(y) & (record[2].std > 0)
    return when(usable, _absorb, sensor, record, _standardised(sensor, y))


def _live_step(state: tuple[Sensor, Array], readings: Readings) -> tuple[Sensor, Array]:
    sensor, _ = state
    screen = screened(sensor.screen, readings.x, zero=-sensor.origin, first=sensor.position < 0)
    doubt = jnp.sum(screen.sensitivity * screen.variance)
    row = Row(screen.value, sensor.time, counted(sensor.position), doubt, readings.mode)
    learner, estimate = sensor.learner.observe(row)
    issued = issue(sensor.calibration, estimate.mean, estimate.variance, doubt)

    record, y = (row, estimate.memo, issued), _standardised(sensor, readings.y)
    assayed, slots = jnp.isfinite(readings.y), sensor.max_delay
    sensor = dataclasses.replace(
        sensor,
        learner=learner,
        screen=screen,
        pending=_filed(sensor.pending, record, y, jnp.where(assayed, readings.delay - 1, -1)),
        time=row.time + 1,
        position=row.position,
    )
    if slots == 1:
        # In line, the update shares its kernel column and product with the estimate.
        sensor = _maintained(choose(assayed, _judged_and_learned(sensor, record, y), sensor))
    else:
        sensor = repeat(_absorb_oldest, jnp.sum(sensor.pending.wait == 0), slots, sensor)
    return sensor, jnp.stack([issued.mean, issued.std])


def _standardised(sensor: Sensor, y: Array) -> Array:
    known = jnp.where(jnp.isfinite(y), y, sensor.target.offset)
    score = (known - sensor.target.offset) / sensor.target.scale
    return jnp.clip(score, -_LARGEST_SCORE, _LARGEST_SCORE)


def _filed(pending: Pending, record: tuple, y: Array, wait: Any) -> Pending:
    if len(pending.y) == 1:
        return dataclasses.replace(pending, records=jax.tree.map(lambda a: a[None], record))
    slot = (pending.newest + 1) % len(pending.y)

    def put(ring: Array, value: Array) -> Array:
        return jax.lax.dynamic_update_index_in_dim(ring, value, slot, 0)

    return Pending(
        records=jax.tree.map(put, pending.records, record),
        y=put(pending.y, y),
        wait=put(jnp.maximum(pending.wait - 1, -1), wait),
        newest=slot,
    )


def _record(pending: Pending, slot: Array) -> tuple[Row, Any, Issued]:
    return jax.tree.map(lambda ring: ring[slot], pending.records)


def _absorb_oldest(sensor: Sensor) -> Sensor:
    pending = sensor.pending
    slot = jnp.argmax(jnp.where(pending.wait == 0, sensor.time - pending.records[0].time, -1))
    sensor = _absorb(sensor, _record(pending, slot), pending.y[slot])
    return eqx.tree_at(lambda s: s.pending.wait, sensor, pending.wait.at[slot].set(-1))


def _absorb(sensor: Sensor, record: tuple, y: Array) -> Sensor:
    return _maintained(_judged_and_learned(sensor, record, y))


def _judged_and_learned(sensor: Sensor, record: tuple[Row, Any, Issued], y: Array) -> Sensor:
    (row, memo, issued), learner = record, sensor.learner
    calibration, y, believed = judge(
        sensor.calibration, issued, row.doubt, y, learner.least_outlier
    )
    learner = choose(believed, learner.learn(row, memo, y), learner)
    return dataclasses.replace(sensor, learner=learner, calibration=calibration)


def _maintained(sensor: Sensor) -> Sensor:
    return dataclasses.replace(sensor, learner=sensor.learner.maintained())
