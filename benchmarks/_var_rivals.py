"""Simulated series, and the rivals that several VAR benchmarks share."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from benchmarks.harness import require

BOUND = 1.25

Series = Float[np.ndarray, "rows variables"]
Errors = Callable[[Any], Any]
# The first step, its decay over the whole search, and the crossover rate.
Settings = tuple[float, float, float]


def simulated(
    count: int, rows: int, radius: float, variables: int = 3, seed: int = 0
) -> Float[np.ndarray, "count rows variables"]:
    """Series from random VAR(2) processes of the given spectral radius."""
    rng = np.random.default_rng(seed)
    companion = np.tile(np.eye(2 * variables, k=-variables), (count, 1, 1))
    companion[:, :variables] = rng.normal(size=(count, variables, 2 * variables))
    shrink = radius / np.abs(np.linalg.eigvals(companion)).max(axis=1)
    first, second = np.split(companion[:, :variables], 2, axis=2)
    first, second = first * shrink[:, None, None], second * shrink[:, None, None] ** 2
    series = rng.normal(size=(rows + 100, count, variables, 1))
    for t in range(2, len(series)):
        series[t] += first @ series[t - 1] + second @ series[t - 2]
    return np.ascontiguousarray(series[100:, :, :, 0].swapaxes(0, 1))


def total_errors(standard: Series, order: int) -> Errors:
    """VARGA's objective for a whole population, as one matrix product in NumPy or JAX."""
    padded = np.pad(standard, ((order - 1, 0), (0, 0)))
    lags = np.hstack([padded[order - lag : -lag] for lag in range(1, order + 1)])
    targets = standard[1:].T.reshape(1, -1)

    def errors(members: Any) -> Any:
        forecasts = members.reshape(-1, lags.shape[1]) @ lags.T
        return abs(forecasts.reshape(len(members), -1) - targets).sum(axis=1)

    return errors


def evosax_search(
    errors: Errors, shape: tuple[int, int], reach: float, generations: int
) -> Callable[[Settings, PRNGKeyArray], Float[Array, ""]]:
    """`SimpleGA` in one `scan`, from (members, genes) within `reach` of 0, to its least error."""
    algorithm = require("evosax.algorithms").SimpleGA(shape[0], jnp.zeros(shape[1]))

    def search(settings: Settings, key: PRNGKeyArray) -> Float[Array, ""]:
        step, decay, crossover_rate = settings
        parameters = algorithm.default_params.replace(crossover_rate=crossover_rate)

        def generation(state: Any, key: PRNGKeyArray) -> tuple[Any, None]:
            std = step * decay ** (state.generation_counter / generations)
            members, _ = algorithm.ask(key, state.replace(std=std), parameters)
            return algorithm.tell(key, members, errors(members), state, parameters)[0], None

        start_key, search_key = jax.random.split(key)
        members = jax.random.uniform(start_key, shape, minval=-reach, maxval=reach)
        state = algorithm.init(key, members, errors(members), parameters)
        state, _ = jax.lax.scan(generation, state, jax.random.split(search_key, generations))
        return state.best_fitness

    return search


def yule_walker(series: Series, max_order: int) -> Float[np.ndarray, "lags variables variables"]:
    """Whittle's recursion in NumPy, and the coefficients at the order that AIC chooses."""
    rows, variables = series.shape
    centred = series - series.mean(axis=0)
    moments = np.array([centred[h:].T @ centred[: rows - h] for h in range(max_order + 1)]) / rows
    forward = backward = moments[:0]
    forward_noise = backward_noise = moments[0]
    fits, noises = [forward], [forward_noise]
    for lag in range(max_order):
        unexplained = moments[lag + 1] - (forward @ moments[lag:0:-1]).sum(axis=0)
        ahead = np.linalg.solve(backward_noise, unexplained.T).T
        behind = np.linalg.solve(forward_noise, unexplained).T
        forward, backward = (
            np.concatenate([forward - ahead @ backward[::-1], ahead[None]]),
            np.concatenate([backward - behind @ forward[::-1], behind[None]]),
        )
        forward_noise = forward_noise - ahead @ unexplained.T
        backward_noise = backward_noise - behind @ unexplained
        fits.append(forward)
        noises.append(forward_noise)
    aic = rows * np.linalg.slogdet(noises)[1] + 2 * np.arange(max_order + 1) * variables**2
    return fits[aic.argmin()]
