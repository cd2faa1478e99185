"""From a user's table and options to everything that a search and a fit need."""

import dataclasses
from collections.abc import Iterable
from typing import Any, TypedDict

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Scaling,
    Status,
    StatusError,
    Values,
    as_count,
    as_number,
    as_sequence_id,
    compiled_for_one_use,
    data_status,
    fit_scaling,
    flag,
    is_traced,
    number_status,
    pad_front,
    position_in_sequence,
    report,
    worst,
)
from jaxts.dbn._bins import Binning
from jaxts.dbn._counts import Score, TableScorer
from jaxts.dbn._discretiser import STRAY_STATES, Discretiser, learn_states, padded, tamed, to_states
from jaxts.dbn._moments import LinearScorer
from jaxts.dbn._rules import Rules, as_rules
from jaxts.dbn._scorer import Scorer

MAX_PARENTS = 8
# The most numbers in one sweep's counts, and the most links of a whole network to choose among.
MAX_CELLS = 2**26


class Options(TypedDict, total=False):
    """The keywords of `dbn.fit`, which describes them."""

    max_lag: int
    max_parents: int
    continuous: bool
    num_states: int | None
    binning: Binning
    limits: Any
    discretiser: Discretiser | None
    score: Score | None
    equivalent_sample_size: Any
    link_cost: Any
    required: Iterable[Any]
    forbidden: Iterable[Any]
    drift_guard: bool
    pairs: bool | None
    smoothing: Any
    sequence_id: Any


class Problem(eqx.Module):
    """Padded data. `position` counts rows within a sequence; `scaling` is None for tables."""

    values: Float[Array, "length variables"]
    position: Int[Array, " length"]
    discretiser: Discretiser
    scaling: Scaling | None
    scorer: Scorer
    rules: Rules
    smoothing: Float[Array, ""]
    status: Int[Array, ""]


def learning_problem(
    series: Any,
    *,
    max_lag: int = 10,
    max_parents: int = 3,
    continuous: bool = False,
    num_states: int | None = None,
    binning: Binning = "frequency",
    limits: Any = None,
    discretiser: Discretiser | None = None,
    score: Score | None = None,
    equivalent_sample_size: Any = 1.0,
    link_cost: Any = None,
    required: Iterable[Any] = (),
    forbidden: Iterable[Any] = (),
    drift_guard: bool = True,
    pairs: bool | None = None,
    smoothing: Any = 1.0,
    sequence_id: Any = None,
) -> Problem:
    max_lag = as_count(max_lag, "max_lag")
    max_parents = as_count(max_parents, "max_parents", maximum=MAX_PARENTS)
    rows = count_rows(series)
    needed = f"Lags up to {max_lag} need a sequence of at least {max_lag + 2} rows."
    sequence = as_sequence_id(sequence_id, rows)
    if rows < max_lag + 2:
        raise StatusError(Status.TOO_FEW_ROWS, f"{needed} `series` has {rows}.")
    if discretiser is None:
        discretiser, values = learn_states(
            series, sequence, num_states, binning, limits, measured=continuous
        )
    else:
        _check_shared(discretiser, continuous, num_states is None and limits is None)
        values = padded(discretiser.read(series, "series", sequence))
        if None in discretiser.columns.labels:
            values, _, status = _tamed_by(discretiser, values)
            discretiser = dataclasses.replace(discretiser, status=status)
    _check_size(values.shape[1], max_lag, max_parents, 1 if continuous else discretiser.width)
    rules = as_rules(
        discretiser.columns,
        values.dtype,
        max_lag=max_lag,
        max_parents=max_parents,
        continuous=continuous,
        score=score,
        equivalent_sample_size=equivalent_sample_size,
        link_cost=link_cost,
        required=required,
        forbidden=forbidden,
        drift_guard=drift_guard,
        pairs=pairs,
    )
    problem = _pose(
        values,
        pad_front(sequence, len(values), 0),
        discretiser,
        rules,
        as_number(smoothing, "smoothing", values.dtype),
        continuous=bool(continuous),
    )
    # A failure is raised before the search. A doubt is for the result to report.
    if not is_traced(problem.status) and Status(int(problem.status)).failed:
        report(problem, TOO_FEW_ROWS=needed, BAD_SETTING=STRAY_STATES)
    return problem


