"""Counting tables, and their K2, BDeu and MDL scores."""

import functools
import math
from typing import Any, Literal

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import gammaln
from jaxtyping import Array, Float, Int, UInt8

from jaxts.dbn._scorer import IN_BOUNDS, Evidence, Links, Scorer

Score = Literal["k2", "bdeu", "mdl"]

# How many rows of one cell are added in a step.
_GROUP = 16


class TableScorer(Scorer):
    """`series` holds states, with -1 for a gap, and `indicators` the same as rows of 0 and 1."""

    series: Int[Array, "variables length"]
    weights: Int[Array, " rows"]
    gaps: Int[Array, " variables"]
    indicators: UInt8[Array, "states length*variables"]
    num_states: Int[Array, " variables"]
    equivalent_sample_size: Float[Array, ""]
    score: Score = eqx.field(static=True)

    @property
    def width(self) -> int:
        return len(self.indicators)

    def cells(self, child: Array, links: Links) -> tuple[Int[Array, " rows"], Int[Array, " rows"]]:
        """Each row's cell in the family's table, and its weight, which is 0 if it has a gap."""
        cell, weights = jnp.zeros_like(self.weights), self.weights
        for column in [*map(self.column, links), self.lagged(child, 0)]:
            cell = cell * self.width + jnp.maximum(column, 0).astype(jnp.int32)
            weights = jnp.where(column >= 0, weights, 0)
        return cell, weights

    def sweep(self, child: Array, base: Links) -> Evidence:
        cell, weights = self.cells(child, base)
        counts = count_every_link(self, cell, weights, self.width ** (len(base) + 1))
        counts = counts.reshape(-1, self.width, self.width, self.max_lag * self.num_variables)
        evidence = self._evidence(counts, child, base, jnp.tile(self.num_states, self.max_lag))
        # A window runs from the longest lag to the shortest.
        return Evidence(*(part.reshape(self.max_lag, -1)[::-1].ravel() for part in evidence))

    def compare(self, child: Array, base: Links, parent: Array, columns: Array) -> Evidence:
        cell, weights = self.cells(child, base)
        size = self.width ** (len(base) + 2)

        def count(column: Array) -> Array:
            index = jnp.where(column >= 0, cell * self.width + column.astype(jnp.int32), size)
            return jnp.zeros(size, jnp.int32).at[index].add(weights, mode="drop")

        counts = jax.lax.map(count, columns).T.reshape(-1, self.width, self.width, len(columns))
        return self._evidence(counts, child, base, self.num_states[parent][None])

    def family(self, child: Array, links: Links) -> Float[Array, ""]:
        links, width = self.fullest_first(links), self.width
        # A gap is counted as one more state, so that one pass serves every step of the sum.
        cell = jnp.zeros_like(self.weights)
        for column in [self.lagged(child, 0), *map(self.column, links)]:
            cell = cell * (width + 1) + column.astype(jnp.int32) + 1
        shape = (width + 1,) * (len(links) + 1)
        counts = jnp.zeros(math.prod(shape), jnp.int32).at[cell].add(self.weights)
        counts = counts.reshape(shape)[1:]

        steps = []
        for slot in range(len(links)):
            table = counts.reshape(*counts.shape[: slot + 2], -1).sum(-1, dtype=jnp.int32)
            table = table[:, *[slice(1, None)] * (slot + 1)].reshape(width, -1, width)
            spare = width ** (len(links) - 1) - table.shape[1]
            steps.append(jnp.pad(table.swapaxes(0, 1), ((0, spare), (0, 0), (0, 0))))
        sizes = self._sizes(links)
        before = jnp.cumprod(sizes) / sizes
        totals = counts.reshape(width, -1).sum(-1, dtype=jnp.int32)
        evidence = self._gains(jnp.stack(steps, -1), child, before, sizes, jnp.sum(totals))
        return self._alone(totals, child) + jnp.sum(evidence.likelihood - evidence.penalty)

    def _sizes(self, links: Links) -> Float[Array, " slots"]:
        sizes = jnp.where(links >= 0, self.num_states[links % self.num_variables], 1)
        return sizes.astype(self.equivalent_sample_size.dtype)

    def _alone(self, totals: Int[Array, " states"], child: Array) -> Float[Array, ""]:
        counts = totals.astype(self.equivalent_sample_size.dtype)
        rows = jnp.maximum(jnp.sum(counts), 1)
        likelihood = jnp.sum(counts * jnp.log(jnp.maximum(counts, 1) / rows))
        one = jnp.ones(1, rows.dtype)
        return likelihood - self._complexity(totals[None, :, None], child, one, one, rows)[0]

    def _evidence(self, counts: Array, child: Array, base: Links, sizes: Array) -> Evidence:
        rows = jnp.sum(self.weights, where=self.lagged(child, 0) >= 0)
        before = jnp.prod(self._sizes(base), keepdims=True)
        return self._gains(counts, child, before, sizes.astype(before.dtype), rows)

    def _gains(
        self,
        cells: Int[Array, "configurations child parent candidates"],
        child: Array,
        before: Float[Array, " #candidates"],
        sizes: Float[Array, " #candidates"],
        rows: Array,
    ) -> Evidence:
        """From tables whose new parent has `sizes` states, and the others `before` in all."""
        dtype = sizes.dtype
        without, split = _total(cells, 2), _total(cells, 1)
        joint, first, second, both = (
            jnp.maximum(part, 1).astype(dtype) for part in (cells, without, split, _total(split, 2))
        )
        likelihood = _over_table(cells.astype(dtype) * jnp.log(joint * both / (first * second)))

        def varied(margin: Array, axis: int) -> Array:
            return jnp.maximum(_total(jnp.minimum(margin, 1), axis) - 1, 0).astype(dtype)

        rows = jnp.maximum(rows, 1).astype(dtype)
        penalty = self._complexity(cells, child, before, sizes, rows)
        penalty -= self._complexity(without, child, before, jnp.ones(1, dtype), rows)
        return Evidence(likelihood, penalty, _over_table(varied(without, 1) * varied(split, 2)))

    def _complexity(
        self,
        cells: Int[Array, "configurations child *parent candidates"],
        child: Array,
        before: Array,
        sizes: Array,
        rows: Array,
    ) -> Float[Array, " candidates"]:
        """The maximised log likelihood less the score."""
        dtype = sizes.dtype
        states = self.num_states[child].astype(dtype)
        if self.score == "mdl":
            parameters = (states - 1) * before * sizes
            return jnp.broadcast_to(jnp.log(rows) / 2 * parameters, cells.shape[-1:])

        def prior(sizes: Array) -> Array:
            if self.score == "k2":
                return jnp.ones(1, dtype)
            return self.equivalent_sample_size / (before * sizes * states)

        def remainders(counts: Array, factor: Array | int) -> Array:
            counts = counts.reshape(-1, counts.shape[-1])
            if len(before) > 1 or cells.size < 2 * len(self.weights):
                return _over_table(_remainder(counts.astype(dtype), factor * prior(sizes)[None]))
            # A sweep has more cells than a count has values, so it looks them up.
            every = jnp.arange(len(self.weights) + 1, dtype=dtype)
            priors = factor * prior(jnp.arange(1, self.width + 1, dtype=dtype))
            table = _remainder(every[None], priors[:, None])
            first = jnp.minimum(sizes.astype(jnp.int32) - 1, len(table) - 1) * len(every)
            return _over_table(table.ravel().at[first[None] + counts].get(**IN_BOUNDS))

        return remainders(_total(cells, 1), states) - remainders(cells, 1)


