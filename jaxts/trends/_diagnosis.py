"""Choosing among sequences: from a list of faults, or from all that a smooth curve can follow."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Status,
    Values,
    as_count,
    as_probability,
    as_vector,
    compiled,
    flag,
    has_failed,
    narrow,
    pad_front,
    padded_length,
    report,
    storable,
    take_rows,
    void_if_failed,
    worst,
)
from jaxts.trends._alphabet import MAX_EPISODES, Shape, as_sequence, encode, sequences_of
from jaxts.trends._face import binding_count
from jaxts.trends._fit import DETAILS, MAX_NODES, noise_status, search_sequences
from jaxts.trends._problem import Problem, Summary
from jaxts.trends._results import Fit, Parts, added_sse, assemble, search_status
from jaxts.trends._search import Leaf, Outcome, constraints_of, price_of

Candidates = Sequence[str] | Mapping[str, str]
Alphabet = Literal["ABCD", "UL", "PN"]

MAX_CANDIDATES = 1024
FALSE_ALARM = 0.001

# The straight shapes that discovery also tries, and the most episodes that it can list.
_ALPHABETS = {"ABCD": ("FEG", 10), "UL": ("F", MAX_EPISODES), "PN": ("O", MAX_EPISODES)}
# Discovery gives up a sequence whose log posterior must be this far below an earlier one's.
_PATIENCE = 3.0
# A sequence may miss as much as this many extra episodes could gain from ringing, with no alarm.
_RINGING_EPISODES = 3


@storable("trends.Diagnosis")
class Diagnosis(eqx.Module):
    """How well each candidate sequence explains a series.

    Attributes:
        probabilities: The posterior probability of each candidate. They come from maximised
            likelihoods, so read them as scores.
        sse: The least sum of squares of each. It is inf for one that `discover` gave up.
        gap: The most by which each `sse` may be too high; 0 once its search is over.
        best: The index of the most probable candidate, or -1 after a failure.
        p_value: The chance of so poor a fit if the best-fitting candidate were true.
        alarm: Whether `p_value` is below `false_alarm`, or is NaN: no candidate fits.
        noise: The standard deviation of a value of weight 1, as given or estimated.
        fit: The fit of the most probable candidate; while running, of the part seen so far.
    """

    probabilities: Float[Array, "*batch candidates"]
    sse: Float[Array, "*batch candidates"]
    gap: Float[Array, "*batch candidates"]
    best: Int[Array, "*batch"]
    p_value: Float[Array, "*batch"]
    alarm: Bool[Array, "*batch"]
    noise: Float[Array, "*batch"]
    fit: Fit
    status: Int[Array, "*batch"]
    candidates: tuple[str, ...] = eqx.field(static=True)
    names: tuple[str, ...] = eqx.field(static=True)

    @property
    def sequence(self) -> Any:
        """The most probable candidate, or a list for a batch. Not inside a transform."""
        return self._of_best(self.candidates)

    @property
    def name(self) -> Any:
        """Its name, if the candidates were a mapping, or else its letters."""
        return self._of_best(self.names)

    def _of_best(self, labels: tuple[str, ...]) -> Any:
        return np.array([*labels, ""], object)[np.asarray(self.best)[None]].tolist()[0]


class _Rule(NamedTuple):
    # For each candidate, the searched sequences that count as it, then -1. Padding comes first.
    stages: Int[Values, "candidates stages"]
    priors: Float[Values, " candidates"]
    false_alarm: Float[Values, ""]
    penalised: bool
    noise_is_known: bool


def diagnose(
    t: Any,
    y: Any,
    candidates: Candidates,
    *,
    priors: Any = None,
    running: bool = False,
    knots: Any = None,
    weights: Any = None,
    noise: Any = None,
    false_alarm: Any = FALSE_ALARM,
    max_nodes: int = MAX_NODES,
) -> Diagnosis:
    """Say which of the `candidates` a series follows, and raise an alarm if none fits.

    log posterior = log prior - SSE / 2σ² - df - c (ln n + U / σ²) / 2 + constant. Here df is the
    degrees of freedom that the constraints leave, and c counts the transitions, plus a half for
    each step from F to G, B, U and Q in the freest letter. U is what an extra episode could gain
    from kinks or correlated noise, and is usually 0. Without these terms a longer sequence imitates
    a shorter one, and wins. The cost is one `fit` for each candidate.

    Args:
        t, y, knots, weights, max_nodes: As in `fit`.
        candidates: Sequences, or a mapping from names such as "normal" to sequences.
        priors: A weight for each candidate, in their order or by name. By default they are equal.
        running: The batch has not ended, so it may be in any episode of a candidate, each with the
            same prior. Candidates share the probability for as long as they agree.
        noise: σ. By default it comes from the residuals of the spline without constraints.
        false_alarm: The `p_value` below which `alarm` is set.
    """
    names, sequences = _as_candidates(candidates)
    stages = [[s[:i] for i in range(1, len(s) + 1)] if running else [s] for s in sequences]
    options = _Options(knots, weights, noise, false_alarm, max_nodes)
    return report(_choose(t, y, names, stages, priors, options), **DETAILS)


def diagnose_published(
    t: Any,
    y: Any,
    candidates: Candidates,
    *,
    priors: Any = None,
    knots: Any = None,
    weights: Any = None,
    noise: Any = None,
    false_alarm: Any = FALSE_ALARM,
    max_nodes: int = MAX_NODES,
) -> Diagnosis:
    """The rule of Villez and Venkatasubramanian: log posterior = log prior - SSE / 2σ² + constant.

    BCBC can imitate BC, so this names a fault in nearly every normal batch. Choose it to reproduce
    the paper, and `diagnose` otherwise. The arguments are the same.
    """
    names, sequences = _as_candidates(candidates)
    options = _Options(knots, weights, noise, false_alarm, max_nodes, penalised=False)
    return report(_choose(t, y, names, [[s] for s in sequences], priors, options), **DETAILS)


def discover(
    t: Any,
    y: Any,
    *,
    max_episodes: int = 8,
    alphabet: Alphabet = "ABCD",
    knots: Any = None,
    weights: Any = None,
    noise: Any = None,
    false_alarm: Any = FALSE_ALARM,
    max_nodes: int = MAX_NODES,
) -> Diagnosis:
    """Find the sequence with no list: `diagnose` among all that have at most `max_episodes`.

    `alphabet` is "ABCD", or "UL" for the slope alone, or "PN" for the curvature alone. A flat or
    straight line is tried too. Short sequences go first, and a search is given up once its bound
    shows that it cannot come near the best, so most cost a node or two. `alarm` means that the
    series needs more episodes. The other arguments are those of `diagnose`.
    """
    if not isinstance(alphabet, str) or alphabet not in _ALPHABETS:
        raise ValueError(f"`alphabet` must be one of {tuple(_ALPHABETS)}, but is {alphabet!r}.")
    lines, most = _ALPHABETS[alphabet]
    max_episodes = as_count(max_episodes, "max_episodes", maximum=most)
    sequences = (*lines, *sequences_of(alphabet, max_episodes))
    options = _Options(knots, weights, noise, false_alarm, max_nodes, patience=_PATIENCE)
    return report(_choose(t, y, sequences, [[s] for s in sequences], None, options), **DETAILS)


class _Options(NamedTuple):
    knots: Any
    weights: Any
    noise: Any
    false_alarm: Any
    max_nodes: int
    penalised: bool = True
    patience: float = math.inf


def _as_candidates(candidates: Any) -> tuple[tuple[str, ...], list[str]]:
    if isinstance(candidates, str) or not np.iterable(candidates) or isinstance(candidates, set):
        raise ValueError(
            f"`candidates` must be a list such as ['BC', 'BCBC'], but is {candidates!r:.60}."
        )
    named = hasattr(candidates, "items")
    pairs = list(candidates.items()) if named else [(s, s) for s in candidates]
    if not 1 <= len(pairs) <= MAX_CANDIDATES:
        raise ValueError(
            f"`candidates` must have at least 1 and at most {MAX_CANDIDATES} sequences, "
            f"but has {len(pairs)}."
        )
    return tuple(str(n) for n, _ in pairs), [as_sequence(s, "candidates") for _, s in pairs]


def _as_priors(priors: Any, names: tuple[str, ...]) -> Values:
    if isinstance(priors, Mapping):
        by_name = {str(name): prior for name, prior in priors.items()}
        if set(by_name) != set(names):
            raise ValueError(f"`priors` must have the keys {names}, but has {tuple(by_name)}.")
        priors = [by_name[name] for name in names]
    priors = np.ones(len(names)) if priors is None else as_vector(priors, "priors")
    if len(priors) != len(names):
        raise ValueError(f"`priors` must have {len(names)} entries, but has {len(priors)}.")
    if isinstance(priors, np.ndarray) and not (np.all(priors >= 0) and np.any(priors > 0)):
        raise ValueError(f"`priors` must be 0 or more, and not all 0, but is {priors}.")
    return priors


def _choose(
    t: Any, y: Any, names: tuple[str, ...], stages: list[list[str]], priors: Any, options: _Options
) -> Diagnosis:
    knots, weights, noise, false_alarm, max_nodes, penalised, patience = options
    priors = _as_priors(priors, names)
    if (false_alarm := as_probability(false_alarm, "false_alarm")).ndim:
        raise ValueError(f"`false_alarm` must be one number, but has shape {false_alarm.shape}.")
    places = {s: i for i, s in enumerate(dict.fromkeys(s for own in stages for s in own))}
    sequences = tuple(places)
    shapes = encode(sequences)
    # Every listed candidate must get a fit. Discovery passes over those that need more knots.
    openings = [own[0] for own in stages] if math.isinf(patience) else sequences[:1]
    required = max(openings, key=lambda s: shapes.intervals_needed[places[s]])
    searched, layout = search_sequences(
        t, y, sequences, required, knots, weights, noise, max_nodes, patience=patience
    )

    length, dtype = padded_length(len(names), minimum=8), searched.problem.units.span.dtype
    table = np.full((len(names), shapes.letters.shape[1]), -1, np.int32)
    for row, own in zip(table, stages, strict=True):
        row[: len(own)] = [places[s] for s in own]
    rule = _Rule(
        pad_front(table, length, -1),
        pad_front(narrow(priors, "priors", dtype), length, 0),
        false_alarm.astype(dtype),
        penalised,
        noise is not None,
    )
    by_candidate, (best, p_value, alarm, deviation), parts = _judge(*searched, rule, len(names))
    probabilities, sse, gap = take_rows(by_candidate, slice(length - len(names), None))
    fit = parts.as_fit(layout, max(map(len, sequences)))
    candidates = tuple(own[-1] for own in stages)
    return Diagnosis(
        probabilities, sse, gap, best, p_value, alarm, deviation, fit, fit.status, candidates, names
    )


@compiled
def _judge(
    problem: Problem, shapes: Shape, outcomes: Outcome, rule: _Rule, count: int
) -> tuple[tuple[Array, ...], tuple[Array, ...], Parts]:
    summary, unit = problem.summary, problem.units.residual
    found = jnp.isfinite(outcomes.best.cost)
    added = jax.vmap(added_sse, (None, 0))(problem, outcomes.best)
    bound = jax.vmap(_bound_freedom, (None, 0, 0))(problem, shapes, outcomes.best)
    penalty = price_of(shapes, summary) - 2 * summary.variance * bound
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


def _bound_freedom(problem: Problem, shape: Shape, leaf: Leaf) -> Float[Array, ""]:
    """The degrees of freedom that a fit gives up, with equalities that the data happens to meet."""
    knots = problem.quadratic.knots
    signs = constraints_of(jnp.stack([leaf.places, leaf.places]), shape, len(knots))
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
