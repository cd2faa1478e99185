"""Kohonen's self-organising map, trained in batches."""

import dataclasses
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Names,
    Status,
    as_count,
    as_floats,
    compiled,
    data_status,
    fit_scaling,
    flag,
    has_failed,
    judged,
    narrow,
    report,
    safe_sqrt,
    storable,
    void_if_failed,
)
from jaxts.screening._blocks import map_columns, padded, scan_blocks, stream
from jaxts.screening._columns import (
    as_setting,
    matched_table,
    query_status,
    range_status,
    training_table,
)
from jaxts.screening._fit import check_model

MAX_UNITS = 128**2
MAX_EPOCHS = 10_000
EPOCHS, END_WIDTH = 30, 0.25


@storable("screening.Map")
class Map(eqx.Module):
    """A grid of prototype rows, in the data's units. Neighbours on the grid are alike.

    Attributes:
        known: The variables that had a value in training. The others are ignored.
    """

    weights: Float[Array, "height width variables"]
    known: Bool[Array, " variables"]
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)


@storable("screening.Projection")
class Projection(eqx.Module):
    """Where rows fall on a map.

    Attributes:
        position: The grid row and column of the nearest unit; -1 for a row with no values.
        error: The distance to that unit over the observed cells: the quantisation error.
    """

    position: Int[Array, "rows 2"]
    error: Float[Array, " rows"]
    status: Int[Array, ""]


def fit_map(
    rows: Any,
    shape: tuple[int, int] = (8, 8),
    *,
    epochs: int = EPOCHS,
    start_width: Any = None,
    end_width: Any = END_WIDTH,
    initial: Any = None,
) -> Map:
    """Train a self-organising map by Kohonen's batch rule.

    Each epoch finds the nearest unit b(x) of every row, over its observed cells, and then sets
    w[u] = Σ h(u, b(x)) x / Σ h(u, b(x)) with h = exp(-grid distance² / 2 width²). A unit with no
    weight keeps its value. The cost is O(epochs rows units variables).

    Args:
        rows: (rows, variables), NaN where missing. Distances are in the data's units, so
            standardise variables that do not share one.
        shape: The grid's height and width.
        epochs: Passes over the rows.
        start_width: The neighbourhood's first width, in grid steps, or half the longer side.
        end_width: Its last. It falls geometrically. A wider one gives a smoother map that is
            further from the data.
        initial: Weights to start from. By default they span the first two principal components,
            so the map needs no random key.
    """
    shape, epochs = as_shape(shape), as_count(epochs, "epochs", maximum=MAX_EPOCHS)
    values, names, _ = training_table(rows, "rows")
    start_width = max(shape) / 2 if start_width is None else start_width
    if initial is not None:
        initial = narrow(as_floats(initial, "initial"), "initial", values.dtype)
        if initial.shape != (*shape, values.shape[1]):
            raise ValueError(
                f"`initial` must have shape {(*shape, values.shape[1])}, but has {initial.shape}."
            )
    values = padded(values)
    fitted = train_map(
        values,
        as_setting(start_width, "start_width", values.dtype),
        as_setting(end_width, "end_width", values.dtype),
        initial,
        shape=shape,
        epochs=epochs,
    )
    return report(dataclasses.replace(fitted, names=names), TOO_FEW_ROWS="A map needs 2 rows.")


def project(model: Map, rows: Any) -> Projection:
    """The nearest unit of each row, and the distance to it."""
    check_model(model, Map, "fit_map")
    like = np.empty(model.known.shape, model.weights.dtype)
    values = matched_table(rows, "rows", model.names, like).values
    status = query_status(model.status, values)
    _, (position, error) = stream(
        _project_block, Map(model.weights, model.known, status), None, (values,)
    )
    return report(Projection(position, error, jnp.asarray(status)))


def as_shape(shape: Any) -> tuple[int, int]:
    if not isinstance(shape, tuple | list) or len(shape) != 2:
        raise ValueError(f"`shape` must be a height and a width, such as (8, 8), but is {shape!r}.")
    height, width = (as_count(side, "shape") for side in shape)
    if height * width > MAX_UNITS or max(height, width) > 1024:
        raise ValueError(
            f"`shape` may have at most {MAX_UNITS:,} units and 1,024 along a side, but is {shape}."
        )
    return height, width


@compiled
def _project_block(model: Map, _: None, rows: Array) -> tuple[None, tuple[Array, Array]]:
    return None, locate(model, rows)


def locate(model: Map, rows: Float[Array, "rows variables"]) -> tuple[Array, Array]:
    """The `position` and `error` of a `Projection`."""
    observed = jnp.isfinite(rows) & model.known[None]
    units = jax.lax.collapse(model.weights, 0, 2)
    centre, scale = _frame(units)
    values = jnp.where(observed, (jnp.where(observed, rows, 0) - centre[None]) / scale, 0)
    values, units = jnp.clip(values, -1e15, 1e15), (units - centre[None]) / scale
    winner = _nearest(jnp.column_stack([values, observed.astype(rows.dtype)]), units)
    error = scale * safe_sqrt(jnp.sum((values - units[winner]) ** 2, axis=1, where=observed))
    placed = jnp.any(observed, axis=1, keepdims=True) & ~has_failed(model.status)
    position = jnp.column_stack(jnp.divmod(winner, model.weights.shape[1]))
    return jnp.where(placed, position, -1), void_if_failed(error, model.status)


