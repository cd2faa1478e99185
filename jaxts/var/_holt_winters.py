"""Holt-Winters smoothing of each variable alone, with its gains found by the genetic algorithm."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts import evolution
from jaxts._core import (
    Names,
    Scaling,
    Status,
    as_count,
    column_names,
    compiled_for_one_use,
    flag,
    judged,
    report,
    storable,
    with_names,
    worst,
)
from jaxts.var._data import MAX_CELLS, NEED_ROWS, Table, as_table, standardise, zero_filled
from jaxts.var._model import Elapsed, Model, Row, State, count_rows
from jaxts.var._search import Norm, as_norm, as_population, loss

Gains = Float[Array, "variables 2"]


@storable("var.HoltWintersModel")
class HoltWintersModel(Model):
    """For each variable: forecast l + b, then l' = a x + (1 - a)(l + b), b' = b + c (l' - l - b).

    Attributes:
        gains: a and c for each variable.
        variance: The variance of a one-step error, in standard units.
    """

    gains: Gains
    variance: Float[Array, " variables"]
    scaling: Scaling
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)

    def start(self) -> tuple[Row, State]:
        return jnp.zeros_like(self.variance), jnp.zeros_like(self.gains.T)

    def predict(self, memory: Row, state: State, elapsed: Elapsed) -> Row:
        return jnp.where(memory > 0, state[0] + state[1], 0)

    def noise_variance(self, memory: Row, state: State, elapsed: Elapsed) -> Row:
        return jnp.where(memory > 0, self.variance, 1)

    def noise_correlation(self) -> Array:
        return jnp.eye(self.num_variables, dtype=self.variance.dtype)

    def absorb(self, memory: Row, state: State, row: Row, elapsed: Elapsed) -> State:
        smoothed = _smooth(self.gains, state, row - state[0] - state[1])
        return jnp.where(memory[None] > 0, smoothed, _first_state(row))

    def remember(self, memory: Row, state: State, row: Row, elapsed: Elapsed) -> Row:
        return count_rows(memory, row)


def fit_holt_winters(
    key: PRNGKeyArray,
    series: Any,
    *,
    population: int = 32,
    generations: int = 60,
    norm: Norm = "absolute",
) -> HoltWintersModel:
    """Fit a level and a trend, with no season, to each variable on its own.

    The level starts at the first value and the trend at zero. The two gains, each from 0 to 1,
    minimise the one-step error. If this beats a VAR, the variables tell little about each other.
    The cost is O(generations population rows variables).

    Args:
        key: The source of the search's random choices.
        series: Evenly spaced rows, (rows, variables), NaN where missing.
        population: The number of candidates, which must be even.
        generations: The number of generations.
        norm: Whether errors are summed as "absolute" values or "squared".
    """
    table = as_table(series)
    model = _fit(
        key,
        table,
        population=as_population(population, MAX_CELLS // 8 // table.values.shape[1]),
        generations=as_count(generations, "generations"),
        norm=as_norm(norm),
    )
    model = with_names(model, column_names(series, "series"))
    return report(model, TOO_FEW_ROWS=NEED_ROWS)


def _first_state(row: Row) -> State:
    return jnp.stack([row, jnp.zeros_like(row)])


def _smooth(gains: Gains, state: State, error: Row) -> State:
    level, trend = state
    step = gains[:, 0] * error
    return jnp.stack([level + trend + step, trend + gains[:, 1] * step])


def _total_loss(gains: Gains, values: Float[Array, "rows variables"], norm: Norm) -> Row:
    def advance(carry: tuple[State, Row], row: Row) -> tuple[tuple[State, Row], None]:
        state, total = carry
        error = jnp.where(jnp.isnan(row), 0, zero_filled(row) - state[0] - state[1])
        return (_smooth(gains, state, error), total + loss(error, norm)), None

    # A level that waits at the first value makes no error until that has passed.
    first = jnp.take_along_axis(values, jnp.argmin(jnp.isnan(values), axis=0)[None], axis=0)[0]
    return jax.lax.scan(advance, (_first_state(zero_filled(first)), jnp.zeros_like(first)), values)[
        0
    ][1]


@compiled_for_one_use
def _fit(
    key: PRNGKeyArray, table: Table, *, population: int, generations: int, norm: Norm
) -> HoltWintersModel:
    panel = standardise(table)
    values = panel.values
    start_key, search_key = jax.random.split(key)
    # The variables' scores are separate, so crossover by parts runs one search for each.
    search = evolution.evolve(
        search_key,
        lambda gains, values: -_total_loss(gains, values, norm),
        jax.random.uniform(start_key, (population, values.shape[1], 2), values.dtype),
        evolution.Operators(
            evolution.GaussianMutation(0.25, jnp.asarray(0.05, values.dtype), 0, 1),
            crossover=evolution.best_parts,
        ),
        data=values,
        generations=generations,
    )
    last = search.population
    gains = last.members[jnp.argmax(last.scores, axis=0), jnp.arange(values.shape[1])]

    # The first value starts the level, and each gain costs a degree of freedom.
    freedom = jnp.sum(panel.observed, axis=0, dtype=values.dtype) - 3
    variance = _total_loss(gains, values, "squared") / jnp.maximum(freedom, 1)
    variance = jnp.where(freedom >= 1, variance, 1) + float(jnp.finfo(values.dtype).eps)
    status = worst(panel.status, flag(jnp.max(freedom) < 2, Status.FEW_CALIBRATION_POINTS))
    return judged(
        HoltWintersModel(gains=gains, variance=variance, scaling=panel.scaling, status=status)
    )
