"""Noise that is correlated from one value to the next, as a plant's usually is.

Such noise has slow swings, which a test for independent noise takes for shape. Here it is a
first-order autoregression, alone or beneath white noise, of the kind that is likeliest for the
residuals of the best fit. A sequence that misses a fault leaves correlated residuals too, so the
swings are capped at the most that is plausible around any smooth curve.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Bool, Float

from jaxts._core import compiled_for_one_use, safe_sqrt
from jaxts.trends._alphabet import Shape
from jaxts.trends._problem import Problem, Rows, Summary, unresolved_misfit
from jaxts.trends._spline import Knots, basis_at, interval_of, ratio, second_differences

# Each kind of noise: the autoregression's correlation, and its share of the variance.
_CORRELATIONS, _SHARES = np.transpose(
    [(c, 1) for c in (0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95)]
    + [(c, s) for c in (0.8, 0.9, 0.95) for s in (0.25, 0.4, 0.55, 0.7, 0.85)]
)
# Whether the row's kind swings no more than the column's.
_MILDER = (_CORRELATIONS[:, None] <= _CORRELATIONS) & (_SHARES[:, None] <= _SHARES)
_MILDER[0] = True
# The variance of the bends, beside that of the noise in the mean of a knot interval.
_BEND_VARIANCES = np.logspace(-2.5, 11, 55)
# Denser times are averaged in blocks, so that the model describes the scale of the knots.
_BLOCKS_PER_INTERVAL = 8
# A kind is ruled out if its deviance is this far above the least: one-sided, 1 in 100.
_RULED_OUT = 5.4
# Independent noise gives this much evidence of correlation less than 1 time in 100.
_EVIDENT = 6.0
# Independent noise is kept while it leaves some strict sequence a p-value above this.
_ADEQUATE = 0.05
# With fewer degrees of freedom, what a few knots cannot follow passes for correlation.
_MIN_FREEDOM = 32


class Autoregressions(NamedTuple):
    """The free spline by generalised least squares, for each kind of noise.

    Moving the coefficients by d costs (d - centre)' metric (d - centre) more than `sse`.
    """

    metric: Float[Array, "kinds size size"]
    centre: Float[Array, "kinds size"]
    sse: Float[Array, " kinds"]
    unresolved: Float[Array, " kinds"]
    # The log determinant of the noise's correlation matrix.
    volume: Float[Array, " kinds"]
    # -2 log likelihood, if the curve is a spline with random bends.
    deviance: Float[Array, " kinds"]
    blocks: Float[Array, ""]


class Correlated(NamedTuple):
    """The noise as an autoregression. It is of use only if `evident`."""

    evident: Bool[Array, ""]
    # What each sequence's constraints add to the generalised sum of squares.
    misfits: Float[Array, " sequences"]
    summary: Summary
    # Independent noise of this variance would disturb the spline as much.
    equivalent_variance: Float[Array, ""]


class _Blocks(NamedTuple):
    """Means over runs of distinct times, scaled by the root of their weight."""

    times: Float[Array, " blocks"]
    filled: Bool[Array, " blocks"]
    design: Float[Array, "blocks size"]
    residuals: Float[Array, " blocks"]


def autoregressions(problem: Problem, rows: Rows) -> Autoregressions:
    """All that is needed of the rows, in O(rows + intervals³)."""
    # Only the first step compiles again for another length of series.
    return _refit(problem, _blocks(problem.quadratic.knots, rows))


def correlated(
    models: Autoregressions,
    summary: Summary,
    shapes: Shape,
    moves: Float[Array, "sequences size"],
    bound: Float[Array, " sequences"],
    found: Bool[Array, " sequences"],
) -> Correlated:
    """Choose the kind of noise for the sequences `found`, given their `departures`."""
    errors = moves[None] - models.centre[:, None]
    misfits = jnp.sum(errors * (errors @ models.metric), axis=2)
    log_sse = jnp.log(models.sse[:, None] + misfits)
    used = jnp.maximum(summary.rank - bound, 1)
    charge = 2 * used + jnp.log(models.blocks) * shapes.complexity.astype(used.dtype) / 2
    scores = jnp.min(models.volume[:, None] + models.blocks * log_sse, axis=0) + charge
    best = jnp.argmin(jnp.where(found, scores, jnp.inf))

    # The restricted likelihood, since a fit absorbs the slowest swings of the noise.
    power = _mean_power(jnp.pi * used[best] / (models.blocks + 1))
    deviance = models.volume + (models.blocks - used[best]) * log_sse[:, best]
    deviance -= used[best] * jnp.log(power)
    plausible = models.deviance <= jnp.min(models.deviance) + _RULED_OUT
    # Faint drift can explain any small fault, so it counts only once white noise is ruled out.
    considered = ~plausible[0] | (_SHARES == 1)
    allowed = considered & jnp.any(_MILDER & (plausible & considered)[None], axis=1)
    chosen = jnp.argmin(jnp.where(allowed, deviance, jnp.inf))

    # A correlation that dies out within a block shows only in the variance of the blocks.
    freedom = jnp.maximum(models.blocks - summary.rank, 1)
    rise = ratio(models.sse[0] / freedom * (summary.observed - summary.rank), summary.sse) - 1
    evidence = deviance[0] - deviance[chosen] + jnp.maximum(rise, 0) ** 2 * freedom / 2
    estimable = (freedom >= _MIN_FREEDOM) & jnp.all(jnp.isfinite(deviance))
    # Ringing beside a kink is correlated too, but unlike such noise it has no slow swings.
    chances = summary.p_values(summary.added_sse(moves), bound)
    adequate = jnp.any(found & (2 * bound >= used) & (chances > _ADEQUATE))
    variance = jnp.maximum(models.sse[chosen] / freedom, summary.variance)
    return Correlated(
        (evidence > _EVIDENT) & estimable & ~adequate,
        misfits[chosen],
        summary._replace(variance=variance, freedom=freedom, unresolved=models.unresolved[chosen]),
        variance * _mean_power(jnp.pi * (1 - freedom / models.blocks))[chosen],
    )


@compiled_for_one_use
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


@compiled_for_one_use
def _refit(problem: Problem, blocks: _Blocks) -> Autoregressions:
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

    bends = second_differences(quadratic.knots)
    bend_variances = jnp.asarray(_BEND_VARIANCES, dtype) * summary.rank / jnp.sum(summary.gram)
    interval, weights = interval_of(quadratic.knots, blocks.times), blocks.filled.astype(dtype)

    def refit(whitened: Array) -> tuple[Array, ...]:
        change = whitened.T @ whitened - independent
        metric = quadratic.metric + change[:-1, :-1]
        factor = jnp.linalg.cholesky(metric)
        centre = cho_solve((factor, True), change[:-1, -1])
        residuals = whitened[:, -1] - whitened[:, :-1] @ centre
        # The floor keeps the logarithms finite for data that a spline fits exactly.
        sse = jnp.sum(residuals**2) + float(jnp.finfo(dtype).eps) ** 2
        unresolved = unresolved_misfit(
            quadratic.knots, interval, blocks.times, weights, residuals, summary.rank
        )
        arguments = factor, bends, quadratic.coefficients + centre, bend_variances, sse, freedom
        return metric, centre, sse, unresolved, _deviance(*jax.lax.stop_gradient(arguments))

    whitened, volume = _whitened(table, blocks.filled, lags)
    *fits, deviance = jax.lax.map(refit, whitened)
    return Autoregressions(*fits, volume=volume, deviance=volume + deviance, blocks=count)


def _whitened(
    table: Float[Array, "blocks columns"], filled: Bool[Array, " blocks"], lags: Array
) -> tuple[Float[Array, "kinds blocks columns"], Float[Array, " kinds"]]:
    """A Kalman filter's standard errors for each kind of noise, and its log determinant."""
    correlations, shares = (jnp.asarray(a, table.dtype)[:, None] for a in (_CORRELATIONS, _SHARES))
    decays = jnp.where(filled[:, None, None], correlations[None] ** lags[:, None, None], 1)

    def step(belief: tuple[Array, Array], inputs: tuple[Array, ...]) -> tuple[tuple, tuple]:
        (swing, doubt), (row, seen, decay) = belief, inputs
        swing, doubt = decay * swing, shares + decay**2 * (doubt - shares)
        error = jnp.where(seen, row[None] - swing, 0)
        variance = jnp.where(seen, doubt + 1 - shares, 1)
        gain = jnp.where(seen, doubt / variance, 0)
        return (swing + gain * error, doubt - gain * doubt), (error, variance)

    start = jnp.zeros((len(shares), table.shape[1]), table.dtype), shares
    errors, variances = jax.lax.scan(step, start, (table, filled, decays))[1]
    return (errors / jnp.sqrt(variances)).swapaxes(0, 1), jnp.sum(jnp.log(variances), axis=(0, 2))