def _frame(rows: Float[Array, "rows variables"]) -> tuple[Array, Array]:
    """A centre and one common scale, which keep offsets and overflow out of the distances."""
    scaling = map_columns(fit_scaling, jax.lax.stop_gradient(rows))
    return scaling.offset, jnp.max(scaling.scale)


def _nearest(
    features: Float[Array, "rows features"], units: Float[Array, "units variables"]
) -> Int[Array, " rows"]:
    """Features are a row's values, 0 where missing, followed by 1 for each observed cell."""
    # Over the observed cells |x - w|² = |x|² - 2 x'w + Σ w², and the first term is common to all.
    distances = jax.lax.stop_gradient(features @ jnp.column_stack([-2 * units, units**2]).T)
    # Two plain reductions, which are several times faster than `argmin` on a CPU.
    tied = distances <= jnp.min(distances, axis=1, keepdims=True)
    return jnp.max(jnp.where(tied, jnp.arange(len(units), dtype=jnp.int32)[None], 0), axis=1)


@compiled
def train_map(
    rows: Float[Array, "rows variables"],
    start_width: Array,
    end_width: Array,
    initial: Array | None,
    *,
    shape: tuple[int, int],
    epochs: int,
) -> Map:
    """`fit_map` on padded rows."""
    dtype, variables = rows.dtype, rows.shape[1]
    centre, scale = _frame(rows)
    observed = jnp.isfinite(rows)
    values = jnp.where(observed, (jnp.where(observed, rows, 0) - centre[None]) / scale, 0)
    present = jnp.sum(jnp.any(observed, axis=1), dtype=dtype)

    def epoch(weights: Array, width: Array) -> tuple[Array, None]:
        units = jax.lax.collapse(weights, 0, 2)

        def add(sums: Array, block: tuple[Array, Array]) -> tuple[Array, None]:
            features = jnp.column_stack([block[0], block[1].astype(dtype)])
            return sums.at[_nearest(features, units)].add(features, mode="promise_in_bounds"), None

        sums, _ = scan_blocks(
            add, jnp.zeros((len(units), 2 * variables), dtype), (values, observed)
        )
        # The Gaussian neighbourhood factors into one along each side of the grid.
        down, across = (_neighbourhood(side, width) for side in shape)
        smoothed = jnp.einsum("ia,jb,abv->ijv", down, across, sums.reshape(*shape, -1))
        total, mass = jnp.split(smoothed, 2, axis=2)
        reached = mass > 1e-15
        return jnp.where(reached, total / jnp.where(reached, mass, 1), weights), None

    if initial is None:
        weights = _principal_plane(jax.lax.stop_gradient(values), present, shape)
    else:
        weights = (initial - centre[None, None]) / scale
    progress = jnp.linspace(0, 1, epochs, dtype=dtype) if epochs > 1 else jnp.ones(1, dtype)
    weights, _ = jax.lax.scan(epoch, weights, start_width * (end_width / start_width) ** progress)
    status = map_columns(data_status, rows)
    fitted = Map(centre[None, None] + scale * weights, jnp.any(observed, axis=0), status)
    too_few = flag(present < 2, Status.TOO_FEW_ROWS)
    return judged(fitted, too_few, range_status(start_width), range_status(end_width))


def _neighbourhood(side: int, width: Array) -> Float[Array, "side side"]:
    steps = jnp.arange(side, dtype=width.dtype)
    return jnp.exp(-(((steps[:, None] - steps[None]) / width) ** 2) / 2)


def _principal_plane(values: Array, count: Array, shape: tuple[int, int]) -> Array:
    """A grid over the first two principal components, with the first along its longer side."""
    variances, axes = jnp.linalg.eigh(values.T @ values / jnp.maximum(count, 1))
    # An eigenvector's sign is arbitrary, so tie it to a direction that no symmetry will hit.
    tilt = jnp.sqrt(jnp.arange(1, len(axes) + 1, dtype=values.dtype))
    axes = (axes * (jnp.where(tilt @ axes < 0, -1, 1) * safe_sqrt(variances))[None]).T
    first, second = axes[-1], axes[-2] if len(axes) > 1 else jnp.zeros_like(axes[-1])
    down, across = (first, second) if shape[0] >= shape[1] else (second, first)
    ys, xs = (jnp.linspace(-2, 2, n, dtype=values.dtype) * float(n > 1) for n in shape)
    return jnp.outer(ys, down)[:, None] + jnp.outer(xs, across)[None]
