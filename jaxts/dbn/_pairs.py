"""Screening every pair of links for parents that act only jointly, as in XOR.

Two such parents are unrelated overall, but related once the child's state is known. So the screen
takes a few hundred rows in each of the child's states, and looks for two lagged variables whose
correlation differs between those groups. All pairs are one product of matrices.
"""

import math

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts.dbn._counts import TableScorer
from jaxts.dbn._scorer import Links

# The links are cut into this many blocks, and each two blocks put forward their best pair.
_BLOCKS = 12
_MAX_CONTRASTS = 3
_PRODUCTS_PER_PAIR = 3072


def promising_pairs(
    scorer: TableScorer, child: Array, links: Links, allowed: Bool[Array, " candidates"]
) -> Int[Array, "pairs 2"]:
    """Pairs of links that may explain what the family `links` leaves unexplained."""
    contrasts = min(scorer.width - 1, _MAX_CONTRASTS)
    size = int(np.clip(_PRODUCTS_PER_PAIR // (scorer.width * contrasts**2), 128, 1024))
    rows, used = _surprising_rows(scorer, child, links, min(size, len(scorer.weights)))

    # Neighbouring lags of a slow variable are near copies, so they share a block.
    order = np.arange(len(allowed), dtype=np.int32).reshape(scorer.max_lag, -1).T.ravel()
    block = -(-len(order) // _BLOCKS)
    members = jnp.asarray(np.pad(order, (0, -len(order) % block), mode="edge").reshape(-1, block))
    features = jax.lax.map(lambda own: _features(scorer, own, rows, used, contrasts), members)
    sizes = jnp.sum(used, axis=1, dtype=features.dtype)[:, None, None]

    def best_pair(blocks: Array) -> Array:
        correlations = jnp.einsum("kam,kbm->kab", features[blocks[0]], features[blocks[1]])
        weighted = [*(sizes * correlations)]
        spread = sum(w * c for w, c in zip(weighted, correlations, strict=True))
        spread -= sum(weighted) ** 2 / jnp.maximum(jnp.sum(sizes), 1)
        spread = spread.reshape(contrasts, block, contrasts, block)
        strength = sum(spread[i, :, j] for i, j in np.ndindex(contrasts, contrasts))
        first, second = members[blocks[0]], members[blocks[1]]
        usable = allowed[first][:, None] & allowed[second][None] & (first[:, None] != second[None])
        strength = jnp.where(usable, strength, -1)
        row = jnp.argmax(jnp.max(strength, axis=1))
        return jnp.stack([first[row], second[jnp.argmax(strength[row])]])

    return jax.lax.map(best_pair, np.transpose(np.triu_indices(len(members))).astype(np.int32))


def _surprising_rows(
    scorer: TableScorer, child: Array, links: Links, size: int
) -> tuple[Int[Array, "states size"], Bool[Array, "states size"]]:
    """For each of the child's states, the rows where the present family expects it least."""
    cell, weights = scorer.cells(child, links)
    counts = jnp.ones(scorer.width ** (len(links) + 1), jnp.float32)
    counts = counts.at[cell].add(weights.astype(jnp.float32)).reshape(-1, scorer.width)
    expected = jnp.where(weights > 0, (counts / counts.sum(axis=1, keepdims=True)).ravel()[cell], 1)
    # Among equals, a multiplicative hash spreads the choice over the record.
    spread = (jnp.arange(len(cell), dtype=jnp.uint32)[::-1] * np.uint32(2654435761)) >> 8
    surprise = 2 - expected + spread.astype(jnp.float32) * 2.0**-30
    states = jnp.arange(scorer.width, dtype=jnp.int8)[:, None]
    eligible = (scorer.lagged(child, 0)[None] == states) & (scorer.weights > 0)[None]
    top, rows = jax.lax.top_k(jnp.where(eligible, surprise[None], 0), size)
    return rows, top > 0


def _features(
    scorer: TableScorer, links: Array, rows: Array, used: Array, contrasts: int
) -> Float[Array, "states contrasts*links size"]:
    """Cosine contrasts of each link's states, centred and of unit length in each group of rows."""
    lags, parents = jnp.divmod(links, scorer.num_variables)
    times = rows[:, None] + (scorer.max_lag - 1 - lags)[None, :, None]
    states = scorer.series[parents[None, :, None], times][:, None]
    counts = scorer.num_states[parents].astype(jnp.float32)[None, None, :, None]
    waves = jnp.arange(1, contrasts + 1, dtype=jnp.float32)[None, :, None, None]
    values = jnp.zeros((), jnp.float32)
    for state in range(scorer.width):
        contrast = jnp.where(waves < counts, jnp.cos(math.pi * waves * (state + 0.5) / counts), 0)
        values = jnp.where(states == state, contrast, values)
    seen = (states >= 0) & used[:, None, None]
    number = jnp.maximum(jnp.sum(seen, axis=-1, keepdims=True, dtype=jnp.float32), 1)
    values = jnp.where(seen, values, 0)
    values = jnp.where(seen, values - jnp.sum(values, axis=-1, keepdims=True) / number, 0)
    values *= jax.lax.rsqrt(jnp.sum(values**2, axis=-1, keepdims=True) + 1e-3)
    return jax.lax.collapse(values, 1, 3)
