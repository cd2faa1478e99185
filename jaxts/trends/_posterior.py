"""The uncertainty of the transition times."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    as_number,
    compiled,
    compiled_for_one_use,
    compute_if,
    report,
    storable,
    take_rows,
    worst,
)
from jaxts.trends._alphabet import Shape, as_sequence, encode
from jaxts.trends._assembly import DETAILS, assemble, voided
from jaxts.trends._face import departures
from jaxts.trends._noise import Autoregressions, autoregressions, correlated
from jaxts.trends._problem import Problem, Summary, noise_status, prepare
from jaxts.trends._results import Fit
from jaxts.trends._search import MAX_NODES, Outcome, Plan, search
from jaxts.trends._spline import ratio

# Leaves whose log likelihood is this far below the best are left out.
_WINDOW = 10.0
# A spline can misplace a sharp feature by an interval, so each neighbour gets this share.
_BLUR = 0.25


@storable("trends.Posterior")
class Posterior(eqx.Module):
    """Where each transition may lie.

    Attributes:
        probabilities: For each transition, the probability of each interval of `fit.knots`.
            Intervals past the last knot only pad the array, and have none.
        noise: The standard deviation of a value of weight 1, as given or estimated.
        fit: The best fit.
    """

    probabilities: Float[Array, "*batch transitions intervals"]
    noise: Float[Array, "*batch"]
    fit: Fit
    status: Int[Array, "*batch"]

    def interval(self, level: Any = 0.9) -> tuple[Any, Any]:
        """The start and end of a credible interval for each transition.

        It spans the knot intervals of highest density that together hold at least `level`. A
        central interval would miss a transition at the very end of a nearly straight stretch.
        """
        level = as_number(level, "level", self.noise.dtype, 0, 1)
        start, end = _densest(self.probabilities, self.fit.spline.knots, level)
        return self.fit.clock.restore(start), self.fit.clock.restore(end)


def posterior(
    t: Any,
    y: Any,
    sequence: str,
    *,
    knots: Any = None,
    weights: Any = None,
    noise: Any = None,
    max_nodes: int = MAX_NODES,
) -> Posterior:
    """Credible intervals for the transition times of `sequence`.

    Each choice of knot intervals for the transitions weighs exp(-SSE / 2σ²) times the product of
    their widths, over that of the inner episodes' lengths. The search of `fit` goes on until it has
    visited all that come within e⁻¹⁰ of the best likelihood. A quarter of each interval's
    probability then goes to either neighbour, because a spline can misplace a sharp feature by that
    much. More knots give narrower intervals, until the noise sets the limit.

    `noise` is σ. By default it comes from the residuals of the spline without constraints. If
    the noise looks correlated, the search is repeated with σ² raised to the power of its slow
    swings. The other arguments are those of `fit`.
    """
    sequence = as_sequence(sequence, "sequence")
    prepared, shapes = prepare(t, y, sequence, knots, weights, noise), encode((sequence,))
    problem = prepared.problem
    plan = Plan(max_nodes, window=_WINDOW)
    first = search(problem.quadratic, problem.summary, shapes, plan)
    evident, widened = _widened(problem, autoregressions(problem, prepared.rows), shapes, first)
    outcomes = compute_if(evident, lambda: search(problem.quadratic, widened, shapes, plan), first)
    probabilities, deviation, status = _posterior(problem, outcomes.mass)
    probabilities = take_rows(probabilities, slice(len(sequence) - 1))
    fit = assemble(prepared, shapes, outcomes, np.int32(0), status, len(sequence))
    return report(voided(Posterior(probabilities, deviation, fit, fit.status)), **DETAILS)


@compiled_for_one_use
def _widened(
    problem: Problem, models: Autoregressions, shapes: Shape, outcomes: Outcome
) -> tuple[Bool[Array, ""], Summary]:
    """Whether the noise is correlated, and the independent noise that does as much harm."""
    moves, bound = departures(problem.quadratic, shapes, outcomes.best)
    found = jnp.isfinite(outcomes.best.cost)
    noise = correlated(models, problem.summary, shapes, moves, bound, found)
    return noise.evident, noise.summary._replace(variance=noise.equivalent_variance)


@compiled
def _posterior(problem: Problem, masses: Array) -> tuple[Array, Array, Array]:
    exists = jnp.diff(problem.quadratic.knots) > 0
    flow = _BLUR * jnp.where(exists[None, 1:], jnp.diff(masses[0]), 0)
    mass = masses[0] + jnp.diff(jnp.pad(flow, ((0, 0), (1, 1))))
    probabilities = ratio(mass, jnp.sum(mass, axis=1, keepdims=True))
    deviation = problem.units.residual * jnp.sqrt(problem.summary.variance)
    return probabilities, deviation, worst(problem.status, noise_status(problem))


@compiled
def _densest(probabilities: Array, knots: Array, level: Array) -> tuple[Array, Array]:
    starts, ends = knots[..., None, :-1], knots[..., None, 1:]
    density = ratio(probabilities, ends - starts)
    denser = density[..., None, :] > density[..., :, None]
    above = jnp.sum(jnp.where(denser, probabilities[..., None, :], 0), axis=-1)
    kept = (probabilities > 0) & (above <= level)
    start = jnp.min(jnp.where(kept, starts, jnp.inf), axis=-1)
    end = jnp.max(jnp.where(kept, ends, -jnp.inf), axis=-1)
    valid = jnp.any(kept, axis=-1) & (level <= 1)
    return jnp.where(valid, start, jnp.nan), jnp.where(valid, end, jnp.nan)
