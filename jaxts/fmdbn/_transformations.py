"""Causal preprocessing, classes derived from a series, and the paper's two transformations.

Rows stay aligned with the input's, and none is paired with a row of another sequence. Concrete
data is handled in NumPy, at its own precision.
"""

from typing import Any

import jax.numpy as jnp
import numpy as np

from jaxts._core import (
    Values,
    array_module,
    as_count,
    as_matrix,
    as_sequence_id,
    as_vector,
    check_time_index,
    is_traced,
)

UNKNOWN = -1
_MAX_LAG = 512


def preprocess(
    x: Any, *, log: Any = False, difference: Any = False, sequence_id: Any = None
) -> Values:
    """Take logarithms, then the change since the row before. Both together give growth rates.

    `log` and `difference` are each one flag, or one for every column. A change is NaN in the first
    row of a sequence. There is no need to centre or scale: the classifiers do so as they go.
    """
    values = as_matrix(x, "x")
    sequence = _sequence_of(x, "x", len(values), sequence_id)
    xp = array_module(values, sequence)
    logged = _as_flags(log, "log", values.shape[1])
    differenced = _as_flags(difference, "difference", values.shape[1])
    if (
        isinstance(values, np.ndarray)
        and (values <= 0).any()
        and np.any(bad := logged & (values <= 0))
    ):
        row, column = np.argwhere(bad)[0]
        raise ValueError(
            f"`log` needs positive values, but `x` has {values[row, column]} in row {row}, "
            f"column {column}. Give `log` one flag per column."
        )
    if logged.any():
        values = xp.log(values) if logged.all() else _log_of_some(xp, values, logged)
    if not differenced.any():
        return values.copy()
    changes = values - shifted(values, -1, sequence, np.nan)
    return changes if differenced.all() else xp.where(differenced, changes, values)


def delay(x: Any, *, max_lag: int = 1, sequence_id: Any = None) -> Values:
    """The time-delayed transformation: row t becomes (x[t], x[t - 1], ..., x[t - max_lag]).

    The classifiers go one row back themselves. Use it to show them more rows, or to give another
    classifier the same information.
    """
    values = as_matrix(x, "x")
    sequence = _sequence_of(x, "x", len(values), sequence_id)
    lags = range(1, 1 + as_count(max_lag, "max_lag", maximum=_MAX_LAG))
    earlier = [shifted(values, -lag, sequence, np.nan) for lag in lags]
    return array_module(values, sequence).concatenate([values, *earlier], axis=1)


def dislocate(codes: Any, lead: Any, *, sequence_id: Any = None) -> tuple[Values, Values]:
    """The dislocated transformation: each row's target, and the newest class known at that row.

    The target of row t is codes[t + lead]. The newest known class is codes[t], or codes[t - 1] if
    `lead` is 0. Codes are whole numbers, and unknown ones (-1 or NaN) come back as -1. The
    classifiers apply it themselves.
    """
    values = as_vector(codes, "codes")
    sequence = _sequence_of(codes, "codes", len(values), sequence_id)
    xp = array_module(values, sequence, lead)
    lead = lead if is_traced(lead) else as_count(lead, "lead", minimum=0)
    codes = xp.where(xp.isnan(values), UNKNOWN, values).astype(np.int32)
    return targets_and_newest(codes, lead, sequence)


def rises(series: Any, *, sequence_id: Any = None) -> Values:
    """Classes from a series: 1 where it rose, 0 where it did not, and NaN where that is unknown."""
    values = as_vector(series, "series")
    return _rises(values, _sequence_of(series, "series", len(values), sequence_id))


def turns(series: Any, *, sequence_id: Any = None) -> Values:
    """Classes from a series: 1 where `rises` has just changed, else 0, and NaN where unknown.

    A peak or trough is thus marked one row after it, when it is first known.
    """
    values = as_vector(series, "series")
    sequence = _sequence_of(series, "series", len(values), sequence_id)
    rising = _rises(values, sequence)
    return abs(rising - shifted(rising, -1, sequence, np.nan))


def bins(series: Any, edges: Any) -> Values:
    """Classes from a series: how many of the `edges` each value exceeds, and NaN in its gaps."""
    values, limits = as_vector(series, "series"), as_vector(edges, "edges")
    if isinstance(limits, np.ndarray) and (
        np.isnan(limits).any() or (limits[1:] <= limits[:-1]).any()
    ):
        raise ValueError(f"`edges` must increase, but is {limits}.")
    exceeded = values[None] > limits[:, None].astype(values.dtype)
    return _with_gaps(exceeded.sum(axis=0, dtype=np.min_scalar_type(len(limits))), values)


def targets_and_newest(codes: Any, lead: Any, sequence: Values) -> tuple[Values, Values]:
    """`dislocate` on checked arguments."""
    back = jnp.minimum(lead, 1) - 1 if is_traced(lead) else min(int(lead), 1) - 1
    return shifted(codes, lead, sequence, UNKNOWN), shifted(codes, back, sequence, UNKNOWN)


def shifted(values: Any, steps: Any, sequence: Any, fill: float) -> Any:
    """values[t + steps] at each row t, and `fill` where that lies outside t's sequence."""
    rows = len(values)
    if is_traced(values, steps, sequence):
        source = jnp.arange(rows, dtype=np.int32) + steps
        inside = (source >= 0) & (source < rows) & (jnp.roll(sequence, -steps) == sequence)
        inside = inside.reshape(rows, *[1] * (values.ndim - 1))
        return jnp.where(inside, jnp.roll(values, -steps, 0), fill)
    steps = int(steps)
    lost = min(abs(steps), rows)
    if steps >= 0:
        target, source, rest = slice(rows - lost), slice(lost, rows), slice(rows - lost, rows)
    else:
        target, source, rest = slice(lost, rows), slice(rows - lost), slice(lost)
    moved = np.empty_like(values)
    moved[target], moved[rest] = values[source], fill
    moved[target][(sequence[target] != sequence[source]).nonzero()] = fill
    return moved


def _rises(values: Values, sequence: Values) -> Values:
    changes = values - shifted(values, -1, sequence, np.nan)
    return _with_gaps(changes > 0, changes)


def _with_gaps(classes: Values, values: Values) -> Values:
    # A gap of -1 beside classes 0 and 1 would look like a sign.
    xp = array_module(classes)
    return xp.where(xp.isnan(values), np.nan, classes.astype(np.float32))


def _log_of_some(xp: Any, values: Values, logged: np.ndarray) -> Values:
    return xp.where(logged, xp.log(xp.where(logged, values, 1)), values)


def _sequence_of(data: Any, name: str, rows: int, sequence_id: Any) -> Values:
    sequence = as_sequence_id(sequence_id, rows)
    check_time_index(data, name, sequence)
    return sequence


def _as_flags(flags: Any, name: str, columns: int) -> np.ndarray:
    values = np.asarray(flags)
    if values.dtype != bool or values.shape not in ((), (columns,)):
        raise ValueError(f"`{name}` must be True, False or {columns} of them, but is {flags!r}.")
    return values.reshape(1, -1)
