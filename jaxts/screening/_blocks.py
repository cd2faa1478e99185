"""Working through rows a block at a time, so that working memory stays the same."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxts._core import Values, compute_if, pad_front, padded_length

BLOCK = 1024
# Up to here a fit takes far less time than its compilation, so lengths are powers of two.
_QUICK_ROWS = 2**17
_SMALL_TABLE = 2**23


def padded(rows: Values) -> Values:
    """`rows` at a standard length, which `scan_blocks` takes."""
    return pad_to(rows, padded_length(len(rows), per_octave=1 if len(rows) <= _QUICK_ROWS else 4))


def pad_to(rows: Values, length: int) -> Values:
    """`rows` after enough missing (or False) ones to make `length`."""
    return pad_front(rows, length, False if rows.dtype == bool else np.nan)


def scan_blocks(step: Callable, carry: Any, rows: Any, block: int = BLOCK) -> tuple[Any, Any]:
    """`lax.scan` whose step takes and returns a block of rows. Their number must divide evenly."""
    if len(jax.tree.leaves(rows)[0]) <= block:
        return step(carry, rows)
    blocks = jax.tree.map(lambda a: a.reshape(-1, block, *a.shape[1:]), rows)
    carry, outputs = jax.lax.scan(step, carry, blocks)
    return carry, jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2), outputs)


def map_blocks(function: Callable, *rows: Any) -> Any:
    """`function(*rows)`, for one that treats each row alone."""
    return scan_blocks(lambda _, block: (None, function(*block)), None, rows)[1]


def map_columns(function: Callable, *tables: Array) -> Any:
    """`function` of each column; of a large table in turn, since reducing it all makes copies."""
    if tables[0].size <= _SMALL_TABLE:
        return jax.vmap(function, 1)(*tables)
    columns = jnp.arange(tables[0].shape[1], dtype=jnp.int32)
    return jax.lax.map(lambda column: function(*(a[:, column] for a in tables)), columns)


def positions(mask: Bool[Array, " size"], slots: int) -> Int[Array, " slots"]:
    """The indices at which `mask` holds, in order, followed by `size` in the spare slots."""
    slot = jnp.where(mask, jnp.cumsum(mask, dtype=jnp.int32) - 1, slots)
    indices = jnp.arange(len(mask), dtype=jnp.int32)
    return jnp.full(slots, len(mask), jnp.int32).at[slot].set(indices, mode="drop")


def choose_rows(condition: Bool[Array, " rows"], if_true: Any, if_false: Any) -> Any:
    """`jnp.where` over the rows of two pytrees."""

    def choose(a: Array, b: Array) -> Array:
        return jnp.where(condition.reshape(-1, *(1,) * (a.ndim - 1)), a, b)

    return jax.tree.map(choose, if_true, if_false)


def only_where(
    needed: Bool[Array, " rows"],
    compute: Callable,
    rows: tuple[Array, ...],
    total: Any,
    otherwise: Any,
    group: int,
) -> tuple[Any, Any]:
    """`compute(total, *rows) -> (total, outputs)` on the needed rows alone; `otherwise` elsewhere.

    They are gathered into groups, and the last group is filled up with zeros.
    """

    def step(total: Any, members: Array) -> tuple[Any, Any]:
        def run() -> tuple[Any, Any]:
            return compute(total, *(a.at[members].get(mode="fill", fill_value=0) for a in rows))

        blank = jax.tree.map(lambda a: jnp.zeros_like(a[:group]), otherwise)
        return compute_if(members[0] < len(needed), run, (total, blank))

    def run_groups() -> tuple[Any, Any]:
        summed, packed = scan_blocks(step, total, positions(needed, len(needed)), group)
        slot = jnp.cumsum(needed, dtype=jnp.int32) - 1
        return summed, choose_rows(needed, jax.tree.map(lambda a: a[slot], packed), otherwise)

    return compute_if(jnp.any(needed), run_groups, (total, otherwise))
