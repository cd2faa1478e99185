"""The time axis. Compiled code sees times from 0 to 1, and the host keeps the origin exact."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxts._core import TimeKind, Values, as_times, from_days, is_traced, narrow, storable


@storable("trends.Clock")
class Clock(eqx.Module):
    """Maps 0 and 1 to the first and last knot. Dates and durations count in days."""

    # These add up to the origin, which one float32 could not hold.
    origin_parts: Float[Array, "*batch parts"]
    span: Float[Array, "*batch"]
    kind: TimeKind = eqx.field(static=True)

    def restore(self, unit_times: Values) -> Any:
        """Times as the user gave them: in NumPy and float64, or dates, unless they are traced."""
        leaves = (self.origin_parts, self.span, unit_times)
        traced = is_traced(leaves)
        parts, span, unit_times = leaves if traced else (np.asarray(a, float) for a in leaves)
        shape = span.shape + (1,) * (unit_times.ndim - span.ndim)
        times = parts.sum(axis=-1).reshape(shape) + span.reshape(shape) * unit_times
        return times if traced else from_days(np.asarray(times), self.kind)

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


def as_times_of_kind(times: Any, name: str, kind: TimeKind) -> Values:
    """`as_times` for times that must match the fitted ones."""
    values, found = as_times(times, name)
    if found != kind and not is_traced(values):
        raise ValueError(f"`{name}` must hold {kind}, as the fitted times do, but holds {found}.")
    return values
