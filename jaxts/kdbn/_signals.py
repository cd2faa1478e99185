"""What the default model's two networks and the long history say about one forecast."""

import math
from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import Gaussian, compute_if, safe_sqrt, storable
from jaxts.kdbn import _linear, _network
from jaxts.kdbn._cells import future_blocks, past_blocks, series_cells, within_memory
from jaxts.kdbn._linear import LinearNetwork
from jaxts.kdbn._network import KernelNetwork
from jaxts.kdbn._nodes import conditionals
from jaxts.kdbn._seasons import Replay, replay

MEAN_ABSOLUTE_NORMAL = (2 / jnp.pi) ** 0.5
LEVEL_DECAY = 0.92
_FAST_DECAY = 0.8
_SLOW_DECAY = 0.97
# In standard deviations of the training data's level.
_FAMILIAR_LEVELS = 2.0


@storable("kdbn.Experts")
class Experts(eqx.Module):
    """The forecasters that the default model weighs, all in standard units but `kernel`."""

    linear: LinearNetwork
    periods: Int[Array, " periods"]
    kernel: KernelNetwork
    kernel_width: Float[Array, ""]
    kernel_helps: Bool[Array, ""]
    """Whether the kernel network beat the linear one on held-out data. If not, it is never run."""


class Tally(NamedTuple):
    """A weighted sum of error sizes, in standard deviations, and the sum of the weights."""

    size: Float[Array, ""]
    weight: Float[Array, ""]

    def shrunk(self, prior: Array | float, prior_weight: float) -> Array:
        return (self.size + prior_weight * prior) / (self.weight + prior_weight)


class KernelForecast(NamedTuple):
    mean: Float[Array, " horizon"]
    std: Float[Array, " horizon"]
    errors: Tally
    trust: Float[Array, ""]
    """1 inside the training range, falling to 0 outside it."""


class Signals(NamedTuple):
    """Everything that the calibration turns into a predictive distribution."""

    mean: Float[Array, " horizon"]
    std: Float[Array, " horizon"]
    usual_std: Float[Array, " horizon"]
    """What `std` would be after a complete history, with no inputs known ahead."""
    last: Float[Array, ""]
    level: Float[Array, ""]
    spread: Float[Array, ""]
    drift: Float[Array, ""]
    fast_errors: Tally
    slow_errors: Tally
    replay: Replay
    kernel: KernelForecast


def read_signals(
    experts: Experts, past: Float[Array, "rows channels"], future: Float[Array, "horizon channels"]
) -> tuple[Signals, Gaussian]:
    """The signals for one forecast, and the linear network's belief about the last block."""
    network, (horizon, channels) = experts.linear, future.shape
    order = len(network.transition) // channels
    blocks = past_blocks(past, order)
    relevant = within_memory(blocks, order)
    level = _level(jnp.where(relevant[:, None], blocks, jnp.nan).reshape(-1, channels))
    drift = unfamiliar_part(network, level)
    shifted = past - drift[None]

    belief, errors = _linear.filter_history(network, past_blocks(shifted, order), relevant)
    ahead = future_blocks(future - drift[None], order)
    mean, variance = _linear.predict(network, belief, ahead, any_known=channels > 1)
    certain = Gaussian(jnp.zeros(len(belief.mean), past.dtype), jnp.zeros_like(network.transition))
    usual = _linear.predict(network, certain, jnp.zeros(ahead.shape, past.dtype), False)[1]
    mean, variance, usual = (series_cells(a, channels)[:horizon] for a in (mean, variance, usual))
    errors, recent = series_cells(errors.ravel(), channels), series_cells(belief.mean, channels)
    mean, std = mean + drift[-1], jnp.sqrt(variance)

    signals = Signals(
        mean=mean,
        std=std,
        usual_std=jnp.sqrt(usual),
        last=recent[-1] + drift[-1],
        level=level[-1],
        spread=safe_sqrt(jnp.var(recent)),
        drift=drift[-1],
        fast_errors=_tally(errors, _FAST_DECAY),
        slow_errors=_tally(errors, _SLOW_DECAY),
        replay=replay(network, experts.periods, shifted, horizon),
        kernel=_kernel_forecast(experts, past, future, mean, std),
    )
    return signals, belief


