"""Checking a simulator's real-valued settings."""

from typing import Any

import numpy as np

from jaxts._core import Values, as_floats, narrow


def as_number(value: Any, name: str, low: float, high: float) -> Values:
    """One float in JAX's default precision. A concrete one must lie in the range."""
    number = as_floats(value, name)
    if number.ndim or (isinstance(number, np.ndarray) and not low <= number <= high):
        raise ValueError(f"`{name}` must be one number from {low} to {high}, but is {value}.")
    return narrow(number, name, float)
