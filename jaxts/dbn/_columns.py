"""The names of a table's columns, and the labels of those that hold states."""

import numbers
from collections import Counter
from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np

from jaxts._core import (
    Values,
    as_floats,
    as_matrix,
    check_time_index,
    column_names,
    is_traced,
    narrow,
    refuse_signs,
    storable,
    time_column,
)

Name = str | int
Label = str | int

DEFAULT_STATES = 3
MAX_STATES = 32
# An integer column with more distinct values is a measurement.
_MAX_INTEGER_LABELS = 8


@storable("dbn.Columns")
class Columns(eqx.Module):
    """Each column's name, or position, and its labels: one per state, or None if it is binned."""

    names: tuple[Name, ...] = eqx.field(static=True)
    labels: tuple[tuple[Label, ...] | None, ...] = eqx.field(static=True)

    def index(self, variable: Any) -> int:
        """The position of a variable given by name, or else by position."""
        if isinstance(variable, str | numbers.Integral) and variable in self.names:
            return self.names.index(variable)
        if isinstance(variable, numbers.Integral) and 0 <= int(variable) < len(self.names):
            return int(variable)
        raise ValueError(f"Unknown variable {variable!r}. The variables are {listed(self.names)}.")

    def title(self, index: int) -> str:
        return title_of(self.names[index])


class Column(NamedTuple):
    """Floats with NaN, or text with None, and whether the floats were integers."""

    values: Values
    integer: bool

    @property
    def is_text(self) -> bool:
        return self.values.dtype == object

    def distinct(self) -> list[Any]:
        """The values that occur, in order. Integer -1 is a gap, unless the values are signed."""
        if self.is_text:
            return sorted({str(cell) for cell in self.values if cell is not None})
        found = np.unique(self.values[~np.isnan(self.values)]).tolist()
        if not self.integer:
            return found
        signed = found == [-1, 1] or any(value < -1 for value in found)
        return [int(value) for value in found if value != -1 or signed]

    def codes(self, labels: tuple[Any, ...]) -> Values:
        """The position of each value among `labels`, and NaN if it is not there."""
        xp = jnp if is_traced(self.values) else np
        codes = xp.full(len(self.values), np.nan, float if self.is_text else self.values.dtype)
        for code, label in enumerate(labels):
            codes = xp.where(self.values == label, code, codes)
        return codes if self.is_text else xp.where(xp.isinf(self.values), np.inf, codes)


def title_of(name: Name) -> str:
    """What a variable is called in print."""
    return name if isinstance(name, str) else f"variable {name}"


def listed(items: Any, limit: int = 12) -> str:
    items = list(items)
    return ", ".join(map(repr, items[:limit])) + (", ..." if len(items) > limit else "")


def as_name(name: Any) -> Name:
    return int(name) if isinstance(name, numbers.Integral) else str(name)


def read_column(raw: Any, name: str) -> Column:
    if is_traced(raw):
        return Column(as_floats(raw, name), raw.dtype.kind in "biu")
    cells = np.asanyarray(raw)
    if cells.dtype.kind in "OUT":
        cells = cells.astype(object)
        text = np.array([isinstance(cell, str) for cell in cells], bool)
        if text.any() and np.isnan(as_floats(cells[~text], name)).all():
            return Column(np.where(text, cells, np.array(None)), False)
    # The integers of a frame turn into floats if they have gaps, so the frame is asked too.
    declared = getattr(raw, "dtype", cells.dtype)
    integer = cells.dtype.kind in "biu" or str(declared).lower().startswith(("int", "uint", "bool"))
    return Column(as_floats(cells, name), integer)


def _read_named(raw: Any, key: Name, name: str) -> Column:
    try:
        return read_column(raw, name)
    except ValueError as error:
        raise ValueError(f"Column {key!r} of {error}") from None


