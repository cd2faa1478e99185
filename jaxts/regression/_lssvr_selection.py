"""Cross-validating and tuning LSSVR without refitting.

Leaving out the rows H changes their residuals to (A_HH)^-1 (A y)_H, with A as in `_dual`.
"""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Status,
    Values,
    as_count,
    as_positive,
    compiled,
    flag,
    masked_mean,
    report,
    spread_rows,
    void_if_failed,
    worst,
)
from jaxts.kernels import Gaussian, Kernel
from jaxts.regression._data import (
    MIN_NOISE,
    RawTable,
    Table,
    as_kernel,
    as_ridge,
    as_table,
    prepare,
    vetted,
)
from jaxts.regression._dual import ROW_LIMIT, Gram, Inverse, centred_gram
from jaxts.selection import CrossValidation, Folds, Tuning, contiguous_folds, rank_grid, tune

if TYPE_CHECKING:
    import optax

MAX_BLOCK_VALUES = 2**28

_NEED_ROWS = "Each fold needs a complete row to test and, beyond `gap`, one to train on."


class _Blocks(NamedTuple):
    """The rows that each fold leaves out, in slots of which some are `filled` and some `tested`."""

    rows: Int[Array, "folds slots"]
    filled: Bool[Array, "folds slots"]
    tested: Bool[Array, "folds slots"]


def cross_validate_lssvr(
    x: Any, y: Any, *, widths: Any, ridges: Any, folds: int = 8, gap: int = 0
) -> CrossValidation:
    """The held-out mean squared error of `fit_lssvr` for every width and ridge.

    It equals refitting on `selection.contiguous_folds`, at the cost of one O(rows³)
    eigendecomposition per width. `scores` is (widths, ridges), and `fit_lssvr(x, y, **best)`
    fits the winner.

    Args:
        x: Inputs, (rows, inputs). A vector is one input.
        y: Targets, (rows,).
        widths: Gaussian widths, (widths,) or (widths, inputs).
        ridges: Penalties, (ridges,).
        folds: The number of consecutive blocks.
        gap: How many rows to keep out of training on each side of a block.
    """
    raw = as_table(x, y, limit=ROW_LIMIT)
    dtype, inputs = raw.x.dtype, raw.x.shape[1]
    widths, ridges = as_positive(widths, "widths", dtype), as_positive(ridges, "ridges", dtype)
    if widths.size == 0 or widths.ndim == 0 or widths.shape[1:] not in ((), (inputs,)):
        raise ValueError(
            f"`widths` must have shape (widths,) or (widths, {inputs}), but has {widths.shape}."
        )
    if ridges.size == 0 or ridges.ndim != 1:
        raise ValueError(f"`ridges` must have shape (ridges,), but has {ridges.shape}.")
    folds, gap = _checked_folds(raw, folds, gap)
    result = _cross_validate(raw, widths, ridges, folds=folds, gap=gap)
    return report(result, TOO_FEW_ROWS=_NEED_ROWS)


@compiled
def _cross_validate(
    raw: RawTable, widths: Values, ridges: Values, *, folds: int, gap: int
) -> CrossValidation:
    table = prepare(raw)
    grid, settings = vetted({"width": widths, "ridge": ridges})
    split, blocks = _split(table, folds, gap)

    def score(width: Array) -> tuple[Array, Array]:
        gram = centred_gram(table, Gaussian(width))
        return _errors_by_ridge(gram, grid["ridge"], table.y, blocks), gram.least_ridge

    errors, least_ridge = jax.lax.map(score, grid["width"])
    doubt = flag(jnp.min(ridges) < least_ridge, Status.RIDGE_TOO_SMALL)
    return rank_grid(
        table.summary.target.scale**2 * errors,
        {"width": grid["width"], "ridge": grid["ridge"]},
        split,
        worst(table.status, settings, doubt),
    )


def tune_lssvr(
    x: Any,
    y: Any,
    *,
    width: Any = None,
    ridge: Any = None,
    kernel: Kernel | None = None,
    folds: int = 8,
    gap: int = 0,
    steps: int = 100,
    optimizer: "optax.GradientTransformation | None" = None,
) -> Tuning:
    """Descend the error of `cross_validate_lssvr` in the kernel's widths and the ridge.

    Use it for one width per input, where a grid is hopeless: an irrelevant input gets a large
    width. `fit_lssvr(x, y, **best)` fits the result, and `losses` are mean squared errors. A step
    costs O(rows³).

    `width` or `kernel`, and `ridge`, are the starting point: by default one Gaussian width per
    input, in proportion to its spread, and a ridge of 0.1. `folds` and `gap` are as in
    `cross_validate_lssvr`, and `steps` and `optimizer` as in `selection.tune`.
    """
    raw = as_table(x, y, limit=ROW_LIMIT)
    folds, gap = _checked_folds(raw, folds, gap)
    start = as_kernel(width, kernel, raw), as_ridge(0.1 if ridge is None else ridge, raw)
    steps = as_count(steps, "steps")
    result = _tune(raw, start, folds=folds, gap=gap, steps=steps, optimizer=optimizer)
    return report(result, TOO_FEW_ROWS=_NEED_ROWS)


