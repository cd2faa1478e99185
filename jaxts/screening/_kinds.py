"""The noise model of a sensor: naming a fault from the course of its errors so far."""

import enum
from typing import Any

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
# A drift has grown by this many standard deviations, and its slope has this t statistic.
_GROWTH, _SIGNIFICANT = 3, 3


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
    """Each channel's latest fault: running moments of its faulty cells' ages and errors."""

    latest: Int[Array, " channels"]
    count: Float[Array, " channels"]
    age: Float[Array, " channels"]
    mean_age: Float[Array, " channels"]
    mean_error: Float[Array, " channels"]
    signs: Float[Array, " channels"]
    age_squares: Float[Array, " channels"]
    error_squares: Float[Array, " channels"]
    products: Float[Array, " channels"]


def no_episodes(channels: int, dtype: Any) -> Episodes:
    zeros: Any = np.zeros(channels, dtype)
    return Episodes(zeros.astype(np.int32), *[zeros] * 8)


def name_faults(
    episodes: Episodes,
    faulty: Bool[Array, "rows channels"],
    errors: Float[Array, "rows channels"],
    clock: Int[Array, " rows"],
    patience: Int[Array, ""],
) -> tuple[Episodes, tuple[Int[Array, "rows channels"], Bool[Array, "rows channels"]]]:
    """The kind of each faulty cell, and whether it begins a fault.

    A fault is over once its channel has been sound for `patience` ticks of the clock.
    """

    def step(before: Episodes, row: tuple[Array, Array, Array]) -> tuple[Episodes, Any]:
        faulty, error, time = row
        onset = (before.count == 0) | (time - before.latest > patience)
        old = choose(onset, jax.tree.map(jnp.zeros_like, before), before)
        age = jnp.where(onset, 0, old.age + (time - old.latest).astype(error.dtype))
        # Welford's updates, since plain sums of squares lose a long fault in float32.
        count = old.count + 1
        late, high = age - old.mean_age, error - old.mean_error
        after = Episodes(
            latest=jnp.full_like(old.latest, time),
            count=count,
            age=age,
            mean_age=old.mean_age + late / count,
            mean_error=old.mean_error + high / count,
            signs=old.signs + jnp.sign(error),
            age_squares=old.age_squares + late**2 * (old.count / count),
            error_squares=old.error_squares + high**2 * (old.count / count),
            products=old.products + late * high * (old.count / count),
        )
        kind = jnp.where(faulty, _kind(after), np.int8(Kind.NONE))
        return choose(faulty, after, before), (kind, faulty & onset)

    return only_where(
        jnp.any(faulty, axis=1),
        lambda episodes, *rows: jax.lax.scan(step, episodes, rows),
        (faulty, jax.lax.stop_gradient(errors), clock),
        episodes,
        (jnp.zeros(faulty.shape, jnp.int8), jnp.zeros_like(faulty)),
        group=16,
    )


def _kind(fault: Episodes) -> Int[Array, " channels"]:
    slope = fault.products / jnp.maximum(fault.age_squares, 1e-6)
    explained = slope * fault.products
    steady = (fault.count - 2) * explained > _SIGNIFICANT**2 * (fault.error_squares - explained)
    growing = slope * fault.age * jnp.sign(fault.mean_error) > _GROWTH
    kind = jnp.where(steady & growing, np.int8(Kind.DRIFT), np.int8(Kind.BIAS))
    kind = jnp.where(jnp.abs(fault.signs) < _ONE_SIDED * fault.count, np.int8(Kind.NOISY), kind)
    return jnp.where(fault.count <= _LONGEST_SPIKE, np.int8(Kind.SPIKE), kind)
