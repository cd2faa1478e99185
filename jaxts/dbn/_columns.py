"""The names of a table's columns, and the labels of those that hold states."""

import contextlib
from collections import Counter
from collections.abc import Container, Iterator
from typing import Any, NamedTuple, TypeGuard

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float

from jaxts._core import (
    Names,
    Values,
    array_module,
    as_floats,
    as_matrix,
    check_time_index,
    column_name,
    column_names,
    is_traced,
    matching_order,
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
        whole = isinstance(variable, (int, np.integer))
        if (whole or isinstance(variable, str)) and variable in self.names:
            return self.names.index(variable)
        if whole and 0 <= int(variable) < len(self.names):
            return int(variable)
        raise ValueError(f"Unknown variable {variable!r}. The variables are {listed(self.names)}.")

    def title(self, index: int) -> str:
        return title_of(self.names[index])

    def label_values(self, width: int, dtype: Any) -> Float[np.ndarray, "variables states"]:
        """The number that each label stands for, and NaN for binned variables."""
        rows = [range(len(own)) if _are_text(own) else own or [np.nan] for own in self.labels]
        return np.array([[*row, *[row[-1]] * (width - len(row))] for row in rows], dtype)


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

    def codes(self, labels: tuple[Any, ...]) -> np.ndarray:
        """The position of each value among `labels`, and NaN if it is not there."""
        matches = [self.values == label for label in labels]
        return np.select(matches, list(np.arange(len(labels), dtype=float)), np.nan)


def _are_text(labels: Any) -> TypeGuard[tuple[str, ...]]:
    return bool(labels) and isinstance(labels[0], str)


def title_of(name: Name) -> str:
    """What a variable is called in print."""
    return name if isinstance(name, str) else f"variable {name}"


def listed(items: Any, limit: int = 12) -> str:
    items = list(items)
    return ", ".join(map(repr, items[:limit])) + (", ..." if len(items) > limit else "")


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


@contextlib.contextmanager
def _about_column(key: Name, joint: str = "") -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"Column {key!r} of {joint}{error}") from None


def _read_named(raw: Any, key: Name, name: str) -> Column:
    with _about_column(key):
        return read_column(raw, name)


def _split(data: Any, name: str) -> tuple[Names, Any]:
    """The names, if `data` has any, and its columns as they are: a list, or an array's rows."""
    if (names := column_names(data, name)) is not None:
        if repeated := [key for key, count in Counter(names).items() if count > 1]:
            raise ValueError(f"`{name}` has several columns named {repeated[0]!r}. Rename them.")
        own_names = None if names == tuple(range(len(names))) else names
        dtypes = list(set(data.dtypes))
        if len(dtypes) == 1 and isinstance(dtypes[0], np.dtype):
            return own_names, data.to_numpy().T
        times = time_column(data, name)
        return own_names, [data[key] for key in data.columns if key != times]
    if hasattr(data, "name") and hasattr(data, "dtype"):
        return None if data.name in (None, "") else (column_name(data.name),), [data]
    try:
        cells = jnp.asarray(data) if is_traced(data) else np.asanyarray(data)
    except ValueError:
        cells = as_matrix(data, name)
    if cells.dtype.kind == "U":
        cells = np.asarray(data, object)
    if cells.ndim != 2:
        return None, cells[None] if cells.ndim == 1 else as_matrix(cells, name).T
    return None, cells.T


def variables_of(data: Any, name: str) -> Columns:
    """The columns of `data`, all taken as measurements."""
    names, raw = _split(data, name)
    if not len(raw):
        raise ValueError(f"`{name}` has no columns.")
    return Columns(names or tuple(range(len(raw))), (None,) * len(raw))


def learn_columns(
    data: Any, name: str, num_states: int | None, measured: Container[int]
) -> Columns:
    """Integers and text hold states, except at the positions `measured`."""
    names, raw = variables_of(data, name).names, _split(data, name)[1]
    read = {i: _read_named(raw[i], key, name) for i, key in enumerate(names) if i not in measured}
    labels = {index: _labels(column, num_states) for index, column in read.items()}
    for index, own in labels.items():
        if own is not None and len(own) > MAX_STATES:
            raise ValueError(
                f"Column {names[index]!r} of `{name}` has {len(own)} different texts, but a "
                f"variable has at most {MAX_STATES} states. Drop it if it holds times or "
                "identifiers. If it holds readings, make its words gaps, as "
                "`frames.to_grid(missing=)` does."
            )
    integers = {names[i]: c.values for i, c in read.items() if c.integer}
    if not is_traced(list(integers.values())):
        _check_signs(integers, name, num_states)
    return Columns(names, tuple(map(labels.get, range(len(names)))))


