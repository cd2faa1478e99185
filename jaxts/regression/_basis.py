"""Choosing kernel centres by orthogonal least squares, with fixed shapes."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import safe_sqrt, spread_rows
from jaxts.kernels import Kernel
from jaxts.regression._data import MIN_NOISE, Table

# A column is skipped once the chosen ones span all but this share of its variance.
_MIN_NEW_SHARE = 1e-5
# Nor may what is new in it be so faint beside the kernel's level that float32 rounds it away.
_MIN_NEW_SPREAD = 3e-5
# The least drop in deviance that pays for a column, once there is any signal at all.
_COLUMN_PRICE = 2.0


class Basis(NamedTuple):
    """Columns of zero weighted mean and unit norm, one per row of `columns`, and their scaling."""

    columns: Float[Array, "basis rows"]
    mean: Float[Array, " basis"]
    spread: Float[Array, " basis"]


def normalise(values: Float[Array, "basis rows"], weight: Float[Array, " rows"]) -> Basis:
    """Centre and scale each function under `weight`. A constant one becomes zero."""
    mean = values @ weight
    centred = (values - mean[:, None]) * safe_sqrt(weight)[None]
    spread = safe_sqrt(jnp.sum(centred**2, axis=1))
    spread = jnp.where(spread > 0, spread, 1)
    return Basis(centred / spread[:, None], mean, spread)


def triangular_factor(columns: Float[Array, "basis rows"]) -> Float[Array, "basis basis"]:
    """The R of a QR factorisation, by modified Gram-Schmidt, which is as accurate for R.

    Unlike LAPACK's, it has a gradient when columns are zero, and it does not wait on BLAS
    threads at every column, which is a hundred times slower on a busy machine.
    """

    def eliminate(rest: Array, slot: Array) -> tuple[Array, Array]:
        column = rest[slot]
        direction = column * jax.lax.rsqrt(column @ column + 1e-14)
        overlaps = jnp.where(jnp.arange(len(rest)) >= slot, rest @ direction, 0)
        return rest - overlaps[:, None] * direction[None], overlaps

    return jax.lax.scan(eliminate, columns, jnp.arange(len(columns)))[1]


def choose_centres(
    table: Table, kernel: Kernel, slots: int, max_candidates: int
) -> tuple[Int[Array, " slots"], Bool[Array, " slots"]]:
    """The rows whose kernels, added one by one, cut the squared error most; and the slots in use.

    Each step costs one product with the (candidates, rows) kernel matrix.
    """
    table, kernel = jax.lax.stop_gradient((table, kernel))
    rows, offered = spread_rows(table.observed, max_candidates)
    values = kernel.excess(table.x[rows], table.x, rough=True)
    columns, _, spread = normalise(values, table.weight)
    floor = jnp.maximum(_MIN_NEW_SHARE, (_MIN_NEW_SPREAD * kernel.level / spread) ** 2)
    target = (table.y - table.y @ table.weight) * jnp.sqrt(table.weight)

    def add_best(state: tuple[Array, ...], slot: Array) -> tuple[tuple, tuple]:
        chosen, residual, overlap, new_share = state
        gain = overlap**2 / jnp.where(new_share > floor, new_share, jnp.inf)
        best = jnp.argmax(gain)
        direction = columns[best]
        for _ in range(2):  # One Gram-Schmidt pass loses orthogonality in float32.
            direction = direction - (chosen @ direction) @ chosen
        norm = direction @ direction
        found = (gain[best] > 0) & (norm > floor[best] / 2)
        direction = jnp.where(found, direction * jax.lax.rsqrt(norm), 0)
        step, shared = direction @ residual, columns @ direction
        residual = residual - step * direction
        new_share = (new_share - shared**2).at[best].set(0)
        state = chosen.at[slot].set(direction), residual, overlap - step * shared, new_share
        return state, (best, found, residual @ residual)

    start = (
        jnp.zeros((slots, len(target)), target.dtype),
        target,
        columns @ target,
        jnp.where(offered, jnp.sum(columns**2, axis=1), 0),
    )
    _, (picks, found, errors) = jax.lax.scan(add_best, start, jnp.arange(slots))
    return rows[picks], found & _worth_keeping(errors, target @ target, table.count, offered)


def _worth_keeping(
    errors: Float[Array, " slots"], total: Array, count: Array, offered: Bool[Array, " candidates"]
) -> Bool[Array, " slots"]:
    """The leading slots that pay for themselves, or none if the target looks like noise."""
    size = jnp.arange(1, len(errors) + 1, dtype=errors.dtype)
    # Each step is judged by the degrees of freedom that it leaves, or few rows would fit anything.
    steps = jnp.diff(jnp.log(jnp.append(total, errors) + MIN_NOISE))
    deviance = jnp.where(size <= count / 2, jnp.cumsum((count - 1 - size) * steps), jnp.inf)
    # The best of C columns of pure noise gains about 2 log C, and seldom 3 more.
    chance = 2 * jnp.log(jnp.maximum(jnp.sum(offered, dtype=errors.dtype), 1))
    signal = jnp.min(deviance + chance * size) < -3
    return signal & (jnp.arange(len(errors)) <= jnp.argmin(deviance + _COLUMN_PRICE * size))