def _deviance(
    factor: Array, bends: Array, coefficients: Array, priors: Array, sse: Array, freedom: Array
) -> Float[Array, ""]:
    """-2 log likelihood of a least-squares spline, at the best of the `priors` for its bends."""
    spread = solve_triangular(factor, bends.T, lower=True)
    errors, axes = jnp.linalg.eigh(spread.T @ spread)
    variances = jnp.maximum(errors, 0)[None] + priors[:, None]
    squares = sse + jnp.sum((bends @ coefficients @ axes)[None] ** 2 / variances, axis=1)
    count = jnp.sum(jnp.any(bends != 0, axis=1), dtype=sse.dtype)
    volume = jnp.sum(jnp.log(variances), axis=1) - (len(bends) - count) * jnp.log(priors)
    least = jnp.min(volume + (freedom + count) * jnp.log(squares))
    return least + 2 * jnp.sum(jnp.log(jnp.diag(factor)))


def _mean_power(frequency: Array) -> Float[Array, " kinds"]:
    """The mean spectral density of each kind of noise, from 0 to `frequency`."""
    correlations, shares = (jnp.asarray(a, frequency.dtype) for a in (_CORRELATIONS, _SHARES))
    gain = (1 + correlations) / (1 - correlations)
    return 1 - shares + shares * 2 * jnp.arctan(gain * jnp.tan(frequency / 2)) / frequency
