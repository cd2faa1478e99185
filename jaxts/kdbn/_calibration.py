"""From signals to a skewed, heavy-tailed predictive distribution.

Location, log scale, skew and tail weight are each linear in a few terms. The coefficients start
from priors that suit most series, and move as far as held-out forecasts of this series justify.
"""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jax.scipy.stats import norm
from jaxtyping import Array, Float

from jaxts._core import JohnsonPrediction, Status, masked_mean, storable
from jaxts.kdbn._signals import MEAN_ABSOLUTE_NORMAL, Signals

# The loss is the pinball loss at these levels. It leans on the tails, where intervals live.
_LEVELS = np.array([0.025, 0.12, 0.5, 0.88, 0.975])
_LEVEL_WEIGHTS = np.array([1.0, 0.6, 0.55, 0.6, 1.0])
_SMOOTHING = 0.05
_STEPS = 60
_STEEPEST = 10.0
# The prior counts as much as this many forecasts, which overlap too much to count in full.
_PRIOR_FORECASTS = 12.0
_UNFAMILIAR_LOG_RATIO = 6.0
# Errors with correlation r add up to (1 + r) / (1 - r) times the variance, which is near 1 + 3 r.
_ECHO_GAIN = 3.0
_Z95 = 1.96


@storable("kdbn.Calibration")
class Calibration(eqx.Module):
    coefficients: tuple[Float[Array, " terms"], ...]
    """One array for each field of `_Terms`."""
    typical_error: Float[Array, ""]
    """The geometric mean of the local error size. Rare spikes put it well below 1."""
    horizon: Float[Array, ""]
    """The last step that was calibrated. Later steps reuse its adjustments."""


class _Term(NamedTuple):
    value: Array | float
    prior_mean: float
    prior_std: float


class _Terms(NamedTuple):
    location: list[_Term]
    log_scale: list[_Term]
    kernel_log_scale: list[_Term]
    kernel_log_odds: list[_Term]
    skew: list[_Term]
    tail: list[_Term]


