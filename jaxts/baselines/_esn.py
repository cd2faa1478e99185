"""A bootstrap ensemble of echo state networks."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxts._core import (
    as_count,
    as_number,
    compiled,
    interpolate,
    masked_mean,
    non_finite,
    number_status,
    report,
    safe_sqrt,
    setting_status,
    spread_rows,
    storable,
    void_if_failed,
    windows_ending_at,
    worst,
)
from jaxts.baselines._nearest import NearestNeighbours, collect_windows
from jaxts.baselines._paths import fit_growth
from jaxts.baselines._reservoir import Reservoir, random_reservoir
from jaxts.baselines._training import Training, as_order, as_training_series, prepare, rows_needed

_MAX_UNITS = 2048
_MAX_MEMBERS = 256
# A unit that varies less than this is penalised as if it varied this much.
_MIN_STATE_VARIANCE = 1e-4

# The reservoir's units, and the latest value.
State = tuple[Float[Array, " units"], Float[Array, ""]]


@storable("baselines.EchoStateNetwork")
class EchoStateNetwork(eqx.Module):
    """A reservoir and its linear readout, in standardised units."""

    reservoir: Reservoir
    readout: Float[Array, " units+1"]
    intercept: Float[Array, ""]
    noise: Float[Array, ""]

    def start(self, window: Float[Array, " order"]) -> State:
        return self.reservoir.run(window[:, None])[0], window[-1]

    def absorb(self, state: State, value: Float[Array, ""]) -> State:
        return self.reservoir.step(state[0], value[None]), value

    def predict(self, state: State) -> Float[Array, ""]:
        return state[0] @ self.readout[:-1] + state[1] * self.readout[-1] + self.intercept


@storable("baselines.EchoStateEnsemble")
class EchoStateEnsemble(eqx.Module):
    """Networks stacked along axis 0. `forecast` explains `growth` and `neighbours`."""

    members: EchoStateNetwork
    growth: Float[Array, ""]
    neighbours: NearestNeighbours
    status: Int[Array, ""]


def fit_esn(
    key: PRNGKeyArray,
    series: Any,
    *,
    order: int = 30,
    sequence_id: Any = None,
    num_members: int = 20,
    num_units: int = 100,
    radius: Any = 0.98,
    leak: Any = 0.5,
    input_scale: Any = 0.15,
    ridge: Any = 5e-4,
    max_windows: int = 4096,
) -> EchoStateEnsemble:
    """Fit echo state networks, each with its own reservoir and bootstrap sample of the rows.

    h[t] = (1 - leak) h[t - 1] + leak tanh(radius rotate(h[t - 1]) + w x[t] + b)
    x[t + 1] = v . (h[t], x[t]) + c + noise

    Each readout v minimises the mean squared error plus `ridge` |v|², on standardised states. The
    noise level is the ensemble's out-of-bag error. `order` values warm a reservoir up, in training
    and in `forecast`. It is the quickest nonlinear rival to fit, and suits stationary series.

    A member costs O(windows num_units² + num_units³), for at most `max_windows` examples.
    """
    order = as_order(order)
    values, sequence = as_training_series(series, sequence_id)
    model = _fit(
        key,
        values,
        sequence,
        as_number(radius, "radius", values.dtype),
        as_number(leak, "leak", values.dtype, high=1),
        as_number(input_scale, "input_scale", values.dtype),
        as_number(ridge, "ridge", values.dtype),
        order=order,
        num_members=as_count(num_members, "num_members", 2, _MAX_MEMBERS),
        num_units=as_count(num_units, "num_units", maximum=_MAX_UNITS),
        max_windows=as_count(max_windows, "max_windows", minimum=8),
    )
    return report(model, TOO_FEW_ROWS=rows_needed(order), SOLVE_FAILED="Try a larger `ridge`.")


@compiled
def _fit(
    key: PRNGKeyArray,
    series: Float[Array, " rows"],
    sequence: Int[Array, " rows"],
    radius: Float[Array, ""],
    leak: Float[Array, ""],
    input_scale: Float[Array, ""],
    ridge: Float[Array, ""],
    *,
    order: int,
    num_members: int,
    num_units: int,
    max_windows: int,
) -> EchoStateEnsemble:
    training = prepare(series, sequence, order)
    inputs, targets = _segments(training, order, max_windows)
    key, replay_key = jax.random.split(key)

    def fit_member(key: PRNGKeyArray) -> tuple[EchoStateNetwork, Float[Array, " examples"]]:
        reservoir_key, sample_key = jax.random.split(key)
        reservoir = random_reservoir(reservoir_key, 1, num_units, radius, leak, input_scale)
        states = jax.vmap(lambda values: _settled_states(reservoir, values, order))(inputs)
        states = states.reshape(len(targets), -1)
        counts = _bootstrap_counts(sample_key, ~jnp.isnan(targets)).astype(series.dtype)
        readout, intercept = _fit_readout(states, jnp.nan_to_num(targets), counts, ridge)
        network = EchoStateNetwork(reservoir, readout, intercept, noise=jnp.zeros_like(intercept))
        return network, jnp.where(counts == 0, states @ readout + intercept, jnp.nan)

    members, left_out = jax.vmap(fit_member)(jax.random.split(key, num_members))
    judged = ~jnp.isnan(left_out) & ~jnp.isnan(targets)[None]
    errors = jnp.nan_to_num(targets) - masked_mean(left_out, judged)
    noise = safe_sqrt(masked_mean(errors**2, judged.any(axis=0)))
    members = eqx.tree_at(lambda network: network.noise, members, jnp.full(num_members, noise))
    growth = fit_growth(replay_key, members, training, order)
    settings = worst(setting_status(radius, input_scale, ridge), number_status(leak, high=1))
    status = worst(training.status, settings, non_finite(members, growth))
    neighbours = collect_windows(training, order, max_windows)
    return void_if_failed(EchoStateEnsemble(members, growth, neighbours, status))


def _segments(
    training: Training, order: int, max_windows: int
) -> tuple[Float[Array, "segments 2*order-1"], Float[Array, " segments*order"]]:
    """Inputs that warm a reservoir up over `order` rows, then lead to `order` targets or NaN.

    A forecast starts from rest too. Trained on one long run, a readout would come to rely on
    memories that a short history does not leave.
    """
    rows = jnp.arange(len(training.values), dtype=jnp.int32)
    block_start = jnp.where(training.is_target, rows - training.position % order, len(rows))
    has_target = jnp.zeros(len(rows), bool).at[block_start].set(True, mode="drop")
    starts, filled = spread_rows(has_target, max(1, min(max_windows, len(rows)) // order))

    def cut(values: Array, length: int, lead: int) -> Array:
        return windows_ending_at(values, training.sequence, starts, length, lead)

    inputs = cut(interpolate(training.values), 2 * order - 1, order - 2)
    targets = cut(jnp.where(training.is_target, training.values, jnp.nan), order, order - 1)
    return jnp.nan_to_num(inputs), jnp.where(filled[:, None], targets, jnp.nan).ravel()


def _settled_states(
    reservoir: Reservoir, values: Float[Array, " rows"], count: int
) -> Float[Array, "count units+1"]:
    """The state after each of the last `count` values, starting from rest before the first."""
    warm_up, inputs = jnp.split(values[:, None], [len(values) - count])
    _, states = reservoir.run(inputs, start=reservoir.run(warm_up)[0])
    return jnp.concatenate([states, inputs], axis=1)


def _bootstrap_counts(key: PRNGKeyArray, usable: Bool[Array, " slots"]) -> Int[Array, " slots"]:
    """How often each usable slot is drawn, in as many draws with replacement as there are."""
    slots, filled = spread_rows(usable, len(usable))
    drawn = jax.random.randint(key, filled.shape, 0, jnp.sum(filled, dtype=jnp.int32), jnp.int32)
    return jnp.zeros(len(slots), jnp.int32).at[slots[drawn]].add(filled.astype(jnp.int32))


def _fit_readout(
    states: Float[Array, "examples features"],
    targets: Float[Array, " examples"],
    counts: Float[Array, " examples"],
    ridge: Float[Array, ""],
) -> tuple[Float[Array, " features"], Float[Array, ""]]:
    """Weighted ridge regression: coefficients and intercept.

    The QR of `regression.fit_linear` would be most of the fit's time. Here the ridge bounds the
    condition number by features / ridge, so the normal equations are accurate enough.
    """
    weights = counts / jnp.maximum(jnp.sum(counts), 1)
    centre, level = weights @ states, weights @ targets
    centred = states - centre[None]
    weighted = centred * weights[:, None]
    gram = weighted.T @ centred
    penalty = jnp.diag(ridge * jnp.maximum(jnp.diag(gram), _MIN_STATE_VARIANCE))
    readout = cho_solve(cho_factor(gram + penalty, lower=True), (targets - level) @ weighted)
    return readout, level - centre @ readout
