"""Dynamic Bayesian networks of known structure, and series that switch among them."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts import dbn
from jaxts._core import array_module, as_count, as_positive, as_probability, compiled


class Regimes(NamedTuple):
    """A series as states and as values, and the number of the network behind each row."""

    states: Int[Array, "length variables"]
    values: Float[Array, "length variables"]
    regime: Int[np.ndarray, " length"]


def planted_network(
    key: PRNGKeyArray,
    num_variables: int = 11,
    *,
    num_states: int = 3,
    max_lag: int = 60,
    num_parents: int = 3,
    concentration: Any = 0.3,
    stickiness: Any = 0.0,
) -> dbn.DiscreteNetwork:
    """A random network. Pass it to `dbn.simulate`, and compare a fit with its `links()`.

    Each variable depends on its own last state and on `num_parents` - 1 other variables, at lags
    drawn evenly up to `max_lag`. The rows of its table are Dirichlet(`concentration`) draws, except
    that with probability `stickiness` it keeps its state.
    """
    template = _template(num_variables, num_states, max_lag, num_parents)
    concentration = as_positive(concentration, "concentration", template.tables.dtype)
    stickiness = as_probability(stickiness, "stickiness", template.tables.dtype)
    return _planted(key, template, concentration, stickiness)


def xor_network(
    key: PRNGKeyArray,
    num_variables: int = 11,
    *,
    num_states: int = 2,
    max_lag: int = 60,
    noise: Any = 0.1,
) -> dbn.DiscreteNetwork:
    """Independent variables, and a last one that is the sum of two of them modulo `num_states`.

    Neither parent alone says anything about that child. With probability `noise` it takes a random
    state instead.
    """
    template = _template(as_count(num_variables, "num_variables", 3), num_states, max_lag, 2)
    return _xor(key, template, as_probability(noise, "noise", template.tables.dtype))


def regime_switches(
    key: PRNGKeyArray, networks: Sequence[dbn.Network], schedule: Sequence[tuple[int, int]]
) -> Regimes:
    """One series that follows `networks[i]` for so many rows, for each (i, rows) of `schedule`."""
    if not schedule:
        raise ValueError("`schedule` must hold at least one (network, rows).")
    states, values = [], []
    for index, (number, rows) in enumerate(schedule):
        network = networks[as_count(number, "schedule", 0, len(networks) - 1)]
        xp = array_module(values)
        history = xp.concatenate(values) if values else None
        path = dbn.simulate(jax.random.fold_in(key, index), network, rows, history=history)
        states.append(path.states)
        values.append(path.values)
    xp = array_module(values)
    numbers, lengths = np.transpose(schedule)
    states, values = jax.device_put((xp.concatenate(states), xp.concatenate(values)))
    return Regimes(states, values, np.repeat(numbers, lengths))


def _template(variables: int, states: int, max_lag: int, parents: int) -> dbn.DiscreteNetwork:
    """A network of the right shapes."""
    variables, states = as_count(variables, "num_variables"), as_count(states, "num_states", 2)
    parents = as_count(parents, "num_parents", maximum=variables)
    if variables * states ** (parents + 1) > 2**24:
        raise ValueError(f"The tables may have at most {2**24:,} cells in all.")
    network = _uniform(variables, states, parents, jax.dtypes.canonicalize_dtype(float))
    return dataclasses.replace(network, max_lag=as_count(max_lag, "max_lag"))


@functools.lru_cache(maxsize=4)
def _uniform(variables: int, states: int, parents: int, _dtype: Any) -> dbn.DiscreteNetwork:
    table = np.broadcast_to(1 / states, (states,) * (parents + 1))
    family = [(parent, 1) for parent in range(parents)], table
    with jax.ensure_compile_time_eval():
        return dbn.from_tables(dict.fromkeys(range(variables), family))


@compiled
def _planted(
    key: PRNGKeyArray, template: dbn.DiscreteNetwork, concentration: Array, stickiness: Array
) -> dbn.DiscreteNetwork:
    parent_key, lag_key, table_key = jax.random.split(key, 3)
    (count, slots), (_, rows, states) = template.parents.shape, template.tables.shape
    own = jnp.arange(count, dtype=jnp.int32)
    draws = jax.random.uniform(parent_key, (count, count), jnp.float32).at[own, own].set(2)
    lags = jax.random.randint(lag_key, (count, slots), 1, template.max_lag + 1, jnp.int32)
    tables = jax.random.dirichlet(
        table_key, jnp.full(states, concentration), (count, rows), stickiness.dtype
    )
    stay = jnp.repeat(jnp.eye(states, dtype=tables.dtype), rows // states, axis=0)[None]
    return dataclasses.replace(
        template,
        parents=jax.lax.top_k(draws, slots)[1],
        lags=lags.at[:, 0].set(1),
        tables=stickiness * stay + (1 - stickiness) * tables,
    )


@compiled
def _xor(key: PRNGKeyArray, template: dbn.DiscreteNetwork, noise: Array) -> dbn.DiscreteNetwork:
    parent_key, lag_key = jax.random.split(key)
    count, _, states = template.tables.shape
    parents = jax.random.choice(parent_key, count - 1, (2,), replace=False).astype(jnp.int32)
    lags = jax.random.randint(lag_key, (2,), 1, template.max_lag + 1, jnp.int32)
    total = np.add.outer(np.arange(states), np.arange(states)).ravel() % states
    table = (1 - noise) * jax.nn.one_hot(total, states, dtype=noise.dtype) + noise / states
    return dataclasses.replace(
        template,
        parents=jnp.full_like(template.parents, -1).at[-1].set(parents),
        lags=jnp.zeros_like(template.lags).at[-1].set(lags),
        tables=template.tables.at[-1].set(table),
    )
