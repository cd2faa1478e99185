"""Fitting and progressive evaluation, which are one and the same pass."""

from collections.abc import Iterable
from typing import Any, TypedDict, Unpack

import numpy as np

from jaxts._core import (
    Status,
    StatusError,
    as_count,
    check_resolution,
    column_names,
    is_traced,
    narrow,
    report,
)
from jaxts.fmdbn._classification import Classification
from jaxts.fmdbn._labels import choose_classes
from jaxts.fmdbn._loop import FIRST_BLOCK
from jaxts.fmdbn._model import NO_TAG, Model, check_size, feed, read_rows
from jaxts.fmdbn._pool import Design, empty_pool
from jaxts.fmdbn._settings import as_max_lead, as_settings, as_switch
from jaxts.fmdbn._stream import MIN_LABELS, empty_stream
from jaxts.fmdbn._structure import Link, from_links

_MAX_POOL_SIZE = 64
_DETAILS = {
    "TOO_FEW_ROWS": f"It takes {FIRST_BLOCK} rows with attributes, and {MIN_LABELS} with labels.",
    "SOLVE_FAILED": "If `clip` is None, give it a value.",
}


class Options(TypedDict, total=False):
    """The keywords of every fit and evaluation. `progressive` explains them."""

    num_classes: int | None
    classes: Any
    lead: Any
    max_lead: int | None
    warmup: Any
    sequence_id: Any
    links: Iterable[Link] | None
    evolve: bool
    previous_class: Any
    own_lags: Any
    current_arcs: Any
    mixed_arcs: Any
    shrinkage: Any
    smoothing: Any
    clip: Any
    half_life: Any


def progressive(x: Any, labels: Any, **options: Unpack[Options]) -> Classification:
    """Predict each row's class from the rows before it, with the default classifier.

    P(c | u, x[t], x[t - 1]) ∝ P(c | u) Π p(x[t, i] | c, parents of i)^power

    Here c is the label of row t + lead, and u the newest one known: that of row t, or t - 1 if
    `lead` is 0. Densities from a forest are overconfident on real data, so the default averages
    several powers, naive Bayes, logistic regressions and the Markov chain alone, each weighted by
    the probability that it gave to the labels so far. Its forest is the best by BIC after every
    block of 8 to 64 rows. It is one pass, and a row costs O(classes attributes²).

    Args:
        x: Evenly spaced rows of attributes, (rows, attributes), NaN where missing.
        labels: One number or text per row; -1, NaN or None where unknown.

    Keyword Args:
        num_classes: How many classes there are, if the labels are traced or do not show them all.
            They are then the codes 0, 1, ...
        classes: The classes by name, in the order of the probabilities. By default, the labels
            that occur, sorted.
        lead: How many rows ahead to classify; 0 by default. It may be traced.
        max_lead: The static bound on a traced lead; 32 by default.
        warmup: The rows of initial learning, 100 by default. They are predicted but not scored.
        sequence_id: A label per row, if the rows are several sequences end to end.
        links: A fixed structure, as (parent, child, lag) triples. With [] it is naive Bayes.
        evolve: False keeps the structure that the warm-up found.
        previous_class: False ignores u.
        own_lags: False keeps the search from linking an attribute to its own delayed value.
        current_arcs: False forbids arcs between current attributes.
        mixed_arcs: False forbids arcs from one attribute's delayed value to another attribute.
        shrinkage: Examples' worth of pooled covariance in each class's own; 10 by default.
        smoothing: Examples added to each transition count; 1 by default.
        clip: Attributes are held within so many running standard deviations, 10 by default, or
            within their range so far. A value beyond that which recurs, such as -9999, is a gap.
            None turns both off.
        half_life: Halve an example's weight for every so many later ones, to follow drift.
    """
    return report(_evaluated(*_pass(x, labels, None, 1, 1, **options)), **_DETAILS)


