"""Running a compiled step over any number of rows."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array

from jaxts._core import Values, compiled, in_transform
from jaxts.screening._blocks import BLOCK, pad_to, scan_blocks

_SHORT_BLOCK = 256
# A subject holds many rows. This is also the largest group that `only_where` takes.
_LEAST_BLOCK = 64
_ALIGNMENT = 64


def stream(
    step: Callable, fixed: Any, state: Any, rows: tuple[Values, ...], **static: Any
) -> tuple[Any, Any]:
    """Run the compiled `step(fixed, state, *block, **static) -> (state, outputs)` over any rows.

    Missing rows must leave the state alone. A plain call loops on the host, so three compilations
    serve every length, and it never holds a padded copy of the input or of the outputs.
    """
    length = len(rows[0])
    block = _block_for(rows[0])
    if in_transform(fixed, state, rows):
        # Each length is traced anyway.
        block = min(block, max(1, -(-length // _LEAST_BLOCK)) * _LEAST_BLOCK)
        return _traced(fixed, state, rows, step=step, block=block, static=tuple(static.items()))
    if length == block:
        return step(fixed, state, *rows, **static)
    starts = range(0, max(length, 1), block)

    def results() -> Iterator[Any]:
        nonlocal state
        for start in starts:
            pieces = (pad_to(a[start : start + block], block) for a in rows)
            state, result = step(fixed, state, *pieces, **static)
            yield result

    outputs = None
    # Looking one ahead lets the next block run while this one is copied.
    ahead = itertools.pairwise(itertools.chain(results(), [None]))
    for start, (result, _) in zip(starts, ahead, strict=True):
        if outputs is None:
            outputs = jax.tree.map(lambda a: _aligned((length, *a.shape[1:]), a.dtype), result)
        padding = max(start + block - length, 0)
        for output, leaf in zip(jax.tree.leaves(outputs), jax.tree.leaves(result), strict=True):
            output[start : start + block] = np.asarray(leaf)[padding:]
    return state, jax.device_put(outputs, may_alias=True)


def _block_for(rows: Values) -> int:
    if len(rows) == 1:  # Cutting padding off would take longer than the row.
        return 1
    if rows.ndim > 2:
        return _LEAST_BLOCK
    return _SHORT_BLOCK if len(rows) <= _SHORT_BLOCK else BLOCK


def _aligned(shape: tuple[int, ...], dtype: np.dtype) -> np.ndarray:
    """An empty array that a CPU device can take over without a copy."""
    size = math.prod(shape) * dtype.itemsize
    memory = np.empty(size + _ALIGNMENT, np.uint8)
    return np.ndarray(shape, dtype, memory, offset=-memory.ctypes.data % _ALIGNMENT)


@compiled
def _traced(
    fixed: Any, state: Any, rows: tuple[Array, ...], *, step: Callable, block: int, static: tuple
) -> tuple[Any, Any]:
    length = len(rows[0])
    whole = max(1, -(-length // block)) * block
    state, outputs = scan_blocks(
        lambda state, pieces: step(fixed, state, *pieces, **dict(static)),
        state,
        tuple(pad_to(a, whole) for a in rows),
        block,
    )
    return state, jax.tree.map(lambda a: a[whole - length :], outputs)
