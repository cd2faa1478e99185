"""What the default model's two networks and the long history say about one forecast."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import Gaussian, compute_if, safe_sqrt, storable
from jaxts.kdbn import _linear, _network
from jaxts.kdbn._cells import future_blocks, past_blocks, series_cells
from jaxts.kdbn._drift import LEVEL_DECAY, Drift, filter_with_drift, recency
from jaxts.kdbn._linear import LinearNetwork
from jaxts.kdbn._network import KernelNetwork
from jaxts.kdbn._nodes import conditionals
from jaxts.kdbn._seasons import Replay, anchor, replay

MEAN_ABSOLUTE_NORMAL = (2 / jnp.pi) ** 0.5
_FAST_DECAY = 0.8
_SLOW_DECAY = 0.97
# In pairs of errors of the usual size.
_UNCORRELATED_PRIOR = 4.0
# Older errors have weights under 1e-4, which that prior drowns.
_ECHO_ROWS = 320


@storable("kdbn.KernelExpert")
class KernelExpert(eqx.Module):
    """The default model's kernel network, and its width in standard deviations."""

    network: KernelNetwork
    width: Float[Array, ""]
    helps: Bool[Array, ""]
    """Whether it beat the linear network on held-out data. If not, it is a blank and never runs."""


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
    anchor: Float[Array, ""]
    spread: Float[Array, ""]
    drift: Drift
    fast_errors: Tally
    slow_errors: Tally
    echo: Float[Array, ""]
    """The correlation of successive recent errors, which is 0 while the network is right."""
    replay: Replay
    kernel: KernelForecast


def read_signals(
    network: LinearNetwork,
    periods: Int[Array, " periods"],
    past: Float[Array, "rows channels"],
    future: Float[Array, "horizon channels"],
) -> tuple[Signals, Gaussian]:
    """The signals but for the kernel network's, and the belief about the last block less drift."""
    horizon, channels = future.shape
    order = len(network.transition) // channels
    belief, errors, drift = filter_with_drift(network, past)
    ahead = future_blocks(future - drift.applied[None], order)
    mean, variance = _linear.predict(network, belief, ahead, any_known=channels > 1)
    certain = Gaussian(jnp.zeros(len(belief.mean), past.dtype), jnp.zeros_like(network.transition))
    usual = _linear.predict(network, certain, jnp.zeros(ahead.shape, past.dtype), False)[1]
    mean, variance, usual = (series_cells(a, channels)[:horizon] for a in (mean, variance, usual))
    errors, recent = series_cells(errors, channels), series_cells(belief.mean, channels)
    mean, std = mean + drift.applied[-1], jnp.sqrt(variance + drift.growth_variance)
    zero = jnp.zeros((), past.dtype)

    slow_errors, usual_std = _tally(errors, _SLOW_DECAY), jnp.sqrt(usual)
    expected_size = usual_std * jnp.maximum(slow_errors.shrunk(1.0, 1.0), 1)
    signals = Signals(
        mean=mean,
        std=std,
        usual_std=usual_std,
        last=recent[-1] + drift.applied[-1],
        anchor=anchor(recent) + drift.applied[-1],
        spread=safe_sqrt(jnp.var(recent)),
        drift=drift,
        fast_errors=_tally(errors, _FAST_DECAY),
        slow_errors=slow_errors,
        echo=_echo(errors[-_ECHO_ROWS:]),
        replay=replay(network, periods, past - drift.applied[None], expected_size),
        kernel=KernelForecast(mean, std, Tally(zero, zero), trust=zero),
    )
    return signals, belief


def with_kernel_forecast(
    signals: Signals,
    kernel: KernelExpert,
    past: Float[Array, "rows channels"],
    future: Float[Array, "horizon channels"],
) -> Signals:
    """Add what the kernel network makes of the last block, if it helps and is within its range."""
    network, width, offset = kernel.network, kernel.width, signals.drift.likely
    block = past_blocks(in_widths(past[-network.order :] - offset[None], width), network.order)[0]
    known = in_widths(future - offset[None], width)
    trust = 1 - jnp.minimum(jnp.maximum(network.overshoot(block), network.overshoot(known)), 1)

    def run() -> KernelForecast:
        # A batch runs this for all its members, so far-off ones must stay harmless.
        values = jnp.where(trust > 0, block, jnp.nan)
        # A bad fit shows in the errors below and lowers the weight, so it needs no restarts.
        state = _network.first_block(network, values, restarts=False)
        mean, variance = _network.predict(network, state, known.ravel())
        expected, noise = conditionals(network.initial, state.belief.mean)
        errors = jnp.where(jnp.isnan(values), jnp.nan, (state.belief.mean - expected) / noise**0.5)
        return KernelForecast(
            mean=width * mean + offset[-1],
            std=jnp.sqrt(width**2 * variance + signals.drift.variance[-1]),
            errors=_tally(series_cells(errors, network.channels), LEVEL_DECAY),
            trust=trust,
        )

    needed = kernel.helps & (trust > 0) & jnp.any(~jnp.isnan(block))
    return signals._replace(kernel=compute_if(needed, run, signals.kernel))


def _tally(errors: Float[Array, " rows"], decay: float) -> Tally:
    seen = ~jnp.isnan(errors)
    weights = jnp.where(seen, recency(len(errors), decay, errors.dtype), 0)
    size = jnp.sum(weights * jnp.abs(jnp.where(seen, errors, 0)))
    return Tally(size / MEAN_ABSOLUTE_NORMAL, jnp.sum(weights))


def _echo(errors: Float[Array, " rows"]) -> Float[Array, ""]:
    # Squashing the errors keeps one spike from deciding.
    both = ~jnp.isnan(errors[1:] + errors[:-1])
    errors = jnp.arcsinh(jnp.where(jnp.isnan(errors), 0, errors))
    weights = jnp.where(both, recency(len(both), _SLOW_DECAY, errors.dtype), 0)
    squares = weights @ (errors[1:] ** 2 + errors[:-1] ** 2) / 2
    return weights @ (errors[1:] * errors[:-1]) / (squares + _UNCORRELATED_PRIOR)


def in_widths(table: Array, width: Float[Array, ""]) -> Array:
    """table / width, without the gaps poisoning the gradient in `width`."""
    missing = jnp.isnan(table)
    return jnp.where(missing, jnp.nan, jnp.where(missing, 0, table) / width)
