"""Filling gaps from the most similar training windows."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    NormalPrediction,
    Scaling,
    Status,
    as_count,
    as_series,
    compiled,
    flag,
    interpolate,
    masked_mean,
    pad_front,
    padded_length,
    report,
    safe_sqrt,
    spread_rows,
    storable,
    take_rows,
    void_if_failed,
    windows_ending_at,
    without_sentinels,
    worst,
)
from jaxts.baselines._training import Training, as_order, as_training_series, prepare, rows_needed

_NEIGHBOURS = 8
_WINDOWS_AT_ONCE = 32
# The expected squared difference of two unrelated standardised values.
_UNRELATED = 2
# How many standard deviations past the training range a value may lie without a warning.
_RANGE_MARGIN = 2


@storable("baselines.NearestNeighbours")
class NearestNeighbours(eqx.Module):
    """Standardised training windows, NaN in their gaps, in the slots marked `filled`."""

    scaling: Scaling
    windows: Float[Array, "slots order"]
    filled: Bool[Array, " slots"]
    status: Int[Array, ""]
    sentinels: Float[Array, " 2"] | None = None
    """The codes for a gap that the training data had. They are gaps in a history too."""


def fit_nearest(
    series: Any, *, order: int = 30, sequence_id: Any = None, max_windows: int = 4096
) -> NearestNeighbours:
    """Keep windows of `order` values for `impute_nearest`, thinned evenly to `max_windows`."""
    order, max_windows = as_order(order), as_count(max_windows, "max_windows", _NEIGHBOURS)
    model = _fit(*as_training_series(series, sequence_id), order=order, max_windows=max_windows)
    return report(model, TOO_FEW_ROWS=rows_needed(order))


def impute_nearest(model: NearestNeighbours, window: Any) -> NormalPrediction:
    """Fill the gaps of `window` from the eight training windows nearest to its observed values.

    gap = mean of the neighbours there + mean of (window - neighbours) where it is observed

    The second term follows a change of level. The spread comes from the neighbours' disagreement,
    and observed values come back with a spread of zero. A longer series is cut into windows from
    its end. It suits a signal that repeats itself, and costs O(training windows) for each value.
    """
    if not isinstance(model, NearestNeighbours):
        raise ValueError(f"`model` must come from `fit_nearest`, but is a {type(model).__name__}.")
    values = as_series(window, "window", model.windows.dtype)
    order = model.windows.shape[-1]
    length = order * padded_length(-(-len(values) // order), minimum=1)
    padded = _impute(model, pad_front(values, length))
    return report(take_rows(padded, slice(length - len(values), None)))


def collect_windows(training: Training, order: int, max_windows: int) -> NearestNeighbours:
    """The windows that end at the training targets."""
    targets, filled = spread_rows(training.is_target, max_windows)
    windows = windows_ending_at(training.values, training.sequence, targets, order)
    windows = jnp.where(filled[:, None], windows, jnp.nan)
    return NearestNeighbours(training.scaling, windows, filled, training.status, training.sentinels)


def query_status(model: NearestNeighbours, values: Float[Array, " rows"]) -> Int[Array, ""]:
    """The model's status, and what is wrong with `values`, which are in the data's units."""
    scaled = model.scaling.standardise(values)
    low, high = jnp.nanmin(model.windows), jnp.nanmax(model.windows)
    outside = (scaled < low - _RANGE_MARGIN) | (scaled > high + _RANGE_MARGIN)
    return worst(
        model.status,
        flag(jnp.isinf(values), Status.INFINITE_INPUT),
        flag(outside, Status.OUTSIDE_TRAINING_RANGE),
    )


def completions(
    model: NearestNeighbours, window: Float[Array, " order"]
) -> Float[Array, "neighbours order"]:
    """A standardised window with its gaps filled by each neighbour in turn."""
    observed = ~jnp.isnan(window)
    known = jnp.where(observed, window, 0)
    donors = model.windows[_nearest(model, known, observed)]
    present = ~jnp.isnan(donors)
    typical = interpolate(jnp.where(present.any(axis=0), masked_mean(donors, present), jnp.nan))
    shift = masked_mean(known - typical, observed)
    return jnp.where(observed[None], known[None], jnp.where(present, donors, typical[None]) + shift)


def _nearest(
    model: NearestNeighbours, known: Float[Array, " order"], observed: Bool[Array, " order"]
) -> Int[Array, " neighbours"]:
    present = ~jnp.isnan(model.windows)
    windows = jnp.where(present, model.windows, 0)
    present, counted = present.astype(known.dtype), observed.astype(known.dtype)
    squares = windows**2 @ counted - 2 * (windows @ known) + present @ known**2
    # One imagined unrelated pair keeps a window that shares few cells from winning by luck.
    distance = (squares + _UNRELATED) / (present @ counted + 1)
    # With nothing observed, the golden ratio spreads the choice over the training data.
    scattered = (np.arange(len(windows)) * (1 + 5**0.5) / 2 % 1).astype(known.dtype)
    distance = jnp.where(observed.any(), distance, scattered)
    return jax.lax.top_k(jnp.where(model.filled, -distance, -jnp.inf), _NEIGHBOURS)[1]


@compiled
def _fit(
    series: Float[Array, " rows"], sequence: Int[Array, " rows"], *, order: int, max_windows: int
) -> NearestNeighbours:
    return void_if_failed(collect_windows(prepare(series, sequence, order), order, max_windows))


@compiled
def _impute(model: NearestNeighbours, values: Float[Array, " rows"]) -> NormalPrediction:
    values = without_sentinels(values, model.sentinels)
    windows = model.scaling.standardise(values).reshape(-1, model.windows.shape[1])
    batch = min(_WINDOWS_AT_ONCE, len(windows))
    filled = jax.lax.map(lambda window: completions(model, window), windows, batch_size=batch)
    # The variance of Student's t for one more draw beside these few.
    variance = jnp.var(filled, axis=1) * (_NEIGHBOURS + 1) / (_NEIGHBOURS - 3)
    status = query_status(model, values)
    scaled = NormalPrediction(filled.mean(axis=1).ravel(), safe_sqrt(variance.ravel()), status)
    return void_if_failed(scaled.rescaled(model.scaling).with_known(values))
