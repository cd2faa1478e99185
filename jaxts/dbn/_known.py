"""Networks whose links and parameters are given."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array

from jaxts._core import (
    Scaling,
    as_count,
    as_floats,
    as_positive,
    column_name,
    compiled,
    is_traced,
    narrow,
)
from jaxts.dbn._columns import MAX_STATES, Columns, Name
from jaxts.dbn._discretiser import learn_states, of_labels
from jaxts.dbn._linear import impulse_responses
from jaxts.dbn._network import DiscreteNetwork, GaussianNetwork
from jaxts.dbn._problem import MAX_CELLS, MAX_PARENTS
from jaxts.dbn._rules import parse_links
from jaxts.dbn._steady import settling_steps

_GRID = 960


def from_tables(families: Mapping[Any, tuple[Sequence[tuple[Name, int]], Any]]) -> DiscreteNetwork:
    """A network from {child: ([(parent, lag), ...], table)}, with states numbered from 0.

    A table has an axis for each parent's state, in the order given, and last the child's own.

        follows = [[0.9, 0.1], [0.2, 0.8]]
        dbn.from_tables({"feed": ([], [0.7, 0.3]), "level": ([("feed", 5)], follows)})
    """
    names = tuple(map(column_name, families))
    tables = [np.atleast_1d(as_floats(table, "families")) for _, table in families.values()]
    sizes = [as_count(table.shape[-1], "states", maximum=MAX_STATES) for table in tables]
    columns = Columns(names, tuple(tuple(range(size)) for size in sizes))
    links = [(p, child, lag) for child, (own, _) in families.items() for p, lag in own]
    parents, lags = _slots(columns, links, "families")
    width, slots = max(2, *sizes), parents.shape[1]
    if len(names) * width ** (slots + 1) > MAX_CELLS:
        raise ValueError(f"The tables, padded to one size, pass the limit of {MAX_CELLS:,} cells.")

    cubes = np.zeros((len(names), *[width] * (slots + 1)))
    cubes[..., 0] = 1
    for child, (name, own, table) in enumerate(zip(names, parents, tables, strict=True)):
        shape = (*(sizes[parent] for parent in own if parent >= 0), table.shape[-1])
        if table.shape != shape:
            raise ValueError(f"The table of {name!r} must have shape {shape}, not {table.shape}.")
        totals = table.sum(-1, keepdims=True)
        if not (table.min() >= 0 and np.abs(totals - 1).max() <= 1e-3):
            raise ValueError(f"The table of {name!r} must hold probabilities that add up to 1.")
        place = *map(slice, shape[:-1]), *[0] * (slots + 1 - len(shape)), slice(shape[-1])
        cubes[child, *place] = table / totals
    dtype = jax.dtypes.canonicalize_dtype(float)
    even = (np.arange(width) < np.array(sizes)[:, None]) / np.array(sizes)[:, None]
    discretiser = of_labels(columns, dtype)
    return DiscreteNetwork(
        parents=jax.device_put(parents),
        lags=jax.device_put(lags),
        tables=jax.device_put(cubes.reshape(len(names), -1, width).astype(dtype)),
        frequencies=jax.device_put(even.astype(dtype)),
        discretiser=discretiser,
        max_lag=max(1, int(lags.max())),
        status=discretiser.status,
    )


def from_coefficients(
    coefficients: Mapping[Any, float], noise: Mapping[Any, float], *, num_states: int = 3
) -> GaussianNetwork:
    """A stable network of zero mean from {(parent, child, lag): weight} and {variable: noise}.

    `noise` lists every variable, with the standard deviation of its own noise. Explanations speak
    of `num_states` equally likely states.
    """
    if is_traced(list(coefficients.values()), list(noise.values())):
        raise ValueError("`coefficients` and `noise` must be plain numbers, not traced ones.")
    columns = Columns(tuple(map(column_name, noise)), (None,) * len(noise))
    parents, lags = _slots(columns, list(coefficients), "coefficients")
    deviations = as_positive(list(noise.values()), "noise")
    children = list(map(columns.index, (child for _, child, _ in coefficients)))
    values = narrow(as_floats(list(coefficients.values()), "coefficients"), "coefficients")
    weights = np.zeros(parents.shape, deviations.dtype)
    weights[parents >= 0] = values[np.argsort(children, kind="stable")]
    zeros, ones = jax.device_put((np.zeros_like(deviations), np.ones_like(deviations)))
    model = GaussianNetwork(
        parents=jax.device_put(parents),
        lags=jax.device_put(lags),
        weights=jax.device_put(weights),
        bias=zeros,
        noise=jax.device_put(deviations),
        levels=zeros,
        spreads=ones,
        scaling=Scaling(zeros, ones),
        # The states are cut once the steady spread is known.
        discretiser=None,  # pyright: ignore[reportArgumentType]
        max_lag=max(1, int(lags.max())),
        status=jax.device_put(np.int32(0)),
    )
    model, quantiles, stable = _standardised(model)
    if not stable:
        raise ValueError(
            "These `coefficients` make an unstable network, which has no steady state."
        )
    discretiser, _ = learn_states(quantiles, None, num_states, "frequency", None)
    return dataclasses.replace(model, discretiser=dataclasses.replace(discretiser, columns=columns))


def _slots(columns: Columns, links: list[Any], name: str) -> tuple[np.ndarray, np.ndarray]:
    """The parents and lags of each child, in the order given."""
    parsed = parse_links(columns, links, name, None)
    if not columns.names or len(parsed) < len(links):
        raise ValueError(f"`{name}` needs at least one variable, and each link only once.")
    own: list[list[tuple[int, int]]] = [[] for _ in columns.names]
    for parent, child, lag in parsed:
        own[child].append((parent, lag))
    slots = as_count(max(1, *map(len, own)), "parents per child", maximum=MAX_PARENTS)
    table = np.array([pairs + [(-1, 0)] * (slots - len(pairs)) for pairs in own], np.int32)
    return table[..., 0], table[..., 1]


@compiled
def _standardised(model: GaussianNetwork) -> tuple[GaussianNetwork, Array, Array]:
    """The network in units of its steady spread, that state's quantiles, and whether it exists."""
    steps = settling_steps(model)
    variance = jnp.cumsum(jnp.sum(impulse_responses(model, steps) ** 2, axis=-1), axis=0)
    scale = jnp.sqrt(variance[-1])
    standard = dataclasses.replace(
        model,
        weights=model.weights * scale[model.parents] / scale[:, None],
        noise=model.noise / scale,
        scaling=Scaling(model.bias, scale),
    )
    quantiles = ndtri((jnp.arange(_GRID, dtype=scale.dtype) + 0.5) / _GRID)[:, None] * scale[None]
    return (
        standard,
        quantiles,
        jnp.all(variance[-1] < 1.5 * variance[steps // 2]) & jnp.isfinite(scale).all(),
    )