def _terms(s: Signals, steps: Array, typical: Array, horizon: Array) -> _Terms:
    lead = jnp.log(jnp.minimum(steps, horizon) / 5) / 2.5
    # Each estimate of the error size is shrunk towards the next slower one.
    slow = s.slow_errors.shrunk(typical, 2.0)
    fast = s.fast_errors.shrunk(slow, 1.0)
    (volatility, surge), burst = _ordinary_and_surge(jnp.log(slow / typical)), jnp.log(fast / slow)

    error, size, change, weight = s.replay
    # Errors that agree from cycle to cycle can be corrected, which leaves less to cover.
    agreement = jnp.sum(jnp.abs(error), axis=1) / (jnp.sum(size, axis=1) + 1e-9)
    explained = agreement[:, None] ** 2 * weight / (weight + 1)
    size = size / (s.usual_std[None] * MEAN_ABSOLUTE_NORMAL)
    replayed = (jnp.mean(size[0]) + slow) / (jnp.mean(weight[0]) + 1)
    seasonal = jnp.log((_blurred(size) / replayed + 3) / (_blurred(weight) + 3))
    # Inputs that are known ahead explain part of what the replays missed.
    relevance = jnp.minimum(s.std / s.usual_std, 1)[None] ** 2 / (weight + 0.5)
    bias, repeat = error * relevance, (change + weight * (s.anchor - s.mean)[None]) * relevance

    level, kernel_level = jnp.tanh(s.mean / 1.5), jnp.tanh(s.kernel.mean / 1.5)
    movement = jnp.log1p(jnp.abs(s.mean - s.last) / (s.std * slow))
    swing = jnp.log((s.spread / s.usual_std[0] + typical) / slow) - 1.5
    kernel_volatility, kernel_surge = _ordinary_and_surge(jnp.log(s.kernel.errors.shrunk(1.0, 2.0)))
    advantage = jnp.log(s.std * slow / s.kernel.std) - kernel_volatility - kernel_surge
    return _Terms(
        location=[
            _Term(bias[0], 0.2, 0.2),
            _Term(bias[1], 0.1, 0.5),
            _Term(bias[2], 0.1, 0.5),
            _Term(repeat[1], 0.03, 0.5),
            _Term(repeat[2], 0.03, 0.5),
            _Term((s.last - s.mean) * _persistence(s), 0.06, 0.15),
            _Term((s.drift.level[-1] - s.mean) * _persistence(s), 0.04, 0.1),
        ],
        log_scale=[
            _Term(1.0, 0.15, 0.5),
            _Term(lead, 0.0, 0.3),
            _Term(volatility, 0.6, 0.2),
            _Term(surge, 0.95, 0.1),
            _Term(volatility * lead, -0.1, 0.15),
            _Term(burst, 0.4, 0.2),
            _Term(burst * lead, -0.2, 0.15),
            _Term(jnp.log(replayed / slow), 0.4, 0.2),
            _Term(seasonal[1], 0.1, 0.3),
            _Term(seasonal[2], 0.1, 0.3),
            _Term(explained[1], 0.0, 0.5),
            _Term(explained[2], 0.0, 0.5),
            _Term((explained[1] + explained[2]) * lead, 0.0, 0.5),
            _Term(level, 0.0, 0.3),
            _Term(level**2, 0.0, 0.2),
            _Term(movement, 0.1, 0.15),
            _Term(jnp.tanh(swing), 0.1, 0.1),
            _Term(jnp.log1p(jnp.minimum(jnp.abs(s.drift.applied[-1]), 20)), 0.1, 0.05),
        ],
        kernel_log_scale=[
            _Term(1.0, 0.0, 0.5),
            _Term(lead, 0.0, 0.3),
            _Term(kernel_volatility, 0.7, 0.3),
            _Term(kernel_surge, 0.95, 0.1),
            _Term(kernel_level, 0.0, 0.3),
            _Term(jnp.log(s.std * slow / s.kernel.std), 0.1, 0.3),
        ],
        kernel_log_odds=[_Term(1.0, 0.0, 2.0), _Term(lead, 0.0, 1.0), _Term(advantage, 2.0, 1.5)],
        skew=[_Term(1.0, 0.0, 0.4), _Term(level, 0.0, 0.3), _Term(jnp.tanh(volatility), 0.0, 0.2)],
        tail=[_Term(1.0, 0.0, 0.8)],
    )


def _ordinary_and_surge(log_ratio: Array) -> tuple[Array, Array]:
    """Split off a large rise in the errors, whose importance calm training data cannot show."""
    surge = jax.nn.softplus(8 * (log_ratio - 0.45)) / 8
    return log_ratio - surge, surge


def _persistence(s: Signals) -> Array:
    """Near 1, unless the linear network is too sharp to gain from a pull towards the past."""
    return 1 / (1 + ((s.last - s.mean) ** 2 + (s.drift.level[-1] - s.mean) ** 2) / (6 * s.std) ** 2)


def _blurred(values: Float[Array, "periods horizon"]) -> Float[Array, "periods horizon"]:
    """A triangular moving sum over neighbouring steps."""
    padded, steps = jnp.pad(values, ((0, 0), (3, 3))), values.shape[1]
    return sum((1 - abs(i - 3) / 4) * padded[:, i : i + steps] for i in range(7))  # pyright: ignore[reportReturnType]


class _Design(NamedTuple):
    """What the coefficients act on, for each step of a forecast."""

    terms: tuple[Float[Array, "terms horizon"], ...]
    mean: Float[Array, " horizon"]
    log_std: Float[Array, " horizon"]
    kernel_mean: Float[Array, " horizon"]
    kernel_log_std: Float[Array, " horizon"]
    kernel_trust: Float[Array, " horizon"]
    informed: Float[Array, " horizon"]
    """How far the learnt scale applies: 0 with no recent observation, or in a foreign process."""


