"""What a search may choose, and how it weighs a link."""

import math
from collections.abc import Iterable
from typing import Any, get_args

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import as_count, as_number, number_status, storable, worst
from jaxts.dbn._columns import Columns, Name
from jaxts.dbn._counts import Score
from jaxts.dbn._scorer import Links, Scorer, link_number

MAX_PAIRED_CANDIDATES = 2048


@storable("dbn.Rules")
class Rules(eqx.Module):
    """`required` links fill each child's first slots, and the others come from `allowed`."""

    required: Int[Array, "variables slots"]
    allowed: Bool[Array, "variables candidates"]
    link_cost: Float[Array, ""]
    equivalent_sample_size: Float[Array, ""]
    score: Score = eqx.field(static=True)
    drift_guard: bool = eqx.field(static=True)
    pairs: bool | None = eqx.field(static=True)

    @property
    def status(self) -> Int[Array, ""]:
        return worst(number_status(self.equivalent_sample_size), number_status(self.link_cost, 0))

    def obeyed(self, child: Array, links: Links) -> Links:
        """`links` with the required ones put in, and the forbidden and repeated ones taken out."""
        links = jnp.where((links >= 0) & self.allowed[child, links], links, -1)
        links = jnp.where(self.required[child] >= 0, self.required[child], links)
        return jnp.where(jnp.tril(links[:, None] == links[None], -1).any(axis=1), -1, links)

    def objective(self, scorer: Scorer, child: Array, links: Links) -> Float[Array, ""]:
        """What the searches maximise: the family's score less the cost of its links."""
        count = jnp.sum(links >= 0, dtype=self.link_cost.dtype)
        return scorer.family(child, links) - self.link_cost * count


def as_rules(
    columns: Columns,
    dtype: Any,
    *,
    max_lag: int,
    max_parents: int,
    continuous: bool,
    score: Score | None,
    equivalent_sample_size: Any,
    link_cost: Any,
    required: Iterable[Any],
    forbidden: Iterable[Any],
    drift_guard: bool,
    pairs: bool | None,
) -> Rules:
    scores = ("mdl",) if continuous else get_args(Score)
    if score not in (None, *scores):
        raise ValueError(f"`score` must be one of {scores} for this network, not {score!r}.")
    count = len(columns.names)
    if continuous or max_parents < 2 or count * max_lag > MAX_PAIRED_CANDIDATES:
        if pairs:
            raise ValueError(
                "`pairs` needs a discrete network, `max_parents` of 2 or more, and at most "
                f"{MAX_PAIRED_CANDIDATES} variables times lags."
            )
        pairs = False
    cost = math.log(count * max_lag) if link_cost is None else link_cost

    needed = parse_links(columns, required, "required", max_lag)
    allowed = np.ones((count, max_lag, count), bool)
    for parent, child, lag in parse_links(columns, forbidden, "forbidden", max_lag, wild=True):
        if (parent, child, lag) in needed:
            link = columns.names[parent], columns.names[child], lag
            raise ValueError(f"The link {link} is both `required` and `forbidden`.")
        index = child, None if lag is None else lag - 1, parent
        allowed[tuple(slice(None) if i is None else i for i in index)] = False
    arrays: dict[str, Any] = {
        "required": link_table(columns, needed, max_parents),
        "allowed": allowed.reshape(count, -1),
        "link_cost": as_number(cost, "link_cost", dtype, low=0),
        "equivalent_sample_size": as_number(
            equivalent_sample_size, "equivalent_sample_size", dtype
        ),
    }
    return Rules(
        **arrays,
        score=score or scores[0],
        drift_guard=bool(drift_guard),
        pairs=None if pairs is None else bool(pairs),
    )


def parse_links(
    columns: Columns, links: Iterable[Any], name: str, max_lag: int | None, wild: bool = False
) -> list[tuple[Any, Any, Any]]:
    """Distinct (parent, child, lag) by position. If `wild`, None or no lag stands for any."""
    # Looking up a module's method takes far longer than calling it.
    parsed, position = [], columns.index
    for link in links:
        parts = list(link) if hasattr(link, "__iter__") and not isinstance(link, str) else []
        if len(parts) != 3 and not (wild and len(parts) == 2):
            raise ValueError(f"`{name}` must be a list of (parent, child, lag), but has {link!r}.")
        parent, child, lag = [*parts, None][:3]
        ends = [None if wild and end is None else position(end) for end in (parent, child)]
        if not (wild and lag is None):
            lag = as_count(lag, f"lag` in `{name}", maximum=max_lag)
        parsed.append((*ends, lag))
    return list(dict.fromkeys(parsed))


def link_table(
    columns: Columns, links: list[tuple[int, int, int]], slots: int
) -> Int[np.ndarray, "variables slots"]:
    count = len(columns.names)
    families: list[list[int]] = [[] for _ in range(count)]
    for parent, child, lag in links:
        families[child].append(link_number(parent, lag, count))
    return np.array(
        [filled(*own, slots) for own in zip(families, columns.names, strict=True)], np.int32
    )


def filled(links: list[int], child: Name, slots: int) -> list[int]:
    """One child's links, then its empty slots."""
    if len(links) > slots:
        raise ValueError(f"{child!r} is given more parents than `max_parents`, {slots}.")
    return links + [-1] * (slots - len(links))
