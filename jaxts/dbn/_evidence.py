"""What is known when an explanation is asked for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Values,
    array_module,
    as_count,
    as_floats,
    is_traced,
    narrow,
    without_sentinels,
)
from jaxts.dbn._columns import read_column
from jaxts.dbn._network import Network

Readings = Mapping[tuple[Any, int], Any]


class Known(NamedTuple):
    """Nodes, each with a value, or else with a state and NaN. Those with values come first.

    A gap has NaN and the state -1.
    """

    variables: Int[Array, " nodes"]
    lags: Int[Array, " nodes"]
    states: Int[Array, " nodes"]
    values: Float[Array, " nodes"]


def as_known(model: Network, states: Readings | None, values: Readings | None) -> tuple[Known, int]:
    """The nodes, and how many of them come with values."""
    columns, dtype = model.discretiser.columns, model.discretiser.edges.dtype
    measured: dict[tuple[int, int], Any] = {}
    stated: dict[tuple[int, int], Any] = {}
    for name, readings in (("states", states), ("values", values)):
        if not isinstance(readings, Mapping | None):
            raise ValueError(f"`{name}` must be a dictionary, {{(variable, lag): ...}}.")
        for node, reading in (readings or {}).items():
            if not isinstance(node, tuple) or len(node) != 2:
                raise ValueError(f"`{name}` needs keys of (variable, lag), but has {node!r}.")
            variable, lag = columns.index(node[0]), as_count(node[1], "lag", minimum=0)
            if (variable, lag) in measured | stated:
                raise ValueError(f"{columns.title(variable)} at lag {lag} is given twice.")
            if name == "states" or columns.labels[variable] is not None:
                stated[variable, lag] = _as_state(model, variable, reading)
            else:
                measured[variable, lag] = _as_value(reading, columns.title(variable), dtype)
    xp = array_module(list(measured.values()), list(stated.values()))
    nodes: Any = np.array([*measured, *stated], np.int32).reshape(-1, 2)
    variables, lags = nodes.T
    known = Known(
        variables,
        lags,
        xp.asarray([-1] * len(measured) + [*stated.values()], np.int32),
        xp.asarray([*measured.values()] + [np.nan] * len(stated), dtype),
    )
    _refuse_only_gaps(known)
    if (sentinels := model.discretiser.sentinels) is not None:
        own = array_module(sentinels).asarray(sentinels)[:, variables]
        known = known._replace(values=without_sentinels(known.values[None], own)[0])
        _refuse_only_gaps(known)
    return known, len(measured)


def _refuse_only_gaps(known: Known) -> None:
    if not is_traced(known) and np.all(np.isnan(known.values) & (known.states < 0)):
        raise ValueError("There is nothing to explain. Give `states` or `values` that are no gaps.")


def _as_value(reading: Any, title: str, dtype: Any) -> Values:
    value = as_floats(reading, "values")
    if value.ndim:
        raise ValueError(f"`values` must give {title} one number, not {reading}.")
    return narrow(value, "values", dtype)


def _as_state(model: Network, variable: int, reading: Any) -> Any:
    """The number of this label's state: -1 for a gap, and too high for an unknown traced label."""
    discretiser = model.discretiser
    if not is_traced(reading):
        column = read_column([reading], "states") if np.ndim(reading) == 0 else None
        gap = column is not None and not column.is_text and np.isnan(column.values[0])
        return -1 if gap else discretiser.state_number(variable, reading)
    numbers = discretiser.columns.label_values(discretiser.width, np.float32)[variable]
    numbers = np.where(np.isnan(numbers), np.arange(len(numbers), dtype=np.float32), numbers)
    label = jnp.asarray(reading).astype(jnp.float32)
    state = jnp.argmax(jnp.append(label == numbers, True)).astype(jnp.int32)
    return jnp.where(jnp.isnan(label), -1, state)
