"""The kernel half of the default fit: is there a network that beats the linear one, and which?"""

import dataclasses
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import compiled, masked_mean, spread_rows
from jaxts.kdbn import _linear
from jaxts.kdbn._cells import series_cells
from jaxts.kdbn._network import KernelNetwork
from jaxts.kdbn._network_fit import EXEMPLARS, Layout, fit_network, fit_shared
from jaxts.kdbn._nodes import Node, repeated
from jaxts.kdbn._rehearsal import FOLDS, HeldOut, split
from jaxts.kdbn._signals import KernelExpert, Signals, with_kernel_forecast
from jaxts.kdbn._stage_two import mean_path
from jaxts.kdbn._windows import Windows

_MAX_CELLS = 24
_MAX_WINDOWS = 2048
_BASIS = 32
_ORDERS = (3, 8, 24)
# Multiples of the square root of the number of parents, as distances grow with that.
_WIDTHS = (0.35, 0.7, 1.4)
_JUDGED_STEPS = 12
# The kernel network is used if its held-out error is at most this share of the linear one's.
_MUST_BEAT = 0.95


class Choice(NamedTuple):
    blank: KernelExpert
    """The chosen width and the verdict, with a network of the right shapes but no content."""
    order: Int[Array, ""]
    windows: Windows
    shared_by_fold: Node


@compiled
def search_kernels(
    windows: Windows,
    following: Float[Array, "windows horizon"],
    linear: _linear.LinearNetwork,
    order: Int[Array, ""],
) -> Choice:
    """Choose an order, up to `order`, and a width by the held-out error over several steps."""
    linear_size, steps = len(linear.transition), min(following.shape[1], _JUDGED_STEPS)
    channels = windows.cells.shape[1] - linear_size
    max_order = max(2, _MAX_CELLS // channels)
    size = max_order * channels
    chosen, used = spread_rows(windows.used, _MAX_WINDOWS)
    actual = jnp.where(used[:, None], following[chosen, :steps], jnp.nan)
    blocks = -(-steps * channels // linear_size)
    linear_paths = jax.vmap(lambda block: _linear.mean_path(linear, block, blocks))(
        windows.cells[chosen, :linear_size]
    )
    windows = windows.thinned(_MAX_WINDOWS, size + channels)
    folds = split(windows, order)

    def error(paths: Float[Array, "windows cells"], actual: Array) -> Array:
        seen = ~jnp.isnan(actual)
        expected = series_cells(paths.T, channels)[:steps].T
        return masked_mean(jnp.abs(expected - jnp.where(seen, actual, 0)), seen, axis=None)

    def try_out(trial: tuple[Array, Array, Array]) -> tuple[Node, Array]:
        lags, width, fold = trial
        scaled = windows.in_units_of(width)
        shared = fit_shared(scaled._replace(used=folds.train[fold]), lags, Layout(channels, _BASIS))
        rows, real = spread_rows(folds.test[fold], _MAX_WINDOWS // FOLDS)
        unknown = jnp.full(steps * channels, jnp.nan, width.dtype)
        paths = jax.vmap(mean_path, (None, 0, None))(shared, scaled.cells[rows, :size], unknown)
        return shared, error(width * paths, jnp.where(real[:, None], actual[rows], jnp.nan))

    # Unlike `selection.cross_validate`, this keeps the fitted nodes, which calibration reuses.
    lags, factors, fold = (a.ravel() for a in np.meshgrid(_ORDERS, _WIDTHS, range(FOLDS)))
    lags = jnp.minimum(lags.astype(np.int32), jnp.minimum(order, max_order))
    widths = factors.astype(actual.dtype) * jnp.sqrt((lags * channels).astype(actual.dtype))
    nodes, errors = jax.lax.map(try_out, (lags, widths, fold))
    errors = jnp.nan_to_num(errors.reshape(-1, FOLDS).mean(axis=1), nan=jnp.inf)
    first = FOLDS * jnp.argmin(errors)
    shared = jax.tree.map(lambda leaf: jax.lax.dynamic_slice_in_dim(leaf, first, FOLDS), nodes)
    helps = jnp.min(errors) < _MUST_BEAT * error(linear_paths, actual)
    blank = KernelExpert(_blank_network(shared, windows), widths[first], helps)
    return Choice(blank, lags[first], windows, shared)


def _blank_network(shared_by_fold: Node, windows: Windows) -> KernelNetwork:
    shared = jax.tree.map(lambda leaf: jnp.ones_like(leaf[0]), shared_by_fold)
    (channels, size), dtype = shared.parents.shape, shared.parents.dtype
    exemplars = jnp.zeros((min(EXEMPLARS, len(windows.used)), size), dtype)
    ones = jnp.ones(channels, dtype)
    return KernelNetwork(repeated(shared, size), shared, exemplars, ones, jnp.stack([-ones, ones]))


@compiled
def fit_kernel_expert(choice: Choice, held_out: HeldOut) -> tuple[KernelExpert, Signals]:
    """Fit the chosen network, and add its held-out forecasts to the signals."""
    layout = Layout(choice.blank.network.channels, _BASIS)
    network = fit_network(choice.windows, choice.order, choice.blank.width, layout)
    expert = dataclasses.replace(choice.blank, network=network)

    def hold_out(fold: tuple[Node, HeldOut]) -> Signals:
        shared, cases = fold
        blind = dataclasses.replace(expert, network=dataclasses.replace(network, shared=shared))
        forecast = jax.vmap(with_kernel_forecast, (0, None, 0, 0))
        return forecast(cases.signals, blind, cases.recent, cases.future)

    return expert, jax.lax.map(hold_out, (choice.shared_by_fold, held_out))
