"""From the fits of several sequences to their probabilities, and to a test of the best."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import Status, Values, choose, compiled_for_one_use, flag, number_status, worst
from jaxts.trends._alphabet import Shape
from jaxts.trends._assembly import search_status
from jaxts.trends._face import departures
from jaxts.trends._noise import Autoregressions, correlated
from jaxts.trends._problem import Problem, noise_status
from jaxts.trends._projection import CURVATURE
from jaxts.trends._search import Outcome, price_of

# A sequence may miss as much as this many extra episodes could gain from ringing, with no alarm.
_RINGING_EPISODES = 3


class Rule(NamedTuple):
    # For each candidate, the searched sequences that count as it, then -1. Padding comes first.
    stages: Int[Values, "candidates stages"]
    priors: Float[Values, " candidates"]
    false_alarm: Float[Values, ""]
    thrift: float
    penalised: bool


class Verdict(NamedTuple):
    probabilities: Float[Array, " candidates"]
    sse: Float[Array, " candidates"]
    gap: Float[Array, " candidates"]
    # The most probable candidate, counted without the padding, and the sequence it has reached.
    best: Int[Array, ""]
    reached: Int[Array, ""]
    p_value: Float[Array, ""]
    alarm: Bool[Array, ""]
    noise: Float[Array, ""]
    status: Int[Array, ""]


@compiled_for_one_use
def judge(
    problem: Problem, models: Autoregressions, shapes: Shape, outcomes: Outcome, rule: Rule
) -> Verdict:
    """Weigh the least-squares fits, as generalised least squares if the noise looks correlated."""
    summary, unit = problem.summary, problem.units.residual
    found = jnp.isfinite(outcomes.best.cost)
    moves, bound = departures(problem.quadratic, shapes, outcomes.best)
    added = summary.added_sse(moves)
    sse = jnp.where(found, unit**2 * jnp.maximum(summary.sse + added, 0), jnp.inf)

    noise = correlated(models, summary, shapes, moves, bound, found)
    added, summary = choose(
        noise.evident & rule.penalised, (noise.misfits, noise.summary), (added, summary)
    )
    chances = summary.p_values(added - _RINGING_EPISODES * summary.unresolved, bound)
    p_value = jnp.max(chances, where=found, initial=0)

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
    status = worst(
        problem.status,
        search_status(outcomes),
        noise_status(problem),
        flag(~valid, Status.BAD_SETTING),
        number_status(jnp.asarray(rule.false_alarm), 0, 1),
    )
    return Verdict(
        probabilities,
        sse[reached],
        unit**2 * outcomes.gap[reached],
        best - jnp.sum(~listed[:, 0], dtype=jnp.int32),
        reached[best],
        p_value,
        ~(p_value >= rule.false_alarm),
        unit * jnp.sqrt(problem.summary.variance),
        status,
    )


def _charge(shapes: Shape, freedom: Float[Array, " sequences"]) -> Float[Array, " sequences"]:
    """Noise alone gains 1 for each degree of freedom.

    With a fixed curvature they are few, and the price of the transitions covers their spread. A
    free curvature brings dozens, which pay twice, as in Akaike's criterion.
    """
    signed = jnp.asarray(shapes.non_negative | shapes.non_positive)[:, CURVATURE]
    return jnp.where(jnp.any(~signed & (shapes.letters >= 0), axis=1), 2 * freedom, freedom)