@compiled
def _tune(raw: RawTable, start: Any, *, folds: int, gap: int, steps: int, optimizer: Any) -> Tuning:
    table = prepare(raw)
    (kernel, ridge), settings = vetted(start)
    split, blocks = _split(table, folds, gap)
    kernel = Gaussian(table.typical_width) if kernel is None else kernel
    start = {"kernel": kernel, "ridge": ridge}
    result = tune(_log_error, (table, blocks), start, steps=steps, optimizer=optimizer)
    kernel = result.best["kernel"]
    best = {"kernel": kernel, "ridge": _safe(result.best["ridge"], centred_gram(table, kernel))}
    errors = table.summary.target.scale**2 * jnp.exp(result.losses)
    status = worst(result.status, table.status, split.status, settings)
    return void_if_failed(Tuning(best, errors, status))


def _log_error(data: tuple[Table, _Blocks], kernel: Kernel, ridge: Array) -> Array:
    table, blocks = data
    gram = centred_gram(table, kernel)
    errors = _fold_errors(gram.invert(_safe(ridge, gram)), table.y, blocks)[0]
    rows = jnp.sum(blocks.tested, axis=1, dtype=errors.dtype)
    return jnp.log(errors @ rows / table.count + MIN_NOISE)


def _safe(ridge: Array, gram: Gram) -> Array:
    """Keeps the descent away from ridges that this precision cannot solve with."""
    return ridge + 2 * gram.least_ridge


def _checked_folds(raw: RawTable, folds: Any, gap: Any) -> tuple[int, int]:
    folds, gap, rows = as_count(folds, "folds", 2), as_count(gap, "gap", 0), len(raw.y)
    if folds * _slots(rows, folds, gap) * rows > MAX_BLOCK_VALUES:
        raise ValueError(
            f"Rows times (rows + 2 `gap` `folds`) may be at most {MAX_BLOCK_VALUES:,}. "
            "Use fewer folds or a smaller gap."
        )
    return folds, gap


def _slots(rows: int, folds: int, gap: int) -> int:
    return min(-(-rows // folds) + 2 * gap, rows)


def _split(table: Table, folds: int, gap: int) -> tuple[Folds, _Blocks]:
    split = contiguous_folds(table.observed, folds, gap=gap)
    slots = _slots(len(table.y), folds, gap)
    rows, filled = jax.vmap(lambda train: spread_rows(table.observed & ~train, slots))(split.train)
    return split, _Blocks(rows, filled, filled & jnp.take_along_axis(split.test, rows, axis=1))


def _fold_errors(
    inverse: Inverse, y: Float[Array, " rows"], blocks: _Blocks
) -> Float[Array, "ridges folds"]:
    """The mean squared error on each fold's test rows."""
    vectors = jnp.where(blocks.filled[..., None], inverse.vectors[blocks.rows], 0)
    empty = jax.vmap(jnp.diag)((~blocks.filled).astype(y.dtype))

    def errors(ridge: tuple[Array, Array]) -> Array:
        gains, weights = ridge
        block = jnp.einsum("fir,fjr->fij", vectors * gains[None, None], vectors) + empty
        held_out = jnp.where(blocks.filled, weights[blocks.rows], 0)
        residuals = cho_solve((jnp.linalg.cholesky(block), True), held_out[..., None])[..., 0]
        return masked_mean(residuals**2, blocks.tested, axis=1)

    # Ridges share one matrix product while that takes little memory.
    together = min(len(inverse.gains), max(2**24 // vectors.size, 1))
    return jax.lax.map(errors, (inverse.gains, inverse.apply(y)), batch_size=together)


@jax.custom_jvp
def _errors_by_ridge(gram: Gram, ridges: Array, y: Array, blocks: _Blocks) -> Array:
    return _fold_errors(gram.invert_many(ridges), y, blocks)


@_errors_by_ridge.defjvp
def _errors_by_ridge_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # Eigenvectors have no derivative at the repeated eigenvalues that kernels always have.
    def by_cholesky(gram: Gram, ridges: Array, y: Array, blocks: _Blocks) -> Array:
        with jax.default_matmul_precision("highest"):
            return jax.lax.map(lambda r: _fold_errors(gram.invert(r), y, blocks)[0], ridges)

    return jax.jvp(by_cholesky, primals, tangents)
