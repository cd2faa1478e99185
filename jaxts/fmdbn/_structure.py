"""Forests over the current and delayed attributes, and the best one for given scores."""

from collections.abc import Iterable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import as_count, storable

Link = tuple[int, int, int]


@storable("fmdbn.Structure")
class Structure(eqx.Module):
    """Each attribute's parents besides the class."""

    own_lag: Bool[Array, "*structures attributes"]
    parent: Int[Array, "*structures attributes"]
    """The other parent's cell: 0 for none, 1 + j for current attribute j, 1 + n + j for delayed."""


def from_links(links: Iterable[Any], attributes: int) -> Structure:
    """The structure with these (parent, child, lag) links."""
    own_lag, cells = np.zeros(attributes, bool), np.zeros(attributes, np.int32)
    for link in links:
        if np.shape(link) != (3,):
            raise ValueError(f"`links` must hold (parent, child, lag) triples, but has {link!r}.")
        parent, child = (as_count(index, "links", 0, attributes - 1) for index in link[:2])
        if link[2] not in (0, 1):
            raise ValueError(f"The lags in `links` must be 0 or 1, but {link} has another.")
        if parent == child and link[2] == 1:
            own_lag[child] = True
        elif cells[child]:
            raise ValueError(f"`links` gives {child} two parents besides its own delayed value.")
        else:
            cells[child] = 1 + parent + attributes * link[2]
    above = np.where(cells <= attributes, cells, 0)
    reached = above
    for _ in range(attributes):
        reached = np.pad(above, (1, 0))[reached]
    if reached.any():
        raise ValueError(f"The `links` of lag 0 form a cycle through {reached.max() - 1}.")
    return Structure(own_lag, cells)  # pyright: ignore[reportArgumentType]


def to_links(own_lag: np.ndarray, cells: np.ndarray) -> list[Link]:
    """The inverse of `from_links`, ordered by child."""
    links = [(child, child, 1) for child in np.flatnonzero(own_lag).tolist()]
    for child in np.flatnonzero(cells).tolist():
        lag, parent = divmod(int(cells[child]) - 1, len(cells))
        links.append((parent, child, lag))
    return sorted(links, key=lambda link: link[1])


def current_parents(cells: Int[Array, " attributes"]) -> Int[Array, " attributes"]:
    """Each attribute's parent among the current ones, or n, the root, if it has none."""
    return jnp.where((cells > 0) & (cells <= len(cells)), cells - 1, len(cells))


def ancestors(parents: Int[Array, " nodes"]) -> Bool[Array, "nodes nodes"]:
    """Whether column j is reached by going up from row i. A node on a cycle reaches itself."""
    nodes = len(parents)
    above = jnp.append(parents, jnp.int32(nodes))

    def double(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        reached, above = carry
        return (reached | reached[above], above[above]), None

    reached = above[:, None] == jnp.arange(nodes, dtype=jnp.int32)[None]
    (reached, _), _ = jax.lax.scan(double, (reached, above), length=nodes.bit_length())
    return reached[:nodes]


def maximum_branching(scores: Float[Array, "nodes nodes+1"]) -> Int[Array, " nodes"]:
    """The parents of greatest total scores[child, parent] without a cycle. Parent n is the root.

    This is Chu, Liu and Edmonds' algorithm. Each group of nodes takes its best arc from outside,
    and the groups on a cycle merge, until there is no cycle. Undoing the merges in reverse, a group
    keeps its arc unless a later one enters it. The root's scores must be finite.
    """
    nodes = len(scores)
    index = jnp.arange(nodes, dtype=jnp.int32)

    def merge(carry: tuple[Array, ...]) -> tuple[Array, ...]:
        _, rounds, scores, group, log = carry
        source_group = jnp.append(group, jnp.int32(nodes))
        outside = jnp.where(group[:, None] != source_group[None], scores, -jnp.inf)
        source, best = jnp.argmax(outside, axis=1).astype(jnp.int32), jnp.max(outside, axis=1)
        together = group[:, None] == group[None]
        entry = jnp.argmax(jnp.where(together, best[None], -jnp.inf), axis=1).astype(jnp.int32)
        log = log.at[rounds].set(jnp.stack([group, jnp.where(entry == index, source, -1)]))
        reached = ancestors(source_group[source[entry]])
        on_cycle = jnp.diagonal(reached)[group]
        merged = jnp.where(on_cycle, jnp.argmax(reached, axis=1).astype(jnp.int32), group)
        return jnp.any(on_cycle), rounds + 1, scores - best[entry][:, None], merged, log

    def split(carry: tuple[Array, Array]) -> tuple[Array, Array]:
        rounds, parents = carry
        group, chosen = jnp.unstack(log[rounds - 1])
        entered = jnp.any((group[:, None] == group[None]) & (parents >= 0)[None], axis=1)
        return rounds - 1, jnp.where(entered, parents, chosen)

    start = jnp.bool_(True), jnp.int32(0), scores, index, jnp.zeros((nodes, 2, nodes), jnp.int32)
    _, rounds, _, _, log = jax.lax.while_loop(lambda carry: carry[0], merge, start)
    return jax.lax.while_loop(
        lambda carry: carry[0] > 0, split, (rounds, jnp.full_like(index, -1))
    )[1]


def best_structure(scores: Float[Array, "2 attributes 1+2*attributes"]) -> Structure:
    """The forest of greatest total scores[own lag, child, parent's cell]."""
    child = jnp.arange(scores.shape[1], dtype=jnp.int32)
    best = jnp.max(scores, axis=0)
    # A delayed parent cannot make a cycle, so the root offers each attribute its best one, or none.
    acyclic = best.at[:, 1 : len(child) + 1].set(-jnp.inf)
    parents = maximum_branching(
        jnp.column_stack([best[:, 1 : len(child) + 1], acyclic.max(axis=1)])
    )
    cells = jnp.where(parents < len(child), 1 + parents, acyclic.argmax(axis=1).astype(jnp.int32))
    return Structure(scores[1, child, cells] > scores[0, child, cells], cells)
