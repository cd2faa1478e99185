"""Drawing a series from a network."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts._core import (
    as_count,
    compiled,
    has_failed,
    in_transform,
    non_finite,
    report,
    take_rows,
    void_if_failed,
    worst,
)
from jaxts.dbn._discretiser import standard_length, to_states
from jaxts.dbn._history import FAILURES, after_history, is_whole, recent_rows
from jaxts.dbn._linear import last_window, propagate
from jaxts.dbn._network import DiscreteNetwork, GaussianNetwork, Network, check_network
from jaxts.dbn._paths import Paths, Sampler, start_paths
from jaxts.dbn._problem import MAX_CELLS
from jaxts.dbn._steady import stabilised, steady

_FILTER_PATHS = 256


class Path(NamedTuple):
    """One simulated series, as states and as values in the data's units."""

    states: Int[Array, "length variables"]
    values: Float[Array, "length variables"]
    status: Int[Array, ""]


def simulate(key: PRNGKeyArray, model: Network, length: int, *, history: Any = None) -> Path:
    """One series of `length` rows that follows `history`, or else a long unseen run.

    A discrete network's `values` are drawn from the `typical` ones of each state. A continuous
    one is damped as in `forecast`, or without a history as in `explain`. Use `jax.vmap` over keys
    for more series. The cost is O(length variables).
    """
    check_network(model)
    length = as_count(length, "length", maximum=MAX_CELLS // len(model.names))
    rows = None if history is None else recent_rows(model, history)
    # Draws do not depend on how many follow them.
    drawn = length if in_transform(key, model, rows) else standard_length(length)
    path = _simulate(key, model, rows, length=drawn, whole=rows is None or is_whole(model, rows))
    return report(take_rows(path, slice(length)), **FAILURES)


@compiled
def _simulate(
    key: PRNGKeyArray, model: Network, rows: Array | None, *, length: int, whole: bool
) -> Path:
    unseen = 0 if rows is not None else 10 * model.max_lag + 2048
    if isinstance(model, GaussianNetwork):
        values = _draw_values(key, model, rows, unseen + length)[unseen:]
        states = to_states(model.discretiser.edges, values)
        status = worst(
            non_finite(values), model.status if rows is None else model.status_with(rows)
        )
    else:
        assert isinstance(model, DiscreteNetwork)
        state_key, value_key = jax.random.split(key)
        states, status = _draw_states(state_key, model, rows, unseen + length, whole)
        states, typical = states[unseen:], model.discretiser.typical
        quantile = jax.random.randint(value_key, states.shape, 0, typical.shape[-1], jnp.int32)
        values = typical[jnp.arange(len(typical), dtype=jnp.int32)[None], states, quantile]
    return void_if_failed(Path(jnp.where(has_failed(status), -1, states), values, status))


def _draw_values(
    key: PRNGKeyArray, model: GaussianNetwork, rows: Array | None, steps: int
) -> Array:
    past_key, noise_key = jax.random.split(key)
    dtype, past = model.noise.dtype, None
    if rows is None:
        model = steady(model)
    else:
        window = last_window(model, model.scaling.standardise(rows))
        model = stabilised(model, window[-1, :, 0])
        past = window @ jax.random.normal(past_key, (window.shape[-1], 1), dtype).at[0].set(1)
    noise = model.noise[None] * jax.random.normal(noise_key, (steps, len(model.noise)), dtype)
    return model.scaling.restore(
        propagate(model, (model.bias[None] + noise)[..., None], past)[..., 0]
    )


def _draw_states(
    key: PRNGKeyArray, model: DiscreteNetwork, rows: Array | None, steps: int, whole: bool
) -> tuple[Array, Array]:
    start_key, pick_key, step_key = jax.random.split(key, 3)
    sampler, status = Sampler(model), model.status
    if rows is None:
        path = start_paths(start_key, model, model.max_lag, 1)
    else:
        paths, status = after_history(start_key, sampler, rows, _FILTER_PATHS, whole)
        pick = jax.random.randint(pick_key, (1,), 0, _FILTER_PATHS, np.int32)
        path = Paths(paths.ring[..., pick], paths.seeds[..., pick], paths.time)

    def step(own: Paths, seeds: Array) -> tuple[Paths, Array]:
        own = sampler.step(own._replace(seeds=seeds))
        return own, own.latest(0)[:, 0].astype(jnp.int32)

    seeds = jax.random.bits(step_key, (steps, *path.seeds.shape), jnp.uint32)
    return jax.lax.scan(step, path, seeds)[1], status
