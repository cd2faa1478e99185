"""Using a screening result: a list of its faults, and the series with gaps in their place."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxts._core import Values, as_matrix, column_names, is_traced, matching_order
from jaxts.screening._episodes import Kind
from jaxts.screening._screen import Result


class Fault(NamedTuple):
    """One sensor's fault, from row `start` up to but not including `stop`.

    Attributes:
        channel: The column's name, or else its position.
        column: Its position.
        cells: How many of those rows were flagged.
        ambiguous: Whether most of them were ambiguous.
    """

    channel: str | int
    column: int
    start: int
    stop: int
    kind: Kind
    cells: int
    ambiguous: bool


def faults(result: Result) -> list[Fault]:
    """The sensor faults in order of their start, each named from its whole course.

    This looks back over each fault, so unlike `result.kind` it is not causal. It runs on the host.
    """
    if is_traced(result) or result.sensor_fault.ndim != 2:
        raise ValueError("`result` must be that of one series, outside `jit` and `vmap`.")
    faulty, onset, kinds, ambiguous = map(
        np.asarray, (result.sensor_fault, result.onset, result.kind, result.ambiguous)
    )
    found = []
    for column in np.flatnonzero(faulty.any(axis=0)).tolist():
        channel = result.names[column] if result.names else column
        flagged = np.flatnonzero(faulty[:, column])
        for rows in np.split(flagged, 1 + np.flatnonzero(onset[flagged[1:], column])):
            course = kinds[rows, column]
            kind = Kind.STUCK if np.any(course == Kind.STUCK) else Kind(course[-1])
            start, stop, doubt = int(rows[0]), int(rows[-1]) + 1, bool(ambiguous[rows].mean() > 0.5)
            found.append(Fault(channel, column, start, stop, kind, len(rows), doubt))
    return sorted(found, key=lambda fault: fault.start)


def as_gaps(result: Result, series: Any) -> Values:
    """A copy of `series` with NaN in the `replaced` cells, which every forecaster reads as missing.

    Real events stay in, and so does whatever was too ambiguous to repair. The copy is an array with
    the columns and the precision of `series`.
    """
    values, faulty = as_matrix(series, "series"), result.replaced
    if values.shape != faulty.shape:
        raise ValueError(
            f"`series` must be the one that was screened, of shape {faulty.shape}, "
            f"but has {values.shape}."
        )
    xp = jnp if is_traced(values, faulty) else np
    order = matching_order(column_names(series, "series"), result.names, "series")
    faulty = xp.asarray(faulty)
    return xp.where(faulty if order is None else faulty[:, np.argsort(order)], np.nan, values)