def _design(s: Signals, terms: _Terms, typical: Array) -> _Design:
    ones = jnp.ones_like(s.mean)
    # Errors hundreds of times the usual mean another process, about which training says nothing.
    slow = s.slow_errors.shrunk(typical, 2.0)
    familiar = jax.nn.sigmoid(2 * (_UNFAMILIAR_LOG_RATIO - jnp.log(slow / typical)))
    seen = -jnp.expm1(-s.slow_errors.weight)
    informed = seen * familiar * ones
    # An outage is no reason to forget that the errors had grown.
    last_known = jnp.maximum(s.slow_errors.size / jnp.maximum(s.slow_errors.weight, 1e-15), 1)
    fallback = seen * (1 - familiar) * jnp.log(slow) + (1 - seen) * jnp.log(last_known)
    # After a surge the network may no longer fit, and then its errors pile up over the steps.
    surge = _ordinary_and_surge(jnp.log(slow / typical))[1]
    piling = _ECHO_GAIN * jnp.maximum(s.echo, 0) * jnp.tanh(4 * surge) * (1 - 1 / _steps(s))
    # Each term comes twice, so that its coefficient may differ between short and long histories.
    length = jnp.mean(s.replay.weight[0] / (s.replay.weight[0] + 1)) - 0.4
    stacked = (jnp.stack([term.value * ones for term in group]) for group in terms)
    return _Design(
        terms=tuple(jnp.vstack([group, length * group]) for group in stacked),
        mean=s.mean,
        log_std=jnp.log(s.std) + informed * (jnp.log(typical) + jnp.log1p(piling) / 2) + fallback,
        kernel_mean=s.kernel.mean,
        kernel_log_std=jnp.log(s.kernel.std),
        kernel_trust=s.kernel.trust * ones,
        informed=informed,
    )


def _distribution(coefficients: tuple[Array, ...], d: _Design) -> JohnsonPrediction:
    location, log_scale, kernel_log_scale, log_odds, skew, tail = (
        jnp.tensordot(c, terms, 1) for c, terms in zip(coefficients, d.terms, strict=True)
    )
    share = d.kernel_trust * jax.nn.sigmoid(log_odds)
    linear_mean = d.mean + location
    linear_log_std = d.log_std + d.informed * log_scale
    std = jnp.exp(linear_log_std + share * (d.kernel_log_std + kernel_log_scale - linear_log_std))
    disagreement = (d.kernel_mean - linear_mean) / jnp.where(d.kernel_trust > 0, std, jnp.inf)
    std *= jnp.sqrt(1 + share * (1 - share) * disagreement**2 / 2)
    return johnson(linear_mean + share * (d.kernel_mean - linear_mean), std, skew, _tail(tail))


def _tail(log_odds: Array) -> Array:
    return 0.02 + 1.2 * jax.nn.sigmoid(log_odds)


def johnson(median: Array, std: Array, skew: Array, tail: Array) -> JohnsonPrediction:
    """The distribution whose 95% interval is as wide as a Gaussian's with this `std`."""
    scale = std * _Z95 * tail / jnp.sinh(_Z95 * tail)
    return JohnsonPrediction(  # pyright: ignore[reportCallIssue]
        median=median, scale=scale, skew=skew, tail=tail, status=jnp.int32(Status.OK)
    )


def tail_weight(calibration: Calibration) -> Float[Array, ""]:
    return _tail(calibration.coefficients[-1][0])


def _steps(signals: Signals) -> Float[Array, " horizon"]:
    return jnp.arange(1, signals.mean.shape[-1] + 1, dtype=signals.mean.dtype)


def calibrated(calibration: Calibration, signals: Signals) -> JohnsonPrediction:
    """The predictive distribution of one forecast."""
    terms = _terms(signals, _steps(signals), calibration.typical_error, calibration.horizon)
    design = _design(signals, terms, calibration.typical_error)
    return _distribution(calibration.coefficients, design)


