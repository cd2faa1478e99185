"""The MDL score of linear-Gaussian families, from second moments."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import compute_if
from jaxts.dbn._scorer import Evidence, Links, Scorer

_ROWS_PER_WEIGHT = 3
_LAGS_AT_ONCE = 8


def noise_floor(dtype: jnp.dtype) -> float:
    """The least variance of a standardised child's noise."""
    return 8 * float(jnp.finfo(dtype).eps)


class LinearScorer(Scorer):
    """`series` holds standardised values, with NaN for a gap."""

    series: Float[Array, "variables length"]
    weights: Int[Array, " rows"]
    gaps: Int[Array, " variables"]

    def sweep(self, child: Array, base: Links) -> Evidence:
        basis, weights = self._basis(child, base)
        # Only the gaps of a candidate make its rows differ from those of the others.
        gaps = jnp.cumsum(jnp.pad(jnp.isnan(self.series).any(axis=0), (1, 0)), dtype=jnp.int32)
        gappy = jnp.any((weights > 0) & (gaps[self.max_lag : -1] > gaps[: len(weights)]))
        moments = _moments(basis, weights, self.series, self._at_every_lag, gappy)
        return self._evidence(moments, child)

    def compare(self, child: Array, base: Links, parent: Array, columns: Array) -> Evidence:
        basis, weights = self._basis(child, base)
        return self._evidence(_moments(basis, weights, columns, jnp.inner, np.True_), child)

    def _at_every_lag(self, terms: Array, series: Array) -> Float[Array, "terms candidates"]:
        """Inner products with each variable at each lag. The terms move, as they are few."""
        padded = jnp.pad(terms, ((0, 0), (self.max_lag, self.max_lag)))

        def at(lag: Array) -> Array:
            return jax.lax.dynamic_slice_in_dim(padded, lag, series.shape[1], 1) @ series.T

        blocks = -(-self.max_lag // _LAGS_AT_ONCE)
        lags = jnp.arange(1, blocks * _LAGS_AT_ONCE + 1, dtype=jnp.int32)
        by_lag = jax.lax.map(at, lags, batch_size=_LAGS_AT_ONCE)[: self.max_lag]
        return jax.lax.collapse(by_lag.swapaxes(0, 1), 1)

    def family(self, child: Array, links: Links) -> Float[Array, ""]:
        links = self.fullest_first(links)
        slots = jnp.arange(len(links), dtype=jnp.int32)

        def gain(slot: Array) -> Array:
            base = jnp.where(slots < slot, links, -1)[:-1]
            evidence = self.compare(child, base, links[slot], self.column(links[slot])[None])
            return jnp.where(links[slot] >= 0, evidence.likelihood - evidence.penalty, 0)[0]

        basis, weights = self._basis(child, links[:0])
        rows = jnp.maximum(jnp.sum(weights), 1)
        variance = jnp.sum(weights * basis[-1] ** 2) / rows + noise_floor(rows.dtype)
        alone = -rows / 2 * (jnp.log(2 * math.pi * variance) + 1) - jnp.log(rows)
        return alone + jnp.sum(jax.lax.map(gain, slots))

    def _basis(self, child: Array, base: Links) -> tuple[Float[Array, "terms rows"], Array]:
        """A constant and the parents made orthonormal, then the child's residual, and the weights.

        Moments of these keep the digits that those of a smooth series' raw lags would lose.
        """
        columns = jnp.stack([*map(self.column, base), self.lagged(child, 0)])
        whole = ~jnp.any(jnp.isnan(columns), axis=0)
        weights = jnp.where(whole, self.weights, 0).astype(columns.dtype)
        terms = [jnp.ones_like(weights), *jnp.where(whole[None], columns, 0)]
        least = noise_floor(weights.dtype) * jnp.sum(weights)
        for done in range(len(terms) - 1):
            square = jnp.sum(weights * terms[done] ** 2)
            unit = terms[done] * jnp.where(square > least, jax.lax.rsqrt(square), 0)
            later = [term - unit * jnp.sum(weights * unit * term) for term in terms[done + 1 :]]
            terms[done:] = [unit, *later]
        return jnp.stack(terms), weights

    def _evidence(self, moments: Float[Array, "terms terms candidates"], child: Array) -> Evidence:
        """From the moments of a count, the basis, the residual and the candidate, in that order."""
        floor = noise_floor(moments.dtype)
        rows, raw_square, moments = moments[0, 0], moments[-1, -1], moments[1:, 1:]
        enough = rows >= _ROWS_PER_WEIGHT * (len(moments) - 1)
        # On a candidate's own rows the basis is no longer orthogonal.
        while len(moments) > 2:
            pivot = moments[:1, :1] + floor
            moments = moments[1:, 1:] - moments[1:, :1] * moments[:1, 1:] / pivot
        left, cross, square = jnp.maximum(moments[0, 0], 0), moments[0, 1], moments[1, 1]
        useful = enough & (square > 4 * floor * raw_square) & (left > floor * rows)
        explained = jnp.minimum(cross**2 / jnp.where(useful, square, 1), left)
        share = jnp.where(useful, explained / (left + floor * rows), 0)
        seen = jnp.sum(self.weights, where=~jnp.isnan(self.lagged(child, 0)))
        penalty = jnp.full_like(rows, jnp.log(jnp.maximum(seen, 1).astype(rows.dtype)) / 2)
        return Evidence(-rows / 2 * jnp.log1p(-share), penalty, useful.astype(rows.dtype))


def _moments(
    basis: Array, weights: Array, columns: Array, inner: Callable[[Array, Array], Array], gappy: Any
) -> Float[Array, "terms terms candidates"]:
    """Second moments of a count, the basis and each candidate, on the rows that it has."""
    seen = ~jnp.isnan(columns)
    filled = jnp.where(seen, columns, 0)
    terms = jnp.concatenate([jnp.ones_like(basis[:1]), basis])
    cross = inner(terms * weights[None], filled)
    last = jnp.concatenate([cross, inner(weights[None], filled**2)])

    first, second = np.triu_indices(len(terms))
    products = terms[first] * terms[second] * weights[None]
    whole = jnp.broadcast_to(jnp.sum(products, axis=1, keepdims=True), (len(first), len(last.T)))
    upper = compute_if(gappy, lambda: inner(products, seen.astype(columns.dtype)), whole)
    place = np.zeros((len(terms),) * 2, np.int32)
    place[first, second] = place[second, first] = np.arange(len(first))
    return jnp.concatenate([jnp.concatenate([upper[place], cross[:, None]], axis=1), last[None]])