def _split(data: Any, name: str) -> tuple[tuple[Name, ...] | None, list[Any]]:
    """The names, if `data` has any, and its columns as they are."""
    if (names := column_names(data, name)) is not None:
        if repeated := [key for key, count in Counter(names).items() if count > 1]:
            raise ValueError(f"`{name}` has several columns named {repeated[0]!r}. Rename them.")
        unnamed = names == tuple(range(len(names)))
        times = time_column(data, name)
        return None if unnamed else names, [data[key] for key in data.columns if key != times]
    if hasattr(data, "name") and hasattr(data, "dtype"):
        return None if data.name in (None, "") else (as_name(data.name),), [data]
    try:
        cells = jnp.asarray(data) if is_traced(data) else np.asanyarray(data)
    except ValueError:
        cells = as_matrix(data, name)
    if cells.dtype.kind == "U":
        cells = np.asarray(data, object)
    if cells.ndim != 2:
        return None, [cells] if cells.ndim == 1 else list(as_matrix(cells, name).T)
    return None, list(cells.T)


def learn_columns(data: Any, name: str, num_states: int | None, measured: Any) -> Columns:
    """Integers and text hold states, except in the columns of which `measured(name, index)`."""
    names, raw = _split(data, name)
    if not raw:
        raise ValueError(f"`{name}` has no columns.")
    names = names or tuple(range(len(raw)))
    labels = []
    for index, (key, cells) in enumerate(zip(names, raw, strict=True)):
        is_measured = measured(key, index)
        labels.append(None if is_measured else _labels(_read_named(cells, key, name), num_states))
        if len(labels[-1] or ()) > MAX_STATES:
            raise ValueError(
                f"Column {key!r} of `{name}` has {len(labels[-1])} different texts, but a variable "
                f"has at most {MAX_STATES} states. Drop it if it holds times or identifiers. If it "
                "holds readings, make its words gaps, as `frames.to_grid(missing=)` does."
            )
    return Columns(names, tuple(labels))


def _labels(column: Column, num_states: int | None) -> tuple[Label, ...] | None:
    if column.is_text:
        return tuple(column.distinct())
    if not column.integer:
        return None
    bound = num_states or DEFAULT_STATES
    if is_traced(column.values):
        return tuple(range(bound))
    found = column.distinct() or [0]
    if num_states is None and found == [0, 1] and np.any(column.values == -1):
        refuse_signs("num_states")
    if found[0] >= 0 and found[-1] < bound:
        return tuple(range(num_states or found[-1] + 1))
    return tuple(found) if len(found) <= max(bound, _MAX_INTEGER_LABELS) else None


def read_table(
    columns: Columns, data: Any, name: str, dtype: Any = None, sequence: Values | None = None
) -> Values:
    """`data` as floats in the order of `columns`, ready for compiled code."""
    return narrow(wide_table(columns, data, name, sequence), name, dtype)


def wide_table(columns: Columns, data: Any, name: str, sequence: Values | None = None) -> Values:
    """`data` in its own precision, with labels replaced by their states and new ones by NaN."""
    names, raw = _split(data, name)
    if names is not None and columns.names != tuple(range(len(columns.names))):
        if absent := [key for key in columns.names if key not in names]:
            raise ValueError(f"`{name}` lacks the columns {listed(absent)}.")
        raw = [raw[names.index(key)] for key in columns.names]
    if len(raw) != len(columns.names):
        raise ValueError(
            f"`{name}` must have {len(columns.names)} columns, as the training data did, "
            f"but has {len(raw)}."
        )
    check_time_index(data, name, sequence)
    table = []
    for key, labels, cells in zip(columns.names, columns.labels, raw, strict=True):
        column = _read_named(cells, key, name)
        text = labels is not None and isinstance(labels[0], str)
        if column.is_text != text and (column.is_text or column.distinct()):
            wanted = f"the labels {listed(labels)}" if text else "numbers"
            raise ValueError(f"Column {key!r} of `{name}` must hold {wanted}.")
        table.append(column.values if labels is None else column.codes(labels))
    return (jnp if is_traced(table) else np).stack(table, axis=1)
