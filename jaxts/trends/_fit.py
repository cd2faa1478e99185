"""Fitting one sequence, and evaluating the fitted curve."""

from typing import Any, NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Status,
    as_count,
    compiled,
    flag,
    pad_front,
    padded_length,
    report,
    take_rows,
    void_if_failed,
    worst,
)
from jaxts.trends._alphabet import Shape, as_sequence, encode
from jaxts.trends._data import Layout, as_profile
from jaxts.trends._problem import Problem, prepare
from jaxts.trends._results import Fit, Parts, assemble, curve_at
from jaxts.trends._search import Outcome, Plan, search
from jaxts.trends._spline import Spline

MAX_NODES = 100_000

DETAILS = {
    "NOT_CONVERGED": "The search stopped at `max_nodes`; `gap` bounds what it could still gain.",
    "BAD_SETTING": "`knots` must run from the first time with a value to the last, or beyond.",
    "TOO_FEW_ROWS": "The spline leaves none to estimate the noise. Give `noise`, or fewer `knots`.",
    "RIDGE_TOO_SMALL": "Here the ridge bridges knots that have no data, so use fewer `knots`.",
    "FEW_CALIBRATION_POINTS": "Few values are left to estimate the noise from. Give `noise`.",
}


class Curve(eqx.Module):
    """A fitted curve and its derivatives, per unit of time or per day for dates."""

    value: Float[Array, "*batch rows"]
    slope: Float[Array, "*batch rows"]
    curvature: Float[Array, "*batch rows"]
    status: Int[Array, "*batch"]


class Searched(NamedTuple):
    problem: Problem
    shapes: Shape
    outcomes: Outcome


def fit(
    t: Any,
    y: Any,
    sequence: str,
    *,
    knots: Any = None,
    weights: Any = None,
    max_nodes: int = MAX_NODES,
) -> Fit:
    """Minimise Σ w (y - f(t))² over cubic splines f that follow `sequence`, and its transitions.

    This is the shape-constrained spline of Villez, Venkatasubramanian and Rengaswamy (2013). The
    signs hold at all times, not only at the knots, and branch and bound proves the transition
    times globally optimal among those that leave each episode a knot. The cost is O(rows) once,
    then O(knots²) for each step of the search, whose nodes multiply with every transition that the
    data does not pin down. A sentinel such as -9999 is taken as a gap, with a warning.

    Args:
        t: Numbers, dates or durations, in any order and with any repeats. NaN is missing.
        y: The value at each time, NaN where missing.
        sequence: One letter of `PRIMITIVES` for each episode, such as "BC" for an S-curve.
        knots: A number of equal intervals, or increasing positions that span the data. By default
            there is an interval for every three distinct times, up to 64, at their quantiles.
            No shape can be much shorter than an interval.
        weights: One over each value's variance, up to a factor. 0 or NaN leaves a row out.
        max_nodes: When the search has made this many nodes, it returns its best fit with a `gap`
            above 0, and warns.
    """
    sequence = as_sequence(sequence, "sequence")
    searched, layout = search_sequences(
        t, y, (sequence,), sequence, knots, weights, None, Plan(max_nodes)
    )
    return report(_first_fit(*searched).as_fit(layout, len(sequence)), **DETAILS)


def evaluate(fit: Fit, times: Any) -> Curve:
    """The curve, its slope and its curvature at `times`. Past the knots it goes on straight."""
    if fit.sse.ndim:
        raise ValueError("`fit` is a batch of fits. Evaluate it under `jax.vmap`.")
    times = fit.clock.since_origin(times, "times")
    length = padded_length(len(times))
    curve = _evaluate(fit.spline, fit.clock.span, fit.status, pad_front(times, length))
    return report(take_rows(curve, slice(length - len(times), None)), **DETAILS)


def search_sequences(
    t: Any,
    y: Any,
    sequences: tuple[str, ...],
    required: str,
    knots: Any,
    weights: Any,
    noise: Any,
    plan: Plan,
) -> tuple[Searched, Layout]:
    """Search each of the checked sequences. The data and knots must suffice for `required`.

    The stages are compiled apart, so that another length of series reuses the search's program.
    """
    plan = plan._replace(max_nodes=as_count(plan.max_nodes, "max_nodes", maximum=2**30))
    needed = int(encode((required,)).intervals_needed[0])
    profile, layout = as_profile(t, y, weights, knots, noise, required, needed)
    problem = prepare(profile, intervals=layout.intervals, adaptive=layout.adaptive)
    shapes = encode(sequences)
    outcomes = search(problem.quadratic, problem.summary, shapes, plan)
    return Searched(problem, shapes, outcomes), layout


def noise_status(problem: Problem, noise_is_known: bool) -> Int[Array, ""]:
    """Whether the residuals of the free spline suffice to estimate the noise."""
    freedom = jnp.where(noise_is_known, jnp.inf, problem.summary.freedom)
    too_few = flag((freedom < 1) & (problem.status == 0), Status.TOO_FEW_ROWS)
    return worst(too_few, flag(freedom < 5, Status.FEW_CALIBRATION_POINTS))


@compiled
def _first_fit(problem: Problem, shapes: Shape, outcomes: Outcome) -> Parts:
    return assemble(problem, shapes, outcomes, 0, Status.OK)


@compiled
def _evaluate(spline: Spline, span: Array, status: Array, times: Array) -> Curve:
    timed = jnp.isfinite(times)
    unit_times = jnp.where(timed, jnp.where(timed, times, 0) / span, jnp.nan)
    value, slope, curvature = (jnp.where(timed, a, 0) for a in curve_at(spline, unit_times))
    scaled = (value, slope / span, curvature / span / span)
    value, slope, curvature = (jnp.where(timed, a, jnp.nan) for a in scaled)
    status = worst(status, flag(jnp.isinf(times), Status.INFINITE_INPUT))
    return void_if_failed(Curve(value, slope, curvature, status))
