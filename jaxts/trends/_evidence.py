"""From the fits of several sequences to their probabilities, and to a test of the best."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtr
from jaxtyping import Array, Float, Int

from jaxts._core import Status, Values, compiled, flag, has_failed, void_if_failed, worst
from jaxts.trends._alphabet import Shape
from jaxts.trends._face import binding_count
from jaxts.trends._fit import noise_status
from jaxts.trends._problem import Problem, Summary
from jaxts.trends._projection import CURVATURE
from jaxts.trends._results import Parts, added_sse, assemble, search_status
from jaxts.trends._search import Leaf, Outcome, constraints_at, price_of

# A sequence may miss as much as this many extra episodes could gain from ringing, with no alarm.
_RINGING_EPISODES = 3


class Rule(NamedTuple):
    # For each candidate, the searched sequences that count as it, then -1. Padding comes first.
    stages: Int[Values, "candidates stages"]
    priors: Float[Values, " candidates"]
    false_alarm: Float[Values, ""]
    thrift: float
    penalised: bool
    noise_is_known: bool


@compiled
def judge(
    problem: Problem, shapes: Shape, outcomes: Outcome, rule: Rule, count: int
) -> tuple[tuple[Array, ...], tuple[Array, ...], Parts]:
    """What `Diagnosis` holds: first by candidate, then for the series, then the best fit."""
    summary, unit = problem.summary, problem.units.residual
    found = jnp.isfinite(outcomes.best.cost)
    added = jax.vmap(added_sse, (None, 0))(problem, outcomes.best)
    bound = jax.vmap(_bound_freedom, (None, 0, 0))(problem, shapes, outcomes.best)
    penalty = price_of(shapes, summary, rule.thrift)
    penalty += summary.variance * _charge(shapes, summary.rank - bound)
    misfit = added + jnp.where(rule.penalised, penalty, 0)
    # Taking the least off first keeps small differences between large misfits.
    misfit -= jax.lax.stop_gradient(jnp.min(misfit, where=found, initial=jnp.inf))

    stages, priors = jnp.asarray(rule.stages), jnp.asarray(rule.priors)
    listed = stages >= 0
    counts = listed & found[stages]
    score = jnp.where(counts, -misfit[stages] / (2 * summary.variance), -jnp.inf)
    share = priors / jnp.maximum(jnp.sum(listed, axis=1, dtype=priors.dtype), 1)
    log_prior = jnp.where(share > 0, jnp.log(jnp.where(share > 0, share, 1)), -jnp.inf)
    probabilities = jnp.sum(jax.nn.softmax(score + log_prior[:, None], axis=(0, 1)), axis=1)
    reached = jnp.take_along_axis(stages, jnp.argmax(score, axis=1)[:, None], axis=1)[:, 0]
    best = jax.lax.argmax(probabilities, 0, jnp.int32)

    valid = jnp.all((priors >= 0) & jnp.isfinite(priors)) & jnp.any(priors > 0)
    valid &= (rule.false_alarm >= 0) & (rule.false_alarm <= 1)
    status = worst(
        search_status(outcomes),
        noise_status(problem, rule.noise_is_known),
        flag(~valid, Status.BAD_SETTING),
    )
    parts = assemble(problem, shapes, outcomes, reached[best], status)
    sse = jnp.where(found, unit**2 * jnp.maximum(summary.sse + added, 0), jnp.inf)
    p_values = _p_values(added, bound, summary, rule.noise_is_known)
    by_candidate, p_value, deviation = void_if_failed(
        (
            (probabilities, sse[reached], unit**2 * outcomes.gap[reached]),
            jnp.max(p_values, where=found, initial=0),
            unit * jnp.sqrt(summary.variance),
        ),
        parts.status,
    )
    best = jnp.where(has_failed(parts.status), -1, best - (len(stages) - count))
    return by_candidate, (best, p_value, ~(p_value >= rule.false_alarm), deviation), parts


def _charge(shapes: Shape, freedom: Float[Array, " sequences"]) -> Float[Array, " sequences"]:
    """Noise alone gains 1 for each degree of freedom.

    With a fixed curvature they are few, and the price of the transitions covers their spread. A
    free curvature brings dozens, which pay twice, as in Akaike's criterion.
    """
    signed = jnp.asarray(shapes.non_negative | shapes.non_positive)[:, CURVATURE]
    return jnp.where(jnp.any(~signed & (shapes.letters >= 0), axis=1), 2 * freedom, freedom)


def _bound_freedom(problem: Problem, shape: Shape, leaf: Leaf) -> Float[Array, ""]:
    """The degrees of freedom that a fit gives up, with equalities that the data happens to meet."""
    knots = problem.quadratic.knots
    signs = constraints_at(leaf, shape)
    exists = jnp.diff(knots, prepend=-1) > 0
    flat, straight, _ = signs.non_negative & signs.non_positive & exists[None]
    equalities = jnp.sum(straight, dtype=knots.dtype) + jnp.any(flat).astype(knots.dtype)
    return jnp.maximum(binding_count(problem.quadratic, leaf.state), equalities)


def _p_values(added: Array, bound: Array, summary: Summary, noise_is_known: bool) -> Array:
    """An F test of each fit against the free spline, in Paulson's normal approximation."""
    excess = added - _RINGING_EPISODES * summary.unresolved
    bound = jnp.maximum(bound, 1)
    root = jnp.cbrt(jnp.maximum(excess / (bound * summary.variance), 1e-9))
    above = 2 / (9 * bound)
    below = jnp.where(noise_is_known, 0, 2 / (9 * jnp.maximum(summary.freedom, 1)))
    return ndtr((1 - above - (1 - below) * root) / jnp.sqrt(above + below * root**2))
