"""The unconstrained least-squares spline, which is all that a search needs to know of the data."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jax.scipy.special import ndtr
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Scaling,
    Status,
    compiled_for_one_use,
    data_status,
    fit_scaling,
    flag,
    has_failed,
    non_finite,
    number_status,
    without_wild_values,
    worst,
)
from jaxts.trends._data import TIMES_PER_INTERVAL, Layout, Profile, as_profile
from jaxts.trends._spline import Knots, basis_at, ratio, second_differences

# Given knots may miss the first and last time by this share of their span.
_KNOT_SLACK = 1e-5
# An episode that follows the ringing beside a kink can gain this many times the excess measured.
_RINGING = 3


class Quadratic(NamedTuple):
    """Moving the coefficients by d adds d' metric d to the penalised sum of squares."""

    knots: Knots
    coefficients: Float[Array, " size"]
    metric: Float[Array, "size size"]
    # With d = whitening x, that cost is |x|².
    whitening: Float[Array, "size size"]


class Rows(NamedTuple):
    """The data in standard units. A row that is not usable has weight 0."""

    # From 0 to 1, and NaN where missing.
    times: Float[Array, " rows"]
    # From the free spline.
    residuals: Float[Array, " rows"]
    weights: Float[Array, " rows"]
    # The times of the usable rows, in order and each once, followed by inf.
    distinct: Float[Array, " rows"]


class Summary(NamedTuple):
    """What the residuals of the unconstrained spline say, in standard units."""

    gram: Float[Array, "size size"]
    moment: Float[Array, " size"]
    sse: Float[Array, ""]
    observed: Float[Array, ""]
    # The degrees of freedom of the spline and of `variance`: inf if that was given.
    rank: Float[Array, ""]
    freedom: Float[Array, ""]
    variance: Float[Array, ""]
    # What an extra episode can gain from kinks too sharp for the knots, or from correlated noise.
    unresolved: Float[Array, ""]

    def added_sse(self, moves: Float[Array, "*fits size"]) -> Float[Array, "*fits"]:
        """What moving the coefficients adds to the sum of squares, without any penalty."""
        return jnp.sum(moves * (moves @ self.gram), axis=-1) - 2 * moves @ self.moment

    def p_values(self, added: Array, bound: Array) -> Array:
        """F tests of fits with `bound` fewer degrees of freedom, in Paulson's approximation."""
        bound = jnp.maximum(bound, 1)
        root = jnp.cbrt(jnp.maximum(added / (bound * self.variance), 1e-9))
        above, below = 2 / (9 * bound), 2 / (9 * jnp.maximum(self.freedom, 1))
        return ndtr((1 - above - (1 - below) * root) / jnp.sqrt(above + below * root**2))


class Units(NamedTuple):
    origin_parts: Float[Array, " parts"]
    span: Float[Array, ""]
    scaling: Scaling
    # The root of a standard sum of squares times this is that of the data.
    residual: Float[Array, ""]


class Problem(NamedTuple):
    """No shape here depends on the rows, so later stages serve every length of series."""

    quadratic: Quadratic
    summary: Summary
    units: Units
    status: Int[Array, ""]


class Prepared(NamedTuple):
    problem: Problem
    rows: Rows
    layout: Layout


def prepare(t: Any, y: Any, sequence: str, knots: Any, weights: Any, noise: Any = None) -> Prepared:
    """Place the knots and fit the spline without constraints, in O(rows + intervals³).

    The data and the knots must suffice for `sequence`.
    """
    profile, layout = as_profile(t, y, sequence, knots, weights, noise)
    problem, rows = _prepare(profile, intervals=layout.intervals, adaptive=layout.adaptive)
    return Prepared(problem, rows, layout)


def noise_status(problem: Problem) -> Int[Array, ""]:
    """Whether the residuals of the free spline suffice to estimate the noise."""
    freedom = problem.summary.freedom
    too_few = flag((freedom < 1) & ~has_failed(problem.status), Status.TOO_FEW_ROWS)
    return worst(too_few, flag(freedom < 5, Status.FEW_CALIBRATION_POINTS))


