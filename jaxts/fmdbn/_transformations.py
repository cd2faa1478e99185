"""Causal preprocessing, classes derived from a series, and the paper's two transformations.

Rows stay aligned with the input's, and none is paired with a row of another sequence. Concrete
data is handled in NumPy, at its own precision.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxts._core import (
    Values,
    as_count,
    as_matrix,
    as_sequence_id,
    as_vector,
    check_time_index,
    is_traced,
)

UNKNOWN = -1


def preprocess(
    x: Any, *, log: Any = False, difference: Any = False, sequence_id: Any = None
) -> Values:
    """Take logarithms, then the change since the row before. Both together give growth rates.

    `log` and `difference` are each one flag, or one for every column. A change is NaN in the first
    row of a sequence. There is no need to centre or scale: the classifiers do so as they go.
    """
    values = as_matrix(x, "x")
    sequence = _sequence_of(x, "x", len(values), sequence_id)
    xp = _module(values, sequence)
    logged = _as_flags(log, "log", values.shape[1])
    differenced = _as_flags(difference, "difference", values.shape[1])
    if isinstance(values, np.ndarray) and np.any(bad := logged & (values <= 0)):
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"`log` needs positive values, but `x` has {values[row, column]} in row {row}, "
            f"column {column}. Give `log` one flag per column."
        )
    values = xp.where(logged, xp.log(xp.where(logged, values, 1)), values)
    return xp.where(differenced, values - shifted(values, -1, sequence, np.nan), values)


def delay(x: Any, *, sequence_id: Any = None) -> Values:
    """The time-delayed transformation: row t becomes (x[t], x[t - 1]).

    The classifiers apply it themselves. Use it to give another classifier the same information.
    """
    values = as_matrix(x, "x")
    sequence = _sequence_of(x, "x", len(values), sequence_id)
    return _module(values, sequence).hstack([values, shifted(values, -1, sequence, np.nan)])


def dislocate(codes: Any, lead: Any, *, sequence_id: Any = None) -> tuple[Values, Values]:
    """The dislocated transformation: each row's target, and the newest class known at that row.

    The target of row t is codes[t + lead]. The newest known class is codes[t], or codes[t - 1] if
    `lead` is 0. Codes are whole numbers, with -1 for unknown. The classifiers apply it themselves.
    """
    values = as_vector(codes, "codes")
    sequence = _sequence_of(codes, "codes", len(values), sequence_id)
    xp = _module(values, sequence, lead)
    lead = lead if is_traced(lead) else as_count(lead, "lead", minimum=0)
    values = xp.where(xp.isnan(values), UNKNOWN, values).astype(np.int32)
    newest = shifted(values, xp.minimum(lead, 1) - 1, sequence, UNKNOWN)
    return shifted(values, lead, sequence, UNKNOWN), newest


def rises(series: Any, *, sequence_id: Any = None) -> Values:
    """Classes from a series: 1 where it rose, 0 where it did not, and -1 where that is unknown."""
    values = as_vector(series, "series")
    sequence = _sequence_of(series, "series", len(values), sequence_id)
    return bins(values - shifted(values, -1, sequence, np.nan), [0])


def turns(series: Any, *, sequence_id: Any = None) -> Values:
    """Classes from a series: 1 where `rises` has just changed, else 0, and -1 where unknown.

    A peak or trough is thus marked one row after it, when it is first known.
    """
    rising = rises(series, sequence_id=sequence_id)
    before = shifted(rising, -1, as_sequence_id(sequence_id, len(rising)), UNKNOWN)
    known = (rising != UNKNOWN) & (before != UNKNOWN)
    return _module(before).where(known, (rising != before).astype(np.int32), UNKNOWN)


def bins(series: Any, edges: Any) -> Values:
    """Classes from a series: how many of the `edges` each value exceeds, and -1 in its gaps."""
    values, limits = as_vector(series, "series"), as_vector(edges, "edges")
    if isinstance(limits, np.ndarray) and (np.isnan(limits).any() or np.any(np.diff(limits) <= 0)):
        raise ValueError(f"`edges` must increase, but is {limits}.")
    xp = _module(values, limits)
    exceeded = xp.sum(values[:, None] > limits[None].astype(values.dtype), axis=1, dtype=np.int32)
    return xp.where(xp.isnan(values), UNKNOWN, exceeded)


def shifted(values: Any, steps: Any, sequence: Any, fill: float) -> Any:
    """values[t + steps] at each row t, and `fill` where that lies outside t's sequence."""
    xp = _module(values, steps, sequence)
    source = xp.arange(len(values), dtype=np.int32) + steps
    inside = (source >= 0) & (source < len(values)) & (xp.roll(sequence, -steps) == sequence)
    return xp.where(inside.reshape(-1, *[1] * (values.ndim - 1)), xp.roll(values, -steps, 0), fill)


def _module(*values: Any) -> Any:
    return jnp if is_traced(values) else np


def _sequence_of(data: Any, name: str, rows: int, sequence_id: Any) -> Values:
    sequence = as_sequence_id(sequence_id, rows)
    check_time_index(data, name, sequence)
    return sequence


def _as_flags(flags: Any, name: str, columns: int) -> np.ndarray:
    values = np.asarray(flags)
    if values.dtype != bool or values.shape not in ((), (columns,)):
        raise ValueError(f"`{name}` must be True, False or {columns} of them, but is {flags!r}.")
    return np.broadcast_to(values, (1, columns))
