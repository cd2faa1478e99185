"""Following each channel's abnormal spells: what kind of fault one is, or whether it is real."""

import dataclasses
import enum
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import choose, storable
from jaxts.screening._blocks import only_where

_LONGEST_SPIKE = 2
# Errors are noise if the rarer sign has over a fifth of them.
_ONE_SIDED = 0.6
# A drift's slope has this t statistic, and has added this many standard deviations. One less of
# each will do if the error crept up to the limit, since much of its growth then went unflagged.
_SIGNIFICANT, _GROWTH = 3, 2
_CREPT = 1.1
# An episode belongs to a process event if it began in one, or if this share of it was in one.
_EVENT_SHARE = 0.25


class Kind(enum.IntEnum):
    """What is wrong with a sensor."""

    NONE = 0
    SPIKE = 1
    BIAS = 2
    DRIFT = 3
    STUCK = 4
    NOISY = 5


@storable("screening.Episodes")
class Episodes(eqx.Module):
    """Each channel's latest abnormal spell, with running moments of its cells' ages and errors.

    Attributes:
        latest: The time of its last cell.
        real: Whether it began in a process event, or has shared a cause with another channel's.
        reported: Whether any of its cells was called a sensor fault.
        lead_in: The moving average of the channel's errors when it began.
        events: How many of its `count` cells were in process events.
    """

    latest: Int[Array, " channels"]
    real: Bool[Array, " channels"]
    reported: Bool[Array, " channels"]
    lead_in: Float[Array, " channels"]
    count: Float[Array, " channels"]
    events: Float[Array, " channels"]
    age: Float[Array, " channels"]
    mean_age: Float[Array, " channels"]
    mean_error: Float[Array, " channels"]
    signs: Float[Array, " channels"]
    age_squares: Float[Array, " channels"]
    error_squares: Float[Array, " channels"]
    products: Float[Array, " channels"]


def no_episodes(channels: int, dtype: Any) -> Episodes:
    zeros: Any = np.zeros(channels, dtype)
    return Episodes(zeros.astype(np.int32), *[zeros.astype(bool)] * 2, *[zeros] * 10)


class Signs(NamedTuple):
    """What rows show before earlier episodes are taken into account.

    Attributes:
        abnormal: The cells that are blamed, or that stand out in a sudden event.
        evident: The cells that are wrong whatever the process does: stuck, or impossibly far out.
        error: Each cell's score.
        recent_error: Its moving average.
        event: Whether the row is a process event, sudden or lasting.
        clock: The number of observed rows so far, with a jump at each new sequence.
    """

    abnormal: Bool[Array, "*rows channels"]
    stuck: Bool[Array, "*rows channels"]
    evident: Bool[Array, "*rows channels"]
    error: Float[Array, "*rows channels"]
    recent_error: Float[Array, "*rows channels"]
    sudden_event: Bool[Array, "*rows"]
    event: Bool[Array, "*rows"]
    clock: Int[Array, "*rows"]


class Findings(NamedTuple):
    """Which rows are events, and in the others each faulty cell's `Kind` and whether it is new."""

    event: Bool[Array, "*rows"]
    kind: Int[Array, "*rows channels"]
    onset: Bool[Array, "*rows channels"]


def follow_episodes(
    episodes: Episodes, signs: Signs, patience: Int[Array, ""]
) -> tuple[Episodes, Findings]:
    """Name the sensor faults, and give back to each process event what remains of it.

    After a controller has cancelled a disturbance only its valve is abnormal, but that began in the
    event. An episode is over once its channel has been normal for `patience` ticks of the clock.
    """

    def step(before: Episodes, row: Signs) -> tuple[Episodes, Findings]:
        over = (before.count == 0) | (row.clock - before.latest > patience)
        old = choose(over, jax.tree.map(jnp.zeros_like, before), before)
        new = _extended(old, row)
        kind = jnp.where(row.stuck, np.int8(Kind.STUCK), _kind(new))
        suspect = row.abnormal & ~row.evident
        real = new.real | _common_cause(suspect & ~row.sudden_event, kind, new.age, patience)
        event = row.event | jnp.any(suspect & (real | (new.events > _EVENT_SHARE * new.count)))
        faulty = row.abnormal & ~event
        found = Findings(event, jnp.where(faulty, kind, np.int8(Kind.NONE)), faulty & ~old.reported)
        new = dataclasses.replace(new, real=real, reported=old.reported | faulty)
        return choose(row.abnormal, new, before), found

    no = jnp.zeros_like(signs.abnormal)
    return only_where(
        jnp.any(signs.abnormal, axis=1),
        lambda episodes, *rows: jax.lax.scan(step, episodes, Signs(*rows)),
        jax.lax.stop_gradient(signs),
        episodes,
        Findings(signs.event, no.astype(jnp.int8), no),
        group=16,
    )


def _extended(old: Episodes, row: Signs) -> Episodes:
    first, count = old.count == 0, old.count + 1
    age = jnp.where(first, 0, old.age + (row.clock - old.latest).astype(count.dtype))
    # Welford's updates, since plain sums of squares lose a long fault in float32.
    late, high = age - old.mean_age, row.error - old.mean_error
    return Episodes(
        latest=jnp.full_like(old.latest, row.clock),
        real=old.real | (row.sudden_event & (count <= _LONGEST_SPIKE)),
        reported=old.reported,
        lead_in=jnp.where(first, row.recent_error, old.lead_in),
        count=count,
        events=old.events + row.sudden_event.astype(count.dtype),
        age=age,
        mean_age=old.mean_age + late / count,
        mean_error=old.mean_error + high / count,
        signs=old.signs + jnp.sign(row.error),
        age_squares=old.age_squares + late**2 * (old.count / count),
        error_squares=old.error_squares + high**2 * (old.count / count),
        products=old.products + late * high * (old.count / count),
    )


def _common_cause(suspect: Array, kind: Array, age: Array, patience: Array) -> Array:
    """The lasting episodes that drift at once or began together, as separate faults seldom do."""
    lasting = suspect & (kind != np.int8(Kind.SPIKE))
    youngest = jnp.min(age, where=lasting, initial=jnp.inf)
    together = lasting & (age <= youngest + patience.astype(age.dtype))
    drifting = lasting & (kind == np.int8(Kind.DRIFT))
    return (together & (jnp.sum(together) > 1)) | (drifting & (jnp.sum(drifting) > 1))


def _kind(fault: Episodes) -> Int[Array, " channels"]:
    side = jnp.sign(fault.mean_error)
    crept = (side * fault.lead_in > _CREPT).astype(side.dtype)
    slope = fault.products / jnp.maximum(fault.age_squares, 1e-6)
    explained = slope * fault.products
    scatter = fault.error_squares - explained
    steady = (fault.count - 2) * explained > (_SIGNIFICANT - crept) ** 2 * scatter
    growing = side * slope * fault.age > _GROWTH - crept
    kind = jnp.where(steady & growing, np.int8(Kind.DRIFT), np.int8(Kind.BIAS))
    kind = jnp.where(jnp.abs(fault.signs) < _ONE_SIDED * fault.count, np.int8(Kind.NOISY), kind)
    return jnp.where(fault.count <= _LONGEST_SPIKE, np.int8(Kind.SPIKE), kind)
