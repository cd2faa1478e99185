"""The loop over blocks, which start short and grow.

A plain call takes the rows in stretches of one size, so that a single program serves any number of
them. Under a transform they are one `scan`, which has a gradient.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import Values, compiled, compute_if, non_finite, pad_back
from jaxts.fmdbn._block import BLOCK, EMPTY, Rows, cut_block
from jaxts.fmdbn._pool import Design, Pool, classify, evolve
from jaxts.fmdbn._running_scale import opened
from jaxts.fmdbn._settings import Settings

FIRST_BLOCK = 8
# A block holds this fraction of the rows before it.
_GROWTH = 8
_STRETCH = 64 * BLOCK

# The fields of `Rows`, as a tuple, which is far quicker to make than a module.
Columns = tuple[Any, ...]


class State(NamedTuple):
    """All that is known at a block's end."""

    settings: Settings
    pool: Pool
    least: Float[Array, " attributes"]
    greatest: Float[Array, " attributes"]


class Progress(NamedTuple):
    """The state after the last whole block, the row at which that ends, and the predictions."""

    state: State
    closed: Values
    probabilities: Values
    status: Values


def in_stretches(
    state: State, rows: Columns, first: int, taught: int, design: Design, learns: bool
) -> Progress:
    """Go through concrete `rows` from `first`. Unless it `learns`, teaching ends at `taught`."""
    history, total = design.max_lead + 1, len(rows[0])
    probabilities = _uniform(np, state, total)
    while True:
        origin, stop = first - history, min(first + _STRETCH, total)
        stretch = _padded(rows, origin, stop, history + _STRETCH + BLOCK)
        bounds = np.array([history, stop - origin, taught - origin], np.int32)
        state, *rest = _blocks(state, stretch, bounds, design=design, learns=learns, steps=None)
        closed, output, status = map(np.asarray, rest)
        probabilities[first:stop] = output[history : stop - origin]
        first = origin + int(closed)
        if stop == total or status:
            return Progress(state, np.asarray(first, np.int32), probabilities, status)


def in_one_scan(
    state: State, rows: Columns, first: Any, taught: int, design: Design, learns: bool
) -> Progress:
    """`in_stretches` for traced rows, of which those from `taught` on are new."""
    total = len(rows[0])
    steps = _most_blocks(total - taught) if learns else (total - taught) // BLOCK + 2
    bounds = jnp.array([first, total, taught], jnp.int32)
    padded = _padded(rows, 0, total, total + BLOCK)
    progress = _blocks(state, padded, bounds, design=design, learns=learns, steps=steps)
    return progress._replace(probabilities=progress.probabilities[:total])


@compiled
def _blocks(
    state: State,
    rows: Columns,
    bounds: Int[Array, " 3"],
    *,
    design: Design,
    learns: bool,
    steps: int | None,
) -> Progress:
    first, stop, taught = jnp.unstack(bounds)
    history = design.max_lead + 1

    def step(carry: tuple[State, Array, Array, Array]) -> tuple[State, Array, Array, Array]:
        state, position, closed, output = carry
        planned = _block_length(state) if learns else jnp.int32(BLOCK)
        length = jnp.minimum(planned, stop - position)
        whole = length == planned

        def process() -> tuple[State, Array]:
            start, size = position - history, history + BLOCK
            window = Rows(*(jax.lax.dynamic_slice_in_dim(part, start, size) for part in rows))
            if learns:
                return _learn(state, window, length, whole, design=design)
            return _predict(state, window, length, taught - position)

        idle = state, _uniform(jnp, state, BLOCK)
        state, block = process() if steps is None else compute_if(length > 0, process, idle)
        output = jax.lax.dynamic_update_slice_in_dim(output, block, position, axis=0)
        return state, position + length, jnp.where(whole, position + length, closed), output

    start = state, first, first, _uniform(jnp, state, len(rows[0]))
    if steps is None:
        state, _, closed, output = jax.lax.while_loop(lambda carry: carry[1] < stop, step, start)
    else:
        state, _, closed, output = jax.lax.fori_loop(0, steps, lambda _, carry: step(carry), start)
    return Progress(state, closed, output, non_finite(output, state.pool.sums))


# These two have the same shapes in every loop, so each is traced only once.
@compiled
def _learn(
    state: State, window: Rows, length: Int[Array, ""], whole: Bool[Array, ""], *, design: Design
) -> tuple[State, Float[Array, "rows classes"]]:
    settings, pool, least, greatest = state
    real = jnp.arange(BLOCK, dtype=jnp.int32)[:, None] < length
    x = jnp.where(real, window.x[-BLOCK:], jnp.nan)
    scale, classes = opened(pool.scale, x, settings.clip), pool.counts.shape[1]
    extremes = jnp.stack([least, greatest])
    block = cut_block(window, scale, pool.scale.varies, extremes, settings, length, length, classes)
    probabilities, after = classify(pool, block, settings)

    def close() -> tuple[Pool, Array, Array]:
        wider = jnp.vstack([extremes, x])
        evolved = evolve(pool, after, scale, block, settings, design)
        return evolved, jnp.nanmin(wider, axis=0), jnp.nanmax(wider, axis=0)

    return State(settings, *compute_if(whole, close, (pool, least, greatest))), probabilities.T


@compiled
def _predict(
    state: State, window: Rows, length: Int[Array, ""], teaching: Int[Array, ""]
) -> tuple[State, Float[Array, "rows classes"]]:
    settings, pool, *extremes = state
    scale, classes = pool.scale, pool.counts.shape[1]
    block = cut_block(
        window, scale, scale.varies, jnp.stack(extremes), settings, length, teaching, classes
    )
    probabilities, pool = classify(pool, block, settings)
    return state._replace(pool=pool), probabilities.T


def _padded(rows: Columns, start: int, stop: int, length: int) -> Columns:
    parts = zip(rows, EMPTY, strict=True)
    return tuple(pad_back(part[start:stop], length, fill) for part, fill in parts)


def _uniform(xp: Any, state: State, rows: int) -> Any:
    counts = state.pool.counts
    return xp.full((rows, counts.shape[1]), 1 / counts.shape[1], counts.dtype)


def _block_length(state: State) -> Int[Array, ""]:
    seen, warmup = state.pool.rows, state.settings.warmup
    length = jnp.clip(seen // _GROWTH, FIRST_BLOCK, BLOCK)
    return jnp.where((seen > 0) & (seen < warmup), jnp.minimum(length, warmup - seen), length)


def _most_blocks(rows: int) -> int:
    """How many blocks so many new rows can touch."""
    if rows <= 1:
        return 1
    # One block may be under way, and the warm-up's end may split another.
    seen, blocks = 0, 2
    while seen < min(rows, _GROWTH * BLOCK):
        seen, blocks = seen + max(seen // _GROWTH, FIRST_BLOCK), blocks + 1
    return blocks + max(0, -(-(rows - seen) // BLOCK))
