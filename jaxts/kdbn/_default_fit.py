"""Fitting the default model."""

import dataclasses
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Status,
    Values,
    as_count,
    compiled,
    compute_if,
    flag,
    masked_mean,
    non_finite,
    report,
    spread_rows,
    void_if_failed,
    windows_ending_at,
    worst,
)
from jaxts.kdbn import _linear
from jaxts.kdbn._calibration import fit_calibration
from jaxts.kdbn._cells import series_cells
from jaxts.kdbn._data import MAX_HORIZON, Training, as_training, standardise
from jaxts.kdbn._default import DefaultModel
from jaxts.kdbn._linear import LinearNetwork
from jaxts.kdbn._linear_fit import fit_linear_network, training_windows
from jaxts.kdbn._network import KernelNetwork
from jaxts.kdbn._network_fit import Layout, fit_network, fit_shared
from jaxts.kdbn._seasons import CONTEXT, find_periods
from jaxts.kdbn._signals import Experts, Signals, read_signals
from jaxts.kdbn._stage_two import mean_path
from jaxts.kdbn._windows import Windows
from jaxts.selection import Folds, contiguous_folds, cross_validate

_MAX_ORDER = 24
_MAX_LINEAR_CELLS = 96
_MAX_KERNEL_CELLS = 24
_LINEAR_WINDOWS = 8192
_KERNEL_WINDOWS = 2048
_KERNEL_BASIS = 32
_KERNEL_ORDERS = (3, 8, 24)
# Multiples of the square root of the number of parents, as distances grow with that.
_KERNEL_WIDTHS = (0.35, 0.7, 1.4)
_SELECTION_STEPS = 12
# The kernel network is used if its held-out error is at most this share of the linear one's.
_KERNEL_MUST_BEAT = 0.95

_FOLDS = 4
_FORECASTS_PER_FOLD = 384
_MAX_CALIBRATED_STEPS = 256
# Held-out histories are thinned and shortened in turn, so that one calibration serves them all.
_HIDDEN_SHARES = (0.0, 0.15, 0.3, 0.45, 0.0)
_HISTORY_LENGTHS = (_MAX_ORDER, CONTEXT, _MAX_ORDER, CONTEXT, 256, CONTEXT)

_MIN_WINDOWS = 2 * _FOLDS
_ENOUGH_WINDOWS = 30


def fit(
    series: Any, horizon: int = 12, *, inputs: Any = None, sequence_id: Any = None
) -> DefaultModel:
    """Fit the forecaster that needs no settings, and whose intervals hold under drift.

    It fits a network with linear nodes and, if held-out data shows that it helps, one with
    kernel nodes. It then forecasts held-out stretches of the series, and learns from its errors
    how to weigh the two, how to use recent and seasonal errors, and how wide, skewed and
    heavy-tailed the intervals should be. Time is at most linear in the rows.

        model = kdbn.fit(series, horizon=12)
        lower, upper = kdbn.forecast(model, series, 12).interval(0.95)

    Args:
        series: Evenly spaced values, NaN where missing.
        horizon: The furthest step to calibrate. The model can still forecast beyond it.
        inputs: Other sensors, (rows, sensors), with gaps of their own.
        sequence_id: A label per row, if the rows are several sequences end to end.
    """
    steps = min(as_count(horizon, "horizon", maximum=MAX_HORIZON), _MAX_CALIBRATED_STEPS)
    return report(
        _fit(*as_training(series, inputs, sequence_id), horizon=steps),
        TOO_FEW_ROWS=f"`series` needs {_MIN_WINDOWS + 1} observations, and one more for each "
        "further sequence.",
    )


