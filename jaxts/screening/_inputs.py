"""Checks of arguments, and matching a table's columns to those that a model was fitted on."""

import numbers
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxts._core import (
    Names,
    Status,
    Values,
    array_module,
    as_matrix,
    as_number,
    as_sequence_id,
    check_resolution,
    check_time_index,
    column_names,
    flag,
    matching_order,
    narrow,
    number_status,
    worst,
)

MAX_CHANNELS = 1024
_MAX_FALSE_ALARM = 0.5


class Table(NamedTuple):
    """Rows whose columns are in the model's order.

    Attributes:
        names: The columns as the user gave them.
        order: Where each of the model's columns stood among those, if they had to be moved.
    """

    values: Values
    names: Names
    order: np.ndarray | None = None


def training_table(data: Any, name: str) -> Table:
    """The rows to fit on, checked."""
    values = as_matrix(data, name)
    if not 1 <= values.shape[1] <= MAX_CHANNELS:
        raise ValueError(
            f"`{name}` must have at least 1 and at most {MAX_CHANNELS:,} columns, but has shape "
            f"{values.shape}. Rows are observations, and columns are variables."
        )
    check_resolution(values, name)
    return Table(narrow(values, name), column_names(data, name))


def matched_table(data: Any, name: str, names: Names, like: Values) -> Table:
    """Rows for a model that has the columns `names`, and the vector `like` with one value each."""
    if like.ndim != 1:
        raise ValueError("`model` is a batch of models. Apply them with `jax.vmap`.")
    given = column_names(data, name)
    order = matching_order(given, names, name)
    values = as_matrix(data, name)
    if values.shape[1] != len(like):
        raise ValueError(
            f"`{name}` must have shape (rows, {len(like)}), like the rows that the model was "
            f"fitted on, but has {values.shape}. One row has shape (1, {len(like)})."
        )
    values = narrow(values, name, like.dtype)
    return Table(values if order is None else values[:, order], given or names, order)


def column_index(column: Any, names: Names, count: int, argument: str) -> int:
    """Where a column stands, from its label or, unless labels are numbers, its position."""
    labels = names or ()
    if not isinstance(column, bool | np.bool_):
        if labels.count(column) > 1:
            raise ValueError(f"`{argument}` has {column!r}, which names several columns.")
        if column in labels:
            return labels.index(column)
        numbered = any(isinstance(label, int) for label in labels)
        if isinstance(column, numbers.Integral) and not numbered and -count <= int(column) < count:
            return int(column) % count
    choices = f"one of {list(labels)!r:.200}" if labels else f"a position from 0 to {count - 1}"
    raise ValueError(f"`{argument}` has {column!r}, which is no column. Give {choices}.")


def column_indices(columns: Any, names: Names, count: int, argument: str) -> list[int]:
    """`column_index` of one column or of several."""
    listed: Any = [columns] if isinstance(columns, str | numbers.Integral) else columns
    listed = listed.tolist() if hasattr(listed, "tolist") else listed
    return [column_index(column, names, count, argument) for column in listed]


def sequence_starts(data: Any, name: str, sequence_id: Any, rows: int) -> Values:
    """Which rows begin a new sequence, the first row aside. An uneven time index is refused."""
    sequence = as_sequence_id(sequence_id, rows)
    check_time_index(data, name, sequence)
    xp = array_module(sequence)
    return xp.diff(sequence, prepend=sequence[:1]) != 0


def check_model(model: Any, expected: type, source: str) -> None:
    if not isinstance(model, expected):
        raise ValueError(
            f"`model` must come from `screening.{source}`, but is a {type(model).__name__}."
        )


def as_false_alarm(value: Any, dtype: Any) -> Values:
    return as_number(value, "false_alarm", dtype, high=_MAX_FALSE_ALARM)


def false_alarm_status(false_alarm: Array) -> Array:
    """The traced twin of `as_false_alarm`."""
    return number_status(false_alarm, high=_MAX_FALSE_ALARM)


def query_status(model_status: Any, values: Values) -> Array:
    """The status of a result. Concrete rows were checked as they were read."""
    if isinstance(values, np.ndarray):
        return model_status
    return worst(model_status, flag(jnp.isinf(values), Status.INFINITE_INPUT))
