"""The linear half of the default fit: the network, and its forecasts of held-out stretches."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Scaling,
    Values,
    compiled_for_one_use,
    spread_rows,
    windows_ending_at,
    without_wild_values,
    worst,
)
from jaxts.kdbn._data import Training, standardise
from jaxts.kdbn._linear import LinearNetwork
from jaxts.kdbn._linear_fit import fit_linear_network, training_windows
from jaxts.kdbn._seasons import CONTEXT, find_periods
from jaxts.kdbn._signals import Signals, read_signals
from jaxts.kdbn._windows import Windows
from jaxts.selection import Folds, contiguous_folds

FOLDS = 4
MIN_WINDOWS = 2 * FOLDS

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
    status: Int[Array, ""]


@compiled_for_one_use
def rehearse(table: Values, sequence: Values, *, horizon: int) -> Rehearsal:
    table, doubt = without_wild_values(jnp.asarray(table))
    data, channels = standardise(table, sequence), table.shape[1]
    max_order = min(_MAX_ORDER, _MAX_CELLS // channels)
    order = _affordable_order(data, max_order)
    windows, last = training_windows(data, order, max_order, _MAX_WINDOWS)
    following = windows_ending_at(data.table, data.sequence, last, horizon, lead=horizon - 1)
    periods, folds = find_periods(data.table[:, -1]), split(windows, order)
    networks = jax.lax.map(
        lambda used: fit_linear_network(windows._replace(used=used), order, channels),
        jnp.vstack([windows.used, folds.train]),
    )

    def hold_out(fold: tuple[LinearNetwork, Array]) -> HeldOut:
        network, (chosen, real) = fold[0], spread_rows(fold[1], _FORECASTS_PER_FOLD)
        turns = jnp.arange(len(chosen), dtype=jnp.int32)
        handicap = jax.vmap(_handicapped, (None, 0, 0, 0))
        past, future = handicap(data, turns, last[chosen], following[chosen])
        signals, _ = jax.vmap(read_signals, (None, None, 0, 0))(network, periods, past, future)
        actual = jnp.where(real[:, None], following[chosen, :, -1], jnp.nan)
        return HeldOut(signals, past[:, -max_order:], future, actual)

    held_out = jax.lax.map(hold_out, (jax.tree.map(lambda a: a[1:], networks), folds.test))
    linear = jax.tree.map(lambda a: a[0], networks)
    status = worst(data.status, doubt)
    return Rehearsal(
        linear, periods, held_out, windows, following[..., -1], order, data.scaling, status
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


def _handicapped(
    data: Training,
    turn: Int[Array, ""],
    first: Int[Array, ""],
    following: Float[Array, "horizon channels"],
) -> tuple[Float[Array, "rows channels"], Float[Array, "horizon channels"]]:
    """What a forecast of the rows from `first` on gets to see, on this turn."""
    rows, channels = min(CONTEXT, len(data.table)), data.table.shape[1]
    past = windows_ending_at(data.table, data.sequence, first[None], rows, lead=-1)[0]
    key = jax.random.fold_in(jax.random.key(0), turn)
    draws = jax.random.uniform(key, (rows, channels), jnp.float32)[::-1]
    hidden = draws < jnp.float32(_HIDDEN_SHARES)[turn % len(_HIDDEN_SHARES)]
    age = jnp.arange(rows, 0, -1, dtype=jnp.int32)[:, None]
    hidden |= age > jnp.int32(_HISTORY_LENGTHS)[turn % len(_HISTORY_LENGTHS)]
    planned = (turn // 2 % 2 == 1) & (jnp.arange(channels) < channels - 1)
    return jnp.where(hidden, jnp.nan, past), jnp.where(planned[None], following, jnp.nan)
