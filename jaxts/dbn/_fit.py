"""Learning a network, fitting given links, and scoring parent sets."""

from collections.abc import Iterable
from typing import Any, NamedTuple, Unpack

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import as_count, compiled, padded_length, report, take_rows, void_if_failed
from jaxts.dbn._columns import Name, variables_of
from jaxts.dbn._network import Network
from jaxts.dbn._parameters import estimate
from jaxts.dbn._problem import Options, Problem, learning_problem
from jaxts.dbn._rules import filled, parse_links
from jaxts.dbn._scorer import link_number
from jaxts.dbn._search import search


class Scores(NamedTuple):
    """One score per parent set, in nats. Higher is better."""

    scores: Float[Array, " sets"]
    status: Int[Array, ""]


def fit(series: Any, *, progress: bool = True, **options: Unpack[Options]) -> Network:
    """Learn each variable's lagged parents by hill climbing, then its table or weights.

    It maximises Σ score(child | parents) - link_cost links, for the networks of Tucker, Liu and
    Ogden-Swift (2001). One pass over the rows counts every link that a child could gain, and a
    child takes about five passes, so the cost is O(rows variables² max_lag).

        model = dbn.fit(frame, max_lag=120)
        model.links()  # [(parent, child, lag)]

    Args:
        series: Evenly spaced rows, (rows, variables). Floats are binned, with NaN for a gap.
            Integers and text are states, with -1 or None for a gap. A frame's names are kept.
        progress: Show a bar if a plain call takes more than a few seconds.
        **options: Any of those below.

    Options:
        max_lag: The longest lag, 10 by default. The first `max_lag` rows are not scored.
        max_parents: The most links into a child, its own past included: 3.
        continuous: Fit linear-Gaussian weights to the values instead of tables to their states.
        num_states, binning, limits: As for `fit_discretiser`.
        discretiser: Use these states instead, such as another model's.
        score: "k2" (the default), "bdeu" or "mdl". A continuous network always uses "mdl".
        equivalent_sample_size: The weight of BDeu's prior: 1.
        link_cost: Nats charged per link. The default, ln(variables max_lag), allows for each link
            being the best of so many tries.
        required: Links (parent, child, lag) that the network must have.
        forbidden: Links that it must not have. None stands for any parent, child or lag.
        drift_guard: Refuse a link between two variables that copies of the parent, shifted far in
            time, come close to matching. True by default.
        pairs: Screen all pairs of links for parents that act only jointly. By default this is done
            for the children that have two slots not taken by other variables, up to 2048 variables
            times lags. True screens every child, and False none.
        smoothing: The count added to each cell of the tables: 1.
        sequence_id: A label per row, if the rows are several sequences end to end.
    """
    problem = learning_problem(series, **options)
    return report(estimate(problem, search(problem.scorer, problem.rules, progress)))


def fit_parameters(series: Any, links: Iterable[Any], **options: Unpack[Options]) -> Network:
    """Fit the tables or weights of the given (parent, child, lag) links, with no search.

    A table's row is (F + smoothing) / Σ (F + smoothing) for the counts F, and weights are least
    squares. The options are those of `fit`; by default `max_lag` and `max_parents` suit the links.
    """
    if "required" in options:
        raise ValueError("`fit_parameters` takes its links as `links`, not as `required`.")
    links = list(links)
    parsed = parse_links(variables_of(series, "series"), links, "links", None)
    children = [child for _, child, _ in parsed]
    options.setdefault("max_lag", max((lag for *_, lag in parsed), default=1))
    options.setdefault("max_parents", max(map(children.count, children), default=1))
    options["required"] = links
    problem = learning_problem(series, **options)
    return report(estimate(problem, problem.rules.required))


def score(
    series: Any, child: Name, parent_sets: Iterable[Iterable[Any]], **options: Unpack[Options]
) -> Scores:
    """What `fit` maximises, for many parent sets of one child: the score less the links' cost.

    With F counting the r states of the child in each of its parents' q configurations,

        K2, BDeu:  Σ_j [ln Γ(r a) - ln Γ(F_j + r a) + Σ_k (ln Γ(F_jk + a) - ln Γ(a))]
        MDL:       Σ_jk F_jk ln(F_jk / F_j) - (r - 1) q ln(rows) / 2

    where a is 1 for K2 and `equivalent_sample_size` / (q r) for BDeu. Pass `link_cost=0` for these
    alone. With gaps, each link adds its gain on the rows that it and the links with fewer gaps
    have, so all sets stay comparable. The cost is O(sets rows).

    Args:
        series: As for `fit`.
        child: A name or a position.
        parent_sets: Lists of (parent, lag).
        **options: Those of `fit`. By default `max_lag` and `max_parents` suit the sets.
    """
    sets = [[tuple(pair) for pair in parents] for parents in parent_sets]
    if not sets or any(len(pair) != 2 for parents in sets for pair in parents):
        raise ValueError("`parent_sets` must be a list of lists of (parent, lag).")
    pairs = dict.fromkeys(pair for parents in sets for pair in parents)
    options.setdefault("max_lag", max((as_count(lag, "lag") for _, lag in pairs), default=1))
    options.setdefault("max_parents", max(1, *map(len, sets)))
    problem = learning_problem(series, **options)
    columns, slots = problem.discretiser.columns, problem.rules.required.shape[1]
    position, count, max_lag = columns.index, len(columns.names), problem.scorer.max_lag
    # Parsing a pair takes longer than scoring a set, so each is parsed once.
    links = {
        (parent, lag): link_number(position(parent), as_count(lag, "lag", 1, max_lag), count)
        for parent, lag in pairs
    }
    families = np.full((padded_length(len(sets), 8, 4), slots), -1, np.int32)
    families[: len(sets)] = [
        filled(sorted({links[pair] for pair in own}), child, slots) for own in sets
    ]
    return report(take_rows(_score(problem, np.int32(position(child)), families), slice(len(sets))))


@compiled
def _score(problem: Problem, child: Array, families: Int[Array, "sets slots"]) -> Scores:
    scores = jax.lax.map(lambda f: problem.rules.objective(problem.scorer, child, f), families)
    return void_if_failed(Scores(scores, problem.status))