def unfamiliar_part(
    network: LinearNetwork, level: Float[Array, " channels"]
) -> Float[Array, " channels"]:
    """How far each level lies beyond the familiar ones.

    Taking this off the data and adding it to the forecast stops a drifted plant from being
    pulled back to a training mean that no longer applies.
    """
    channels, size = len(level), len(network.start.mean)
    weights = _recency(size // channels, LEVEL_DECAY, level.dtype)
    weights /= jnp.sum(weights)
    centre = weights @ network.start.mean.reshape(-1, channels)
    root = jnp.tensordot(weights, network.start.root.reshape(-1, channels, size), 1)
    reach = _FAMILIAR_LEVELS * jnp.linalg.norm(root, axis=1)
    return level - jnp.clip(level, centre - reach, centre + reach)


def _level(table: Float[Array, "rows channels"]) -> Float[Array, " channels"]:
    """An exponentially weighted mean that ends at each channel's last observation."""
    observed = ~jnp.isnan(table)
    rows = jnp.arange(len(table), dtype=jnp.int32)[:, None]
    age = jnp.max(jnp.where(observed, rows, 0), axis=0, keepdims=True) - rows
    weights = jnp.where(observed, _decayed(LEVEL_DECAY, jnp.abs(age).astype(table.dtype)), 0)
    total = jnp.sum(weights * jnp.where(observed, table, 0), axis=0)
    return total / jnp.maximum(jnp.sum(weights, axis=0), 1)


def _decayed(decay: float, age: Array) -> Array:
    return jnp.exp(age * math.log(decay))


def _recency(length: int, decay: float, dtype: jnp.dtype) -> Array:
    return _decayed(decay, jnp.arange(length - 1, -1, -1, dtype=dtype))


def _tally(errors: Float[Array, " rows"], decay: float) -> Tally:
    seen = ~jnp.isnan(errors)
    weights = jnp.where(seen, _recency(len(errors), decay, errors.dtype), 0)
    size = jnp.sum(weights * jnp.abs(jnp.where(seen, errors, 0)))
    return Tally(size / MEAN_ABSOLUTE_NORMAL, jnp.sum(weights))


def _kernel_forecast(
    experts: Experts, past: Array, future: Array, linear_mean: Array, linear_std: Array
) -> KernelForecast:
    network, width = experts.kernel, experts.kernel_width
    block, known = past_blocks(in_widths(past, width), network.order)[-1], in_widths(future, width)
    trust = 1 - jnp.minimum(jnp.maximum(network.overshoot(block), network.overshoot(known)), 1)

    def run() -> KernelForecast:
        # A batch runs this for all its members, so far-off ones must stay harmless.
        values = jnp.where(trust > 0, block, jnp.nan)
        state = _network.filter_history(network, values[None])
        mean, variance = _network.predict(network, state, known.ravel())
        expected, noise = conditionals(network.initial, state.belief.mean)
        errors = jnp.where(jnp.isnan(values), jnp.nan, (state.belief.mean - expected) / noise**0.5)
        tally = _tally(series_cells(errors, network.channels), LEVEL_DECAY)
        return KernelForecast(width * mean, width * jnp.sqrt(variance), tally, trust)

    zero = jnp.zeros_like(trust)
    unused = KernelForecast(linear_mean, linear_std, Tally(zero, zero), zero)
    return compute_if(experts.kernel_helps & (trust > 0) & jnp.any(~jnp.isnan(block)), run, unused)


def in_widths(table: Array, width: Float[Array, ""]) -> Array:
    """table / width, without the gaps poisoning the gradient in `width`."""
    missing = jnp.isnan(table)
    return jnp.where(missing, jnp.nan, jnp.where(missing, 0, table) / width)
