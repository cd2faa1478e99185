"""Training data: checked and padded on the host, then standardised in compiled code."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Scaling,
    Status,
    Values,
    as_count,
    as_matrix,
    as_number,
    as_sequence_id,
    check_resolution,
    check_time_index,
    data_status,
    fit_scaling,
    flag,
    is_traced,
    masked_mean,
    narrow,
    number_status,
    pad_front,
    padded_length,
    windows_ending_at,
    worst,
)

MAX_LAGGED = 1024
MAX_CELLS = 2**27
NEED_ROWS = "A fit needs at least 2 rows with values."

_DEFAULT_MAX_ORDER = 4


class Table(NamedTuple):
    """Rows in the data's units, and the number of the sequence that each belongs to."""

    values: Values
    sequence: Values
    half_life: Values | None


class Panel(NamedTuple):
    """A table in standard units.

    Attributes:
        weight: Each row's weight: 0 if it has no values, and below 1 if it is being forgotten.
        seen: Whether each variable has any value.
        varies: Whether it has two that differ.
    """

    values: Float[Array, "rows variables"]
    sequence: Int[Array, " rows"]
    weight: Float[Array, " rows"]
    seen: Bool[Array, " variables"]
    varies: Bool[Array, " variables"]
    scaling: Scaling
    status: Int[Array, ""]

    @property
    def observed(self) -> Bool[Array, "rows variables"]:
        return ~jnp.isnan(self.values)

    def lags(self, values: Float[Array, "rows *any"], order: int) -> Float[Array, "rows lags *any"]:
        """The `order` rows of `values` before each row, latest first; NaN outside its sequence."""
        rows = jnp.arange(len(values), dtype=jnp.int32)
        return windows_ending_at(values, self.sequence, rows, order, lead=-1)[:, ::-1]


def standard_length(rows: int) -> int:
    """The length that `rows` are padded to, so that a growing series seldom recompiles."""
    return padded_length(rows, 32, 2 if rows > 256 else 1)


def padded(values: Values, fill: float = np.nan) -> Values:
    return pad_front(values, standard_length(len(values)), fill)


def as_table(
    series: Any, sequence_id: Any = None, half_life: Any = None, *, evenly_spaced: bool = True
) -> Table:
    values = as_matrix(series, "series")
    if not 1 <= values.shape[1] <= MAX_LAGGED:
        raise ValueError(
            f"`series` must have at least 1 and at most {MAX_LAGGED} variables, "
            f"but has shape {values.shape}. Time is axis 0."
        )
    sequence = as_sequence_id(sequence_id, len(values))
    if evenly_spaced:
        check_time_index(series, "series", sequence)
    check_resolution(values, "series")
    values = narrow(values, "series")
    if half_life is not None:
        half_life = as_number(half_life, "half_life", values.dtype)
    if is_traced(values) and len(values):
        return Table(values, sequence, half_life)
    return Table(padded(values), padded(sequence, 0), half_life)


def as_max_order(value: Any, table: Table, name: str = "max_order", minimum: int = 1) -> int:
    """A number of lags for which the lag matrix of `table` is of a bearable size."""
    rows, variables = table.values.shape
    order = as_count(value, name, minimum)
    if order * variables > MAX_LAGGED or order * variables * rows > MAX_CELLS:
        limit = min(MAX_LAGGED, MAX_CELLS // rows) // variables
        raise ValueError(
            f"`{name}` may be at most {limit} for this many rows and variables, but is {order}."
        )
    return order


def as_order(order: Any, max_order: Any, table: Table) -> tuple[Values | None, int]:
    """The order as an array, or None if it is to be chosen, and its static bound."""
    if max_order is not None:
        max_order = as_max_order(max_order, table)
    if order is None:
        return None, max_order or as_max_order(_DEFAULT_MAX_ORDER, table)
    if is_traced(order):
        if max_order is None:
            raise ValueError("A traced `order` needs a static `max_order`.")
        if order.shape != () or not jnp.issubdtype(order.dtype, jnp.integer):
            raise ValueError(f"`order` must be one whole number, but is {order}.")
        return order.astype(np.int32), max_order
    order = as_count(as_max_order(order, table, "order", 0), "order", 0, max_order)
    return np.asarray(order, np.int32), max_order or max(order, 1)


def order_status(order: Values | None, max_order: int) -> Int[Array, ""]:
    return flag(order is not None and (order < 0) | (order > max_order), Status.BAD_SETTING)


def standardise(table: Table) -> Panel:
    """Give each variable zero mean and unit variance."""
    values, sequence = jnp.asarray(table.values), jnp.asarray(table.sequence)
    finite = jnp.isfinite(values)
    seen, present = jnp.any(finite, axis=0), jnp.any(finite, axis=1)
    own = fit_scaling(values)
    # With nothing known about a variable, the others are the best guess at its range.
    centre = masked_mean(own.offset, seen)
    reach = masked_mean(own.scale + jnp.abs(own.offset - centre), seen)
    scaling = Scaling(
        jnp.where(seen, own.offset, centre), jnp.where(seen | (reach == 0), own.scale, reach)
    )
    standard = scaling.standardise(values)

    weight = present.astype(values.dtype)
    status = worst(data_status(values), flag(jnp.sum(present) < 2, Status.TOO_FEW_ROWS))
    if table.half_life is not None:
        setting = number_status(jnp.asarray(table.half_life))
        rows = jnp.arange(len(values), dtype=jnp.int32)
        last = jax.ops.segment_max(jnp.where(present, rows, -1), sequence, len(values))
        age = jnp.maximum(last[sequence] - rows, 0).astype(values.dtype)
        weight *= jnp.exp2(-age / jnp.where(setting == Status.OK, table.half_life, 1))
        status = worst(status, setting)
    varies = jnp.any(jnp.abs(standard) > 0, axis=0)
    return Panel(standard, sequence, weight, seen, varies, scaling, status)


def zero_filled(values: Array) -> Array:
    """Standardised values with each gap set to the mean."""
    return jnp.where(jnp.isnan(values), 0, values)