def _check_signs(integers: dict[Name, Values], name: str, num_states: int | None) -> None:
    # A `num_states` of 3 may be counting -1, 0 and 1, unless some column has a state 2.
    three = num_states == 3 and not any(np.any(values == 2) for values in integers.values())
    for key, values in integers.items():
        if (num_states is None or three) and are_signs(values):
            with _about_column(key, f"`{name}`: "):
                refuse_signs("num_states")


def are_signs(values: Values) -> bool:
    """Whether they are -1, 0 and 1, so that -1 could be a state or a gap."""
    return bool(np.any(values == -1)) and set(np.unique(values[values == values])) == {-1, 0, 1}


def _labels(column: Column, num_states: int | None) -> tuple[Label, ...] | None:
    if column.is_text:
        return tuple(column.distinct())
    if not column.integer:
        return None
    bound = num_states or DEFAULT_STATES
    if is_traced(column.values):
        return tuple(range(bound))
    found = column.distinct() or [0]
    if found[0] >= 0 and found[-1] < bound:
        return tuple(range(num_states or found[-1] + 1))
    return tuple(found) if len(found) <= max(bound, _MAX_INTEGER_LABELS) else None


def check_order(columns: Columns, data: Any, name: str) -> None:
    """For a result with a column for each variable, which a reordered frame would mislabel."""
    known = tuple(key for key in column_names(data, name) or () if key in columns.names)
    if known != columns.names and set(known) == set(columns.names):
        raise ValueError(
            f"`{name}` has its columns in another order than the model, whose order the result "
            f"follows. Select them as {listed(columns.names)}."
        )


def read_table(
    columns: Columns, data: Any, name: str, dtype: Any = None, sequence: Values | None = None
) -> Values:
    """`data` as floats in the order of `columns`, ready for compiled code."""
    return narrow(wide_table(columns, data, name, sequence), name, dtype)


def wide_table(columns: Columns, data: Any, name: str, sequence: Values | None = None) -> Values:
    """`data` in its own precision, with labels replaced by their states and new ones by NaN."""
    if len(columns.names) > 1 and getattr(data, "shape", None) == (len(columns.names),):
        raise ValueError(
            f"`{name}` must have shape (rows, {len(columns.names)}), but is a vector. "
            "Give a single row as `frame.iloc[[i]]` or `array[[i]]`."
        )
    raw = _in_order(columns, *_split(data, name), name)
    check_time_index(data, name, sequence)
    if _are_states_already(raw, columns):
        return raw.T.astype(jax.dtypes.canonicalize_dtype(float))
    if isinstance(raw, list) or raw.dtype.kind not in "biuf" or any(map(_are_text, columns.labels)):
        each = [
            _as_numbers(*own, name) for own in zip(raw, columns.names, columns.labels, strict=True)
        ]
        table = array_module(each).stack(each, axis=1)
    else:
        table = as_floats(raw.T, name)
    if not any(columns.labels):
        return table
    xp = array_module(table)
    numbers = columns.label_values(max(len(own or ()) for own in columns.labels), table.dtype)
    states = xp.where(np.isnan(numbers[None, :, 0]) | xp.isinf(table), table, np.nan)
    for state in reversed(range(numbers.shape[1])):
        states = xp.where(table == numbers[None, :, state], state, states)
    return states


def _are_states_already(raw: Any, columns: Columns) -> bool:
    """Whether each value is a label that is the number of its own state."""
    if type(raw) is not np.ndarray or raw.dtype.kind not in "iu" or not raw.size:
        return False
    first = tuple(range(min(raw.max(), MAX_STATES) + 1))
    return raw.min() >= 0 and all(own and own[: len(first)] == first for own in columns.labels)


def _in_order(columns: Columns, names: Names, raw: Any, name: str) -> Any:
    """Those of the columns `raw` that the model has. Without names on both sides, by position."""
    positions = set(range(len(columns.names)))
    if (
        names
        and names != columns.names
        and (set(columns.names) != positions or positions <= set(names))
    ):
        known = [index for index, key in enumerate(names) if key in columns.names]
        order = matching_order(tuple(names[index] for index in known), columns.names, name)
        return [raw[index] for index in (known if order is None else np.take(known, order))]
    if len(raw) != len(columns.names):
        raise ValueError(
            f"`{name}` must have {len(columns.names)} columns, as the training data did, "
            f"but has {len(raw)}."
        )
    return raw


def _as_numbers(raw: Any, key: Name, labels: tuple[Label, ...] | None, name: str) -> Values:
    """One column as floats, in which text stands for the number of its state."""
    column = _read_named(raw, key, name)
    if column.is_text and _are_text(labels):
        return column.codes(labels)
    if column.is_text or (_are_text(labels) and column.distinct()):
        wanted = "numbers" if column.is_text else f"the labels {listed(labels)}"
        raise ValueError(f"Column {key!r} of `{name}` must hold {wanted}.")
    return column.values
