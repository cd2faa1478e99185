"""Using a screening result: a list of its faults, and the series with gaps in their place."""

from typing import Any, NamedTuple

import numpy as np

from jaxts._core import Values, array_module, as_matrix, column_names, is_traced, matching_order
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
    _check_result(result)
    if is_traced(result) or result.sensor_fault.ndim != 2:
        raise ValueError("`result` must be that of one series, outside `jit` and `vmap`.")
    faulty, onset, kinds, ambiguous = map(
        np.asarray, (result.sensor_fault, result.onset, result.kind, result.ambiguous)
    )
    rows, columns = np.divmod(np.flatnonzero(faulty), faulty.shape[1])
    if not len(rows):
        return []
    # Column by column, each fault's cells are one run.
    order = np.argsort(columns, kind="stable")
    rows, columns = rows[order], columns[order]
    first = np.flatnonzero(onset[rows, columns] | (np.diff(columns, prepend=-1) != 0))
    cells = np.diff(first, append=len(rows))
    last, course = first + cells - 1, kinds[rows, columns]
    kind = np.where(np.logical_or.reduceat(course == Kind.STUCK, first), Kind.STUCK, course[last])
    doubt = 2 * np.add.reduceat(ambiguous[rows], first, dtype=int) > cells
    names, known = result.names or range(faulty.shape[1]), list(Kind)
    fields = np.stack([rows[first], columns[first], rows[last] + 1, kind, cells, doubt], axis=1)
    return [
        Fault(names[column], column, start, stop, known[kind], count, bool(doubt))
        for start, column, stop, kind, count, doubt in sorted(fields.tolist())
    ]


def as_gaps(result: Result, series: Any) -> Values:
    """A copy of `series` with NaN in the `replaced` cells, which every forecaster reads as missing.

    Real events stay in, and so does whatever was too ambiguous to repair. The copy is an array with
    the columns and the precision of `series`.
    """
    _check_result(result)
    values, faulty = as_matrix(series, "series"), result.replaced
    if values.shape != faulty.shape:
        raise ValueError(
            f"`series` must be the one that was screened, of shape {faulty.shape}, "
            f"but has {values.shape}."
        )
    xp = array_module(values, faulty)
    order = matching_order(column_names(series, "series"), result.names, "series")
    faulty = xp.asarray(faulty)
    return xp.where(faulty if order is None else faulty[:, np.argsort(order)], np.nan, values)


def _check_result(result: Any) -> None:
    if not isinstance(result, Result):
        raise ValueError(
            f"`result` must come from `screening.screen`, but is a {type(result).__name__}."
        )
