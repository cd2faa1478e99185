"""The KDBN as Chen, Wang, Han, Zhao and Wang published it (2020)."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Names,
    NormalPrediction,
    Scaling,
    Status,
    Values,
    as_count,
    as_number,
    column_names,
    compiled_for_one_use,
    flag,
    is_traced,
    judged,
    number_status,
    report,
    safe_sqrt,
    storable,
    with_names,
    worst,
)
from jaxts.kdbn import _network
from jaxts.kdbn._cells import past_blocks, series_cells
from jaxts.kdbn._data import as_training, standardise
from jaxts.kdbn._linear_fit import training_windows
from jaxts.kdbn._model import Method, Model
from jaxts.kdbn._network import KernelNetwork
from jaxts.kdbn._network_fit import Layout, fit_network
from jaxts.kdbn._stage_two import sample_path

MAX_CELLS = 256
MAX_WINDOWS = 2**16
MAX_BASIS = 128
MIN_WINDOWS = 4
_NOISE_BASIS = 8


@storable("kdbn.PublishedModel")
class PublishedModel(Model):
    """A network of RVM nodes. `scaling` takes data to the network's units, kernel widths."""

    network: KernelNetwork
    order: Int[Array, ""]
    scaling: Scaling
    status: Int[Array, ""]
    sentinels: Float[Array, "2 channels"] | None = None
    names: Names = eqx.field(static=True, default=None)

    @property
    def max_order(self) -> int:
        return self.network.exemplars.shape[-1] // self.scaling.scale.shape[-1]

    @property
    def width(self) -> Float[Array, ""]:
        return self.scaling.scale[..., -1]

    def forecast_table(self, past: Array, future: Array, method: Method) -> NormalPrediction:
        state, status = self._filter(past, method.exact_history)
        mean, variance = _network.predict(self.network, state, future.ravel(), method.exact_future)
        return NormalPrediction(mean, jnp.sqrt(variance), status)

    def impute_table(self, table: Array, method: Method) -> NormalPrediction:
        blocks = past_blocks(table, self.max_order)
        *moments, converged = _network.smooth_history(self.network, blocks, method.exact_history)
        mean, variance = (moment[-len(table) :] for moment in moments)
        return NormalPrediction(mean, safe_sqrt(variance), self._doubts(blocks, converged))

    def sample_table(
        self, key: Array, past: Array, future: Array, num_samples: int
    ) -> tuple[Array, Array]:
        network = self.network
        state, status = self._filter(past, exact=False)
        pick_key, noise_key = jax.random.split(key)
        noise = jax.random.normal(noise_key, (num_samples, network.size + future.size), past.dtype)
        start, later = noise[:, : network.size], noise[:, network.size :]
        blocks = jnp.where(
            state.informed,
            state.belief.mean[None] + start @ state.belief.root.T,
            jax.random.choice(pick_key, network.exemplars, (num_samples,)),
        )
        draw = jax.vmap(sample_path, (None, 0, None, 0), 1)
        cells = draw(network.shared, blocks, future.ravel(), later).cells
        return series_cells(cells, network.channels).T, status

    def _filter(self, past: Array, exact: bool) -> tuple[_network.Filtered, Array]:
        blocks = past_blocks(past, self.max_order)
        state = _network.filter_history(self.network, blocks, exact)
        return state, self._doubts(blocks[-1], state.converged)

    def _doubts(self, blocks: Array, converged: Array) -> Int[Array, ""]:
        return worst(
            flag(~converged, Status.NOT_CONVERGED),
            flag(self.network.overshoot(blocks) >= 1, Status.OUTSIDE_TRAINING_RANGE),
        )


