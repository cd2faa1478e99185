"""Where to cut one measured variable into states."""

from typing import Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

Binning = Literal["frequency", "width", "kmeans"]

_LLOYD_STEPS = 64


def bin_edges(ordered: Float[Array, " rows"], bins: int, binning: Binning) -> Float[Array, " cuts"]:
    """The `bins - 1` edges of a sorted column whose gaps are inf. Merged edges come last, as inf.

    A column with no more distinct values than `bins` gets a state for each.
    """
    count = jnp.sum(jnp.isfinite(ordered), dtype=jnp.int32)
    steps = jnp.arange(1, bins, dtype=jnp.int32)
    low, high = ordered[0], ordered[count - 1]
    if binning == "width":
        edges = low + (high - low) * steps.astype(ordered.dtype) / bins
    else:
        rule = _equal_frequency if binning == "frequency" else _k_means
        edges = _edges_at(ordered, count, rule(ordered, count, bins))
    rises = (ordered[1:] > ordered[:-1]) & jnp.isfinite(ordered[1:])
    level = jnp.cumsum(jnp.pad(rises, (1, 0)), dtype=jnp.int32)
    return jnp.where(level[-1] < bins, _edges_at(ordered, count, rank(level, steps)), edges)


def rank(ordered: Array, values: Array) -> Int[Array, "*values"]:
    """How many of `ordered` lie below each of `values`."""
    return jnp.sum(ordered[None] < values[:, None], axis=1, dtype=jnp.int32)


def _edges_at(ordered: Array, count: Array, cuts: Int[Array, " cuts"]) -> Array:
    """Edges halfway between the values on either side of each cut, so that rounding moves none."""
    below, above = ordered[cuts - 1], ordered[cuts]
    middle = below / 2 + above / 2
    useful = (cuts > jnp.pad(cuts, (1, 0))[:-1]) & (cuts < count)
    return jnp.sort(jnp.where(useful, jnp.where(middle > below, middle, above), jnp.inf))


def _equal_frequency(ordered: Array, count: Array, bins: int) -> Int[Array, " cuts"]:
    """A cut that falls among equal values moves to the nearer end of their run."""
    wanted = (jnp.arange(1, bins, dtype=jnp.int32) * count + bins // 2) // bins
    first = rank(ordered, ordered[wanted])
    last = len(ordered) - rank(-ordered, -ordered[wanted])
    nearer = (wanted - first <= last - wanted) | (last >= count)
    return jnp.where((first > 0) & nearer, first, last)


def _k_means(ordered: Array, count: Array, bins: int) -> Int[Array, " cuts"]:
    """Lloyd's algorithm from even ranks and from even values, whichever ends better."""
    dtype = ordered.dtype
    span = ordered[count - 1] - ordered[0]
    scaled = (ordered - ordered[count // 2]) / jnp.where(span > 0, span, 1)
    totals = jnp.cumsum(jnp.pad(jnp.where(jnp.isfinite(scaled), scaled, 0), (1, 0)))

    def clusters(centres: Array) -> tuple[Array, Array, Array]:
        cuts = rank(scaled, (centres[1:] + centres[:-1]) / 2)
        ends = jnp.concatenate([jnp.zeros(1, jnp.int32), cuts, count[None]])
        sizes = jnp.diff(ends).astype(dtype)
        means = jnp.where(sizes > 0, jnp.diff(totals[ends]) / jnp.maximum(sizes, 1), centres)
        return means, cuts, jnp.sum(sizes * means**2)

    def converge(centres: Array) -> tuple[Array, Array]:
        centres = jax.lax.fori_loop(0, _LLOYD_STEPS, lambda _, own: clusters(own)[0], centres)
        return clusters(centres)[1:]

    shares = (jnp.arange(bins, dtype=dtype) + 0.5) / bins
    by_rank = scaled[(shares * count.astype(dtype)).astype(jnp.int32)]
    cuts, explained = jax.vmap(converge)(jnp.stack([by_rank, scaled[0] + shares]))
    return cuts[jnp.argmax(explained)]
