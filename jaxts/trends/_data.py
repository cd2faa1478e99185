"""From the user's times, values, weights and knots to padded arrays."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from jaxts._core import (
    Status,
    StatusError,
    TimeKind,
    Values,
    as_count,
    as_number,
    as_times,
    as_vector,
    check_aligned,
    check_resolution,
    is_traced,
    narrow,
    pad_front,
    padded_length,
)
from jaxts.trends._alphabet import encode
from jaxts.trends._time import as_times_of_kind, split

MAX_INTERVALS = 256
DEFAULT_MAX_INTERVALS = 64
TIMES_PER_INTERVAL = 3


class Profile(NamedTuple):
    """One series, with missing rows in front. The host has taken the offsets off in float64."""

    times: Float[Values, " rows"]
    values: Float[Values, " rows"]
    weights: Float[Values, " rows"]
    # The times of the usable rows, in order and each once, followed by inf.
    distinct: Float[Values, " rows"]
    origin_parts: Float[Values, " 3"]
    offset: Float[Values, ""]
    # The standard deviation of the noise at weight 1, if it is known, or else 1.
    noise: Float[Values, ""]
    noise_is_known: bool
    # The positions of the knots, or None to place them.
    knots: Float[Values, " knots"] | None
    # The fewest knot intervals and distinct times that will do.
    intervals_needed: Int[Values, ""]
    times_needed: Int[Values, ""]


class Layout(NamedTuple):
    """What is known of a profile without looking at its values."""

    rows: int
    kind: TimeKind
    intervals: int
    # Whether knots follow the density of the times, and their number the number of times.
    adaptive: bool


def as_profile(
    t: Any, y: Any, sequence: str, knots: Any, weights: Any, noise: Any
) -> tuple[Profile, Layout]:
    """Check and pad the data for a spline that can follow `sequence`."""
    check_aligned(t, "t", y, "y", shifts=True)
    check_aligned(weights, "weights", y, "y", shifts=True)
    values = as_vector(y, "y")
    times, kind = as_times(t, "t")
    rows = len(values)
    weights = np.ones(rows) if weights is None else as_vector(weights, "weights")
    for name, array in (("t", times), ("weights", weights)):
        if len(array) != rows:
            raise ValueError(
                f"`{name}` must have an entry for each of the {rows} rows of `y`, "
                f"but has {len(array)}."
            )
    dtype = narrow(values, "y").dtype
    check_resolution(values, "y")
    if isinstance(weights, np.ndarray) and np.any(weights < 0):
        raise ValueError(f"`weights` must not be negative, but is in row {np.argmax(weights < 0)}.")
    deviation = as_number(1 if noise is None else noise, "noise", dtype)

    # The middle value, unlike the first or the least, is no sentinel.
    origin, offset = _offset(times, np.min), _offset(values, _middle).astype(dtype)
    length = padded_length(rows)
    times, values, weights = (
        pad_front(narrow(array, name, dtype), length)
        for name, array in (("t", times - origin), ("y", values - offset), ("weights", weights))
    )
    intervals_needed = int(encode((sequence,)).intervals_needed[0])
    # The smallest spline has three more coefficients than intervals.
    times_needed = intervals_needed + 3
    distinct = _distinct(times, values, weights)
    if isinstance(distinct, np.ndarray) and (found := np.isfinite(distinct).sum()) < times_needed:
        raise StatusError(
            Status.TOO_FEW_ROWS,
            f"{sequence!r} needs values at {times_needed} different times, but has {found}.",
        )

    positions = None
    if knots is None:
        intervals = max(intervals_needed, min(DEFAULT_MAX_INTERVALS, length // TIMES_PER_INTERVAL))
    elif not is_traced(knots) and np.ndim(knots) == 0:
        intervals = as_count(knots, "knots", maximum=MAX_INTERVALS)
    else:
        positions = _as_positions(knots, kind, origin, distinct)
        intervals = len(positions) - 1
    if intervals < intervals_needed:
        raise ValueError(
            f"`knots` gives {intervals} intervals, but {sequence!r} needs {intervals_needed}."
        )
    profile = Profile(
        times,
        values,
        weights,
        distinct,
        split(origin).astype(dtype),
        offset,
        deviation,
        noise is not None,
        positions,
        np.array(intervals_needed, np.int32),
        np.array(times_needed, np.int32),
    )
    return profile, Layout(rows, kind, intervals, knots is None)


def _offset(values: Values, pick: Callable[[np.ndarray], Any]) -> np.ndarray:
    """A value to subtract before narrowing. Traced values are narrow already."""
    if not isinstance(values, np.ndarray) or not len(finite := values[np.isfinite(values)]):
        return np.zeros((), np.float32)
    return np.asarray(pick(finite))


def _middle(values: np.ndarray) -> Any:
    sample = np.sort(values[:: len(values) // 64 + 1])
    return sample[len(sample) // 2]


def _distinct(times: Values, values: Values, weights: Values) -> Values:
    if is_traced(times, values, weights):
        usable = jnp.isfinite(times) & ~jnp.isnan(values) & (weights > 0)
        return jnp.unique(jnp.where(usable, times, np.inf), size=len(times), fill_value=np.inf)
    # NumPy sorts many times faster than XLA.
    found = np.unique(times[np.isfinite(times) & ~np.isnan(values) & (weights > 0)])
    return np.concatenate([found, np.full(len(times) - len(found), np.inf, found.dtype)])


def _as_positions(knots: Any, kind: TimeKind, origin: np.ndarray, distinct: Values) -> Values:
    if is_traced(knots) and jnp.ndim(knots) == 0:
        as_count(knots, "knots")
    positions = narrow(as_times_of_kind(knots, "knots", kind) - origin, "knots", distinct.dtype)
    if not 2 <= len(positions) <= MAX_INTERVALS + 1:
        raise ValueError(
            f"`knots` must have at least 2 and at most {MAX_INTERVALS + 1} positions, "
            f"but has {len(positions)}."
        )
    if isinstance(positions, np.ndarray) and not np.all(np.diff(positions) > 0):
        raise ValueError("`knots` must increase strictly, with none missing.")
    return positions
