"""The kernel half of the default fit: is there a network that beats the linear one, and which?"""

import dataclasses
from functools import partial
from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import compiled_for_one_use, compute_if, interpolate, masked_mean, spread_rows
from jaxts.kdbn import _linear
from jaxts.kdbn._cells import series_cells
from jaxts.kdbn._network import KernelNetwork
from jaxts.kdbn._network_fit import EXEMPLARS, Layout, blank_nodes, fit_network, fit_shared
from jaxts.kdbn._nodes import Node, Transition
from jaxts.kdbn._rehearsal import FOLDS, HeldOut, Rehearsal, split
from jaxts.kdbn._signals import KernelExpert, Signals, with_kernel_forecast
from jaxts.kdbn._stage_two import mean_path
from jaxts.kdbn._windows import Windows
from jaxts.kernels import Gaussian
from jaxts.selection import Folds

_MAX_CELLS = 24
_MAX_WINDOWS = 2048
_BASIS = 32
_ORDERS = (3, 8, 24)
# Multiples of the square root of the number of parents, as distances grow with that.
_WIDTHS = (0.35, 0.7, 1.4)
_JUDGED_STEPS = 12
_ROUGH_BASIS = 64
_ROUGH_RIDGE = 1e-6
# The kernel network is used if its held-out error is at most this share of the linear one's.
_MUST_BEAT = 0.95


class Contest(NamedTuple):
    """The windows and settings to try, and the linear network's error, which they must beat."""

    windows: Windows
    actual: Float[Array, "windows steps"]
    folds: Folds
    orders: Int[Array, " settings"]
    widths: Float[Array, " settings"]
    linear_error: Float[Array, ""]


class Choice(NamedTuple):
    blank: KernelExpert
    """The chosen width and the verdict, with a network of the right shapes but no content."""
    order: Int[Array, ""]
    shared_by_fold: Node


def choose_kernel_expert(rehearsal: Rehearsal) -> tuple[KernelExpert, Signals]:
    """The kernel expert, and the held-out signals with its forecasts added.

    Each stage runs only if the one before found promise. On a plain call, that also spares a
    series that is best forecast linearly from compiling them.
    """
    contest, promising, nothing = _screen(
        rehearsal.windows, rehearsal.following, rehearsal.linear, rehearsal.order
    )
    choice = compute_if(promising, lambda: _search(contest, nothing.blank), nothing)
    return compute_if(
        choice.blank.helps,
        lambda: _fit_expert(choice, contest.windows, rehearsal.held_out),
        (choice.blank, rehearsal.held_out.signals),
    )


def _mean_error(expected: Float[Array, "windows steps"], actual: Array) -> Float[Array, ""]:
    seen = ~jnp.isnan(actual)
    return masked_mean(jnp.abs(expected - jnp.where(seen, actual, 0)), seen, axis=None)


