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
    Scaling,
    Status,
    as_count,
    as_floats,
    as_number,
    compiled,
    fit_scaling,
    flag,
    has_failed,
    judged,
    narrow,
    number_status,
    report,
    safe_sqrt,
    storable,
    unnamed,
    void_if_failed,
    with_names,
)
from jaxts.screening._blocks import padded, scan_blocks
from jaxts.screening._channels import Survey, survey
from jaxts.screening._inputs import check_model, matched_table, query_status, training_table
from jaxts.screening._stream import stream

MAX_UNITS = 128**2
MAX_STEPS = 10_000
STEPS = 30

# All steps but the first and the last few go this much further than the batch rule. That has the
# same fixed points, but carries units out of poor ones.
_OVERSHOOT, _SETTLING_STEPS = 1.7, 2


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
    *,
    shape: tuple[int, int] = (8, 8),
    steps: int = STEPS,
    start_width: Any = None,
    end_width: Any = 0.25,
    initial: Any = None,
) -> Map:
    """Train a self-organising map by Kohonen's batch rule.

    Each step finds the nearest unit b(x) of every row, over its observed cells, and then sets
    w[u] = Σ h(u, b(x)) x / Σ h(u, b(x)) with h = exp(-grid distance² / 2 width²). A unit with no
    weight keeps its value. Most steps overshoot that, which finds a closer fit. Sentinels and huge
    spikes are read as gaps, with a warning. The cost is O(steps rows units variables).

    Args:
        rows: (rows, variables), NaN where missing. Distances are in the data's units, so
            standardise variables that do not share one.
        shape: The grid's height and width.
        steps: Passes over the rows.
        start_width: The neighbourhood's first width, in grid steps, or half the longer side.
        end_width: Its last. In between, 1 / width rises evenly. A wider one gives a smoother map
            that is further from the data.
        initial: Weights to start from. By default they span the first two principal components,
            so the map needs no random key.
    """
    shape, steps = as_shape(shape), as_count(steps, "steps", maximum=MAX_STEPS)
    values, names, _ = training_table(rows, "rows")
    start_width = max(shape) / 2 if start_width is None else start_width
    if initial is not None:
        initial = narrow(as_floats(initial, "initial"), "initial", values.dtype)
        if initial.shape != (*shape, values.shape[1]):
            raise ValueError(
                f"`initial` must have shape {(*shape, values.shape[1])}, but has {initial.shape}."
            )
    values = padded(values)
    fitted = _fit(
        values,
        as_number(start_width, "start_width", values.dtype),
        as_number(end_width, "end_width", values.dtype),
        initial,
        shape=shape,
        steps=steps,
    )
    return report(with_names(fitted, names), TOO_FEW_ROWS="A map needs 2 rows.")


def project(model: Map, rows: Any) -> Projection:
    """The nearest unit of each row, and the distance to it."""
    check_model(model, Map, "fit_map")
    like = np.empty(model.known.shape, model.weights.dtype)
    values = matched_table(rows, "rows", model.names, like).values
    status = query_status(model.status, values)
    _, (position, error) = stream(_project_block, (unnamed(model), status), None, (values,))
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
def _project_block(
    setup: tuple[Map, Array], _: None, rows: Array
) -> tuple[None, tuple[Array, Array]]:
    model, status = setup
    return None, locate(dataclasses.replace(model, status=status), rows)


def locate(model: Map, rows: Float[Array, "rows variables"]) -> tuple[Array, Array]:
    """The `position` and `error` of a `Projection`."""
    observed = jnp.isfinite(rows) & model.known[None]
    units = jax.lax.collapse(model.weights, 0, 2)
    centre, scale = _frame(fit_scaling(jax.lax.stop_gradient(units)))
    values = jnp.where(observed, (jnp.where(observed, rows, 0) - centre[None]) / scale, 0)
    values, units = jnp.clip(values, -1e15, 1e15), (units - centre[None]) / scale
    winner = _nearest(jnp.column_stack([values, observed.astype(rows.dtype)]), units)
    error = scale * safe_sqrt(jnp.sum((values - units[winner]) ** 2, axis=1, where=observed))
    placed = jnp.any(observed, axis=1, keepdims=True) & ~has_failed(model.status)
    position = jnp.column_stack(jnp.divmod(winner, model.weights.shape[1]))
    return jnp.where(placed, position, -1), void_if_failed(error, model.status)


def _frame(scaling: Scaling) -> tuple[Array, Array]:
    """A centre and one common scale, which keep offsets and overflow out of the distances."""
    return jax.lax.stop_gradient((scaling.offset, jnp.max(scaling.scale)))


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
def _fit(rows: Array, *settings: Any, shape: tuple[int, int], steps: int) -> Map:
    return train_map(rows, survey(rows), *settings, shape=shape, steps=steps)


def train_map(
    rows: Float[Array, "rows variables"],
    found: Survey,
    start_width: Array,
    end_width: Array,
    initial: Array | None,
    *,
    shape: tuple[int, int],
    steps: int,
) -> Map:
    """`fit_map` on padded rows."""
    dtype, variables = rows.dtype, rows.shape[1]
    centre, scale = _frame(found.channels.scaling)
    observed = jnp.isfinite(found.tamed(rows))
    values = jnp.where(observed, (jnp.where(observed, rows, 0) - centre[None]) / scale, 0)
    present = jnp.sum(jnp.any(observed, axis=1), dtype=dtype)

    def step(weights: Array, settings: tuple[Array, Array]) -> tuple[Array, None]:
        (width, stride), units = settings, jax.lax.collapse(weights, 0, 2)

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
        target = jnp.where(reached, total / jnp.where(reached, mass, 1), weights)
        return target + (stride - 1) * (target - weights), None

    if initial is None:
        weights = _principal_plane(jax.lax.stop_gradient(values), present, shape)
    else:
        weights = (initial - centre[None, None]) / scale
    progress = jnp.linspace(0, 1, steps, dtype=dtype) if steps > 1 else jnp.ones(1, dtype)
    widths = 1 / ((1 - progress) / start_width + progress / end_width)
    strides = jnp.ones(steps, dtype).at[1:-_SETTLING_STEPS].set(_OVERSHOOT)
    weights, _ = jax.lax.scan(step, weights, (widths, strides))
    return judged(
        Map(centre[None, None] + scale * weights, found.low <= found.high, found.status),
        flag(found.set_aside > 0, Status.WILD_VALUES),
        flag(present < 2, Status.TOO_FEW_ROWS),
        number_status(start_width),
        number_status(end_width),
    )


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
