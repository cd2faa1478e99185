"""The Kalman filter that every model shares. It does covariance work only after a gap."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float

from jaxts._core import choose, compute_if
from jaxts.var._data import zero_filled
from jaxts.var._model import Elapsed, Model, Row, State


class Belief(NamedTuple):
    """What is known between two rows. `covariance` is that of the flattened state."""

    memory: Any
    state: State
    covariance: Float[Array, "cells cells"]
    uncertain: Bool[Array, ""]


def run_filter(
    model: Model,
    rows: Float[Array, "rows variables"],
    elapsed: Float[Array, " rows"],
    ahead: Bool[Array, " rows"],
) -> tuple[Belief, Float[Array, "rows variables"], Float[Array, "rows variables"]]:
    """The final belief, and each row's mean and variance given the rows before it.

    Time starts at the first row that has a value or lies `ahead` of the history.
    """
    correlation = model.noise_correlation()

    def advance(belief: Belief, inputs: tuple[Row, Elapsed, Array]) -> tuple[Belief, Array]:
        row, elapsed, started = inputs
        memory, state = belief.memory, belief.state
        mean = model.predict(memory, state, elapsed)
        variance = model.noise_variance(memory, state, elapsed)

        def infer() -> tuple[Array, Array, Array, Row]:
            deviation = jnp.sqrt(variance)
            noise = deviation[:, None] * correlation * deviation[None]
            return _infer(model, belief, row - mean, noise, elapsed)

        no_shift = jnp.zeros((len(state) + 1, len(row)), row.dtype)
        inferred, covariance, uncertain, doubt = compute_if(
            started & (belief.uncertain | jnp.any(jnp.isnan(row))),
            infer,
            (no_shift, belief.covariance, jnp.array(False), jnp.zeros_like(mean)),
        )
        filled = jnp.where(jnp.isnan(row), mean + inferred[-1], row)
        reviewed = model.review(memory, state, row, mean, variance + doubt)
        updated = (
            model.remember(reviewed, state, row, elapsed),
            model.absorb(memory, state + inferred[:-1], filled, elapsed),
        )
        memory, state = choose(started, updated, (memory, state))
        return Belief(memory, state, covariance, uncertain), jnp.stack([mean, variance + doubt])

    memory, state = model.start()
    certain = jnp.zeros((state.size, state.size), state.dtype)
    started = jnp.arange(len(rows)) >= jnp.argmax(
        jnp.append(ahead | jnp.any(~jnp.isnan(rows), axis=1), True)
    )
    first = Belief(memory, state, certain, jnp.array(False))
    last, moments = jax.lax.scan(advance, first, (rows, elapsed, started))
    return last, moments[:, 0], moments[:, 1]


def _infer(
    model: Model, belief: Belief, error: Row, noise: Array, elapsed: Elapsed
) -> tuple[Array, Array, Array, Row]:
    """Condition the state and the row jointly on the errors that are not NaN.

    Returns the shift in their means, the next state's covariance, whether that has any nonzero
    entry, and the part of the row's variance that came from the state. Most cells of a state are
    known exactly, so a square root would lack the full rank that `_core.condition` needs.
    """
    memory, state, prior, _ = belief
    variables = len(error)
    readout = jax.jacfwd(lambda s: model.predict(memory, s, elapsed))(state).reshape(variables, -1)
    cross = readout @ prior
    carried = cross @ readout.T
    joint = jnp.block([[prior, cross.T], [cross, carried + noise]])

    observed = ~jnp.isnan(error)
    links = jnp.where(observed[:, None], joint[-variables:], 0)
    block = jnp.where(observed[None], links[:, -variables:], 0)
    factor = steady_cholesky(block + jnp.diag(~observed).astype(block.dtype))
    whitened = solve_triangular(factor, jnp.column_stack([links, zero_filled(error)]), lower=True)
    links, surprise = whitened[:, :-1], whitened[:, -1]
    unknown = jnp.concatenate([jnp.ones(state.size, bool), ~observed])
    joint = jnp.where(unknown[:, None] & unknown[None], joint - links.T @ links, 0)

    @jax.vmap
    def absorb(cells: Array) -> Array:
        blocks = cells.reshape(-1, variables)
        return model.absorb(memory, blocks[:-1], blocks[-1], elapsed).ravel()

    covariance = absorb(absorb(joint).T)
    covariance = (covariance + covariance.T) / 2
    shift = (surprise @ links).reshape(-1, variables)
    # Unlike a maximum, this is sure to pass on the NaN of an overflow.
    doubt = jnp.where(jnp.diag(carried) < 0, 0, jnp.diag(carried))
    return shift, covariance, jnp.any(covariance != 0), doubt


def steady_cholesky(covariance: Float[Array, "size size"]) -> Float[Array, "size size"]:
    """A Cholesky factor that exists even if two variables are identical."""
    jitter = 16 * (len(covariance) + 4) * float(jnp.finfo(covariance.dtype).eps)
    return jnp.linalg.cholesky(covariance + jitter * jnp.diag(jnp.diag(covariance)))
