"""The MDL score of linear-Gaussian families, from second moments."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts.dbn._scorer import Evidence, Links, Scorer

_ROWS_PER_WEIGHT = 3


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
        products = _products(basis, weights)

        def moments(lag: Array) -> Array:
            window = jax.lax.dynamic_slice_in_dim(self.series, self.max_lag - lag, len(weights), 1)
            return _moments(products, window)

        by_lag = jax.lax.map(moments, jnp.arange(1, self.max_lag + 1, dtype=jnp.int32))
        return self._evidence(jax.lax.collapse(jnp.moveaxis(by_lag, 0, 2), 2), child)

    def compare(self, child: Array, base: Links, parent: Array, columns: Array) -> Evidence:
        return self._evidence(_moments(_products(*self._basis(child, base)), columns), child)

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


def _products(basis: Array, weights: Array) -> Float[Array, "terms terms rows"]:
    terms = jnp.concatenate([jnp.ones_like(basis[:1]), basis])
    return terms[:, None] * terms[None] * weights[None, None]


def _moments(products: Array, columns: Array) -> Float[Array, "terms terms candidates"]:
    """Second moments of the terms and one column, for each column, on the rows that it has."""
    seen = ~jnp.isnan(columns)
    filled = jnp.where(seen, columns, 0)
    among = jnp.einsum("ijt,ct->ijc", products, seen.astype(columns.dtype))
    cross = jnp.einsum("it,ct->ic", products[0], filled)
    last = jnp.concatenate([cross, (filled**2 @ products[0, 0])[None]])
    return jnp.concatenate([jnp.concatenate([among, cross[:, None]], axis=1), last[None]])
