"""From the user's labels to codes, which index the tuple of classes."""

import numbers
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxts._core import (
    Status,
    StatusError,
    Values,
    as_count,
    check_time_index,
    flag,
    is_traced,
    refuse_signs,
    worst,
)
from jaxts.fmdbn._transformations import UNKNOWN

MAX_CLASSES = 64

Label = bool | int | float | str
Classes = tuple[Label, ...]


class Labels(NamedTuple):
    """Each row's label, as an index into `distinct`. Traced labels are left as they are."""

    values: Values
    distinct: list[Label | None] | None

    def found(self) -> list[Label]:
        """The classes that occur, in order."""
        return sorted({v for v in self.distinct or () if v is not None and v != UNKNOWN})


def read_labels(labels: Any, rows: int, sequence: Values) -> Labels:
    """Check one label per row. None stands for rows that are all unlabelled."""
    if labels is None:
        return Labels(np.zeros(rows, np.int32), [None])
    if is_traced(labels):
        values = jnp.asarray(labels)
    elif isinstance(labels, np.ma.MaskedArray):
        values = np.asarray(labels.tolist(), object)
    else:
        # NumPy would turn the NaN in a list of text into "nan".
        values = np.asarray(labels, object if isinstance(labels, list | tuple) else None)
    if values.shape not in ((rows,), (rows, 1)):
        raise ValueError(
            f"`labels` must have one entry for each of the {rows} rows of `x`, "
            f"but has shape {values.shape}."
        )
    check_time_index(labels, "labels", sequence)
    values = values.reshape(rows)
    if not isinstance(values, np.ndarray):
        return Labels(values, None)
    if values.dtype.kind in "biufU":
        cells, index = np.unique(values, return_inverse=True)
        return Labels(index, _as_labels(cells.tolist(), "labels"))
    positions: dict[Label | None, int] = {}
    cells = _as_labels(list(values), "labels")
    index = [positions.setdefault(cell, len(positions)) for cell in cells]
    return Labels(np.array(index, np.int32), list(positions))


def choose_classes(labels: Labels, classes: Any, num_classes: Any) -> Classes:
    """The classes that were declared, or else those that occur."""
    count = None if num_classes is None else as_count(num_classes, "num_classes", 2, MAX_CLASSES)
    found = labels.found()
    if classes is not None:
        return _as_classes(classes, count)
    if count is None and labels.distinct is None:
        raise ValueError("Traced `labels` need `num_classes` or `classes`, which fix a shape.")
    if UNKNOWN in (labels.distinct or ()):
        _check_minus_one(found, count)
    if count is not None and len(found) != count:
        if set(found) <= set(range(count)):
            return tuple(range(count))
        raise ValueError(
            f"`num_classes` is {count}, but `labels` has {len(found)}: {found!r:.80}. Use the "
            f"codes 0 to {count - 1}, or name every class in `classes`."
        )
    if len(found) < 2:
        raise ValueError(
            f"The rows of `labels` hold fewer than two classes: {found}. Note that -1, NaN and "
            "None mean unknown. Name every class in `classes`, where -1 is allowed."
        )
    return extended((), labels)


def extended(classes: Classes, labels: Labels) -> Classes:
    """`classes`, followed by any others that occur in `labels`."""
    new = [label for label in labels.found() if label not in set(classes)]
    if len(classes) + len(new) > MAX_CLASSES:
        raise ValueError(
            f"`labels` may hold at most {MAX_CLASSES} classes, but has {len(classes) + len(new)}. "
            "Turn a continuous target into classes with `fmdbn.bins`."
        )
    return tuple(_as_labels([*classes, *new], "labels"))  # pyright: ignore[reportReturnType]


def encode(labels: Labels, classes: Classes) -> tuple[Values, Values]:
    """Each row's code, UNKNOWN where it has no label, and a status for traced labels."""
    if labels.distinct is None:
        return _encode_traced(labels.values, classes)
    if strangers := [label for label in labels.found() if label not in classes]:
        raise ValueError(
            f"`labels` has {strangers[0]!r}, which is not among the classes {classes}."
        )
    codes = [classes.index(label) if label in classes else UNKNOWN for label in labels.distinct]
    return np.array(codes, np.int32)[labels.values], np.int32(Status.OK)  # pyright: ignore[reportReturnType]


def _encode_traced(values: Any, classes: Classes) -> tuple[Values, Values]:
    if isinstance(classes[0], str):
        raise ValueError(f"Traced `labels` are numbers, but the classes are text: {classes}.")
    matches = jnp.stack([values.astype(float) == float(label) for label in classes])
    known = jnp.any(matches, axis=0)
    stranger = ~known & ~jnp.isnan(values) & (values.astype(float) != UNKNOWN)
    status = worst(
        flag(jnp.isinf(values), Status.INFINITE_INPUT), flag(stranger, Status.BAD_SETTING)
    )
    return jnp.where(known, jnp.argmax(matches, axis=0).astype(jnp.int32), UNKNOWN), status


def _check_minus_one(found: list[Label], count: int | None) -> None:
    """Refuse labels in which -1 may as well be a class as a gap."""
    if count is None and found == [0, 1]:
        refuse_signs("num_classes")
    negative = any(not isinstance(label, str) and label < 0 for label in found)
    if count == len(found) + 1 or (count is None and negative):
        raise ValueError(
            f"Beside {found!r:.80}, the -1 in `labels` may be a class or a gap. Name every class "
            "in `classes`, where -1 is allowed."
        )


def _as_classes(classes: Any, count: int | None) -> Classes:
    if isinstance(classes, str) or not hasattr(classes, "__iter__"):
        raise ValueError(f"`classes` must list the classes, but is {classes!r}.")
    cells = _as_labels(classes.tolist() if hasattr(classes, "tolist") else list(classes), "classes")
    named = tuple(cell for cell in cells if cell is not None)
    if not 2 <= len(set(named)) == len(cells) <= MAX_CLASSES:
        raise ValueError(
            f"`classes` must name at least 2 and at most {MAX_CLASSES} different classes, "
            f"but is {classes!r:.80}."
        )
    if count not in (None, len(named)):
        raise ValueError(f"`num_classes` is {count}, but `classes` names {len(named)}.")
    return named


def _as_labels(cells: list[Any], name: str) -> list[Label | None]:
    labels = [_as_label(cell, name) for cell in cells]
    text = next((label for label in labels if isinstance(label, str)), None)
    number = next((v for v in labels if isinstance(v, int | float) and v != UNKNOWN), None)
    if text is not None and number is not None:
        raise ValueError(
            f"`{name}` mixes text and numbers: {text!r:.60} and {number}. "
            "Use one kind, and None or NaN for an unknown label."
        )
    return labels


def _as_label(cell: Any, name: str) -> Label | None:
    """A plain Python value that can be saved, or None for a missing one."""
    if cell is None or type(cell).__name__ == "NAType":
        return None
    if isinstance(cell, str):
        return str(cell)
    if isinstance(cell, bool | np.bool_):
        return bool(cell)
    if isinstance(cell, numbers.Integral):
        return int(cell)
    if getattr(cell, "shape", None) == () and cell.dtype.kind in "biuf":
        return _as_label(cell.item(), name)
    if not isinstance(cell, float):
        raise ValueError(f"`{name}` must hold numbers or text, but has {cell!r:.60}.")
    if np.isinf(cell):
        raise StatusError(Status.INFINITE_INPUT, f"This is so for `{name}`.")
    # A gap turns a column of integers into floats, which should not rename its classes.
    return None if np.isnan(cell) else int(cell) if cell.is_integer() else cell
