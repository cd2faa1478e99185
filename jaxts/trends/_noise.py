"""Noise that is correlated from one value to the next, as a plant's usually is.

Such noise has slow swings, which a test for independent noise takes for shape. The model here is a
first-order autoregression, fitted by restricted likelihood to the residuals of the free spline.
That spline has absorbed the slowest swings, so its residuals hardly tell 0.7 from 0.95. The
correlation used is therefore the strongest that they do not rule out.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float

from jaxts._core import compiled, safe_sqrt
from jaxts.trends._problem import Problem, Rows, Summary, unresolved_misfit
from jaxts.trends._spline import Knots, basis_at, interval_of, ratio

_CORRELATIONS = np.array([0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95])
# Denser times are averaged in blocks, so that the model describes the scale of the knots.
_BLOCKS_PER_INTERVAL = 8
# A correlation is ruled out if its deviance is this far above the least: one-sided, 1 in 100.
_RULED_OUT = 5.4
# Fewer degrees of freedom say nothing of the correlation.
_MIN_FREEDOM = 10


class Correlated(NamedTuple):
    """The noise, if it is correlated. A fit's misfit is then (d - centre)' metric (d - centre)."""

    metric: Float[Array, "size size"]
    centre: Float[Array, " size"]
    # The problem's own, with the variance, freedom and unresolved misfit under this model.
    summary: Summary
    # Independent noise of this variance would disturb the spline as much.
    equivalent_variance: Float[Array, ""]
    # The deviance of independent noise above the least: χ² of one degree, if that is true.
    evidence: Float[Array, ""]
    estimable: Bool[Array, ""]


class _Blocks(NamedTuple):
    """Means over runs of distinct times, scaled by the root of their weight."""

    times: Float[Array, " blocks"]
    filled: Bool[Array, " blocks"]
    design: Float[Array, "blocks size"]
    residuals: Float[Array, " blocks"]


def correlated_noise(problem: Problem, rows: Rows) -> Correlated:
    """The strongest correlation that is plausible, in O(rows + intervals³)."""
    # Only the first stage compiles again for another length of series.
    return _estimate(problem, _blocks(problem.quadratic.knots, rows))


@compiled
def _blocks(knots: Knots, rows: Rows) -> _Blocks:
    size, count = len(knots) + 2, _BLOCKS_PER_INTERVAL * (len(knots) - 1)
    wanted = _BLOCKS_PER_INTERVAL * jnp.sum(jnp.diff(knots) > 0, dtype=jnp.int32)
    length = (jnp.sum(jnp.isfinite(rows.distinct), dtype=jnp.int32) - 1) // wanted + 1
    firsts = length * jnp.arange(1, count, dtype=jnp.int32)
    edges = sum(rows.distinct.at[firsts - i].get(mode="fill", fill_value=np.inf) for i in (0, 1))
    times = jnp.where(rows.weights > 0, rows.times, 0)
    block = jnp.searchsorted(edges / 2, times)

    basis = basis_at(knots, times)
    terms = rows.weights[:, None] * jnp.stack([jnp.ones_like(times), times, rows.residuals], axis=1)
    masses, time_sums, sums = jax.ops.segment_sum(terms, block, count).T
    columns = basis.interval[:, None] + jnp.arange(4, dtype=jnp.int32)[None]
    design = jnp.zeros((count, size), knots.dtype)
    design = design.at[block[:, None], columns].add(rows.weights[:, None] * basis.values)
    scale = ratio(1.0, safe_sqrt(masses))
    return _Blocks(ratio(time_sums, masses), masses > 0, scale[:, None] * design, scale * sums)


@compiled
def _estimate(problem: Problem, blocks: _Blocks) -> Correlated:
    quadratic, summary, dtype = problem.quadratic, problem.summary, blocks.times.dtype
    # Each block's predecessor, and how many usual steps lie between them.
    latest = jax.lax.cummax(jnp.where(blocks.filled, jnp.arange(len(blocks.filled)), -1))
    previous = jnp.pad(latest[:-1], (1, 0), constant_values=-1)
    linked = blocks.filled & (previous >= 0)
    steps = jnp.where(linked, blocks.times - blocks.times[previous], 0)
    count = jnp.sum(blocks.filled, dtype=dtype)
    lags = jnp.maximum(ratio(steps * (count - 1), jnp.sum(steps)), 1)

    table = jnp.column_stack([blocks.design, blocks.residuals])
    independent = table.T @ table
    freedom = jnp.maximum(count - summary.rank, 1)

    def refit(correlation: Array) -> tuple[Array, ...]:
        decay = jnp.where(linked, correlation**lags, 0)
        whitened = (table - decay[:, None] * table[previous]) / jnp.sqrt(1 - decay**2)[:, None]
        change = whitened.T @ whitened - independent
        metric = quadratic.metric + change[:-1, :-1]
        factor = jnp.linalg.cholesky(metric)
        centre = cho_solve((factor, True), change[:-1, -1])
        residuals = whitened[:, -1] - whitened[:, :-1] @ centre
        variance = jnp.sum(residuals**2) / freedom
        volume = 2 * jnp.sum(jnp.log(jnp.diag(factor))) + jnp.sum(jnp.log1p(-(decay**2)))
        return volume + freedom * jnp.log(variance), variance, metric, centre, residuals

    correlations = jnp.asarray(_CORRELATIONS, dtype)
    deviances, variances, *fits = jax.lax.map(refit, correlations)
    deviances = jax.lax.stop_gradient(jnp.where(jnp.isfinite(deviances), deviances, jnp.inf))
    deviances -= jnp.min(deviances)
    chosen = jnp.argmax(jnp.where(deviances <= _RULED_OUT, correlations, -1))
    metric, centre, residuals = (each[chosen] for each in fits)
    variance = jnp.maximum(variances[chosen], summary.variance)

    # A correlation that dies out within a block shows only in the variance of the blocks.
    row_freedom = summary.observed - summary.rank
    rise = jnp.maximum(ratio(variances[0] * row_freedom, summary.sse) - 1, 0)
    evidence = deviances[0] + rise**2 * freedom / 2

    interval, weights = interval_of(quadratic.knots, blocks.times), blocks.filled.astype(dtype)
    unresolved = unresolved_misfit(
        quadratic.knots, interval, blocks.times, weights, residuals, summary.rank
    )
    return Correlated(
        metric,
        centre,
        summary._replace(variance=variance, freedom=freedom, unresolved=unresolved),
        variance * _mean_power(correlations[chosen], jnp.pi * (1 - freedom / count)),
        evidence,
        (freedom >= _MIN_FREEDOM) & jnp.isfinite(evidence),
    )


def _mean_power(correlation: Array, frequency: Array) -> Array:
    """The mean spectral density of a unit autoregression, from 0 to `frequency`."""
    gain = (1 + correlation) / (1 - correlation)
    return 2 * jnp.arctan(gain * jnp.tan(frequency / 2)) / frequency