def _total(counts: Array, axis: int) -> Array:
    """A sum over a few states. Written out, it fuses with what follows."""
    return functools.reduce(jnp.add, jnp.split(counts, counts.shape[axis], axis))


def _over_table(terms: Array) -> Array:
    return jnp.sum(terms.reshape(-1, terms.shape[-1]), axis=0)


def _remainder(count: Array, prior: Array) -> Array:
    """ln Γ(count + prior) - ln Γ(prior) - count ln(count) + count, by Stirling's series.

    It grows only as ln(count), so float32 holds it where it would lose the log-gammas themselves.
    """
    positive = jnp.maximum(count, 1)
    shifted = positive + prior + 2
    inverse = 1 / shifted
    series = inverse * (1 / 12 - inverse**2 * (1 / 360 - inverse**2 / 1260))
    constant = math.log(2 * math.pi) / 2 - 2 - prior - gammaln(prior)
    value = (
        positive * jnp.log1p((prior + 2) / positive)
        + (prior + 1.5) * jnp.log(shifted)
        - jnp.log((positive + prior) * (positive + prior + 1))
    )
    return jnp.where(count > 0, value + series + constant, 0)


def count_every_link(
    scorer: TableScorer, cell: Int[Array, " rows"], weights: Int[Array, " rows"], num_cells: int
) -> Int[Array, "cells states candidates"]:
    """How often each state of each lagged variable occurs in the rows of each cell.

    The indicators of all the lags before a row are one slice of memory, so a cell's counts are a
    sum of slices. The cost does not grow with the number of cells, as it does for bit planes or a
    product of matrices, and no matrix of lags is built.
    """
    shape = scorer.width, scorer.max_lag * scorer.num_variables
    rows, group_weights, group_cell, groups = _grouped(cell, weights, num_cells)
    zero = np.int32(0)

    def add_group(group: Array, counts: Array) -> Array:
        total: Any = 0
        for member in range(_GROUP):
            start = zero, rows[group, member] * scorer.num_variables
            window = jax.lax.dynamic_slice(
                scorer.indicators, start, shape, allow_negative_indices=False
            )
            total += window.astype(jnp.uint16) * group_weights[group, member]
        place = group_cell[group]
        return jax.lax.dynamic_update_index_in_dim(
            counts, counts[place] + total.astype(jnp.int32), place, 0
        )

    return jax.lax.fori_loop(zero, groups, add_group, jnp.zeros((num_cells, *shape), jnp.int32))


def _grouped(cell: Array, weights: Array, num_cells: int) -> tuple[Array, Array, Array, Array]:
    """A counting sort into groups that each share a cell: rows, weights, cells, and how many."""
    cell = jnp.where(weights > 0, cell, num_cells)
    sizes, ranks = jax.lax.scan(
        lambda seen, own: (seen.at[own].add(1), seen[own]),
        jnp.zeros(num_cells + 1, jnp.int32),
        cell,
    )
    first = jnp.cumsum(jnp.pad(-(-sizes[:-1] // _GROUP), (1, 0)), dtype=jnp.int32)
    capacity = len(cell) // _GROUP + min(num_cells, len(cell)) + 1
    place = jnp.where(weights > 0, first[cell] * _GROUP + ranks, capacity * _GROUP)
    rows = jnp.full(capacity * _GROUP, len(cell), jnp.int32)
    rows = (
        rows.at[place].set(jnp.arange(len(cell), dtype=jnp.int32), mode="drop").reshape(-1, _GROUP)
    )
    group_weights = weights.at[rows].get(mode="fill", fill_value=0).astype(jnp.uint16)
    return rows, group_weights, cell[rows[:, 0]], first[-1]
