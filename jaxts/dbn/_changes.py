"""Finding where the dependencies of a finished record changed."""

import dataclasses
import itertools
import math
from typing import Any, NamedTuple, Unpack

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxts._core import (
    Status,
    StatusError,
    as_count,
    as_number,
    compiled,
    compiled_for_one_use,
    in_transform,
    report,
)
from jaxts.dbn._columns import Columns, Name
from jaxts.dbn._network import DiscreteNetwork, GaussianNetwork, Link, Network, named_links
from jaxts.dbn._parameters import estimate
from jaxts.dbn._problem import Options, Problem, count_rows, learning_problem
from jaxts.dbn._search import search

_BLOCKS = 48


@dataclasses.dataclass(frozen=True)
class Change:
    """From `row` on, `variables` depend on the past in another way.

    If no link is `gained` or `lost`, the same links act differently.
    """

    row: int
    variables: tuple[Name, ...]
    gained: tuple[Link, ...]
    lost: tuple[Link, ...]

    def __str__(self) -> str:
        lines = [f"Row {self.row}: a change in {', '.join(map(str, self.variables))}"]
        for word, links in (("gained", self.gained), ("lost", self.lost)):
            lines += [f"  {word} {parent} -> {child} at lag {lag}" for parent, child, lag in links]
        return "\n".join(lines)


def describe_change(row: int, columns: Columns, changed: Any, before: Any, after: Any) -> Change:
    """The change of the children `changed`, between two pairs of (parents, lags)."""
    names = tuple(columns.names[child] for child in np.flatnonzero(changed))
    old, new = ([k for k in named_links(columns, *s) if k[1] in names] for s in (before, after))
    gained, lost = tuple(k for k in new if k not in old), tuple(k for k in old if k not in new)
    return Change(row, names, gained, lost)


def refuse_tracing(function: str, *values: Any) -> None:
    if in_transform(values):
        raise ValueError(f"`{function}` runs on the host, so not under `jit` or `vmap`.")


class _Segment(NamedTuple):
    """Padded rows from `start` to `stop`, and what was learnt from them."""

    start: int
    stop: int
    weights: Int[np.ndarray, " rows"]
    network: Network
    scores: Float[np.ndarray, " variables"]

    @property
    def structure(self) -> tuple[np.ndarray, np.ndarray]:
        return np.asarray(self.network.parents), np.asarray(self.network.lags)


