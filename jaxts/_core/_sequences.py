"""The labels that tell apart sequences which lie end to end."""

import numbers
import zlib
from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxts._core._inputs import Values
from jaxts._core._transforms import is_traced


def as_sequence_id(labels: Any, rows: int) -> Values:
    """One integer per row that changes where a new sequence starts. Labels may be text."""
    if labels is None:
        return np.zeros(rows, np.int32)
    labels = jnp.asarray(labels) if is_traced(labels) else np.asarray(labels)
    if labels.shape != (rows,):
        raise ValueError(f"`sequence_id` must have shape ({rows},), but has {labels.shape}.")
    starts = labels[1:] != labels[:-1]
    if not isinstance(labels, np.ndarray):
        return jnp.cumsum(jnp.pad(starts, (1, 0)), dtype=jnp.int32)
    if np.any(labels != labels):
        raise ValueError("`sequence_id` has missing labels. Give every row one.")
    if starts.sum() >= max(len(set(labels.tolist())), 1):
        raise ValueError(
            "`sequence_id` returns to an earlier label. Sort the rows by sequence, then by time."
        )
    return np.cumsum(np.pad(starts, (1, 0)), dtype=np.int32)[:rows]


def sequence_code(label: Any) -> Any:
    """31 bits that depend on the label alone, so that a sequence can go on in a later call."""
    if is_traced(label):
        return label.astype(jnp.int32) & (2**31 - 1)
    number = float(label) if isinstance(label, numbers.Real) else np.nan
    if abs(number) < 2**31 and number.is_integer():
        return int(number) & (2**31 - 1)
    return zlib.crc32(str(label).encode(errors="replace")) >> 1


def end_codes(labels: Any) -> tuple[Values, ...]:
    """The `sequence_code` of the first and of the last label."""
    if is_traced(labels):
        return tuple(sequence_code(jnp.asarray(labels))[np.array([0, -1])])
    return tuple(np.array(list(map(sequence_code, np.asarray(labels)[[0, -1]])), np.int32))
