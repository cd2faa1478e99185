"""Putting the rows that follow a model's through it."""

from typing import Any

from jaxts._core import array_module, as_named_row, narrow, report
from jaxts.fmdbn._classification import Classification
from jaxts.fmdbn._labels import extended
from jaxts.fmdbn._model import Model, feed, read_rows, single, with_classes
from jaxts.fmdbn._settings import as_switch


def predict(
    model: Model, x: Any, labels: Any = None, *, sequence_id: Any = None, restart: Any = False
) -> Classification:
    """Classify the rows that follow the model's, and learn nothing from them.

    Without `labels`, the classes are filtered: each prediction starts from the earlier one's
    probabilities. A label that is given serves the rows after it as their previous class, and also
    its own row if the lead is positive. A value that lies outside its attribute's range so far, by
    more than that range's width, counts as missing. The cost is linear in rows and in attributes.

    Args:
        model: From `fit`, `fit_published`, `run` or `update`.
        x: Attributes, (rows, attributes), NaN where missing. One row has shape (1, attributes).
            A frame's columns are matched to the model's by name.
        labels: One per row; -1, NaN or None where unknown.
        sequence_id: A label per row. The first row goes on from the model's last if they have the
            same one.
        restart: Whether the first row starts a new sequence in any case.
    """
    return report(_follow(model, x, labels, sequence_id, restart, learns=False)[1])


def run(
    model: Model, x: Any, labels: Any, *, sequence_id: Any = None, restart: Any = False
) -> tuple[Model, Classification]:
    """Predict each row that follows the model's, then learn from it. Arguments are as in `predict`.

    However the rows are cut into calls, the predictions are those of one `progressive` pass with
    the same classes. A new label adds a class at the end of `classes`, unless they were declared.
    """
    model, classification = _follow(model, x, labels, sequence_id, restart, learns=True)
    return model, report(classification)


def update(
    model: Model, x: Any, label: Any = None, *, sequence_id: Any = None, restart: Any = False
) -> tuple[Model, Classification]:
    """`run` on one row, with one probability per class. It is also a step for `jax.lax.scan`."""
    row = as_named_row(x, "x", single(model).names)
    if row.ndim > 2 or (row.ndim == 2 and len(row) != 1):
        raise ValueError(f"`x` must be one row, but has shape {row.shape}. Use `run` for several.")
    labels, sequence_id = _as_column(label, "label"), _as_column(sequence_id, "sequence_id")
    model, classification = _follow(
        model, row.reshape(1, -1), labels, sequence_id, restart, learns=True, rows=0
    )
    return model, report(classification)


def _follow(
    model: Model,
    x: Any,
    labels: Any,
    sequence_id: Any,
    restart: Any,
    learns: bool,
    rows: int | slice = slice(None),
) -> tuple[Model, Classification]:
    values, read, sequence = read_rows(x, labels, sequence_id, single(model))
    if not model.declared:
        model = with_classes(model, extended(model.classes, read))
    values, restart = narrow(values, "x", model.stream.least.dtype), as_switch(restart, "restart")
    return feed(model, values, read, sequence, sequence_id, restart, learns, rows)


def _as_column(value: Any, name: str) -> Any:
    if value is None:
        return None
    column = array_module(value).ravel(value)
    if len(column) != 1:
        raise ValueError(f"`{name}` must be one value, but has {len(column)}. Use `run`.")
    return column
