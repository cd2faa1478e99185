"""The uncertainty of the transition times."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import as_number, compiled, report, storable, take_rows, worst
from jaxts.trends._alphabet import as_sequence, encode
from jaxts.trends._assembly import DETAILS, assemble, voided
from jaxts.trends._noise import Correlated, correlated_noise
from jaxts.trends._problem import Problem, Summary, noise_status, prepare
from jaxts.trends._results import Fit
from jaxts.trends._search import MAX_NODES, Plan, search
from jaxts.trends._spline import ratio

# Leaves whose log likelihood is this far below the best are left out.
_WINDOW = 10.0
# A spline can misplace a sharp feature by an interval, so each neighbour gets this share.
_BLUR = 0.25
# Independent noise shows this much evidence of correlation 1 time in 25, which only costs width.
_SUSPECTED = 3.0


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
    those look correlated, σ² grows to the power that such noise has at the scale of the knots. The
    other arguments are those of `fit`.
    """
    sequence = as_sequence(sequence, "sequence")
    prepared, shapes = prepare(t, y, sequence, knots, weights, noise), encode((sequence,))
    problem = prepared.problem
    summary = _widened(problem.summary, correlated_noise(problem, prepared.rows))
    outcomes = search(problem.quadratic, summary, shapes, Plan(max_nodes, window=_WINDOW))
    probabilities, deviation, status = _posterior(problem, outcomes.mass)
    probabilities = take_rows(probabilities, slice(len(sequence) - 1))
    fit = assemble(prepared, shapes, outcomes, np.int32(0), status, len(sequence))
    return report(voided(Posterior(probabilities, deviation, fit, fit.status)), **DETAILS)


@compiled
def _widened(summary: Summary, noise: Correlated) -> Summary:
    suspected = noise.estimable & (noise.evidence > _SUSPECTED)
    return summary._replace(
        variance=jnp.where(suspected, noise.equivalent_variance, summary.variance)
    )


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
