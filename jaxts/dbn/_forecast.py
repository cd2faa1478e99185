"""Forecasts, simulations and likelihoods."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts._core import (
    NormalPrediction,
    Prediction,
    Status,
    Values,
    as_count,
    as_sequence_id,
    compiled,
    flag,
    has_failed,
    judged,
    non_finite,
    pad_front,
    report,
    safe_sqrt,
    storable,
    take_rows,
    void_if_failed,
    without_wild_values,
    worst,
)
from jaxts.dbn._discretiser import padded, to_states
from jaxts.dbn._linear import drift, impulse_responses, last_window, propagate
from jaxts.dbn._network import DiscreteNetwork, GaussianNetwork, Network, check_network, read_rows
from jaxts.dbn._paths import Paths, Sampler, append, resample, start_paths, table_rows
from jaxts.dbn._problem import MAX_CELLS, count_rows, positions
from jaxts.dbn._steady import steady

_FAILURES = {
    "SAMPLER_FAILED": "The history is impossible under the network's tables.",
    "SOLVE_FAILED": "An unstable network overflows in the long run.",
}
_FILTER_PATHS = 256


@storable("dbn.StatePrediction")
class StatePrediction(Prediction):
    """The probability of each state. As a `Prediction`, a state stands for its `typical` values."""

    probabilities: Float[Array, "*batch horizon variables states"]
    typical: Float[Array, "*batch variables states quantiles"]
    status: Int[Array, "*batch"]

    @property
    def mean(self) -> Array:  # pyright: ignore[reportIncompatibleVariableOverride]
        return state_moments(self.probabilities, self.typical)[0]

    @property
    def std(self) -> Array:  # pyright: ignore[reportIncompatibleVariableOverride]
        return state_moments(self.probabilities, self.typical)[1]

    def _atoms(self) -> tuple[Array, Array]:
        """The values in increasing order, and their probabilities."""
        size = self.typical.shape[-1]
        masses = jnp.repeat(self.probabilities / size, size, axis=-1)
        values = jax.lax.collapse(self.typical, self.typical.ndim - 2)[..., None, :, :]
        return jnp.broadcast_to(values, masses.shape), masses

    def _quantile(self, q: Float[Array, ""]) -> Array:
        values, masses = self._atoms()
        below = jnp.cumsum(masses, axis=-1) - masses
        found = jnp.max(jnp.where((masses == 0) | (below > q), values[..., :1], values), axis=-1)
        # Newer releases of XLA skip NaN in a maximum.
        return jnp.where(jnp.isnan(masses[..., 0] + q), jnp.nan, found)

    def _cdf(self, x: Array) -> Array:
        values, masses = self._atoms()
        total = jnp.sum(masses * (values <= x[..., None]).astype(masses.dtype), axis=-1)
        return jnp.where(jnp.isnan(x), jnp.nan, total)


@jax.jit
def state_moments(probabilities: Array, typical: Array) -> tuple[Array, Array]:
    """The mean and standard deviation of the values that the states stand for."""
    centres, spreads = (f(typical, axis=-1)[..., None, :, :] for f in (jnp.mean, jnp.var))
    mean = jnp.sum(probabilities * centres, axis=-1)
    variance = jnp.sum(probabilities * (spreads + (centres - mean[..., None]) ** 2), axis=-1)
    return mean, safe_sqrt(variance)


class Path(NamedTuple):
    """One simulated series, as states and as values in the data's units."""

    states: Int[Array, "length variables"]
    values: Float[Array, "length variables"]
    status: Int[Array, ""]


class Likelihood(NamedTuple):
    """ln P(value | parents) of each value, NaN where its family has a gap, and their total."""

    total: Float[Array, ""]
    terms: Float[Array, "rows variables"]
    status: Int[Array, ""]