def find_changes(
    key: PRNGKeyArray,
    series: Any,
    *,
    false_alarm: float = 0.05,
    min_rows: int = 200,
    progress: bool = True,
    **options: Unpack[Options],
) -> list[Change]:
    """The rows at which the dependencies changed, with the links gained and lost at each.

    A network is learnt from the whole record, and its errors are summed over 48 blocks of rows. If
    those before some block differ from those after it, by more than in random orders of the
    blocks, the record is split where the two sides' own networks fit best, and each side is tested
    in turn. It costs one fit for an unchanged record, and about five more per change. It runs on
    the host, so not under `jit`.

    Args:
        key: The source of the random orders.
        series: As for `fit`.
        false_alarm: The most that an unchanged record's chance of showing a change may be.
        min_rows: The fewest rows between changes, and at either end.
        progress: As for `fit`.
        **options: Those of `fit`.
    """
    refuse_tracing("find_changes", key, series, false_alarm, options)
    as_number(false_alarm, "false_alarm", low=1e-3, high=0.5)
    min_rows = as_count(min_rows, "min_rows", _BLOCKS // 2)
    problem = report(learning_problem(series, **options))
    lag, length = problem.scorer.max_lag, len(problem.values)
    scored, times = np.asarray(problem.scorer.weights), np.arange(length)
    if scored.sum() < 2 * min_rows:
        raise StatusError(
            Status.TOO_FEW_ROWS,
            f"`series` has {scored.sum()} rows with all their lags, but a change needs `min_rows`, "
            f"{min_rows}, on either side.",
        )

    def learn(start: int, stop: int) -> _Segment:
        rows = (times >= start) & (times < stop)
        weights = scored * rows[lag:]
        links = search(problem.scorer.on(weights), problem.rules, progress)
        scores = np.asarray(_objectives(problem, weights, links))
        return _Segment(start, stop, weights, estimate(problem, links, rows), scores)

    def split(whole: _Segment) -> list[_Segment]:
        counted = lag + np.flatnonzero(whole.weights)
        if len(counted) < 2 * min_rows:
            return [whole]
        block = np.full(length, _BLOCKS, np.int32)
        block[counted] = np.arange(len(counted)) * _BLOCKS // len(counted)
        own_key = jax.random.fold_in(key, whole.start + whole.stop)
        p_value, cut = _test(
            own_key, problem, whole.network, block, orders=math.ceil(20 / false_alarm)
        )
        if p_value > false_alarm:
            return [whole]
        candidates = counted[min_rows : len(counted) - min_rows + 1]
        row = int(np.clip(np.argmax(block == int(cut)), candidates[0], candidates[-1]))
        sides = learn(whole.start, row).network, learn(row, whole.stop).network
        lead = np.asarray(_lead(problem, *sides, block < _BLOCKS))
        row = int(candidates[np.argmax(lead[candidates - 1])])
        return split(learn(whole.start, row)) + split(learn(row, whole.stop))

    segments = split(learn(0, length))
    changes, before = [], segments[0]
    for after in itertools.islice(segments, 1, None):
        # A change stands for the children that two networks describe better than one.
        joined = learn(before.start, after.stop)
        changed = before.scores + after.scores > joined.scores
        if changed.any():
            row, columns = after.start - length + count_rows(series), problem.discretiser.columns
            changes.append(
                describe_change(row, columns, changed, before.structure, after.structure)
            )
        before = after if changed.any() else joined
    return changes


@compiled_for_one_use
def _objectives(problem: Problem, weights: Array, links: Array) -> Float[Array, " variables"]:
    scorer, children = problem.scorer.on(weights), jnp.arange(len(links), dtype=jnp.int32)
    return jax.lax.map(lambda c: problem.rules.objective(scorer, c, links[c]), children)


@compiled_for_one_use
def _lead(problem: Problem, first: Network, second: Network, rows: Bool[Array, " length"]) -> Array:
    """The running sum of the log likelihood by which `first` beats `second`."""
    ahead, behind = (n.log_terms(problem.values, problem.position) for n in (first, second))
    gains = jnp.clip(jnp.nan_to_num(ahead - behind), -10, 10)
    return jnp.cumsum(jnp.where(rows, jnp.sum(gains, axis=1), 0))


def _block_errors(problem: Problem, network: Network, block: Array) -> tuple[Array, Array]:
    """The gradient of each block's log likelihood, and its variance: (blocks, variables, terms)."""
    values, position = problem.values, problem.position
    if isinstance(network, GaussianNetwork):
        errors, inputs, whole = network.residuals(values, position)
        errors = errors[..., None]
        terms = jnp.concatenate([errors, errors * inputs, errors**2 - 1], axis=-1)
        terms = jnp.where(whole[..., None], terms, 0)
        sums, squares = (jax.ops.segment_sum(t, block, _BLOCKS) for t in (terms, terms**2))
        return sums, squares
    assert isinstance(network, DiscreteNetwork)
    count, width = len(network.parents), network.discretiser.width
    cell, whole = network.cells(values, position)
    counts = jnp.zeros((_BLOCKS, count * width ** (network.parents.shape[1] + 1)), values.dtype)
    counts = counts.at[block[None], cell].add(whole.astype(values.dtype), mode="drop")
    counts = counts.reshape(_BLOCKS, count, -1, width)
    rows = jnp.sum(counts, axis=-1, keepdims=True)
    shares = jnp.sum(counts, 0, keepdims=True) / jnp.maximum(jnp.sum(rows, 0, keepdims=True), 1)
    errors, variances = counts - rows * shares, rows * shares * (1 - shares)
    return jax.lax.collapse(errors, 2), jax.lax.collapse(variances, 2)


@compiled
def _test(
    key: PRNGKeyArray, problem: Problem, network: Network, block: Array, *, orders: int
) -> tuple[Float[Array, ""], Int[Array, ""]]:
    """The permutation p-value of the largest χ² over children and cuts, and that cut's block."""
    errors, variances = _block_errors(problem, network, block)
    total = jnp.sum(variances, axis=0, keepdims=True)
    cuts = jnp.arange(1, _BLOCKS, dtype=jnp.int32)

    def chi_squares(order: Array) -> Float[Array, "cuts variables"]:
        early = (order[None] < cuts[:, None]).astype(errors.dtype)
        error, variance = (jnp.tensordot(early, part, 1) for part in (errors, variances))
        # The added 1 keeps a single rare event from passing for a change.
        return jnp.sum(error**2 / (variance * (total - variance) / jnp.maximum(total, 1) + 1), -1)

    blocks = jnp.arange(_BLOCKS, dtype=jnp.int32)
    shuffled = jax.random.permutation(key, jnp.tile(blocks, (orders, 1)), 1, independent=True)
    curves = jax.lax.map(chi_squares, shuffled.at[0].set(blocks))
    peaks = jnp.max(curves, axis=1)
    centre, spread = jnp.mean(peaks, 0, keepdims=True), jnp.std(peaks, 0, keepdims=True)
    largest = jnp.max((peaks - centre) / (spread + 1e-3), axis=1)
    observed = jnp.max((curves[0] - centre) / (spread + 1e-3), axis=1)
    return jnp.mean(largest >= largest[0]), cuts[jnp.argmax(observed)]