def fit_published(
    series: Any,
    order: Any,
    width: Any,
    *,
    inputs: Any = None,
    sequence_id: Any = None,
    varying_noise: bool = False,
    max_order: int | None = None,
    max_basis: int = 16,
    max_windows: int = 4096,
) -> PublishedModel:
    """Fit the paper's kernel dynamic Bayesian network.

    Each value given the `order` before it is Gaussian, with a mean that is a Gaussian-kernel
    expansion fitted as an RVM. Each of a sequence's first `order` values has a node of its own.
    Choose it for a stationary, nonlinear process; under drift it fails, and `fit` does not.
    It costs `order + 1` RVM fits, three times over if the data has gaps.

        model = kdbn.fit_published(series, order=30, width=1.673)
        lower, upper = kdbn.forecast(model, history, 30).interval(0.95)

    Args:
        series: Evenly spaced values, NaN where missing.
        order: The number of lags. It may be traced if `max_order` is given.
        width: The kernel width, in the units of `series`. See `cross_validate`.
        inputs: Other sensors, (rows, sensors), with gaps of their own. Each is rescaled to the
            spread of `series`, so that one width serves all.
        sequence_id: A label per row, if the rows are several sequences end to end.
        varying_noise: Let each node's noise variance depend on its parents.
        max_order: The static bound on a traced `order`.
        max_basis: The most kernels in a node.
        max_windows: Longer data is thinned evenly to this many training windows.
    """
    table, sequence = as_training(series, inputs, sequence_id)
    order, max_order = as_order(order, max_order, table.shape[1])
    width = as_number(width, "width", table.dtype)
    basis = as_count(max_basis, "max_basis", maximum=MAX_BASIS)
    layout = Layout(table.shape[1], basis, _NOISE_BASIS if varying_noise else 0)
    limit = as_count(max_windows, "max_windows", MIN_WINDOWS, MAX_WINDOWS)
    model = _fit(table, sequence, order, width, layout=layout, max_order=max_order, limit=limit)
    model = with_names(model, column_names(inputs, "inputs"))
    return report(model, TOO_FEW_ROWS=_rows_needed(max_order))


def _rows_needed(order: int) -> str:
    return (
        f"Order {order} needs at least {order + MIN_WINDOWS} rows: {MIN_WINDOWS} observations "
        f"that each come {order} rows or more into their sequence."
    )


def as_order(order: Any, max_order: int | None, channels: int) -> tuple[Values, int]:
    """The order as an array, and its static bound."""
    if is_traced(order):
        if max_order is None:
            raise ValueError("A traced `order` needs a static `max_order`.")
        if order.shape != () or not jnp.issubdtype(order.dtype, jnp.integer):
            raise ValueError(f"`order` must be one whole number, but is {order}.")
    else:
        order = np.asarray(as_count(order, "order", maximum=max_order))
    bound = as_count(int(order) if max_order is None else max_order, "max_order")
    if bound * channels > MAX_CELLS:
        raise ValueError(
            f"`order` may be at most {MAX_CELLS // channels} with {channels - 1} inputs, "
            f"but is {bound}."
        )
    return order.astype(np.int32), bound


@compiled_for_one_use
def _fit(
    table: Values,
    sequence: Values,
    order: Values,
    width: Values,
    *,
    layout: Layout,
    max_order: int,
    limit: int,
) -> PublishedModel:
    data = standardise(table, sequence)
    settings = worst(
        number_status(jnp.asarray(width)),
        flag((order < 1) | (order > max_order), Status.BAD_SETTING),
    )
    lags = jnp.clip(order, 1, max_order)
    spread = data.scaling.scale[-1]
    relative_width = jnp.where(settings == Status.OK, width, spread) / spread
    windows = training_windows(data, lags, max_order, limit)[0]
    model = PublishedModel(
        network=fit_network(windows, lags, relative_width, layout),
        order=lags,
        sentinels=data.sentinels,
        scaling=Scaling(data.scaling.offset, data.scaling.scale * relative_width),
        status=worst(
            data.status, settings, flag(jnp.sum(windows.used) < MIN_WINDOWS, Status.TOO_FEW_ROWS)
        ),
    )
    return judged(model)