def fit_calibration(signals: Signals, actual: Float[Array, "forecasts horizon"]) -> Calibration:
    """Fit the coefficients to a batch of held-out forecasts. NaN in `actual` is skipped."""
    steps, used = _steps(signals), jnp.any(~jnp.isnan(actual), axis=1)
    sizes = signals.slow_errors.shrunk(0.02, 1.0)
    typical = jnp.exp(masked_mean(jnp.log(sizes), used & (signals.slow_errors.weight > 1)))
    design = jax.vmap(lambda s: _design(s, _terms(s, steps, typical, steps[-1]), typical), 0, -1)
    # A long horizon's neighbouring steps say the same thing, so a dozen of them will do.
    kept = np.unique(np.linspace(0, len(steps) - 1, 12).round().astype(int))
    design = jax.tree.map(lambda a: a[..., kept, :], design(signals))
    terms = _terms(jax.tree.map(lambda a: a[0], signals), steps, typical, steps[-1])
    means, stds = ([[term[field] for term in group] for group in terms] for field in (1, 2))
    prior_mean = tuple(jnp.array(mean + [0] * len(mean), actual.dtype) for mean in means)
    prior_std = tuple(jnp.array(std + std, actual.dtype) for std in stds)
    coefficients = _minimise_loss(prior_mean, prior_std, design, actual.T[kept], jnp.sum(used))
    return Calibration(coefficients, typical, steps[-1])


def _minimise_loss(
    prior_mean: tuple[Array, ...],
    prior_std: tuple[Array, ...],
    design: _Design,
    actual: Float[Array, "steps forecasts"],
    forecasts: Array,
) -> tuple[Array, ...]:
    import optax  # Slow to import.

    dtype, seen = actual.dtype, ~jnp.isnan(actual)
    actual = jnp.where(seen, actual, design.mean)
    levels = jnp.asarray(_LEVELS, dtype)[:, None, None]
    scores = ndtri(levels)
    level_weights = jnp.asarray(_LEVEL_WEIGHTS, dtype)[:, None, None] / norm.pdf(scores)
    # Halfway between absolute errors, which the wild stretches dominate, and relative ones.
    first_scale = _distribution(prior_mean, design).scale
    weights = jnp.where(seen, jnp.exp(-(design.log_std + jnp.log(first_scale)) / 2), 0)
    penalty = _PRIOR_FORECASTS / jnp.maximum(forecasts, 1).astype(dtype)
    splits = np.cumsum([len(group) for group in prior_mean])[:-1]

    def coefficients(offsets: Array) -> tuple[Array, ...]:
        return tuple(jnp.split(jnp.hstack(prior_mean) + jnp.hstack(prior_std) * offsets, splits))

    def loss(offsets: Array) -> Array:
        quantiles = jax.vmap(_distribution(coefficients(offsets), design).from_normal)(scores)
        error = (actual[None] - quantiles) / first_scale[None]
        pinball = (levels - 0.5) * error + jnp.sqrt(error**2 + _SMOOTHING**2) / 2
        total = jnp.sum(jnp.sum(level_weights * pinball, axis=0) * first_scale * weights)
        return jnp.log(total + jnp.finfo(dtype).tiny) + penalty * jnp.sum(offsets**2) / 2

    # A large epsilon turns Adam into plain momentum near the optimum, where it then settles.
    optimiser = optax.scale_by_adam(b1=0.7, eps=0, eps_root=1e-5)

    def step(state: tuple, rate: Array) -> tuple[tuple, None]:
        offsets, moments = state
        # On noise-free data the optimum is a cusp, and one huge gradient there would freeze Adam.
        gradient = jnp.clip(jax.grad(loss)(offsets), -_STEEPEST, _STEEPEST)
        with jax.numpy_dtype_promotion("standard"):  # Optax mixes its step count with floats.
            direction, moments = optimiser.update(gradient, moments)
        return (offsets - rate * direction, moments), None  # pyright: ignore[reportOperatorIssue]

    start = jnp.zeros_like(jnp.hstack(prior_mean))
    rates = 0.15 * (1 + jnp.cos(jnp.linspace(0, jnp.pi, _STEPS, endpoint=False, dtype=dtype)))
    return coefficients(jax.lax.scan(step, (start, optimiser.init(start)), rates)[0][0])