def count_rows(series: Any) -> int:
    try:
        return len(series)
    except TypeError:
        raise ValueError(
            f"`series` must have shape (rows, variables), but is {series!r}."
        ) from None


def _check_size(variables: int, max_lag: int, max_parents: int, width: int) -> None:
    if max(variables, width ** (max_parents + 1)) * variables * max_lag > MAX_CELLS:
        raise ValueError(
            f"{variables} variables of up to {width} states, with {max_lag} lags and {max_parents} "
            "parents, pass the limit: variables x lags x max(variables, states^(parents + 1)) may "
            f"be at most {MAX_CELLS:,}. Lower `max_lag`, `max_parents` or the number of states."
        )


def _check_shared(discretiser: Any, continuous: bool, alone: bool) -> None:
    if not isinstance(discretiser, Discretiser):
        raise ValueError("`discretiser` must come from `dbn.fit_discretiser` or from a network.")
    if not alone:
        raise ValueError("`discretiser` fixes the states, so leave out `num_states` and `limits`.")
    if continuous and any(discretiser.columns.labels):
        raise ValueError("A continuous network needs a `discretiser` that was fitted to floats.")


@compiled_for_one_use
def _tamed_by(discretiser: Discretiser, values: Array) -> tuple[Array, ...]:
    """A far level that the discretiser has seen, in a column with `limits`, is no sentinel."""
    return tamed(values, jnp.any(discretiser.is_far_outside(values), axis=0), discretiser.status)


def positions(values: Values, sequence: Values) -> Int[Array, " rows"]:
    return position_in_sequence(jnp.any(jnp.isfinite(values), axis=1), jnp.asarray(sequence))


def make_scorer(
    values: Array, position: Array, discretiser: Discretiser, scaling: Scaling | None, rules: Rules
) -> Scorer:
    """A scorer of the rows that have all their lags within their own sequence."""
    max_lag = rules.allowed.shape[1] // values.shape[1]
    seen = jnp.isfinite(values)
    weights = ((position >= max_lag) & jnp.any(seen, axis=1))[max_lag:].astype(jnp.int32)
    gaps = jnp.sum(~seen, axis=0, dtype=jnp.int32)
    if scaling is not None:
        standard = jax.lax.stop_gradient(scaling.standardise(values))
        return LinearScorer(series=standard.T, weights=weights, gaps=gaps)
    states = to_states(discretiser.edges, values).astype(jnp.int8)
    every = np.arange(discretiser.width, dtype=np.int8)
    return TableScorer(
        series=states.T,
        weights=weights,
        gaps=gaps,
        indicators=(states.ravel()[None] == every[:, None]).astype(jnp.uint8),
        num_states=jnp.asarray(discretiser.num_states),
        equivalent_sample_size=rules.equivalent_sample_size,
        score=rules.score,
    )


@compiled_for_one_use
def _pose(
    values: Array,
    sequence: Array,
    discretiser: Discretiser,
    rules: Rules,
    smoothing: Array,
    *,
    continuous: bool,
) -> Problem:
    position = positions(values, sequence)
    scaling = _scaling(values) if continuous else None
    scorer = make_scorer(values, position, discretiser, scaling, rules)
    status = worst(
        discretiser.status,
        data_status(values),
        rules.status,
        number_status(smoothing),
        flag(jnp.sum(scorer.weights) < 2, Status.TOO_FEW_ROWS),
    )
    return Problem(values, position, discretiser, scaling, scorer, rules, smoothing, status)


def _scaling(values: Array) -> Scaling:
    """A column with no values may be anything that the others are, and is not a certain zero."""
    scaling, seen = fit_scaling(values), jnp.any(jnp.isfinite(values), axis=0)
    reach = jax.lax.stop_gradient(jnp.max(jnp.abs(scaling.offset) + scaling.scale))
    return Scaling(scaling.offset, jnp.where(seen, scaling.scale, reach))
