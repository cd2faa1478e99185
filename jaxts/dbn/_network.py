"""Networks of lagged links, with tables or linear weights."""

import abc
import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import Scaling, Status, Values, flag, storable, worst
from jaxts.dbn._columns import Columns, Name
from jaxts.dbn._discretiser import Discretiser, to_states
from jaxts.dbn._scorer import IN_BOUNDS

Link = tuple[Name, Name, int]


class Network(eqx.Module):
    """A dynamic Bayesian network: each variable depends on a few earlier values.

    Attributes:
        parents: Each child's parents, and -1 in the slots that are empty.
        lags: Their lags, and 0 in the empty slots.
        discretiser: The variables' names and states.
        max_lag: The static bound on the lags.
    """

    parents: eqx.AbstractVar[Int[Array, "variables slots"]]
    lags: eqx.AbstractVar[Int[Array, "variables slots"]]
    discretiser: eqx.AbstractVar[Discretiser]
    max_lag: eqx.AbstractVar[int]
    status: eqx.AbstractVar[Int[Array, ""]]

    @property
    def names(self) -> tuple[Name, ...]:
        """The training frame's column names, or else the columns' positions."""
        return self.discretiser.columns.names

    def links(self, *, own: bool = True) -> list[Link]:
        """Every (parent, child, lag). Without `own`, only those between different variables."""
        check_network(self)
        found = named_links(self.discretiser.columns, self.parents, self.lags)
        return [link for link in found if own or link[0] != link[1]]

    def status_with(self, values: Array) -> Int[Array, ""]:
        """The status of a result that these values went into."""
        return worst(self.status, flag(jnp.isinf(values), Status.INFINITE_INPUT))

    @abc.abstractmethod
    def log_terms(self, values: Array, position: Array) -> Float[Array, "rows variables"]:
        """ln P(value | parents), and NaN where the family has a gap."""

    @abc.abstractmethod
    def log_marginals(self, values: Array) -> Float[Array, "rows variables"]:
        """ln P(value) by how the training values were spread, whatever the parents."""


@storable("dbn.DiscreteNetwork")
class DiscreteNetwork(Network):
    """A network of probability tables.

    Attributes:
        tables: P(child's state | parents' states). The parents' states are the digits of the row
            number, first parent first, with 0 for an empty slot. `table` gives one child's.
        frequencies: How often each state occurred in training.
    """

    parents: Int[Array, "variables slots"]
    lags: Int[Array, "variables slots"]
    tables: Float[Array, "variables configurations states"]
    frequencies: Float[Array, "variables states"]
    discretiser: Discretiser
    max_lag: int = eqx.field(static=True)
    status: Int[Array, ""]

    def table(self, child: Name) -> Float[np.ndarray, "*parents states"]:
        """One axis for each of the child's parents, in the order of `links`, then its own."""
        check_network(self)
        index = self.discretiser.columns.index(child)
        parents, counts = np.asarray(self.parents)[index], np.asarray(self.discretiser.num_states)
        cube = np.asarray(self.tables)[index].reshape(
            (self.discretiser.width,) * (len(parents) + 1)
        )
        return cube[tuple(0 if v < 0 else slice(counts[v]) for v in (*parents, index))]

    def log_terms(self, values: Array, position: Array) -> Float[Array, "rows variables"]:
        cell, whole = self.cells(values, position)
        return jnp.where(whole, jnp.log(self.tables).ravel().at[cell].get(**IN_BOUNDS), jnp.nan).T

    def cells(self, values: Array, position: Array) -> tuple[Array, Array]:
        """The `table_cells` of these values."""
        return table_cells(
            self.discretiser, self.parents, self.lags, self.max_lag, values, position
        )

    def log_marginals(self, values: Array) -> Float[Array, "rows variables"]:
        states = to_states(self.discretiser.edges, values)
        terms = jnp.take_along_axis(jnp.log(self.frequencies).T, states, axis=0)
        return jnp.where(states >= 0, terms, jnp.nan)


