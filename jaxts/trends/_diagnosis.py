"""Choosing among sequences: from a list of faults, or from all that a smooth curve can follow."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Values,
    as_count,
    as_number,
    as_vector,
    has_failed,
    is_traced,
    narrow,
    pad_front,
    padded_length,
    report,
    storable,
    take_rows,
)
from jaxts.trends._alphabet import MAX_EPISODES, as_sequence, encode, sequences_of
from jaxts.trends._assembly import DETAILS, assemble, voided
from jaxts.trends._evidence import Rule, Verdict, judge
from jaxts.trends._noise import autoregressions
from jaxts.trends._problem import prepare
from jaxts.trends._results import Fit
from jaxts.trends._search import MAX_NODES, Plan, search

Candidates = Sequence[str] | Mapping[str, str]
Alphabet = Literal["ABCD", "UL", "PN"]

MAX_CANDIDATES = 1024
FALSE_ALARM = 0.001

# The straight shapes that discovery also tries, and the most episodes that it can list.
_ALPHABETS = {"ABCD": ("FEG", 10), "UL": ("F", MAX_EPISODES), "PN": ("O", MAX_EPISODES)}
# Discovery gives up a sequence whose log posterior must be this far below an earlier one's.
_PATIENCE = 3.0
# Long sequences are many, so in discovery each transition quarters the prior.
_DISCOVERY_THRIFT = math.log(4)
# Noise in the latest values can mimic a new episode, and a running batch is looked at often.
_RUNNING_THRIFT = math.log(10)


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
        noise: The standard deviation of a value of weight 1, as given or estimated. An estimate
            leaves out the slow swings of correlated noise.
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

    -2 log posterior = -2 log prior + SSE / σ² + κ df + c (ln n + U / σ²) + constant. Here c counts
    the transitions, plus a half for each step from F to G, B, U and Q in the freest letter. df is
    the degrees of freedom that the constraints leave; κ is 2 for a sequence with U, L or Q, and
    otherwise 1. U is what an extra episode could gain from kinks, and is usually 0. Without these
    terms a longer sequence imitates a shorter one, and wins. If the noise looks correlated, SSE
    here is the generalised sum of squares under a first-order autoregression, alone or beneath
    white noise. The cost is one `fit` for each candidate, and the arguments not listed are those
    of `fit`.

    Args:
        candidates: Sequences, or a mapping from names such as "normal" to sequences.
        priors: A weight for each candidate, in their order or by name. By default they are equal.
        running: The batch has not ended, so it may be in any episode of a candidate. Each
            transition so far divides the prior by 10. Candidates share the probability for as long
            as they agree.
        noise: σ. By default it comes from the residuals of the spline without constraints.
        false_alarm: The `p_value` below which `alarm` is set.
    """
    names, sequences = _as_candidates(candidates)
    stages = [[s[:i] for i in range(1, len(s) + 1)] if running else [s] for s in sequences]
    plan = Plan(max_nodes, thrift=_RUNNING_THRIFT if running else 0.0)
    options = _Options(knots, weights, noise, false_alarm, plan)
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
    the paper, and `diagnose` otherwise. It takes the noise as independent, and has the same
    arguments.
    """
    names, sequences = _as_candidates(candidates)
    options = _Options(knots, weights, noise, false_alarm, Plan(max_nodes), penalised=False)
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
    straight line is tried too, and each transition quarters a sequence's prior. Short sequences go
    first, and a search is given up once its bound puts it e³ behind an earlier one, before the term
    for degrees of freedom. `alarm` means that the series needs more episodes. `max_nodes` holds for
    each sequence, and the other arguments are those of `diagnose`.
    """
    if not isinstance(alphabet, str) or alphabet not in _ALPHABETS:
        raise ValueError(f"`alphabet` must be one of {tuple(_ALPHABETS)}, but is {alphabet!r}.")
    lines, most = _ALPHABETS[alphabet]
    max_episodes = as_count(max_episodes, "max_episodes", maximum=most)
    sequences = (*lines, *sequences_of(alphabet, max_episodes))
    plan = Plan(max_nodes, patience=_PATIENCE, thrift=_DISCOVERY_THRIFT)
    options = _Options(knots, weights, noise, false_alarm, plan)
    return report(_choose(t, y, sequences, [[s] for s in sequences], None, options), **DETAILS)


class _Options(NamedTuple):
    knots: Any
    weights: Any
    noise: Any
    false_alarm: Any
    plan: Plan
    penalised: bool = True


def _as_candidates(candidates: Any) -> tuple[tuple[str, ...], list[str]]:
    if isinstance(candidates, str) or not np.iterable(candidates) or isinstance(candidates, set):
        raise ValueError(
            f"`candidates` must be a list such as ['BC', 'BCBC'], but is {candidates!r:.60}."
        )
    items = getattr(candidates, "items", None)
    pairs = list(items()) if items else [(s, s) for s in candidates]
    if not 1 <= len(pairs) <= MAX_CANDIDATES:
        raise ValueError(
            f"`candidates` must have at least 1 and at most {MAX_CANDIDATES} sequences, "
            f"but has {len(pairs)}."
        )
    return tuple(str(n) for n, _ in pairs), [as_sequence(s, "candidates") for _, s in pairs]


def _as_priors(priors: Any, names: tuple[str, ...]) -> Values:
    # A pandas Series may be labelled, or only numbered.
    labelled = hasattr(priors, "items") and any(isinstance(n, str) for n, _ in priors.items())
    if labelled or isinstance(priors, Mapping):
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
    knots, weights, noise, false_alarm, plan, penalised = options
    priors = _as_priors(priors, names)
    false_alarm = as_number(false_alarm, "false_alarm", float, 0, 1)
    places = {s: i for i, s in enumerate(dict.fromkeys(s for own in stages for s in own))}
    sequences = tuple(places)
    shapes = encode(sequences)
    # Every listed candidate must get a fit. Discovery passes over those that need more knots.
    openings = [own[0] for own in stages] if math.isinf(plan.patience) else sequences[:1]
    required = max(openings, key=lambda s: shapes.intervals_needed[places[s]])
    prepared = prepare(t, y, required, knots, weights, noise)
    problem = prepared.problem
    outcomes = search(problem.quadratic, problem.summary, shapes, plan)

    length, dtype = padded_length(len(names), minimum=8), problem.units.span.dtype
    table = np.full((len(names), shapes.letters.shape[1]), -1, np.int32)
    for row, own in zip(table, stages, strict=True):
        row[: len(own)] = [places[s] for s in own]
    rule = Rule(
        pad_front(table, length, -1),
        pad_front(narrow(priors, "priors", dtype), length, 0),
        false_alarm.astype(dtype),
        plan.thrift,
        penalised,
    )
    verdict = judge(problem, autoregressions(problem, prepared.rows), shapes, outcomes, rule)
    longest = max(map(len, sequences))
    fit = assemble(prepared, shapes, outcomes, verdict.reached, verdict.status, longest)
    verdict: Verdict = take_rows(verdict, slice(length - len(names), None))
    best, alarm = verdict.best, verdict.alarm
    if is_traced(fit.status):
        best, alarm = jnp.where(has_failed(fit.status), -1, best), alarm | has_failed(fit.status)
    diagnosis = Diagnosis(
        probabilities=verdict.probabilities,
        sse=verdict.sse,
        gap=verdict.gap,
        best=best,
        p_value=verdict.p_value,
        alarm=alarm,
        noise=verdict.noise,
        fit=fit,
        status=fit.status,
        candidates=tuple(own[-1] for own in stages),
        names=names,
    )
    return voided(diagnosis)