@compiled_for_one_use
def _prepare(profile: Profile, *, intervals: int, adaptive: bool) -> tuple[Problem, Rows]:
    profile = jax.tree.map(jnp.asarray, profile)
    knots, status = _knots(profile, intervals, adaptive)
    status = worst(status, _data_status(profile))
    failed = has_failed(status)
    even = jnp.linspace(0, 1, intervals + 1, dtype=knots.dtype)
    knots = jnp.where(failed, even, knots)
    start, span = knots[0], knots[-1] - knots[0]
    knots = jnp.where(knots < knots[-1], (knots - start) / span, 1)

    timed = jnp.isfinite(profile.times)
    usable = timed & jnp.isfinite(profile.values) & (profile.weights > 0) & ~failed
    times = (jnp.where(timed, profile.times, start) - start) / span
    column = jnp.where(usable, profile.values, jnp.nan)[:, None]
    tame, wild = without_wild_values(column, zero=-profile.offset)
    values = tame[:, 0]
    usable = ~jnp.isnan(values)
    weights = jnp.where(usable, profile.weights, 0)
    # Results do not depend on these units, so neither do their gradients.
    scaling = jax.lax.stop_gradient(fit_scaling(values))
    heaviest = jax.lax.stop_gradient(jnp.where(failed, 1, jnp.max(weights)))
    values, weights = jnp.where(usable, scaling.standardise(values), 0), weights / heaviest
    units = Units(
        jnp.append(profile.origin_parts, start),
        span,
        Scaling(scaling.offset + profile.offset, scaling.scale),
        scaling.scale * jnp.sqrt(heaviest),
    )
    noise = jnp.where(profile.noise_is_known & ~failed, profile.noise, 0) / units.residual
    quadratic, summary, residuals = _least_squares(
        knots, jnp.where(usable, times, 0), values, weights, noise
    )
    problem = Problem(quadratic, summary, units, worst(status, wild, non_finite(quadratic)))
    distinct = jax.lax.stop_gradient((jnp.asarray(profile.distinct) - start) / span)
    return problem, Rows(jnp.where(timed, times, jnp.nan), residuals, weights, distinct)


def _data_status(profile: Profile) -> Int[Array, ""]:
    return worst(
        data_status(jnp.asarray(profile.times)),
        data_status(jnp.asarray(profile.values)),
        flag(jnp.isinf(profile.weights), Status.INFINITE_INPUT),
        flag(profile.weights < 0, Status.BAD_SETTING),
        number_status(jnp.asarray(profile.noise)),
    )


