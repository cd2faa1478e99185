"""Irregular visit times, reduced to the time since the row before."""

import datetime
import re
from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import Status, Values, as_vector, flag, is_traced, masked_mean, narrow

_ISO_DATE = re.compile(r"\d{4}-\d\d")


def as_times(times: Any, name: str, rows: int) -> Values:
    """One number per row. Dates and durations become days, in float64."""
    if not is_traced(times):
        stamps: Any = np.atleast_1d(times)
        if stamps.dtype.kind in "OU" and any(map(_is_date, stamps.flat)):
            stamps = np.array([_as_date(s, name) for s in stamps.flat]).reshape(stamps.shape)
        if stamps.dtype.kind == "M":
            stamps = stamps - np.datetime64("2000-01-01")
        times = stamps / np.timedelta64(1, "D") if stamps.dtype.kind == "m" else stamps
    values = as_vector(times, name)
    if len(values) != rows:
        raise ValueError(f"`{name}` must have one entry per row, {rows}, but has {len(values)}.")
    return values


def _is_date(stamp: Any) -> bool:
    if isinstance(stamp, str):
        return bool(_ISO_DATE.match(stamp))
    return isinstance(stamp, datetime.date) or hasattr(stamp, "start_time")


def _as_date(stamp: Any, name: str) -> np.datetime64:
    """A date, an ISO date as text, or the start of a pandas period, in UTC if it has a zone."""
    if stamp is None or type(stamp).__name__ == "NAType" or stamp != stamp:
        return np.datetime64("NaT", "us")
    stamp = getattr(stamp, "start_time", stamp)
    if isinstance(stamp, datetime.datetime) and stamp.tzinfo:
        stamp = stamp.astimezone(datetime.UTC).replace(tzinfo=None)
    try:
        return np.datetime64(stamp, "us")
    except ValueError as error:
        raise ValueError(f"`{name}` has {str(stamp)!r:.60} among its dates.") from error


def elapsed_since_previous(
    times: Values, name: str, values: Values, sequence: Values | None = None
) -> Values:
    """The steps between `times`, in the type of `values`. NaN where a sequence starts.

    Differences are taken before narrowing, which would merge nearby epoch seconds.
    """
    xp = jnp if is_traced(times, sequence) else np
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
