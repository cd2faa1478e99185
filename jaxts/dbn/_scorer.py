"""What a search needs to know of the data, for tables and linear weights alike.

A link into a child is one integer, (lag - 1) variables + parent, and -1 is no link.

Gaps: a link is judged against the family without it on the rows that both have, so a gap costs
only the families that it touches, and losing rows never passes for fitting better.
"""

import abc
import dataclasses
from typing import Any, NamedTuple, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import Values

Links = Int[Array, " slots"]

# For look-ups in inner loops, whose indices need no check.
IN_BOUNDS: dict[str, Any] = {"mode": "promise_in_bounds", "wrap_negative_indices": False}


class Evidence(NamedTuple):
    """What each of several further parents would bring to a family."""

    likelihood: Float[Array, " candidates"]
    """The rise in maximised log likelihood."""
    penalty: Float[Array, " candidates"]
    """What the score charges for the added parameters."""
    freedom: Float[Array, " candidates"]
    """How many of them the data can tell apart. It is 0 if either variable is dead."""


class Scorer(eqx.Module):
    """Scores families on the rows from `max_lag` on, each counted `weights` times."""

    series: eqx.AbstractVar[Array]
    """(variables, max_lag + rows)."""
    weights: eqx.AbstractVar[Int[Array, " rows"]]
    gaps: eqx.AbstractVar[Int[Array, " variables"]]

    @property
    def num_variables(self) -> int:
        return len(self.series)

    @property
    def max_lag(self) -> int:
        return self.series.shape[1] - len(self.weights)

    def on(self, weights: Values) -> Self:
        """The same data with other rows counted."""
        return dataclasses.replace(self, weights=weights)  # pyright: ignore[reportCallIssue]

    def lagged(self, variable: Array, lag: Array | int) -> Array:
        start = jnp.asarray(self.max_lag - lag, jnp.int32)
        return jax.lax.dynamic_slice(self.series, (variable, start), (1, len(self.weights)))[0]

    def column(self, link: Int[Array, ""]) -> Array:
        """The parent's value for each scored row, or zeros for no link."""
        lag, parent = jnp.divmod(jnp.maximum(link, 0), self.num_variables)
        return jnp.where(link >= 0, self.lagged(parent, lag + 1), 0)

    def fullest_first(self, links: Links) -> Links:
        """The order in which a family's links are judged: fewest gaps first, empty slots last."""
        gaps = jnp.where(links >= 0, self.gaps[links % self.num_variables], 2**30)
        return jax.lax.sort((gaps, links), num_keys=2)[1]

    @abc.abstractmethod
    def sweep(self, child: Array, base: Links) -> Evidence:
        """The evidence for every link, given the links `base`."""

    @abc.abstractmethod
    def compare(self, child: Array, base: Links, parent: Array, columns: Array) -> Evidence:
        """The evidence for each of `columns`, which hold values of `parent`, given `base`."""

    @abc.abstractmethod
    def family(self, child: Array, links: Links) -> Float[Array, ""]:
        """The child's score alone, plus the gain from each link given those before it."""


def link_number(parent: Any, lag: Any, num_variables: int) -> Any:
    return (lag - 1) * num_variables + parent


def join_links(parents: Array, lags: Array, num_variables: int) -> Array:
    numbers: Array = link_number(parents, lags, num_variables)
    return jnp.where(parents >= 0, numbers, -1)


def split_links(links: Int[Array, "variables slots"]) -> tuple[Array, Array]:
    """Each child's parents and lags, in order of parent then lag, with the empty slots last."""
    count = len(links)
    lags, parents = jnp.divmod(links, count)
    parents, lags = jax.lax.sort((jnp.where(links >= 0, parents, count), lags + 1), num_keys=2)
    return jnp.where(parents < count, parents, -1), lags
