"""The default search: a climb for each child, and a screen of pairs where there is room."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Int

from jaxts._core import compiled, compute_if
from jaxts.dbn._climb import climb
from jaxts.dbn._counts import TableScorer
from jaxts.dbn._jobs import stacked
from jaxts.dbn._pairs import promising_pairs
from jaxts.dbn._rules import Rules
from jaxts.dbn._scorer import Links, Scorer


def search(
    scorer: Scorer, rules: Rules, progress: bool = False, starts: Any = None
) -> Int[Array, "variables slots"]:
    """Every child's links, climbing from `starts` or from the required links."""
    starts = rules.required if starts is None else starts
    return stacked(_search_child, len(starts), (scorer, rules, starts), " variables", progress)


def _search_child(scorer: Scorer, rules: Rules, starts: Array, child: Array) -> Links:
    links, room = _climb(scorer, rules, starts, child)
    if rules.pairs is False:
        return links

    def with_pair() -> Links:
        paired, better = _best_paired(scorer, rules, links, child, starts)
        return compute_if(better, lambda: _climb(scorer, rules, paired, child)[0], links)

    return compute_if(room, with_pair, links)


@compiled
def _climb(
    scorer: Scorer, rules: Rules, starts: Array, child: Array
) -> tuple[Links, Bool[Array, ""]]:
    """The child's links, and whether to screen pairs. Its own lags would make way for one."""
    links = climb(scorer, rules, child, starts[child])
    taken = rules.required[child] >= 0
    if not rules.pairs:
        taken |= (links >= 0) & (links % scorer.num_variables != child)
    return links, jnp.sum(~taken) >= 2


@compiled
def _best_paired(
    scorer: TableScorer, rules: Rules, links: Links, child: Array, starts: Array
) -> tuple[Array, Bool[Array, ""]]:
    """`starts` with the child's best family that holds a screened pair, and whether it wins."""
    own = links % scorer.num_variables == child
    # The pair takes the last two slots, so what matters least goes there.
    rank = jnp.where(rules.required[child] >= 0, 0, jnp.where(links < 0, 3, jnp.where(own, 2, 1)))
    kept = jax.lax.sort((rank, links), num_keys=2)[1]
    kept = jnp.where(rules.required[child] >= 0, rules.required[child], kept)[:-2]
    pairs = promising_pairs(scorer, child, links, rules.allowed[child])
    families = [
        jnp.concatenate([jnp.broadcast_to(others, (len(pairs), len(others))), pairs], axis=1)
        for others in (kept, rules.required[child, :-2])
    ]
    families = jnp.concatenate([links[None], *families])
    scores = jax.lax.map(lambda f: rules.objective(scorer, child, rules.obeyed(child, f)), families)
    best = jnp.argmax(scores)
    return starts.at[child].set(families[best]), best > 0
