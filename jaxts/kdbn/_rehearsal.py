"""The linear half of the default fit: the network, and its forecasts of held-out stretches."""

import statistics
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Scaling,
    Status,
    Values,
    compiled_for_one_use,
    flag,
    spread_rows,
    windows_ending_at,
    worst,
)
from jaxts.kdbn._data import Training, standardise
from jaxts.kdbn._draws import fixed_normals
from jaxts.kdbn._linear import LinearNetwork
from jaxts.kdbn._linear_fit import fill_and_fit
from jaxts.kdbn._seasons import CONTEXT, find_periods
from jaxts.kdbn._signals import Signals, read_signals
from jaxts.kdbn._windows import Windows, cut_windows
from jaxts.selection import Folds, contiguous_folds

FOLDS = 4
MIN_WINDOWS = 2 * FOLDS

_ENOUGH_WINDOWS = 30
_MAX_ORDER = 24
_MAX_CELLS = 96
_MAX_WINDOWS = 8192
_FORECASTS_PER_FOLD = 384
# Held-out histories are thinned and shortened in turn, so that one calibration serves them all.
_HIDDEN_SHARES = (0.0, 0.15, 0.3, 0.45, 0.0)
_HISTORY_LENGTHS = (_MAX_ORDER, CONTEXT, _MAX_ORDER, CONTEXT, 256, CONTEXT)


class HeldOut(NamedTuple):
    """Forecasts by networks that never saw their fold, stacked by fold and then by origin."""

    signals: Signals
    recent: Float[Array, "folds forecasts order channels"]
    future: Float[Array, "folds forecasts horizon channels"]
    actual: Float[Array, "folds forecasts horizon"]
    """NaN where missing, and in the slots that a short series leaves empty."""


class Rehearsal(NamedTuple):
    linear: LinearNetwork
    periods: Int[Array, " periods"]
    held_out: HeldOut
    windows: Windows
    following: Float[Array, "windows horizon"]
    """The series from each window's last row on."""
    order: Int[Array, ""]
    scaling: Scaling
    sentinels: Float[Array, "2 channels"]
    status: Int[Array, ""]


@compiled_for_one_use
def rehearse(table: Values, sequence: Values, *, horizon: int) -> Rehearsal:
    data, channels = standardise(table, sequence), table.shape[1]
    max_order = min(_MAX_ORDER, _MAX_CELLS // channels)
    order = _affordable_order(data, max_order)
    windows, last = cut_windows(data, order, max_order, _MAX_WINDOWS)
    following = windows_ending_at(data.table, data.sequence, last, horizon, lead=horizon - 1)
    periods, folds = find_periods(data.table[:, -1]), split(windows, order)
    windows, networks = fill_and_fit(data, windows, order, jnp.vstack([windows.used, folds.train]))
    hidden, planned = _handicaps(min(_FORECASTS_PER_FOLD, -(-len(last) // FOLDS)), channels)
    context = min(CONTEXT, len(table))

    def hold_out(fold: tuple[LinearNetwork, Array]) -> HeldOut:
        network, (chosen, real) = fold[0], spread_rows(fold[1], len(hidden))
        past = windows_ending_at(data.table, data.sequence, last[chosen], context, lead=-1)
        past = jnp.where(hidden[:, -context:], jnp.nan, past)
        future = jnp.where(planned, following[chosen], jnp.nan)
        signals, _ = jax.vmap(read_signals, (None, None, 0, 0))(network, periods, past, future)
        actual = jnp.where(real[:, None], following[chosen, :, -1], jnp.nan)
        return HeldOut(signals, past[:, -max_order:], future, actual)

    held_out = jax.lax.map(hold_out, (jax.tree.map(lambda a: a[1:], networks), folds.test))
    linear = jax.tree.map(lambda a: a[0], networks)
    status = worst(data.status, _shortage(jnp.sum(windows.used), held_out.actual))
    return Rehearsal(
        linear,
        periods,
        held_out,
        windows,
        following[..., -1],
        order,
        data.scaling,
        data.sentinels,
        status,
    )


def _shortage(windows: Array, actual: Float[Array, "folds forecasts horizon"]) -> Int[Array, ""]:
    horizon = actual.shape[-1]
    return worst(
        flag(windows < MIN_WINDOWS, Status.TOO_FEW_ROWS),
        flag(windows < max(_ENOUGH_WINDOWS, 2 * horizon), Status.FEW_CALIBRATION_POINTS),
        # Sequences much shorter than the horizon never show its later steps.
        flag(jnp.all(jnp.isnan(actual[..., horizon // 2 :])), Status.FEW_CALIBRATION_POINTS),
    )


def split(windows: Windows, order: Int[Array, ""]) -> Folds:
    """Contiguous folds, as far apart as the order if the data can afford it."""
    gap = jnp.minimum(order, jnp.sum(windows.used, dtype=jnp.int32) // (4 * FOLDS))
    return contiguous_folds(windows.used, FOLDS, gap=gap)


def _affordable_order(data: Training, max_order: int) -> Int[Array, ""]:
    """The highest order that leaves half the observations, and four per lag, to learn from."""
    orders = jnp.arange(1, max_order + 1, dtype=jnp.int32)
    windows = jax.lax.map(lambda order: jnp.sum(data.has_past(order), dtype=jnp.int32), orders)
    needed = jnp.maximum(4 * orders, jnp.sum(data.has_past(0), dtype=jnp.int32) // 2)
    return jnp.max(jnp.where(windows >= jnp.maximum(needed, MIN_WINDOWS), orders, 1))


def _handicaps(
    forecasts: int, channels: int
) -> tuple[Bool[Array, "forecasts context channels"], Bool[np.ndarray, "forecasts 1 channels"]]:
    """The cells hidden from each held-out history, and the channels whose future it is told."""
    turn = np.arange(forecasts)[:, None, None]
    scores = [
        statistics.NormalDist().inv_cdf(share) if share else -np.inf for share in _HIDDEN_SHARES
    ]
    draws = fixed_normals(forecasts, CONTEXT * channels).reshape(forecasts, CONTEXT, channels)
    thinned = draws < np.take(np.array(scores, np.float32), turn, mode="wrap")
    age = jnp.arange(CONTEXT, 0, -1, dtype=jnp.int32)[None, :, None]
    too_old = age > np.take(np.array(_HISTORY_LENGTHS, np.int32), turn, mode="wrap")
    return thinned | too_old, (turn // 2 % 2 == 1) & (np.arange(channels) < channels - 1)
