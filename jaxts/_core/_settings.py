"""Checks of settings. A concrete one is refused here; a traced one gets a status."""

import operator
from typing import Any

import jax.core
import numpy as np
from jaxtyping import Array, Int

from jaxts._core._inputs import Values, as_floats, narrow
from jaxts._core._status import Status, flag, worst


def as_count(value: Any, name: str, minimum: int = 1, maximum: int | None = None) -> int:
    """A whole-number setting that fixes a shape."""
    if isinstance(value, jax.core.Tracer):
        raise ValueError(f"`{name}` fixes a shape, so it must be static under `jit` and `vmap`.")
    try:
        count = operator.index(value)
    except TypeError:
        count = None
    if count is None or isinstance(value, bool):
        raise ValueError(f"`{name}` must be a whole number, but is {value!r}.")
    if count < minimum:
        raise ValueError(f"`{name}` must be at least {minimum}, but is {count}.")
    if maximum is not None and count > maximum:
        raise ValueError(f"`{name}` must be at most {maximum}, but is {count}.")
    return count


def as_number(
    value: Any, name: str, dtype: Any = float, low: float | None = None, high: float = np.inf
) -> Values:
    """One finite number from `low` to `high`, or above 0 without `low`. See `number_status`."""
    number = as_floats(value, name)
    if number.ndim:
        raise ValueError(
            f"`{name}` must be one number, but has shape {number.shape}. "
            "Use `jax.vmap` for several."
        )
    if isinstance(number, np.ndarray) and not _all_within(number, low, high):
        lower = "positive" if low is None else "" if low == -np.inf else f"at least {low:g}"
        upper = "finite" if high == np.inf else f"at most {high:g}"
        wanted = " and ".join(filter(None, [lower, upper]))
        raise ValueError(f"`{name}` must be {wanted}, but is {value}.")
    return narrow(number, name, dtype)


def number_status(number: Values, low: float | None = None, high: float = np.inf) -> Int[Array, ""]:
    """The traced twin of `as_number`."""
    return flag(~_within(number, low, high), Status.BAD_SETTING)


def _all_within(values: np.ndarray, low: float | None, high: float) -> bool:
    # A scalar is compared several times as fast as an array of one.
    return _within(values, low, high).all() if values.ndim else _within(values[()], low, high)


def _within(number: Values | float, low: float | None, high: float) -> Any:
    above = number > 0 if low is None else number >= low
    return above & (number <= high) & (abs(number) < np.inf)


def as_positive(value: Any, name: str, dtype: Any = None) -> Values:
    """A positive real setting as an array. Traced values are judged by `setting_status`."""
    values = as_floats(value, name)
    if isinstance(values, np.ndarray) and not _all_within(values, None, np.inf):
        raise ValueError(f"`{name}` must be positive and finite, but is {value}.")
    return narrow(values, name, dtype)


def as_probability(value: Any, name: str, dtype: Any = None) -> Values:
    """A level from 0 to 1 as an array."""
    values = as_floats(value, name)
    if isinstance(values, np.ndarray) and not _all_within(values, 0, 1):
        raise ValueError(f"`{name}` must lie between 0 and 1 (0.95, not 95), but is {value}.")
    return narrow(values, name, dtype)


def setting_status(*settings: Array) -> Int[Array, ""]:
    """BAD_SETTING unless all the settings are positive and finite."""
    return worst(*map(number_status, settings))