@storable("dbn.GaussianNetwork")
class GaussianNetwork(Network):
    """child = bias + Σ weight parent + noise e, between standardised variables.

    Its discretiser only serves evidence and explanations that speak of states.

    Attributes:
        levels: The mean of each standardised variable in the training rows.
        spreads: Its standard deviation there.
    """

    parents: Int[Array, "variables slots"]
    lags: Int[Array, "variables slots"]
    weights: Float[Array, "variables slots"]
    bias: Float[Array, " variables"]
    noise: Float[Array, " variables"]
    levels: Float[Array, " variables"]
    spreads: Float[Array, " variables"]
    scaling: Scaling
    discretiser: Discretiser
    max_lag: int = eqx.field(static=True)
    status: Int[Array, ""]

    def coefficients(self) -> dict[Link, float]:
        """How far each link moves its child per unit of its parent, in the data's units."""
        parents, scale = np.asarray(self.parents), np.asarray(self.scaling.scale)
        slopes = np.asarray(self.weights) * scale[:, None] / scale[parents]
        return dict(zip(self.links(), slopes[parents >= 0].tolist(), strict=True))

    def residuals(self, values: Array, position: Array) -> tuple[Array, Array, Array]:
        """Errors in units of the noise, the parents' values, and where the family has no gap."""
        own, inputs, whole = regressors(
            self.scaling, self.parents, self.lags, self.max_lag, values, position
        )
        errors = own - self.bias[None] - jnp.sum(inputs * self.weights[None], axis=-1)
        return errors / self.noise[None], inputs, whole

    def log_terms(self, values: Array, position: Array) -> Float[Array, "rows variables"]:
        errors, _, whole = self.residuals(values, position)
        return jnp.where(whole, self._log_density(errors, self.noise), jnp.nan)

    def log_marginals(self, values: Array) -> Float[Array, "rows variables"]:
        errors = (self.scaling.standardise(values) - self.levels[None]) / self.spreads[None]
        return self._log_density(errors, self.spreads)

    def _log_density(self, errors: Array, deviations: Array) -> Array:
        spread = jnp.log(deviations) + jnp.log(self.scaling.scale) + math.log(2 * math.pi) / 2
        return -(errors**2) / 2 - spread[None]


def check_network(model: Any) -> None:
    if not isinstance(model, Network):
        raise ValueError(f"`model` must be a network from `dbn`, not a {type(model).__name__}.")
    if model.status.ndim:
        raise ValueError("`model` is a batch of networks. Use it under `jax.vmap`, or pick one.")


def read_rows(model: Network, data: Any, name: str, sequence: Values | None = None) -> Values:
    """`data` as the floats that `model` takes."""
    check_network(model)
    return model.discretiser.read(data, name, sequence)


def named_links(columns: Columns, parents: Any, lags: Any) -> list[Link]:
    parents, lags, names = np.asarray(parents), np.asarray(lags), columns.names
    return [(names[parents[c, s]], names[c], int(lags[c, s])) for c, s in np.argwhere(parents >= 0)]


def _inputs(series: Array, parents: Array, lags: Array, max_lag: int) -> list[Array]:
    """For each slot, the parents' values as (variables, rows), and 0 where it is empty."""
    # Each is a slice of one variable's row, which is much quicker than picking single values.
    earlier = jnp.pad(series, ((0, 0), (max_lag, 0)))

    def lagged(parent: Array, lag: Array) -> Array:
        start = jnp.maximum(parent, 0), max_lag - lag
        return jnp.where(
            parent >= 0, jax.lax.dynamic_slice(earlier, start, (1, series.shape[1]))[0], 0
        )

    return [jax.vmap(lagged)(*slot) for slot in zip(parents.T, lags.T, strict=True)]


def _within_sequence(lags: Array, position: Array) -> Bool[Array, "variables rows"]:
    return position[None] >= jnp.max(lags, axis=1, keepdims=True)


def table_cells(
    discretiser: Discretiser,
    parents: Array,
    lags: Array,
    max_lag: int,
    values: Array,
    position: Array,
) -> tuple[Int[Array, "variables rows"], Bool[Array, "variables rows"]]:
    """Each value's place in the flattened tables, and where its family has no gap."""
    states = to_states(discretiser.edges, values).astype(jnp.int8).T
    cell, whole = (
        jnp.arange(len(parents), dtype=jnp.int32)[:, None],
        _within_sequence(lags, position),
    )
    for digit in (*_inputs(states, parents, lags, max_lag), states):
        cell = cell * discretiser.width + jnp.maximum(digit, 0).astype(jnp.int32)
        whole &= digit >= 0
    return cell, whole


def regressors(
    scaling: Scaling, parents: Array, lags: Array, max_lag: int, values: Array, position: Array
) -> tuple[Array, Float[Array, "rows variables slots"], Bool[Array, "rows variables"]]:
    """Standardised children and parents with 0 in the gaps, and where a family has none."""
    standard = scaling.standardise(values).T
    family = jnp.stack([standard, *_inputs(standard, parents, lags, max_lag)], axis=-1)
    whole = _within_sequence(lags, position) & ~jnp.any(jnp.isnan(family), axis=-1)
    filled = jnp.where(jnp.isnan(family), 0, family).swapaxes(0, 1)
    return filled[..., 0], filled[..., 1:], whole.T