def forecast(
    model: Network,
    history: Any,
    horizon: int,
    *,
    key: PRNGKeyArray | None = None,
    num_samples: int = 4096,
) -> Prediction:
    """The distribution of each variable at each of the `horizon` steps after `history`.

    A continuous network gives a `NormalPrediction` in closed form. A discrete one draws
    `num_samples` paths, and gives a `StatePrediction` with `probabilities` by state. It needs a
    `key` for that: without one it uses a fixed set of draws. Gaps in the last 2 `max_lag` + 128
    rows are marginalised, and older rows are not used.

    The cost is O(horizon variables paths).
    """
    rows = _context(model, history)
    count = len(model.names)
    if isinstance(model, GaussianNetwork):
        horizon = as_count(horizon, "horizon", maximum=MAX_CELLS // (count * max(count, 512)))
        return report(_forecast_values(model, rows, horizon=horizon), **_FAILURES)
    horizon = as_count(horizon, "horizon", maximum=MAX_CELLS // (32 * count))
    most = 16 * MAX_CELLS // (count * (model.max_lag + 16))
    paths = as_count(num_samples, "num_samples", maximum=most)
    return report(
        _forecast_states(key, model, rows, horizon=horizon, paths=paths),
        OUTSIDE_TRAINING_RANGE="Tables forecast only values that they have seen.",
        **_FAILURES,
    )


def simulate(key: PRNGKeyArray, model: Network, length: int, *, history: Any = None) -> Path:
    """One series of `length` rows that follows `history`, or else a long unseen run.

    A discrete network's `values` are drawn from the `typical` ones of each state. Without a
    history, a continuous one is damped as in `explain`. Use `jax.vmap` over keys for more series.
    The cost is O(length variables).
    """
    check_network(model)
    length = as_count(length, "length", maximum=MAX_CELLS // len(model.names))
    rows = None if history is None else _context(model, history)
    return report(_simulate(key, model, rows, length=length), **_FAILURES)


def log_likelihood(model: Network, series: Any, *, sequence_id: Any = None) -> Likelihood:
    """The log probability, or density, of each value given its parents.

    Values whose parents are missing or lie before the start of their sequence are left out of the
    `total`. To compare networks, sum the `terms` that all of them have.
    """
    rows = count_rows(series)
    sequence = as_sequence_id(sequence_id, rows)
    values = padded(read_rows(model, series, "series", sequence))
    result = _log_likelihood(model, values, pad_front(sequence, len(values), 0))
    return report(take_rows(result, slice(len(values) - rows, None)))


def input_status(model: Network, values: Array) -> Int[Array, ""]:
    return worst(model.status, flag(jnp.isinf(values), Status.INFINITE_INPUT))


def _context(model: Network, history: Any) -> Values:
    check_network(model)
    length = 2 * model.max_lag + 128
    return pad_front(read_rows(model, history, "history")[-length:], length)


@compiled
def _log_likelihood(model: Network, values: Array, sequence: Array) -> Likelihood:
    terms = model.log_terms(values, positions(values, sequence))
    return void_if_failed(Likelihood(jnp.nansum(terms), terms, input_status(model, values)))


@compiled
def _forecast_values(model: GaussianNetwork, rows: Array, *, horizon: int) -> NormalPrediction:
    tame, wild = without_wild_values(rows)
    window = last_window(model, model.scaling.standardise(tame))
    future = propagate(model, drift(model, horizon, window.shape[-1]), window)
    variance = jnp.cumsum(jnp.sum(impulse_responses(model, horizon) ** 2, axis=-1), axis=0)
    std = jnp.sqrt(variance + jnp.sum(future[..., 1:] ** 2, axis=-1)) * model.scaling.scale[None]
    mean = model.scaling.restore(future[..., 0])
    # A network that was learnt child by child may be unstable.
    far = flag(model.discretiser.is_far_outside(mean), Status.OUTSIDE_TRAINING_RANGE)
    return judged(NormalPrediction(mean=mean, std=std, status=input_status(model, rows)), wild, far)


def _after_history(
    key: PRNGKeyArray, sampler: Sampler, rows: Array, count: int
) -> tuple[Paths, Int[Array, ""]]:
    """Equally weighted paths that agree with the history."""
    start_key, filter_key, last_key = jax.random.split(key, 3)
    model, lag = sampler.model, sampler.model.max_lag
    known = to_states(model.discretiser.edges, rows)
    # Nothing before a window without gaps matters.
    gaps = jnp.cumsum(jnp.pad(jnp.any(known < 0, axis=1), (1, 0)), dtype=jnp.int32)
    starts = jnp.arange(len(known) - lag + 1, dtype=jnp.int32)
    first = jnp.max(jnp.where(gaps[lag:] == gaps[:-lag], starts, 0))
    window = jax.lax.dynamic_slice_in_dim(known, first, lag)[..., None].astype(jnp.int8)
    paths = start_paths(start_key, model, lag, count)
    paths = paths._replace(ring=jnp.where(window >= 0, window, paths.ring))
    weighted = sampler.run_through(filter_key, paths, known, first + lag)
    impossible = flag(~jnp.any(weighted.log_weights > -jnp.inf), Status.SAMPLER_FAILED)
    return resample(last_key, weighted).paths, worst(input_status(model, rows), impossible)


@compiled
def _forecast_states(
    key: PRNGKeyArray | None, model: DiscreteNetwork, rows: Array, *, horizon: int, paths: int
) -> StatePrediction:
    sampler = Sampler(model)
    start, status = _after_history(jax.random.key(0) if key is None else key, sampler, rows, paths)
    tables = model.tables.reshape(-1, model.tables.shape[-1])

    def step(own: Paths, _: None) -> tuple[Paths, Array]:
        # Averaging the tables' rows instead of the draws is exact until a drawn parent is needed.
        rows = table_rows(model, own)
        return append(own, sampler.draw(own, rows)), jnp.mean(tables[rows], axis=1)

    probabilities = jax.lax.scan(step, start, length=horizon)[1]
    typical = model.discretiser.typical
    far = model.discretiser.is_far_outside(rows[-model.max_lag :])
    status = worst(status, flag(far, Status.OUTSIDE_TRAINING_RANGE))
    prediction = StatePrediction(  # pyright: ignore[reportCallIssue]
        probabilities=probabilities, typical=typical, status=status
    )
    return void_if_failed(prediction)


@compiled
def _simulate(key: PRNGKeyArray, model: Network, rows: Array | None, *, length: int) -> Path:
    unseen = 0 if rows is not None else 10 * model.max_lag + 2048
    if isinstance(model, GaussianNetwork):
        running = steady(model) if rows is None else model
        values = _draw_values(key, running, rows, unseen + length)[unseen:]
        states = to_states(model.discretiser.edges, values)
        status = worst(
            non_finite(values), model.status if rows is None else input_status(model, rows)
        )
    else:
        assert isinstance(model, DiscreteNetwork)
        state_key, value_key = jax.random.split(key)
        states, status = _draw_states(state_key, model, rows, unseen + length)
        states, typical = states[unseen:], model.discretiser.typical
        quantile = jax.random.randint(value_key, states.shape, 0, typical.shape[-1], jnp.int32)
        values = typical[jnp.arange(len(typical), dtype=jnp.int32)[None], states, quantile]
    return void_if_failed(Path(jnp.where(has_failed(status), -1, states), values, status))


def _draw_values(
    key: PRNGKeyArray, model: GaussianNetwork, rows: Array | None, steps: int
) -> Array:
    past_key, noise_key = jax.random.split(key)
    dtype, past = model.noise.dtype, None
    if rows is not None:
        window = last_window(model, model.scaling.standardise(rows))
        past = window @ jax.random.normal(past_key, (window.shape[-1], 1), dtype).at[0].set(1)
    noise = model.noise[None] * jax.random.normal(noise_key, (steps, len(model.noise)), dtype)
    return model.scaling.restore(
        propagate(model, (model.bias[None] + noise)[..., None], past)[..., 0]
    )


def _draw_states(
    key: PRNGKeyArray, model: DiscreteNetwork, rows: Array | None, steps: int
) -> tuple[Array, Array]:
    start_key, pick_key, step_key = jax.random.split(key, 3)
    sampler, status = Sampler(model), model.status
    if rows is None:
        path = start_paths(start_key, model, model.max_lag, 1)
    else:
        paths, status = _after_history(start_key, sampler, rows, _FILTER_PATHS)
        pick = jax.random.randint(pick_key, (1,), 0, _FILTER_PATHS, np.int32)
        path = Paths(paths.ring[..., pick], paths.seeds[..., pick], paths.time)

    def step(own: Paths, seeds: Array) -> tuple[Paths, Array]:
        own = sampler.step(own._replace(seeds=seeds))
        return own, own.latest(0)[:, 0].astype(jnp.int32)

    seeds = jax.random.bits(step_key, (steps, *path.seeds.shape), jnp.uint32)
    return jax.lax.scan(step, path, seeds)[1], status