@compiled
def _fit(table: Values, sequence: Values, *, horizon: int) -> DefaultModel:
    data, channels = standardise(table, sequence), table.shape[1]
    max_order = min(_MAX_ORDER, _MAX_LINEAR_CELLS // channels)
    order = _affordable_order(data, max_order)
    windows, last = training_windows(data, order, max_order, _LINEAR_WINDOWS)
    linear = fit_linear_network(windows, order, channels)
    actual = windows_ending_at(data.table, data.sequence, last, horizon, lead=horizon - 1)
    kernel = _fit_kernel(windows, actual[:, :_SELECTION_STEPS, -1], linear, order)
    experts = Experts(
        linear, find_periods(data.table[:, -1]), kernel.network, kernel.width, kernel.helps
    )

    def hold_out(folds: tuple[Folds, Folds]) -> tuple[Signals, Array]:
        fold, kernel_fold = folds
        shared = compute_if(
            kernel.helps,
            lambda: fit_shared(
                kernel.windows._replace(used=kernel_fold.train), kernel.order, _layout(channels)
            ),
            kernel.network.shared,
        )
        blind = dataclasses.replace(
            experts,
            linear=fit_linear_network(windows._replace(used=fold.train), order, channels),
            kernel=dataclasses.replace(kernel.network, shared=shared),
        )
        chosen, real = spread_rows(fold.test, _FORECASTS_PER_FOLD)
        signals = _rehearse(blind, data, last[chosen], actual[chosen])
        return signals, jnp.where(real[:, None], actual[chosen, :, -1], jnp.nan)

    folds = [_folds(w, order) for w in (windows, kernel.windows)]
    folds = [dataclasses.replace(f, status=jnp.zeros(_FOLDS, jnp.int32)) for f in folds]
    held_out = jax.tree.map(
        lambda a: jax.lax.collapse(a, 0, 2), jax.lax.map(hold_out, tuple(folds))
    )
    count = jnp.sum(windows.used)
    status = worst(
        data.status,
        flag(count < _MIN_WINDOWS, Status.TOO_FEW_ROWS),
        flag(count < max(_ENOUGH_WINDOWS, 2 * horizon), Status.FEW_CALIBRATION_POINTS),
    )
    model = DefaultModel(experts, fit_calibration(*held_out), data.scaling, status)
    return void_if_failed(dataclasses.replace(model, status=worst(status, non_finite(model))))


def _affordable_order(data: Training, max_order: int) -> Int[Array, ""]:
    """The highest order that leaves half the observations, and four per lag, to learn from."""
    orders = jnp.arange(1, max_order + 1, dtype=jnp.int32)
    windows = jax.lax.map(lambda order: jnp.sum(data.has_past(order), dtype=jnp.int32), orders)
    needed = jnp.maximum(4 * orders, jnp.sum(data.has_past(0), dtype=jnp.int32) // 2)
    return jnp.max(jnp.where(windows >= jnp.maximum(needed, _MIN_WINDOWS), orders, 1))


def _folds(windows: Windows, order: Int[Array, ""]) -> Folds:
    gap = jnp.minimum(order, jnp.sum(windows.used, dtype=jnp.int32) // (4 * _FOLDS))
    return contiguous_folds(windows.used, _FOLDS, gap=gap)


def _layout(channels: int) -> Layout:
    return Layout(channels, _KERNEL_BASIS)


class _KernelFit(NamedTuple):
    network: KernelNetwork
    windows: Windows
    order: Int[Array, ""]
    width: Float[Array, ""]
    helps: Array


def _fit_kernel(
    windows: Windows, actual: Float[Array, "windows steps"], linear: LinearNetwork, order: Array
) -> _KernelFit:
    """Choose an order and a width by held-out multi-step error, and fit the network if it helps."""
    linear_size, steps = len(linear.transition), actual.shape[1]
    channels = windows.cells.shape[1] - linear_size
    max_order = max(2, _MAX_KERNEL_CELLS // channels)
    size = max_order * channels
    chosen, used = spread_rows(windows.used, _KERNEL_WINDOWS)
    actual = jnp.where(used[:, None], actual[chosen], jnp.nan)
    linear_blocks = windows.cells[chosen, :linear_size]
    windows = windows.thinned(_KERNEL_WINDOWS, size + channels)

    def error(paths: Float[Array, "windows cells"], actual: Array) -> Array:
        seen = ~jnp.isnan(actual)
        expected = series_cells(paths.T, channels)[:steps].T
        return masked_mean(jnp.abs(expected - jnp.where(seen, actual, 0)), seen, axis=None)

    def settings(lags: Array, factor: Array) -> tuple[Array, Array]:
        lags = jnp.minimum(lags, jnp.minimum(order, max_order))
        return lags, factor * jnp.sqrt((lags * channels).astype(factor.dtype))

    def loss(data: tuple[Windows, Array], train: Array, test: Array, **setting: Array) -> Array:
        lags, width = settings(**setting)
        scaled = data[0].in_units_of(width)
        shared = fit_shared(scaled._replace(used=train), lags, _layout(channels))
        rows, real = spread_rows(test, _KERNEL_WINDOWS // _FOLDS)
        unknown = jnp.full(steps * channels, jnp.nan, width.dtype)
        paths = jax.vmap(mean_path, (None, 0, None))(shared, scaled.cells[rows, :size], unknown)
        return error(width * paths, jnp.where(real[:, None], data[1][rows], jnp.nan))

    grid = {"lags": np.int32(_KERNEL_ORDERS), "factor": np.asarray(_KERNEL_WIDTHS, actual.dtype)}
    frozen = jax.lax.stop_gradient((windows, actual))
    search = cross_validate(loss, frozen, grid, _folds(windows, order))
    blocks = -(-steps * channels // linear_size)
    paths = jax.vmap(lambda block: _linear.mean_path(linear, block, blocks))(linear_blocks)
    helps = jnp.min(search.scores) < _KERNEL_MUST_BEAT * error(paths, actual)
    lags, width = settings(search.best["lags"], jnp.where(helps, search.best["factor"], 1))

    def fit_all() -> tuple[KernelNetwork, Windows]:
        return fit_network(windows, lags, width, _layout(channels))

    blank = jax.tree.map(jnp.ones_like, jax.eval_shape(fit_all))
    network, refilled = compute_if(helps, fit_all, (blank[0], windows))
    return _KernelFit(network, refilled, lags, width, helps)


def _rehearse(
    experts: Experts,
    data: Training,
    first: Int[Array, " forecasts"],
    actual: Float[Array, "forecasts horizon channels"],
) -> Signals:
    """The signals for forecasts that start at the rows `first`, under varied handicaps."""
    rows, channels = min(CONTEXT, len(data.table)), data.table.shape[1]

    def one(inputs: tuple[Array, Array, Array]) -> Signals:
        turn, first, actual = inputs
        past = windows_ending_at(data.table, data.sequence, first[None], rows, lead=-1)[0]
        key = jax.random.fold_in(jax.random.key(0), turn)
        draws = jax.random.uniform(key, (CONTEXT, channels), jnp.float32)[-rows:]
        hidden = draws < jnp.float32(_HIDDEN_SHARES)[turn % len(_HIDDEN_SHARES)]
        age = jnp.arange(rows, 0, -1, dtype=jnp.int32)[:, None]
        hidden |= age > jnp.int32(_HISTORY_LENGTHS)[turn % len(_HISTORY_LENGTHS)]
        planned = (turn // 2 % 2 == 1) & (jnp.arange(channels) < channels - 1)
        future = jnp.where(planned[None], actual, jnp.nan)
        return read_signals(experts, jnp.where(hidden, jnp.nan, past), future)[0]

    turns = jnp.arange(len(first), dtype=jnp.int32)
    return jax.vmap(one)((turns, first, actual))
