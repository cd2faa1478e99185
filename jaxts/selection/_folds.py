"""Splitting ordered rows into training and held-out blocks."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxts._core import (
    Status,
    Values,
    array_module,
    as_count,
    as_number,
    flag,
    is_traced,
    number_status,
    report,
    worst,
)

MAX_MASK_CELLS = 2**28


class Folds(eqx.Module):
    """Which rows each fold trains on and is tested on. A missing row is in neither."""

    train: Bool[Array, "folds rows"]
    test: Bool[Array, "folds rows"]
    status: Int[Array, ""]


def contiguous_folds(observed: Any, folds: int = 8, *, gap: Any = 0) -> Folds:
    """Hold out each of `folds` consecutive blocks in turn, and train on the rest.

    The blocks hold equal numbers of observed rows, the first ones one more where needed. This
    uses the data best when the process is stationary.

    Args:
        observed: A boolean mask of the usable rows, or their number if all are.
        folds: The number of blocks.
        gap: How many rows, observed or not, are kept out of training on each side of a block.
            Lag windows overlap, so use their length. It may be traced.
    """
    observed, folds, gap = _checked(observed, as_count(folds, "folds", 2), gap)
    result = _folds(observed, gap, np.zeros((), np.float32), folds, use_future=True)
    return report(result, TOO_FEW_ROWS=_need(folds))


def rolling_origin(observed: Any, folds: int = 8, *, gap: Any = 0, initial: Any = 0.5) -> Folds:
    """Hold out each of `folds` consecutive blocks in turn, and train only on earlier rows.

    The share `initial` of the observed rows comes before the first block. This is the honest
    test under drift. The other arguments are those of `contiguous_folds`.
    """
    observed, folds, gap = _checked(observed, as_count(folds, "folds"), gap)
    initial = as_number(initial, "initial", low=0, high=1)
    result = _folds(observed, gap, initial, folds, use_future=False)
    return report(result, TOO_FEW_ROWS=_need(folds))


def _need(folds: int) -> str:
    return f"Each of the {folds} folds needs a row to test and, beyond `gap`, a row to train on."


def _checked(observed: Any, folds: int, gap: Any) -> tuple[Values, int, Values]:
    mask = jnp.asarray(observed) if is_traced(observed) else np.asarray(observed)
    if mask.ndim != 0 and (mask.ndim != 1 or mask.dtype != bool):
        raise ValueError(
            "`observed` must be a boolean vector such as `~isnan(y)`, or a number of rows, "
            f"but is {mask.dtype} with shape {mask.shape}."
        )
    rows = len(mask) if mask.ndim else as_count(observed, "observed", 0)
    if rows * folds > MAX_MASK_CELLS:
        raise ValueError(f"Rows times `folds` may be at most {MAX_MASK_CELLS:,}. Use fewer folds.")
    gap = gap if is_traced(gap) else np.asarray(min(as_count(gap, "gap", 0), rows), np.int32)
    return (mask if mask.ndim else np.ones(rows, bool)), folds, gap


def _folds(observed: Values, gap: Values, initial: Values, folds: int, use_future: bool) -> Folds:
    xp = array_module(observed, gap, initial)
    so_far, count = xp.cumsum(observed, dtype=np.int32), xp.sum(observed, dtype=np.int32)
    skipped = xp.round(initial * count.astype(initial.dtype)).astype(np.int32)
    size, longer = xp.divmod(count - skipped, folds)
    block = np.arange(folds + 1, dtype=np.int32)[:, None]
    edges = skipped + block * size + xp.minimum(block, longer)
    first, last = (xp.searchsorted(so_far, e).astype(np.int32) for e in (edges[:-1] + 1, edges[1:]))

    row, steps = np.arange(len(observed), dtype=np.int32)[None], gap.astype(np.int32)
    test = observed[None] & (row >= first) & (row <= xp.where(edges[1:] > edges[:-1], last, -1))
    train = row < first - steps
    train = observed[None] & (train | (row > last + steps) if use_future else train)
    usable = xp.all(train.any(axis=1) & test.any(axis=1))
    status = xp.where(usable, np.int32(Status.OK), np.int32(Status.TOO_FEW_ROWS))
    if is_traced(gap, initial):
        status = worst(status, flag(steps < 0, Status.BAD_SETTING), number_status(initial, 0, 1))
    return Folds(*jax.device_put((train, test, status)))
