"""Fitting one sequence, and evaluating the fitted curve."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Status,
    compiled,
    flag,
    pad_front,
    padded_length,
    report,
    take_rows,
    void_if_failed,
    worst,
)
from jaxts.trends._alphabet import as_sequence, encode
from jaxts.trends._assembly import DETAILS, assemble, voided
from jaxts.trends._problem import prepare
from jaxts.trends._results import Fit
from jaxts.trends._search import MAX_NODES, Plan, search
from jaxts.trends._spline import Spline, curve_at


class Curve(eqx.Module):
    """A fitted curve and its derivatives, per unit of time or per day for dates."""

    value: Float[Array, "*batch rows"]
    slope: Float[Array, "*batch rows"]
    curvature: Float[Array, "*batch rows"]
    status: Int[Array, "*batch"]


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
        t: Numbers, dates, ISO text or durations, in any order and with repeats. NaN is missing.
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
    prepared, shapes = prepare(t, y, sequence, knots, weights), encode((sequence,))
    problem = prepared.problem
    outcomes = search(problem.quadratic, problem.summary, shapes, Plan(max_nodes))
    result = assemble(prepared, shapes, outcomes, np.int32(0), problem.status, len(sequence))
    return report(voided(result), **DETAILS)


def evaluate(fit: Fit, t: Any) -> Curve:
    """The curve, its slope and its curvature at times `t`. Past the knots it goes on straight."""
    if fit.sse.ndim:
        raise ValueError("`fit` is a batch of fits. Evaluate it under `jax.vmap`.")
    times = fit.clock.since_origin(t, "t")
    length = padded_length(len(times))
    curve = _evaluate(fit.spline, fit.clock.span, fit.status, pad_front(times, length))
    return report(take_rows(curve, slice(length - len(times), None)), **DETAILS)


@compiled
def _evaluate(spline: Spline, span: Array, status: Array, times: Array) -> Curve:
    timed = jnp.isfinite(times)
    unit_times = jnp.where(timed, jnp.where(timed, times, 0) / span, jnp.nan)
    value, slope, curvature = (jnp.where(timed, a, 0) for a in curve_at(spline, unit_times))
    scaled = (value, slope / span, curvature / span / span)
    value, slope, curvature = (jnp.where(timed, a, jnp.nan) for a in scaled)
    status = worst(status, flag(jnp.isinf(times), Status.INFINITE_INPUT))
    return void_if_failed(Curve(value, slope, curvature, status))
