"""The default model: a linear and a kernel network, weighed and calibrated on held-out data."""

import dataclasses
from functools import partial

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Gaussian,
    JohnsonPrediction,
    Names,
    Scaling,
    Status,
    compute_if,
    interpolate,
    is_traced,
    safe_sqrt,
    storable,
    unnamed,
)
from jaxts.kdbn import _linear, _network
from jaxts.kdbn._calibration import Calibration, calibrated, johnson, tail_weight
from jaxts.kdbn._cells import future_blocks, past_blocks, series_cells
from jaxts.kdbn._drift import LEVEL_DECAY, unfamiliar_part
from jaxts.kdbn._model import Method, Model
from jaxts.kdbn._signals import (
    MEAN_ABSOLUTE_NORMAL,
    KernelExpert,
    Signals,
    Tally,
    in_widths,
    read_signals,
    with_kernel_forecast,
)

_NEIGHBOURHOOD = 24


@storable("kdbn.DefaultModel")
class DefaultModel(Model):
    """The result of `kdbn.fit`."""

    linear: _linear.LinearNetwork
    kernel: KernelExpert | None
    periods: Int[Array, " periods"]
    calibration: Calibration
    scaling: Scaling
    status: Int[Array, ""]
    sentinels: Float[Array, "2 channels"] | None = None
    names: Names = eqx.field(static=True, default=None)

    @property
    def max_order(self) -> int:
        return self.linear.transition.shape[-1] // (self.num_inputs + 1)

    @property
    def pruned(self) -> "DefaultModel":
        if self.kernel is None or is_traced(self.kernel.helps) or np.asarray(self.kernel.helps):
            return unnamed(self)
        return dataclasses.replace(self, kernel=None, names=None)

    def forecast_table(self, past: Array, future: Array, method: Method) -> JohnsonPrediction:
        _refuse_exact(method)
        return calibrated(self.calibration, self._signals(past, future)[0])

    def sample_table(
        self, key: Array, past: Array, future: Array, num_samples: int
    ) -> tuple[Array, Array]:
        signals, belief = self._signals(past, future)
        blocks = future_blocks(future, self.max_order)
        key, growth_key = jax.random.split(key)
        shift = jax.random.normal(growth_key, (num_samples,), past.dtype)
        shift *= safe_sqrt(signals.drift.growth_variance)
        errors = _linear.sample_errors(key, self.linear, belief, blocks, num_samples)
        errors = series_cells(errors, future.shape[1])[: len(future)]
        scores = (errors + shift[None]) / signals.std[:, None]
        marginals = calibrated(self.calibration, signals)
        return jax.vmap(marginals.from_normal)(scores.T), jnp.int32(Status.OK)

    def impute_table(self, table: Array, method: Method) -> JohnsonPrediction:
        _refuse_exact(method)
        mean, variance = _linear_imputation(self.linear, table, self.max_order)
        if (kernel := self.kernel) is not None:
            blend = partial(_with_kernel_imputation, kernel, table, mean, variance)
            mean, variance = compute_if(kernel.helps, blend, (mean, variance))
        tail = jnp.full_like(mean, tail_weight(self.calibration))
        return johnson(mean, jnp.sqrt(variance), jnp.zeros_like(mean), tail)

    def _signals(self, past: Array, future: Array) -> tuple[Signals, Gaussian]:
        signals, belief = read_signals(self.linear, self.periods, past, future)
        if self.kernel is not None:
            signals = with_kernel_forecast(signals, self.kernel, past, future)
        return signals, belief


def _refuse_exact(method: Method) -> None:
    if method != Method():
        raise ValueError(
            '"exact" in `stage_one` or `stage_two` needs a model from `kdbn.fit_published`. '
            "The default model's intervals were calibrated for linearised inference."
        )


def _nearby_sum(values: Float[Array, " rows"]) -> Float[Array, " rows"]:
    distance = jnp.abs(jnp.arange(-_NEIGHBOURHOOD, _NEIGHBOURHOOD + 1, dtype=values.dtype))
    return jnp.convolve(jnp.pad(values, _NEIGHBOURHOOD), LEVEL_DECAY**distance, mode="valid")


def _linear_imputation(
    network: _linear.LinearNetwork, table: Float[Array, "rows channels"], order: int
) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
    """The Kalman smoother, following drift and scaled by the size of the nearby errors."""
    rows, channels = table.shape

    def local_level(values: Array) -> Array:
        seen = ~jnp.isnan(values)
        weight = jnp.where(seen, _nearby_sum(seen.astype(values.dtype)), 1)
        return interpolate(jnp.where(seen, _nearby_sum(jnp.nan_to_num(values)) / weight, jnp.nan))

    drift = jax.vmap(unfamiliar_part, (None, 0))(network, jax.vmap(local_level, 1, 1)(table))
    smoothed = _linear.smooth_history(network, past_blocks(table - drift, order))
    mean, variance, errors = (series_cells(cells, channels)[-rows:] for cells in smoothed)
    nearby = Tally(
        _nearby_sum(jnp.abs(jnp.nan_to_num(errors))) / MEAN_ABSOLUTE_NORMAL,
        _nearby_sum((~jnp.isnan(errors)).astype(table.dtype)),
    )
    # Deep in a gap, the errors are taken to be as large as at its ends, or else as in training.
    ends = interpolate(jnp.where(jnp.isnan(errors), jnp.nan, nearby.shrunk(1.0, 1.0)))
    size = nearby.shrunk(jnp.maximum(ends, 1), 1.0)
    # Observed cells have no variance. The floor keeps their gradients finite.
    variance = jnp.maximum(variance * size**2, jnp.finfo(table.dtype).eps ** 2)
    return mean + drift[:, -1], variance


def _with_kernel_imputation(
    kernel: KernelExpert, table: Array, linear_mean: Array, linear_variance: Array
) -> tuple[Array, Array]:
    """Weigh in the kernel network by its precision, wherever the data is within its range."""
    network, width, rows = kernel.network, kernel.width, len(table)
    blocks = past_blocks(in_widths(table, width), network.order)
    trust = 1 - jnp.minimum(jax.vmap(network.overshoot)(blocks), 1)
    moments = _network.smooth_history(network, jnp.where(trust[:, None] > 0, blocks, jnp.nan))
    mean, variance = (moment[-rows:] for moment in moments[:2])
    mean, variance = width * mean, width**2 * variance + jnp.finfo(table.dtype).eps ** 2
    trust = jnp.repeat(trust, network.order)[-rows:]
    share = trust * linear_variance / (linear_variance + variance)
    blended = linear_variance * (variance / linear_variance) ** share
    disagreement = share * (1 - share) * (mean - linear_mean) ** 2 / 2
    return linear_mean + share * (mean - linear_mean), blended + disagreement
