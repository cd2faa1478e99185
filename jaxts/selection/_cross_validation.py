"""Scoring a grid of settings on held-out folds."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Float, Int

from jaxts._core import (
    Status,
    Values,
    as_count,
    as_floats,
    flag,
    is_traced,
    report,
    void_if_failed,
    worst,
)
from jaxts.selection._batches import as_data
from jaxts.selection._folds import Folds

MAX_FITS = 2**20
_ACCELERATOR_BATCH = 64


class CrossValidation(eqx.Module):
    """The held-out loss of every setting, with one axis per setting in the grid's order.

    Attributes:
        scores: The mean over the folds, weighted by their rows. It is inf where a fit failed.
        fold_scores: The loss on each fold.
        best: The setting with the lowest score, ready to pass as keywords.
    """

    scores: Float[Array, "*grid"]
    fold_scores: Float[Array, "*grid folds"]
    best: dict[str, Array]
    status: Int[Array, ""]


def cross_validate(
    loss: Callable[..., Float[Array, ""]],
    data: Any,
    grid: Mapping[str, Any],
    folds: Folds,
    *,
    batch_size: int | None = None,
) -> CrossValidation:
    """Score every combination of settings on every fold, with one compilation.

        def loss(data, train, test, width):
            x, y = data
            model = regression.fit_rvm(x, jnp.where(train, y, jnp.nan), width=width)
            return metrics.rmse(jnp.where(test, y, jnp.nan), regression.predict(model, x))

        cross_validate(loss, (x, y), {"width": [1.0, 2.0, 4.0]}, contiguous_folds(len(y)))

    Args:
        loss: `loss(data, train, test, **setting)` fits on the rows under the mask `train` and
            returns its mean loss on those under `test`. NaN or inf marks a failure, which ranks
            last. It is traced, so a setting such as an order must mask a fixed shape.
        data: Any pytree, handed to `loss` with frames as arrays. Only a new shape compiles.
        grid: The values of each setting, along its first axis.
        folds: From `contiguous_folds` or `rolling_origin`.
        batch_size: How many fits are vmapped together. By default 1 on a CPU, where a loop is
            faster, and 64 on an accelerator.
    """
    if not isinstance(folds, Folds):
        raise ValueError("`folds` must come from `contiguous_folds` or `rolling_origin`.")
    if not isinstance(grid, Mapping):
        raise ValueError("`grid` must map each setting's name to its values.")
    axes = tuple((name, _as_axis(values, name)) for name, values in grid.items())
    fits = len(folds.test) * math.prod(len(values) for _, values in axes)
    if fits > MAX_FITS:
        raise ValueError(f"`grid` needs {fits:,} fits, but the limit is {MAX_FITS:,}. Thin it.")
    if batch_size is None:
        batch_size = 1 if jax.default_backend() == "cpu" else _ACCELERATOR_BATCH
    result = _cross_validate(loss, as_data(data), axes, folds, as_count(batch_size, "batch_size"))
    return report(result, SOLVE_FAILED="No setting had a finite loss on every fold.")


def _as_axis(values: Any, name: str) -> Values:
    axis = jnp.asarray(values) if is_traced(values) else np.asarray(values)
    if axis.dtype.kind not in "biu":
        axis = as_floats(values, name)
    if axis.ndim == 0 or len(axis) == 0:
        raise ValueError(f"`grid[{name!r}]` must list at least one value, but is {values!r}.")
    return axis


@eqx.filter_jit
def _cross_validate(
    loss: Callable[..., Array],
    data: Any,
    axes: tuple[tuple[str, Any], ...],
    folds: Folds,
    batch_size: int,
) -> CrossValidation:
    shape = (*(len(values) for _, values in axes), len(folds.test))

    def run(member: Array) -> Array:
        *position, fold = jnp.unravel_index(member, shape)
        setting = {name: values[i] for (name, values), i in zip(axes, position, strict=True)}
        score = jnp.asarray(loss(data, folds.train[fold], folds.test[fold], **setting))
        if score.shape != ():
            raise ValueError(f"`loss` must return one number, but returned shape {score.shape}.")
        return score

    members = jnp.arange(math.prod(shape))
    with jax.default_matmul_precision("highest"):
        scores = jax.lax.map(run, members, batch_size=batch_size if batch_size > 1 else None)
    return rank_grid(scores.reshape(shape), dict(axes), folds)


def rank_grid(
    fold_scores: Float[Array, "*grid folds"],
    grid: Mapping[str, Array],
    folds: Folds,
    status: ArrayLike = Status.OK,
) -> CrossValidation:
    """Pool losses over the folds and find the best setting, for those with their own fast path."""
    fold_scores = jnp.where(jnp.isfinite(fold_scores), fold_scores, jnp.inf)
    rows = jnp.sum(folds.test, axis=1, dtype=fold_scores.dtype)
    share = jnp.broadcast_to(rows / jnp.maximum(jnp.sum(rows), 1), fold_scores.shape)
    scores = jnp.sum(fold_scores * share, axis=-1)
    position = jnp.unravel_index(jnp.argmin(scores), scores.shape)
    best = {name: values[i] for (name, values), i in zip(grid.items(), position, strict=True)}
    hopeless = flag(~jnp.any(jnp.isfinite(scores)), Status.SOLVE_FAILED)
    status = worst(status, folds.status, hopeless)
    return void_if_failed(CrossValidation(scores, fold_scores, best, status))
