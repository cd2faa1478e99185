"""The uncertainty of the transition times."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import as_probability, compiled, report, storable, take_rows, void_if_failed
from jaxts.trends._alphabet import Shape, as_sequence
from jaxts.trends._fit import DETAILS, MAX_NODES, noise_status, search_sequences
from jaxts.trends._problem import Problem
from jaxts.trends._results import Fit, Parts, assemble
from jaxts.trends._search import Outcome, Plan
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
        if (level := as_probability(level, "level", self.noise.dtype)).ndim:
            raise ValueError(f"`level` must be one number, but has shape {level.shape}.")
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

    `noise` is σ. By default it comes from the residuals of the spline without constraints. The
    other arguments are those of `fit`.
    """
    sequence = as_sequence(sequence, "sequence")
    searched, layout = search_sequences(
        t, y, (sequence,), sequence, knots, weights, noise, Plan(max_nodes, window=_WINDOW)
    )
    probabilities, deviation, parts = _posterior(*searched, noise is not None)
    probabilities = take_rows(probabilities, slice(len(sequence) - 1))
    fit = parts.as_fit(layout, len(sequence))
    return report(Posterior(probabilities, deviation, fit, fit.status), **DETAILS)


@compiled
def _posterior(
    problem: Problem, shapes: Shape, outcomes: Outcome, noise_is_known: bool
) -> tuple[Array, Array, Parts]:
    parts = assemble(problem, shapes, outcomes, 0, noise_status(problem, noise_is_known))
    exists = jnp.diff(problem.quadratic.knots) > 0
    mass = outcomes.mass[0]
    flow = _BLUR * jnp.where(exists[None, 1:], jnp.diff(mass), 0)
    mass += jnp.diff(jnp.pad(flow, ((0, 0), (1, 1))))
    probabilities = ratio(mass, jnp.sum(mass, axis=1, keepdims=True))
    deviation = problem.units.residual * jnp.sqrt(problem.summary.variance)
    return *void_if_failed((probabilities, deviation), parts.status), parts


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
