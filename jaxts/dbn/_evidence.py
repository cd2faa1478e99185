"""What is known when an explanation is asked for."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import Values, as_count, as_floats, is_traced, narrow
from jaxts.dbn._network import Network

Readings = Mapping[tuple[Any, int], Any]


class Known(NamedTuple):
    """Nodes, each with a value, or else with a state and NaN. Those with values come first."""

    variables: Int[Array, " nodes"]
    lags: Int[Array, " nodes"]
    states: Int[Array, " nodes"]
    values: Float[Array, " nodes"]


def as_known(model: Network, states: Readings | None, values: Readings | None) -> Known:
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
    if not measured and not stated:
        raise ValueError("There is nothing to explain. Give `states` or `values`.")
    xp: Any = jnp if is_traced(list(measured.values()), list(stated.values())) else np
    variables, lags = np.array([*measured, *stated], np.int32).T
    return Known(
        variables,
        lags,
        xp.asarray([0] * len(measured) + [*stated.values()], np.int32),
        xp.asarray([*measured.values()] + [np.nan] * len(stated), dtype),
    )


def _as_value(reading: Any, title: str, dtype: Any) -> Values:
    value = as_floats(reading, "values")
    if value.ndim or (isinstance(value, np.ndarray) and not np.isfinite(value)):
        raise ValueError(
            f"`values` must give {title} one finite number, not {reading}. Leave out any gap."
        )
    return narrow(value, "values", dtype)


def _as_state(model: Network, variable: int, reading: Any) -> Any:
    """The number of the state with this label. A traced label that no state has becomes -1."""
    if not is_traced(reading):
        return model.discretiser.state_number(variable, reading)
    labels = model.discretiser.labels(variable)
    numbers = range(len(labels)) if isinstance(labels[0], str) else labels
    matches = jnp.asarray(reading).astype(jnp.float32) == np.array(numbers, np.float32)
    return jnp.where(jnp.any(matches), jnp.argmax(matches).astype(jnp.int32), -1)
