"""A fitted classifier, and the calls that put new rows through it."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxts._core import (
    Names,
    Values,
    as_named_matrix,
    as_sequence_id,
    check_aligned,
    check_time_index,
    end_codes,
    is_traced,
    narrow,
    pad_back,
    padded_length,
    report,
    storable,
    take_rows,
)
from jaxts.fmdbn._block import NO_SEQUENCE, Rows
from jaxts.fmdbn._classification import Classification
from jaxts.fmdbn._labels import Classes, Labels, encode, extended, read_labels
from jaxts.fmdbn._pool import DEFAULT_MEMBERS, Design, empty_pool
from jaxts.fmdbn._settings import as_switch
from jaxts.fmdbn._stream import Stream, advance
from jaxts.fmdbn._structure import Link, from_links, to_links
from jaxts.fmdbn._transformations import UNKNOWN

# The bound on classes x attributes², which the work per row and the model's size follow.
_MAX_SIZE = 2**18
NO_TAG = np.int32(-1)


@storable("fmdbn.Model")
class Model(eqx.Module):
    """A classifier at the end of the rows that it has seen."""

    stream: Stream
    sequence_tag: Int[Array, ""]
    """A checksum of the last row's `sequence_id`, by which the next call knows if it goes on."""
    status: Int[Array, ""]
    classes: Classes = eqx.field(static=True)
    declared: bool = eqx.field(static=True)
    """Whether the user fixed the classes, so that any other label is a mistake."""
    evolves: bool = eqx.field(static=True)
    names: Names = eqx.field(static=True, default=None)

    def links(self) -> list[Link]:
        """The newest structure's arcs between attributes, as (parent, child, lag)."""
        structures = _single(self).stream.pool.structures
        return to_links(np.asarray(structures.own_lag)[0], np.asarray(structures.parent)[0])

    def weights(self) -> dict[str, float]:
        """Each member's share of the average, as it was at the end of the last block."""
        pool = _single(self).stream.pool
        weights = np.exp(float(self.stream.settings.eta) * np.asarray(pool.scores, float))
        published = [f"structure {age}" for age in range(len(weights))]
        names = published if pool.logistic is None else DEFAULT_MEMBERS
        return dict(zip(names, (weights / weights.sum()).tolist(), strict=True))


def predict(
    model: Model, x: Any, labels: Any = None, *, sequence_id: Any = None, restart: Any = False
) -> Classification:
    """Classify the rows that follow the model's, and learn nothing from them.

    Without `labels`, the classes are filtered: each prediction starts from the earlier one's
    probabilities. A label that is given serves the rows after it as their previous class, and also
    its own row if the lead is positive. A value that lies outside its attribute's range so far, by
    more than that range's width, counts as missing. The cost is linear in rows and in attributes.

    Args:
        model: From `fit`, `fit_published` or `update`.
        x: Attributes, (rows, attributes), NaN where missing. One row has shape (1, attributes).
            A frame's columns are matched to the model's by name.
        labels: One per row; -1, NaN or None where unknown.
        sequence_id: A label per row. The first row goes on from the model's last if they have the
            same one.
        restart: Whether the first row starts a new sequence in any case.
    """
    return report(_follow(model, x, labels, sequence_id, restart, learns=False)[1])


def update(
    model: Model, x: Any, labels: Any, *, sequence_id: Any = None, restart: Any = False
) -> tuple[Model, Classification]:
    """Predict each row that follows the model's, then learn from it. Arguments are as in `predict`.

    However the rows are cut into calls, the predictions are those of one `progressive` pass with
    the same classes. A new label adds a class at the end of `classes`, unless they were declared.
    """
    model, classification = _follow(model, x, labels, sequence_id, restart, learns=True)
    return model, report(classification)


def read_rows(
    x: Any, labels: Any, sequence_id: Any, names: Names = None
) -> tuple[Values, Labels, Values]:
    """The attributes at their own precision, the labels, and the sequences numbered from 0."""
    values = as_named_matrix(x, "x", names)
    sequence = as_sequence_id(sequence_id, len(values))
    check_time_index(x, "x", sequence)
    read = read_labels(labels, len(values), sequence)
    check_aligned(x, "x", labels, "labels")
    return values, read, sequence


