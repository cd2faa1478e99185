"""Tables and weights for given links."""

import dataclasses

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Scaling,
    Status,
    compiled_for_one_use,
    flag,
    masked_mean,
    non_finite,
    void_if_failed,
    worst,
)
from jaxts.dbn._moments import noise_floor
from jaxts.dbn._network import DiscreteNetwork, GaussianNetwork, Network, regressors, table_cells
from jaxts.dbn._problem import Problem
from jaxts.dbn._scorer import IN_BOUNDS, split_links


@compiled_for_one_use
def estimate(
    problem: Problem,
    links: Int[Array, "variables slots"],
    rows: Bool[Array, " length"] | None = None,
) -> Network:
    """The network with these links, fitted to those of `rows` in which a family has no gap."""
    rows = jnp.ones(len(problem.values), bool) if rows is None else rows
    scored = jnp.sum(problem.scorer.weights, where=rows[problem.scorer.max_lag :])
    status = worst(problem.status, flag(scored < 2, Status.TOO_FEW_ROWS))
    problem = dataclasses.replace(problem, status=status)
    parents, lags = split_links(links)
    if problem.scaling is None:
        return void_if_failed(_tables(problem, parents, lags, rows))
    return void_if_failed(_weights(problem, problem.scaling, parents, lags, rows))


def _tables(problem: Problem, parents: Array, lags: Array, rows: Array) -> DiscreteNetwork:
    discretiser, dtype = problem.discretiser, problem.values.dtype
    count, width = len(parents), discretiser.width
    cell, whole = table_cells(
        discretiser, parents, lags, problem.scorer.max_lag, problem.values, problem.position
    )
    counts = jnp.zeros(count * width ** (parents.shape[1] + 1), jnp.int32)
    counts = counts.at[cell].add((whole & rows[None]).astype(jnp.int32), **IN_BOUNDS)
    states = jnp.where(rows[None], problem.scorer.series, -1)
    every = jnp.arange(width, dtype=jnp.int32)
    totals = jnp.sum(
        states[:, None] == every.astype(jnp.int8)[None, :, None], axis=-1, dtype=jnp.int32
    )
    prior = jnp.where(every[None] < discretiser.num_states[:, None], problem.smoothing, 0)

    def shares(counts: Array, prior: Array) -> Array:
        smoothed = counts.astype(dtype) + prior
        return smoothed / jnp.sum(smoothed, axis=-1, keepdims=True)

    return DiscreteNetwork(
        parents=parents,
        lags=lags,
        tables=shares(counts.reshape(count, -1, width), prior[:, None]),
        frequencies=shares(totals, prior),
        discretiser=discretiser,
        max_lag=problem.scorer.max_lag,
        status=problem.status,
    )


def _weights(
    problem: Problem, scaling: Scaling, parents: Array, lags: Array, rows: Array
) -> GaussianNetwork:
    own, inputs, whole = regressors(
        scaling, parents, lags, problem.scorer.max_lag, problem.values, problem.position
    )
    design = jnp.concatenate([jnp.ones_like(own)[..., None], inputs, own[..., None]], axis=-1)
    solve = jax.vmap(_least_squares, in_axes=(1, 1, 0))
    solution, noise = solve(design, whole & rows[:, None], parents >= 0)
    seen = jnp.isfinite(problem.values) & rows[:, None]
    levels = masked_mean(own, seen)
    return GaussianNetwork(
        parents=parents,
        lags=lags,
        weights=jnp.where(parents >= 0, solution[:, 1:], 0),
        bias=solution[:, 0],
        noise=noise,
        levels=levels,
        spreads=jnp.sqrt(jnp.maximum(masked_mean((own - levels[None]) ** 2, seen), noise**2)),
        scaling=scaling,
        discretiser=problem.discretiser,
        max_lag=problem.scorer.max_lag,
        status=worst(problem.status, non_finite(solution, noise)),
    )


def _least_squares(
    design: Float[Array, "rows terms"], whole: Array, used: Array
) -> tuple[Array, Float[Array, ""]]:
    """The bias and weights, and the noise. Without rows to spare, that is the variable's spread."""
    dtype = design.dtype
    count = jnp.sum(whole, dtype=dtype)
    # A ridge at the level of rounding settles empty slots and repeated parents.
    ridge = jnp.sqrt(noise_floor(dtype) / 8 * jnp.maximum(count, 1))
    matrix = jnp.where(whole[:, None], design, 0)
    matrix = jnp.concatenate([matrix, ridge * jnp.eye(design.shape[1], dtype=dtype)])
    upper = jnp.linalg.qr(matrix, mode="r")
    spare = count - 1 - jnp.sum(used, dtype=dtype)
    variance = jnp.where(spare > 0, upper[-1, -1] ** 2 / jnp.maximum(spare, 1), 1)
    solution = solve_triangular(upper[:-1, :-1], upper[:-1, -1])
    return solution, jnp.sqrt(variance + noise_floor(dtype))
