"""Choosing the published model's width and order."""

import dataclasses
from typing import Any, Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxts import metrics, selection
from jaxts._core import (
    Gaussian,
    NormalPrediction,
    Status,
    Values,
    as_count,
    as_positive,
    compiled_for_one_use,
    flag,
    is_traced,
    report,
    setting_status,
    spread_rows,
    void_if_failed,
    windows_ending_at,
    worst,
)
from jaxts.kdbn._cells import series_cells
from jaxts.kdbn._data import as_training, standardise
from jaxts.kdbn._linear_fit import training_windows
from jaxts.kdbn._network_fit import Layout, fit_shared
from jaxts.kdbn._nodes import Transition
from jaxts.kdbn._published import MAX_BASIS, MAX_WINDOWS, MIN_WINDOWS, as_order
from jaxts.kdbn._stage_two import propagate
from jaxts.selection import CrossValidation

_SPLITS = {"contiguous": selection.contiguous_folds, "rolling": selection.rolling_origin}
_FORECASTS_PER_FOLD = 256
_MAX_HORIZON = 256


def cross_validate(
    series: Any,
    widths: Any,
    orders: Any,
    *,
    folds: int = 8,
    split: Literal["contiguous", "rolling"] = "contiguous",
    horizon: int = 1,
    inputs: Any = None,
    sequence_id: Any = None,
    max_order: int | None = None,
    max_basis: int = 16,
    max_windows: int = 4096,
) -> CrossValidation:
    """The held-out 95% interval score of `fit_published` at every width and order.

        search = kdbn.cross_validate(series, widths=[0.5, 1, 2], orders=[10, 20, 30])
        search.scores  # (widths, orders)
        model = kdbn.fit_published(series, **search.best)

    All orders are scored on the same rows, and training windows that overlap a held-out block
    are left out. The whole grid shares one compilation.

    Args:
        series: Evenly spaced values, NaN where missing.
        widths: Kernel widths, in the units of `series`.
        orders: Numbers of lags. They may be traced if `max_order` is given.
        folds: The number of held-out blocks.
        split: "contiguous" trains on both sides of a block; "rolling" only before it.
        horizon: The score is the mean over this many steps ahead.

    The other keywords are those of `fit_published`.
    """
    if split not in _SPLITS:
        raise ValueError(f'`split` must be "contiguous" or "rolling", but is {split!r}.')
    table, sequence = as_training(series, inputs, sequence_id)
    widths = as_positive(widths, "widths", table.dtype)
    orders = jnp.asarray(orders) if is_traced(orders) else np.asarray(orders)
    for name, values in (("widths", widths), ("orders", orders)):
        if values.ndim != 1 or not len(values):
            raise ValueError(f"`{name}` must list one value or more, but has shape {values.shape}.")
    if isinstance(orders, np.ndarray):
        as_count(orders.min(), "orders")
    max_order = as_order(orders.max(), max_order, table.shape[1])[1]
    result = _search(
        table,
        sequence,
        widths,
        orders.astype(np.int32),
        layout=Layout(table.shape[1], as_count(max_basis, "max_basis", maximum=MAX_BASIS)),
        max_order=max_order,
        limit=as_count(max_windows, "max_windows", MIN_WINDOWS, MAX_WINDOWS),
        folds=as_count(folds, "folds", 2 if split == "contiguous" else 1),
        split=split,
        horizon=as_count(horizon, "horizon", maximum=_MAX_HORIZON),
    )
    needed = 3 * max_order + 2 * horizon + 2 * folds + MIN_WINDOWS
    return report(result, TOO_FEW_ROWS=f"These settings need about {needed} rows or more.")


@compiled_for_one_use
def _search(
    table: Values,
    sequence: Values,
    widths: Values,
    orders: Values,
    *,
    layout: Layout,
    max_order: int,
    limit: int,
    folds: int,
    split: str,
    horizon: int,
) -> CrossValidation:
    data, channels = standardise(table, sequence), layout.channels
    longest, size = jnp.clip(jnp.max(orders), 1, max_order), max_order * channels
    windows, last = training_windows(data, longest, max_order, limit)
    actual = windows_ending_at(data.table[:, -1], data.sequence, last, horizon, lead=horizon - 1)
    spread = data.scaling.scale[-1]

    def loss(_: None, train: Array, test: Array, width: Array, order: Array) -> Array:
        scaled = windows.in_units_of(width / spread)
        transition = Transition(fit_shared(scaled._replace(used=train), order, layout))
        unknown = jnp.full(horizon * channels, jnp.nan, width.dtype)

        def forecast(block: Array) -> NormalPrediction:
            moments = propagate(
                transition, Gaussian(block, jnp.zeros((size, size), block.dtype)), unknown
            )
            mean, variance = (series_cells(moment, channels) for moment in moments)
            return NormalPrediction(width * mean, width * jnp.sqrt(variance), data.status)

        rows, real = spread_rows(test, _FORECASTS_PER_FOLD)
        lower, upper = jax.vmap(forecast)(scaled.cells[rows, :size]).interval(0.95)
        outcome = spread * jnp.nan_to_num(actual[rows])
        scored = real[:, None] & ~jnp.isnan(actual[rows])
        return metrics.interval_score(jnp.where(scored, outcome, jnp.nan), (lower, upper))

    held_out = _SPLITS[split](windows.used, folds, gap=longest + horizon - 1)
    result = selection.cross_validate(loss, None, {"width": widths, "order": orders}, held_out)
    status = worst(
        result.status,
        data.status,
        setting_status(jnp.asarray(widths)),
        flag((orders < 1) | (orders > max_order), Status.BAD_SETTING),
    )
    return void_if_failed(dataclasses.replace(result, status=status))