def check_size(attributes: int, classes: int) -> None:
    if attributes == 0:
        raise ValueError("`x` has no columns. It needs at least one attribute.")
    if classes * attributes**2 > _MAX_SIZE:
        raise ValueError(
            f"With {classes} classes `x` may have at most {int((_MAX_SIZE / classes) ** 0.5)} "
            f"attributes, but has {attributes}. Select or combine some; time is axis 0."
        )


def run(
    model: Model,
    x: Values,
    labels: Labels,
    sequence: Values,
    sequence_id: Any,
    restart: Any,
    learns: bool,
) -> tuple[Model, Classification]:
    """Put checked rows through the model."""
    codes, status = encode(labels, model.classes)
    tag = model.sequence_tag
    if sequence_id is not None and len(x):
        first, last = end_codes(sequence_id)
        restart, tag = restart | (first != (tag if is_traced(tag) else np.asarray(tag))), last
    length = padded_length(len(x))
    padded: Any = map(pad_back, (x, codes, sequence), [length] * 3, (np.nan, UNKNOWN, 0))
    rows = Rows(*padded)
    stream, outcome = advance(
        model.stream,
        rows,
        np.int32(len(x)),
        restart,
        (model.status, status),
        design=_design(model),
        learns=learns,
    )
    probabilities, targets, previous, status = take_rows(outcome, slice(len(x)))
    lead = model.stream.settings.lead
    if learns:
        model = dataclasses.replace(model, stream=stream, sequence_tag=tag, status=status)
    return model, Classification(probabilities, targets, previous, lead, status, model.classes)


def no_rows(rows: int, attributes: int, dtype: Any) -> Rows:
    empty: Any = np.full
    codes, sequence = empty(rows, UNKNOWN, np.int32), empty(rows, NO_SEQUENCE, np.int32)
    return Rows(empty((rows, attributes), np.nan, dtype), codes, sequence)


def _follow(
    model: Model, x: Any, labels: Any, sequence_id: Any, restart: Any, learns: bool
) -> tuple[Model, Classification]:
    recent = _single(model).stream.recent.x
    shape = as_named_matrix(x, "x", model.names).shape
    if shape[1] != recent.shape[1]:
        raise ValueError(
            f"`x` must have shape (rows, {recent.shape[1]}) as in training, but has {shape}. "
            "Pass one row as `x[None]`."
        )
    values, read, sequence = read_rows(x, labels, sequence_id, model.names)
    if not model.declared:
        model = _with_classes(model, extended(model.classes, read))
    values, restart = narrow(values, "x", recent.dtype), as_switch(restart, "restart")
    return run(model, values, read, sequence, sequence_id, restart, learns)


def _single(model: Model) -> Model:
    if not isinstance(model, Model):
        raise ValueError(f"`model` must be a fitted FMDBN, but is a {type(model).__name__}.")
    if model.status.ndim:
        raise ValueError("`model` is a batch. Use `jax.vmap`, or pick one with `jax.tree.map`.")
    return model


def _design(model: Model) -> Design:
    pool = model.stream.pool
    return Design(
        published=pool.logistic is None,
        structures=len(pool.structures.parent),
        searches=pool.search is not None,
        evolves=model.evolves,
        max_lead=pool.beliefs.shape[-1],
    )


def _with_classes(model: Model, classes: Classes) -> Model:
    """The model with room for more classes, of which it has seen no example."""
    if len(classes) == len(model.classes):
        return model
    pool = model.stream.pool
    attributes = len(pool.scale.count)
    check_size(attributes, len(classes))
    larger = empty_pool(_design(model), from_links([], attributes), len(classes), pool.sums.dtype)

    def padded(array: Any, like: Any) -> Any:
        widths = [(0, new - old) for new, old in zip(like.shape, array.shape, strict=True)]
        return (jnp if is_traced(array) else np).pad(array, widths) if widths else array

    stream = dataclasses.replace(model.stream, pool=jax.tree.map(padded, pool, larger))
    return dataclasses.replace(model, stream=stream, classes=classes)
