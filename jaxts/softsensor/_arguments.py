"""Checking a stream's rows, assays, delays and labels on the host."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array

from jaxts._core import (
    Names,
    Values,
    array_module,
    as_floats,
    as_named_matrix,
    as_sequence_id,
    as_vector,
    check_aligned,
    check_time_index,
    is_traced,
    narrow,
    sequence_code,
)
from jaxts.softsensor._learner import UNKNOWN_MODE
from jaxts.softsensor._sensor import SAME_SEQUENCE, Sensor

MAX_DELAY = 8192


def check_model(model: Any) -> None:
    if not isinstance(model, Sensor):
        raise ValueError(f"`model` must be a fitted soft sensor, but is a {type(model).__name__}.")
    if model.origin.ndim != 1:
        raise ValueError("`model` is a batch of sensors. Use it under `jax.vmap`.")


def centred_inputs(model: Sensor, x: Values) -> Values:
    """`x` from the sensor's origin. Subtracting first keeps float64 inputs with an offset apart."""
    origin = model.origin
    if x.shape[1] != len(origin):
        raise ValueError(
            f"`x` must have {len(origin)} inputs in each row, as in training, "
            f"but has shape {x.shape}."
        )
    if is_traced(origin, x):
        return narrow(x, "x", origin.dtype) - jnp.asarray(origin)[None]
    return narrow(x - np.asarray(origin)[None], "x", origin.dtype)


def as_rows(x: Any, y: Any, sequence_id: Any, names: Names = None) -> tuple[Values, Values, Values]:
    """The inputs, the assays and a code for each row's sequence. Floats are not yet narrowed."""
    inputs = as_named_matrix(x, "x", names)
    assays = np.full(len(inputs), np.nan, inputs.dtype) if y is None else as_vector(y, "y")
    if len(inputs) != len(assays):
        raise ValueError(
            f"`x` has {len(inputs)} rows, but `y` has {len(assays)}. "
            "Give `y` a value for every row, with NaN where there is no assay."
        )
    labels = as_labels(sequence_id, len(inputs))
    check_time_index(x, "x", labels)
    check_time_index(y, "y", labels)
    check_aligned(x, "x", y, "y")
    return inputs, assays, labels


def as_labels(sequence_id: Any, rows: int) -> Values:
    """Codes that depend on the label alone, so that a sequence can carry on in a later call."""
    if sequence_id is None:
        return np.full(rows, SAME_SEQUENCE, np.int32)
    sequence = as_sequence_id(sequence_id, rows)
    if is_traced(sequence_id):
        labels = jnp.asarray(sequence_id)
        if not jnp.issubdtype(labels.dtype, jnp.integer):
            raise ValueError("Under `jit` and `vmap`, `sequence_id` must hold integers.")
        return sequence_code(labels)
    firsts = np.asarray(sequence_id)[np.flatnonzero(np.diff(sequence, prepend=-1))]
    return np.array([sequence_code(label) for label in firsts.tolist()], np.int32)[sequence]


def as_delays(delay: Any, y: Values, limit: int, name: str = "delay") -> Values:
    """A delay for each row, as floats. Traced ones are judged by `usable_delays`."""
    values = as_floats(delay, name)
    if values.shape not in ((), y.shape):
        raise ValueError(
            f"`{name}` must be one number or one for each of the {len(y)} rows, "
            f"but has shape {values.shape}."
        )
    if not isinstance(values, np.ndarray):
        return jnp.broadcast_to(values, y.shape)
    if values.ndim == 0:
        wanted = values[None]
    else:
        wanted = values[~np.isnan(y if isinstance(y, np.ndarray) else values)]
    if len(bad := wanted[~((wanted >= 0) & (wanted == np.round(wanted)))]):
        raise ValueError(f"`{name}` must be a whole number of rows for every assay, not {bad[0]}.")
    if np.any(wanted > limit):
        advice = "" if limit == MAX_DELAY else " Fit with a larger `max_delay`."
        raise ValueError(f"`{name}` must be at most {limit}, but is {wanted.max():g}.{advice}")
    with np.errstate(over="ignore"):
        return np.full(y.shape, values, np.float32)


def usual_delays(model: Sensor, rows: int) -> Values:
    """`as_delays` for assays that come without one."""
    return array_module(model.delay).full(rows, model.delay, np.float32)


def unknown_modes(rows: int) -> np.ndarray:
    return np.full(rows, UNKNOWN_MODE, np.int32)


def usable_delays(delay: Values, y: Values, limit: int) -> tuple[Array, Array]:
    """The delays as integers from 1, and whether any assay's was out of range."""
    sound = (delay >= 0) & (delay <= limit) & (delay == jnp.round(delay))
    rows = jnp.where(sound, jnp.maximum(delay, 1), limit).astype(jnp.int32)
    return rows, jnp.any(~sound & jnp.isfinite(y))