def progressive_published(
    x: Any,
    labels: Any,
    *,
    pool_size: int = 8,
    eta: Any = 1.0,
    discount: Any = 0.98,
    **options: Unpack[Options],
) -> Classification:
    """`progressive` with the classifier of Wang, Zhang, Wu, Cao and Xue (2020).

    P(c | u, x[t], x[t - 1]) ∝ P(c | u) Π N(x[t, i] | c, parents of i)

    Initial learning finds the best forest by BIC. After each later block, evolution gives one
    attribute the parents that would have raised the progressive accuracy most, and the new
    structure joins an average. Choose it to study the method: its probabilities are overconfident
    wherever the attributes depend on each other in more ways than a forest can hold.

    Args:
        pool_size: How many of the latest structures are averaged.
        eta: Weights go as exp(eta times the log probability of past labels); 0 makes them equal.
        discount: What each new label leaves of that log probability.
    """
    size = as_count(pool_size, "pool_size", maximum=_MAX_POOL_SIZE)
    return report(_evaluated(*_pass(x, labels, size, eta, discount, **options)), **_DETAILS)


def fit(x: Any, labels: Any, **options: Unpack[Options]) -> Model:
    """The default classifier after one `progressive` pass, ready for `predict` and `run`."""
    return report(_pass(x, labels, None, 1, 1, **options)[0], **_DETAILS)


def fit_published(
    x: Any,
    labels: Any,
    *,
    pool_size: int = 8,
    eta: Any = 1.0,
    discount: Any = 0.98,
    **options: Unpack[Options],
) -> Model:
    """The paper's classifier after one `progressive_published` pass."""
    size = as_count(pool_size, "pool_size", maximum=_MAX_POOL_SIZE)
    return report(_pass(x, labels, size, eta, discount, **options)[0], **_DETAILS)


def _evaluated(model: Model, classification: Classification) -> Classification:
    warmup, rows = model.stream.settings.warmup, len(classification.targets)
    if not is_traced(warmup) and rows <= int(warmup):
        detail = f"`warmup` is {warmup}, which leaves none of the {rows} rows to score."
        raise StatusError(Status.TOO_FEW_ROWS, detail)
    return classification


def _pass(
    x: Any,
    labels: Any,
    pool_size: int | None,
    eta: Any,
    discount: Any,
    /,
    *,
    num_classes: int | None = None,
    classes: Any = None,
    lead: Any = 0,
    max_lead: int | None = None,
    warmup: Any = 100,
    sequence_id: Any = None,
    links: Iterable[Link] | None = None,
    evolve: bool = True,
    previous_class: Any = True,
    own_lags: Any = True,
    current_arcs: Any = True,
    mixed_arcs: Any = True,
    shrinkage: Any = 10.0,
    smoothing: Any = 1.0,
    clip: Any = 10.0,
    half_life: Any = None,
) -> tuple[Model, Classification]:
    """Put the rows through an empty classifier: the published one if there is a `pool_size`."""
    values, read, sequence = read_rows(x, labels, sequence_id)
    named = choose_classes(read, classes, num_classes)
    attributes = values.shape[1]
    check_size(attributes, len(named))
    check_resolution(values, "x")
    values = narrow(values, "x")
    settings = as_settings(
        values.dtype,
        lead=lead,
        warmup=warmup,
        shrinkage=shrinkage,
        smoothing=smoothing,
        clip=clip,
        half_life=half_life,
        eta=eta,
        discount=discount,
        previous_class=previous_class,
        own_lags=own_lags,
        current_arcs=current_arcs,
        mixed_arcs=mixed_arcs,
    )
    if is_traced(evolve):
        raise ValueError("`evolve` fixes a shape, so it must be static under `jit` and `vmap`.")
    evolves = bool(as_switch(evolve, "evolve")) and links is None
    design = Design(
        published=pool_size is not None,
        structures=2 if pool_size is None else pool_size if evolves else 1,
        searches=links is None,
        evolves=evolves,
        max_lead=as_max_lead(max_lead, settings.lead),
    )
    structure = from_links([] if links is None else links, attributes)
    stream = empty_stream(settings, empty_pool(design, structure, len(named), values.dtype))
    declared = classes is not None or num_classes is not None
    names = column_names(x, "x")
    model = Model(stream, NO_TAG, np.int32(Status.OK), named, declared, evolves, names)  # pyright: ignore[reportArgumentType]
    return feed(model, values, read, sequence, sequence_id, np.False_, learns=True)
