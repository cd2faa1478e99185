"""The names of a frame's columns, which a model keeps so that it never reads one as another."""

import numbers
from typing import Any, TypeVar

import numpy as np

from jaxts._core._inputs import Values, as_floats, as_matrix
from jaxts._core._time_index import time_column

Model = TypeVar("Model")
Names = tuple[str | int, ...] | None


def column_name(label: Any) -> str | int:
    """A label as a model file can hold it: a whole number, or else text."""
    return int(label) if isinstance(label, numbers.Integral) else str(label)


def column_names(data: Any, name: str) -> Names:
    """The labels of a frame's variables."""
    columns = getattr(data, "columns", None)
    if columns is None:
        return None
    times = time_column(data, name)
    return tuple(label for label in map(column_name, columns) if label != times)


def matching_order(given: Names, names: Names, name: str) -> np.ndarray | None:
    """Where each of `names` stands among the `given` columns, or None if nothing has to move."""
    if given is None or names is None or given == names:
        return None
    absent, unknown = [c for c in names if c not in given], [c for c in given if c not in names]
    if absent or unknown:
        raise ValueError(
            f"`{name}` has other columns than the model was fitted on (absent: {absent!r:.200}, "
            f"unknown: {unknown!r:.200}). Add the absent ones as NaN and drop the unknown ones, "
            "or pass an array to match them by position."
        )
    if len(set(given)) < max(len(given), len(names)):
        raise ValueError(
            f"`{name}` has repeated column names in another order than the model was fitted on, "
            "so they cannot be matched. Give each column its own name."
        )
    return np.array([given.index(column) for column in names])


def as_named_matrix(data: Any, name: str, names: Names) -> Values:
    """`as_matrix`, with a frame's columns in the order of `names`."""
    order = matching_order(column_names(data, name), names, name)
    values = as_matrix(data, name)
    return values if order is None else values[:, order]


def as_named_row(data: Any, name: str, names: Names) -> Values:
    """One row as floats, in the shape given. A frame or a pandas row is matched to `names`."""
    if names is None:
        return as_floats(data, name)
    if hasattr(data, "iloc") and data.ndim == 1:
        data = data.to_frame().T
    return as_named_matrix(data, name, names) if hasattr(data, "columns") else as_floats(data, name)


def with_names(model: Model, names: Names) -> Model:
    """`model` with these in its static field `names`."""
    if getattr(model, "names") == names:  # noqa: B009
        return model
    # `dataclasses.replace` would take longer than a one-row update does.
    named = object.__new__(type(model))
    vars(named).update(vars(model), names=names)
    return named


def unnamed(model: Model) -> Model:
    """`model` for compiled code, which would compile again for each new set of names."""
    return with_names(model, None)
