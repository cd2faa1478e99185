"""The time axis. Compiled code sees times from 0 to 1, and the host keeps the origin exact."""

from typing import Any, Literal

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxts._core import Values, as_time_index, as_vector, is_traced, narrow, storable

Kind = Literal["numbers", "dates", "durations"]

_EPOCH = np.datetime64("1970-01-01", "us")
_DAY = np.timedelta64(86_400_000_000, "us")


@storable("trends.Clock")
class Clock(eqx.Module):
    """Maps 0 and 1 to the first and last knot. Dates and durations count in days."""

    # These add up to the origin, which one float32 could not hold.
    origin_parts: Float[Array, "*batch parts"]
    span: Float[Array, "*batch"]
    kind: Kind = eqx.field(static=True)

    def restore(self, unit_times: Values) -> Any:
        """Times as the user gave them: in NumPy and float64, or dates, unless they are traced."""
        leaves = (self.origin_parts, self.span, unit_times)
        traced = is_traced(leaves)
        parts, span, unit_times = leaves if traced else (np.asarray(a, float) for a in leaves)
        shape = span.shape + (1,) * (unit_times.ndim - span.ndim)
        times = parts.sum(axis=-1).reshape(shape) + span.reshape(shape) * unit_times
        if traced or self.kind == "numbers":
            return times
        durations = np.asarray(times) * _DAY
        return durations + _EPOCH if self.kind == "dates" else durations

    def since_origin(self, times: Any, name: str) -> Values:
        """The user's `times`, less the origin."""
        values = as_times_of_kind(times, name, self.kind)
        if not is_traced(values, self):
            origin = np.asarray(self.origin_parts, float).sum()
            return narrow(values - origin, name, self.span.dtype)
        if is_traced(values):
            return values.astype(self.span.dtype) - jnp.sum(self.origin_parts)
        # Part by part, the large digits cancel before anything is rounded.
        parts = narrow(split(values), name, self.span.dtype)
        own, rest = jnp.split(self.origin_parts, [parts.shape[1]])
        return jnp.sum(parts - own[None], axis=1) - jnp.sum(rest)


def split(values: Any) -> Float[np.ndarray, "*shape 3"]:
    """Three numbers of float32 precision whose sum is the float64 value."""
    parts, rest = [], np.asarray(values, float)
    for _ in range(3):
        parts.append(rest.astype(np.float32))
        rest = rest - np.where(np.isfinite(rest), parts[-1], 0)
    return np.stack(parts, axis=-1)


def as_times(times: Any, name: str) -> tuple[Values, Kind]:
    """One number per row, NaN where missing. Dates become days since 1970, in UTC if zoned."""
    if is_traced(times):
        return as_vector(times, name), "numbers"
    stamps = np.asarray(times)
    if stamps.dtype.kind in "OUT":
        stamps = _parsed(stamps, name)
    if stamps.dtype.kind == "M":
        return as_vector((stamps - _EPOCH) / _DAY, name), "dates"
    if stamps.dtype.kind == "m":
        return as_vector(stamps / _DAY, name), "durations"
    return as_vector(times, name).astype(float), "numbers"


def as_times_of_kind(times: Any, name: str, kind: Kind) -> Values:
    """`as_times` for times that must match the fitted ones."""
    values, found = as_times(times, name)
    if found != kind and not is_traced(values):
        raise ValueError(f"`{name}` must hold {kind}, as the fitted times do, but holds {found}.")
    return values


def _parsed(cells: np.ndarray, name: str) -> np.ndarray:
    """Objects or ISO text as NumPy's dates or durations, if that is what they are."""
    import pandas as pd

    given = pd.Index(cells.ravel().tolist())
    index = as_time_index(given)
    if index is None:
        return cells
    if len(invalid := given[index.isna() & given.notna()]):
        raise ValueError(f"`{name}` has {invalid[0]!r}, which is no date.")
    if getattr(index, "tz", None) is not None:
        index = index.tz_convert(None)
    return index.to_numpy().reshape(cells.shape)
