"""From the outcome of a search to a `Fit` in the data's units."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Status,
    compiled,
    compiled_for_one_use,
    flag,
    has_failed,
    is_traced,
    non_finite,
    take_rows,
    void_if_failed,
    worst,
)
from jaxts.trends._alphabet import Shape
from jaxts.trends._face import displacement
from jaxts.trends._problem import Prepared, Problem
from jaxts.trends._projection import DIP, Constraints, geometry_of, tolerance
from jaxts.trends._results import Fit
from jaxts.trends._search import Outcome, constraints_at
from jaxts.trends._spline import Spline, as_spline, control_slopes, curve_at, ratio
from jaxts.trends._time import Clock
from jaxts.trends._transitions import transition_times

Result = TypeVar("Result")

DETAILS = {
    "NOT_CONVERGED": "The search stopped at `max_nodes`; `gap` bounds what it could still gain.",
    "BAD_SETTING": "`knots` must run from the first time with a value to the last, or beyond.",
    "TOO_FEW_ROWS": "The spline leaves none to estimate the noise. Give `noise`, or fewer `knots`.",
    "RIDGE_TOO_SMALL": "Here the ridge bridges knots that have no data, so use fewer `knots`.",
    "FEW_CALIBRATION_POINTS": "Few values are left to estimate the noise from. Give `noise`.",
}


def assemble(
    prepared: Prepared, shapes: Shape, outcomes: Outcome, index: Any, status: Any, max_episodes: int
) -> Fit:
    """The fit of the sequence at `index`. `status` is that of the steps so far; see `voided`.

    The steps are compiled apart, so that the largest serves any number of rows and of sequences.
    """
    problem, rows, layout = prepared
    shape, outcome = _pick(shapes, outcomes, index)
    spline, breaks, letters, sse, gap, status = _finish(problem, shape, outcome, status)
    padding = len(rows.times) - layout.rows
    return Fit(
        fitted=take_rows(_values_at(spline, rows.times), slice(padding, None)),
        sse=sse,
        gap=gap,
        nodes=outcome.nodes,
        status=status,
        spline=spline,
        clock=Clock(problem.units.origin_parts, problem.units.span, layout.kind),
        breaks=breaks,
        letters=letters,
        max_episodes=max_episodes,
    )


def voided(result: Result) -> Result:
    """With NaN values if it has failed under a transform. A plain call raises instead."""
    return void_if_failed(result) if is_traced(result) else result


def search_status(outcome: Outcome) -> Int[Array, ""]:
    """The status of one search, or the worst of several."""
    return worst(
        flag(~outcome.complete, Status.NOT_CONVERGED),
        flag(~outcome.accurate, Status.RIDGE_TOO_SMALL),
    )


@compiled
def _pick(shapes: Shape, outcomes: Outcome, index: Array) -> tuple[Shape, Outcome]:
    return jax.tree.map(lambda leaf: leaf[index], (shapes, outcomes))


@compiled
def _values_at(spline: Spline, times: Float[Array, " rows"]) -> Float[Array, " rows"]:
    return curve_at(spline, times)[0]


@compiled_for_one_use
def _finish(
    problem: Problem, shape: Shape, outcome: Outcome, status: Array
) -> tuple[Spline, Array, Array, Array, Array, Array]:
    quadratic, leaf, units = problem.quadratic, outcome.best, problem.units
    move = displacement(quadratic, leaf.state)
    # Adding before differencing would round the small move to the size of the coefficients.
    controls = sum(control_slopes(quadratic.knots, c) for c in (quadratic.coefficients, move))
    spline = as_spline(quadratic.knots, quadratic.coefficients[0] + move[0], jnp.asarray(controls))
    spline = _with_exact_signs(spline, constraints_at(leaf, shape))

    geometry = geometry_of(jax.lax.stop_gradient(quadratic))
    rounding = geometry.rounding + tolerance(move.dtype) * jnp.linalg.norm(leaf.state.shift)
    breaks = transition_times(
        spline, shape, leaf.places, ratio(2 * rounding, geometry.scale)[DIP, :-1]
    )
    scale = units.scaling.scale
    spline = Spline(
        spline.knots,
        units.scaling.restore(spline.values),
        scale * spline.slopes,
        scale * spline.curvatures,
    )
    sse = units.residual**2 * jnp.maximum(problem.summary.sse + problem.summary.added_sse(move), 0)
    status = worst(status, search_status(outcome), non_finite(spline, sse, leaf.cost))
    # A gap too small for the data's units must still not read as proof.
    gap = jnp.maximum(units.residual**2 * outcome.gap, jnp.finfo(sse.dtype).tiny)
    gap = jnp.where(outcome.accurate, jnp.where(outcome.gap > 0, gap, 0), jnp.inf)
    letters = jnp.where(has_failed(status), -1, jnp.asarray(shape.letters))
    return spline, breaks, letters, sse, gap, status


def _with_exact_signs(spline: Spline, signs: Constraints) -> Spline:
    """Clear the rounding errors of the wrong sign, which a very short interval would magnify."""
    found = jnp.stack([spline.slopes, spline.curvatures])
    wrong = jnp.where(found < 0, signs.non_negative[:DIP], signs.non_positive[:DIP])
    return Spline(spline.knots, spline.values, *jnp.where(wrong, 0, found))
