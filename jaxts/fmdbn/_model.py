"""A fitted classifier, and how rows get into it."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import numpy as np
from jaxtyping import Array, Int

from jaxts._core import (
    Names,
    Values,
    array_module,
    as_named_matrix,
    as_sequence_id,
    check_aligned,
    check_time_index,
    end_codes,
    is_traced,
    storable,
)
from jaxts.fmdbn._classification import Classification
from jaxts.fmdbn._labels import Classes, Labels, encode, read_labels
from jaxts.fmdbn._pool import DEFAULT_MEMBERS, Design, empty_pool
from jaxts.fmdbn._stream import Stream, advance
from jaxts.fmdbn._structure import Link, from_links, to_links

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
        structures = single(self).stream.pool.structures
        return to_links(np.asarray(structures.own_lag)[0], np.asarray(structures.parent)[0])

    def weights(self) -> dict[str, float]:
        """Each member's share of the average, as it was at the end of the last block."""
        pool = single(self).stream.pool
        weights = np.exp(float(self.stream.settings.eta) * np.asarray(pool.scores, float))
        published = [f"structure {age}" for age in range(len(weights))]
        names = published if pool.logistic is None else DEFAULT_MEMBERS
        return dict(zip(names, (weights / weights.sum()).tolist(), strict=True))


def read_rows(
    x: Any, labels: Any, sequence_id: Any, model: Model | None = None
) -> tuple[Values, Labels, Values]:
    """The attributes at their own precision, the labels, and the sequences numbered from 0."""
    values = as_named_matrix(x, "x", None if model is None else model.names)
    if model is not None and values.shape[1] != len(model.stream.least):
        raise ValueError(
            f"`x` must have shape (rows, {len(model.stream.least)}) as in training, but has "
            f"{values.shape}. Pass one row as `x[None]`."
        )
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


def feed(
    model: Model,
    x: Values,
    labels: Labels,
    sequence: Values,
    sequence_id: Any,
    restart: Any,
    learns: bool,
    rows: int | slice = slice(None),
) -> tuple[Model, Classification]:
    """Put checked rows through the model, and give the classification of these `rows`."""
    codes, status = encode(labels, model.classes)
    tag: Any = model.sequence_tag
    if sequence_id is not None and len(x):
        first, last = end_codes(sequence_id)
        restart, tag = restart | (first != (tag if is_traced(tag) else np.asarray(tag))), last
    new, statuses = (x, codes, sequence), (model.status, status)
    stream, (*arrays, status) = advance(
        model.stream, new, restart, statuses, _design(model), learns
    )
    if stream is not None:
        model = dataclasses.replace(model, stream=stream, sequence_tag=tag, status=status)
    probabilities, targets, previous = (array[rows] for array in arrays)
    lead = model.stream.settings.lead
    return model, Classification(probabilities, targets, previous, lead, status, model.classes)


def single(model: Model) -> Model:
    """`model`, checked to be one classifier."""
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


def with_classes(model: Model, classes: Classes) -> Model:
    """The model with room for more classes, of which it has seen no example."""
    if len(classes) == len(model.classes):
        return model
    pool = model.stream.pool
    attributes = len(pool.scale.count)
    check_size(attributes, len(classes))
    larger = empty_pool(_design(model), from_links([], attributes), len(classes), pool.sums.dtype)

    def padded(array: Any, like: Any) -> Any:
        widths = [(0, new - old) for new, old in zip(like.shape, array.shape, strict=True)]
        return array_module(array).pad(array, widths) if widths else array

    stream = dataclasses.replace(model.stream, pool=jax.tree.map(padded, pool, larger))
    return dataclasses.replace(model, stream=stream, classes=classes)