def _knots(profile: Profile, intervals: int, adaptive: bool) -> tuple[Knots, Int[Array, ""]]:
    distinct = jnp.asarray(profile.distinct)
    count = jnp.sum(jnp.isfinite(distinct), dtype=jnp.int32)
    distinct = jnp.where(jnp.isfinite(distinct), distinct, 0)
    first, last = distinct[0], distinct[count - 1]
    status = flag(count < profile.times_needed, Status.TOO_FEW_ROWS)
    if profile.knots is not None:
        knots = jnp.asarray(profile.knots)
        slack = _KNOT_SLACK * (knots[-1] - knots[0])
        covers = (count == 0) | ((knots[0] - slack <= first) & (last <= knots[-1] + slack))
        valid = covers & jnp.all(jnp.diff(knots) > 0) & jnp.isfinite(slack)
        return knots, worst(status, flag(~valid, Status.BAD_SETTING))
    if not adaptive:
        return jnp.linspace(first, last, intervals + 1, dtype=distinct.dtype), status
    used = jnp.clip(count // TIMES_PER_INTERVAL, profile.intervals_needed, intervals)
    steps = jnp.minimum(jnp.arange(intervals + 1, dtype=jnp.int32), used)
    below, remainder = jnp.divmod(steps * ((count - 1) % used), used)
    below += steps * ((count - 1) // used)
    share = remainder.astype(distinct.dtype) / used.astype(distinct.dtype)
    return distinct[below] + share * (distinct[below + 1] - distinct[below]), status


def _least_squares(
    knots: Knots, times: Array, values: Array, weights: Array, noise: Float[Array, ""]
) -> tuple[Quadratic, Summary, Float[Array, " rows"]]:
    """The free spline and its residuals. A `noise` of 0 is estimated from those."""
    basis = basis_at(knots, times)
    size, dtype = len(knots) + 2, knots.dtype
    eps = float(jnp.finfo(dtype).eps)
    weighted = weights[:, None] * basis.values
    places = jnp.arange(size - 3)[:, None] + jnp.arange(4)[None]

    def by_interval(terms: Array) -> Array:
        return jax.ops.segment_sum(terms, basis.interval, size - 3)

    def moment_of(residuals: Array) -> Array:
        return jnp.zeros(size, dtype).at[places].add(by_interval(weighted * residuals[:, None]))

    blocks = by_interval(weighted[:, :, None] * basis.values[:, None])
    gram = jnp.zeros((size, size), dtype).at[places[:, :, None], places[:, None]].add(blocks)

    identity = jnp.eye(size, dtype=dtype)
    roughness = _roughness(knots, jnp.sum(blocks, axis=(1, 2)))
    count = jnp.sum(weights > 0, dtype=dtype)
    # Rounding in the sums must not make the matrix indefinite.
    jitter = 4 * eps * jnp.sqrt(1 + count / size) * jnp.diag(gram)
    padding = jnp.pad(jnp.diff(knots) == 0, (3, 0)).astype(dtype)
    metric = gram + roughness + jnp.diag(jitter + padding)
    factor = jnp.linalg.cholesky(jax.lax.stop_gradient(metric))
    whitening = solve_triangular(factor, identity, lower=True).T

    def refine(_: Array, coefficients: Array) -> Array:
        pull = moment_of(values - basis.curve(coefficients)) - roughness @ coefficients
        return coefficients + whitening @ (pull @ whitening)

    # The second pass removes the rounding of the first, and gives the gradient its missing terms.
    coefficients = jax.lax.fori_loop(0, 2, refine, jnp.zeros(size, dtype))
    residuals = values - basis.curve(coefficients)
    sse = jnp.sum(weights * residuals**2)
    rank = jnp.round(jnp.sum(whitening * (gram @ whitening)))
    variance = jnp.where(noise > 0, noise**2, ratio(sse, count - rank))
    variance = jnp.maximum(variance, max(100 * eps, 1e-7) ** 2)
    freedom = jnp.where(noise > 0, jnp.inf, count - rank)
    unresolved = unresolved_misfit(knots, basis.interval, times, weights, residuals, rank)
    summary = Summary(gram, moment_of(residuals), sse, count, rank, freedom, variance, unresolved)
    return Quadratic(knots, coefficients, metric, whitening), summary, residuals


def _roughness(knots: Knots, masses: Float[Array, " intervals"]) -> Float[Array, "size size"]:
    """A faint penalty on second differences, which decides the curve where there is no data.

    Constraints that bridge g empty intervals have a squared condition number of g³ over the
    penalty, so there it rises to keep that within the precision.
    """
    eps = float(jnp.finfo(knots.dtype).eps)
    index = jnp.arange(len(masses), dtype=knots.dtype)
    filled = (masses > 0) | (jnp.diff(knots) == 0)
    previous = jax.lax.cummax(jnp.where(filled, index, -1))
    following = jax.lax.cummin(jnp.where(filled, index, len(masses)), reverse=True)
    gaps = jnp.pad(following - previous - 1, 1)
    strength = jnp.maximum(eps**0.75, 4 * eps * jnp.maximum(gaps[:-1], gaps[1:]) ** 3)
    lightest = jnp.min(masses, where=masses > 0, initial=1 / eps)
    bends = second_differences(knots)
    return bends.T @ (lightest * strength[:, None] * bends)


def unresolved_misfit(
    knots: Knots, interval: Array, times: Array, weights: Array, residuals: Array, rank: Array
) -> Float[Array, ""]:
    """An analysis of variance of the residuals, between and within halves of the knot intervals.

    A spline rings beside a kink, and follows noise that is correlated. Both leave residuals that
    agree with their neighbours. Independent noise gives 0 about 97 times in 100.
    """
    middles = (knots[:-1] + knots[1:]) / 2
    half = 2 * interval + (times > middles[interval] + _KNOT_SLACK).astype(jnp.int32)
    terms = jnp.stack([weights, weights * residuals], axis=1)
    masses, sums = jax.ops.segment_sum(terms, half, 2 * len(middles)).T
    cells = jnp.sum(masses > 0, dtype=knots.dtype)
    between = jnp.sum(ratio(sums**2, masses))
    within = jnp.sum(weights * residuals**2) - between
    # The means of the halves reproduce about nine tenths of a spline.
    freedom = jnp.maximum(cells - 0.9 * rank, 1)
    freedom_within = jnp.sum(weights > 0, dtype=knots.dtype) - cells
    by_chance = freedom + 2 * jnp.sqrt(2 * freedom * (1 + ratio(freedom, freedom_within)))
    excess = between - by_chance * ratio(within, freedom_within)
    return jnp.where(freedom_within > 0, _RINGING * jnp.maximum(excess, 0), 0)
