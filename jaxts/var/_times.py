"""Irregular visit times, reduced to the time since the row before."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import Status, Values, array_module, as_times, flag, is_traced, masked_mean, narrow


def as_row_times(times: Any, name: str, rows: int) -> Values:
    """One number per row. Dates and durations become days, in float64."""
    values, _ = as_times(times if is_traced(times) else np.atleast_1d(times), name)
    if len(values) != rows:
        raise ValueError(f"`{name}` must have one entry per row, {rows}, but has {len(values)}.")
    return values


def elapsed_since_previous(
    times: Values, name: str, values: Values, sequence: Values | None = None
) -> Values:
    """The steps between `times`, in the type of `values`. NaN where a sequence starts.

    Differences are taken before narrowing, which would merge nearby epoch seconds.
    """
    xp = array_module(times, sequence)
    steps = xp.concatenate([xp.full_like(times[:1], np.nan), xp.diff(times)])
    if sequence is not None:
        steps = xp.where(xp.diff(sequence, prepend=sequence[:1]) == 0, steps, np.nan)
    if not is_traced(steps) and np.any(steps <= 0):
        raise ValueError(
            f"`{name}` must increase, but does not at row {np.argmax(steps <= 0)}. "
            "Sort the rows, and combine any that share a time."
        )
    if not is_traced(times, values):
        unstamped = np.isnan(times) & ~np.all(np.isnan(values), axis=1)
        if unstamped.any():
            raise ValueError(f"`{name}` is missing in row {unstamped.argmax()}, which has values.")
    return narrow(steps, name, values.dtype)


def typical_step(elapsed: Float[Array, " rows"]) -> Float[Array, ""]:
    """The mean time between rows."""
    return jnp.where(jnp.any(_is_step(elapsed)), masked_mean(elapsed, _is_step(elapsed)), 1)


def in_typical_steps(elapsed: Values, step: Any) -> tuple[Float[Array, " rows"], Int[Array, ""]]:
    """`elapsed` over `step`, or 1 where it is unknown, and BAD_SETTING unless time advances."""
    backwards = flag(~_is_step(elapsed) & ~jnp.isnan(elapsed), Status.BAD_SETTING)
    return jnp.where(_is_step(elapsed), elapsed, step) / step, backwards


def _is_step(elapsed: Values) -> Array:
    return jnp.isfinite(elapsed) & (elapsed > 0)
