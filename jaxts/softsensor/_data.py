"""Checking the arguments that all fits have."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np

from jaxts._core import (
    Names,
    Values,
    as_count,
    check_resolution,
    column_names,
    column_range,
    narrow,
    padded_length,
)
from jaxts.softsensor._arguments import MAX_DELAY, as_delays, as_rows, unknown_modes
from jaxts.softsensor._sensor import Readings

MAX_INPUTS, MAX_BUDGET = 512, 1024

_USUAL_MAX_DELAY = 64


class Data(NamedTuple):
    """Checked training rows, with `origin` taken off the inputs."""

    readings: Readings
    origin: Values
    max_delay: int
    names: Names


def as_data(x: Any, y: Any, delay: Any, max_delay: Any, sequence_id: Any) -> Data:
    names = column_names(x, "x")
    x, y, labels = as_rows(x, y, sequence_id)
    if not 1 <= x.shape[1] <= MAX_INPUTS:
        raise ValueError(f"`x` must have at least 1 and at most {MAX_INPUTS} inputs: {x.shape}.")
    dtype = jax.dtypes.canonicalize_dtype(np.result_type(x.dtype, y.dtype))
    origin = np.zeros(x.shape[1], dtype)
    if isinstance(x, np.ndarray) and len(x):
        # The value nearest zero in each column's range, rounded so that the sensor can hold it.
        low, high = column_range(np.asarray(narrow(x, "x", dtype)))
        origin = np.nan_to_num(np.clip(origin, low, high))
        x = x - origin[None]
    check_resolution(x, "x", dtype)
    check_resolution(y, "y", dtype)
    x, y = narrow(x, "x", dtype), narrow(y, "y", dtype)

    limit = MAX_DELAY if max_delay is None else as_count(max_delay, "max_delay", 1, MAX_DELAY)
    delays = as_delays(delay, y, limit)
    if max_delay is None:
        longest = 0
        if isinstance(delays, np.ndarray):
            assayed = ~np.isnan(y if isinstance(y, np.ndarray) else delays)
            longest = math.ceil(delays.max(initial=0, where=assayed))
        limit = min(padded_length(2 * longest, _USUAL_MAX_DELAY), MAX_DELAY)
    return Data(Readings(x, y, delays, labels, unknown_modes(len(y))), origin, limit, names)


def prompt_max_delay(delay: Any, max_delay: Any) -> Any:
    """1 if assays come at once and nothing else is asked for, which makes a step faster."""
    return 1 if max_delay is None and type(delay) is int and delay in (0, 1) else max_delay