@compiled_for_one_use
def _screen(
    windows: Windows,
    following: Float[Array, "windows horizon"],
    linear: _linear.LinearNetwork,
    order: Int[Array, ""],
) -> tuple[Contest, Bool[Array, ""], Choice]:
    """Set up the contest, and see whether a rough kernel regression could win it."""
    linear_size, steps = len(linear.transition), min(following.shape[1], _JUDGED_STEPS)
    channels, dtype = windows.cells.shape[1] - linear_size, following.dtype
    max_order = max(2, _MAX_CELLS // channels)
    chosen, used = spread_rows(windows.used, _MAX_WINDOWS)
    actual = jnp.where(used[:, None], following[chosen, :steps], jnp.nan)
    blocks = -(-steps * channels // linear_size)
    paths = jax.vmap(lambda block: _linear.mean_path(linear, block, blocks), 0, 1)(
        windows.cells[chosen, :linear_size]
    )
    windows = windows.thinned(_MAX_WINDOWS, (max_order + 1) * channels)
    orders, factors = (grid.ravel() for grid in np.meshgrid(np.array(_ORDERS, np.int32), _WIDTHS))
    orders = jnp.minimum(orders, jnp.minimum(order, max_order))
    widths = jnp.asarray(factors, dtype) * jnp.sqrt((orders * channels).astype(dtype))
    linear_error = _mean_error(series_cells(paths, channels)[:steps].T, actual)
    contest = Contest(windows, actual, split(windows, order), orders, widths, linear_error)

    errors = jax.lax.map(partial(_rough_error, contest, channels), (orders, widths))
    nothing = _no_choice(Layout(channels, _BASIS), max_order * channels, len(used), dtype)
    return contest, jnp.nanmin(errors) < linear_error, nothing


def _rough_error(contest: Contest, channels: int, setting: tuple[Array, Array]) -> Array:
    """The held-out error of a ridge regression from fixed kernels straight to every step."""
    (order, width), dtype = setting, contest.actual.dtype
    blocks = contest.windows.cells[:, :-channels]
    near = jnp.arange(blocks.shape[1], 0, -1, dtype=jnp.int32) <= order * channels
    blocks = jnp.where(near[None], blocks, 0)
    centres, real = spread_rows(contest.windows.used, _ROUGH_BASIS)
    kernel = Gaussian(width)
    features = jnp.where(real[None], 1 + kernel.excess(blocks, blocks[centres], rough=True), 0)
    targets = jax.vmap(interpolate)(contest.actual)

    def held_out(train: Array, test: Array) -> Array:
        seen = jnp.where(train[:, None], features, 0)
        gram = seen.T @ seen
        ridge = _ROUGH_RIDGE * jnp.trace(gram) * jnp.eye(len(gram), dtype=dtype)
        weights = cho_solve((jnp.linalg.cholesky(gram + ridge), True), seen.T @ targets)
        return jnp.where(test[:, None], features @ weights, 0)

    expected = jnp.sum(jax.vmap(held_out)(contest.folds.train, contest.folds.test), axis=0)
    return _mean_error(expected, contest.actual)


def _no_choice(layout: Layout, size: int, windows: int, dtype: jnp.dtype) -> Choice:
    def ones(*shape: int) -> Array:
        return jnp.ones(shape, dtype)

    def nodes(*count: int) -> Node:
        return blank_nodes(count, size, layout, dtype)

    exemplars, variance = ones(min(EXEMPLARS, windows), size), ones(layout.channels)
    limits = jnp.stack([-variance, variance])
    network = KernelNetwork(
        nodes(size), Transition(nodes(layout.channels)), exemplars, variance, limits
    )
    blank = KernelExpert(network, ones(), helps=jnp.array(False))
    return Choice(blank, jnp.int32(1), nodes(FOLDS, layout.channels))


@compiled_for_one_use
def _search(contest: Contest, blank: KernelExpert) -> Choice:
    """Choose the order and width whose shared nodes have the least held-out multi-step error."""
    channels, size, steps = blank.network.channels, blank.network.size, contest.actual.shape[1]

    def try_out(trial: Array) -> tuple[Node, Array]:
        setting, fold = jnp.divmod(trial, FOLDS)
        width = contest.widths[setting]
        scaled = contest.windows.in_units_of(width)._replace(used=contest.folds.train[fold])
        shared = fit_shared(scaled, contest.orders[setting], Layout(channels, _BASIS))
        rows, real = spread_rows(contest.folds.test[fold], _MAX_WINDOWS // FOLDS)
        unknown = jnp.full(steps * channels, jnp.nan, width.dtype)
        paths = jax.vmap(mean_path, (None, 0, None), 1)(shared, scaled.cells[rows, :size], unknown)
        actual = jnp.where(real[:, None], contest.actual[rows], jnp.nan)
        return shared, _mean_error(width * series_cells(paths, channels).T, actual)

    # Unlike `selection.cross_validate`, this keeps the fitted nodes, which calibration reuses.
    nodes, errors = jax.lax.map(try_out, jnp.arange(len(contest.widths) * FOLDS, dtype=jnp.int32))
    errors = jnp.nan_to_num(errors.reshape(-1, FOLDS).mean(axis=1), nan=jnp.inf)
    best = jnp.argmin(errors)
    helps = errors[best] < _MUST_BEAT * contest.linear_error
    shared = jax.tree.map(
        lambda leaf: leaf.reshape(len(errors), FOLDS, *leaf.shape[1:])[best], nodes
    )
    return Choice(
        KernelExpert(blank.network, contest.widths[best], helps), contest.orders[best], shared
    )


@compiled_for_one_use
def _fit_expert(
    choice: Choice, windows: Windows, held_out: HeldOut
) -> tuple[KernelExpert, Signals]:
    """Fit the chosen network, and add its held-out forecasts to the signals."""
    layout = Layout(choice.blank.network.channels, _BASIS)
    network = fit_network(windows, choice.order, choice.blank.width, layout)
    expert = dataclasses.replace(choice.blank, network=network)

    def hold_out(fold: tuple[Node, HeldOut]) -> Signals:
        shared, cases = fold
        blind = dataclasses.replace(
            expert, network=dataclasses.replace(network, transition=Transition(shared))
        )
        forecast = jax.vmap(with_kernel_forecast, (0, None, 0, 0))
        return forecast(cases.signals, blind, cases.recent, cases.future)

    return expert, jax.lax.map(hold_out, (choice.shared_by_fold, held_out))
