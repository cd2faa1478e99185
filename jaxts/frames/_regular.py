"""A sorted log as evenly spaced rows."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
from jaxtyping import Int

from jaxts.frames._log import Groups, Log, slices
from jaxts.frames._native import float_block
from jaxts.frames._points import MAX_ROWS, Grid, grid_maker
from jaxts.frames._sentinels import with_gaps, without_missing
from jaxts.frames._stamps import require_columns
from jaxts.frames._steps import usual_step

Combine = Literal["mean", "median", "first", "last", "min", "max", "sum"]
COMBINERS = get_args(Combine)

_REMEDY = "Say how to merge such rows with `combine`, for example 'mean'."


class Regular(NamedTuple):
    """The rows of all series end to end, each series' times, and their common step."""

    rows: Any
    times: list[Any]
    step: Any


def regular_rows(
    log: Log, step: Any, combine: Combine | None, tolerance: Any, missing: Any
) -> Regular:
    """The arguments after `log` are those of `to_grid`."""
    if combine not in (None, *COMBINERS):
        raise ValueError(f"`combine` must be one of {', '.join(COMBINERS)}, but is {combine!r}.")
    stamps = log.readings.index
    step = usual_step(stamps, log.continues) if step is None else step
    times, grid = _end_to_end(log, grid_maker(stamps, step, tolerance))
    if combine is None:
        _require_own_points(log, grid, step)
    length = sum(map(len, times))
    if log.variables is None:
        table = _placed(without_missing(log.readings, missing), grid.places, length, combine)
    else:
        columns = _by_variable(log.readings.iloc[:, 0].array, log.variables, missing)
        table = pd.concat(
            [_placed(column, grid.places[rows], length, combine) for rows, column in columns],
            axis=1,
        )
    return Regular(table, [t.to_period(log.periods) if log.periods else t for t in times], step)


def _end_to_end(log: Log, grid_over: Callable[[Any], Grid]) -> tuple[list[Any], Grid]:
    """Each series' points, and the place of each stamp among those of all the series."""
    stamps = log.readings.index
    if log.series is None:
        grid = grid_over(stamps)
        return [grid.points], grid
    grids, length = [], 0
    for rows in slices(log.series.codes):
        grid = grid_over(stamps[rows])
        grids.append(grid._replace(places=grid.places + length))
        if (length := length + len(grid.points)) > MAX_ROWS:
            raise ValueError(
                f"The series together pass the limit of {MAX_ROWS:,} rows. Look for a stray time "
                "stamp, or give a longer `step`."
            )
    times, places, astray = zip(*grids, strict=True)
    return list(times), Grid(times[0], np.concatenate(places), np.concatenate(astray))


def _by_variable(cells: Any, variables: Groups, missing: Any) -> Iterator[tuple[np.ndarray, Any]]:
    """Each variable's rows in a long table, and its readings as a frame of one column."""
    for name in missing if isinstance(missing, Mapping) else ():
        require_columns(pd.DataFrame(columns=variables.names), missing=name)
    for code, name in enumerate(variables.names):
        rows = np.flatnonzero(variables.codes == code)
        yield rows, with_gaps(pd.Series(cells[rows]), name, missing).to_frame(name)


def _require_own_points(log: Log, grid: Grid, step: Any) -> None:
    def stamp(row: Any) -> str:
        owners = (
            groups.names[groups.codes[row]] for groups in (log.series, log.variables) if groups
        )
        return f"{log.readings.index[row]}" + "".join(f" of {str(name)!r}" for name in owners)

    on_points = ~(grid.astray[1:] | grid.astray[:-1])
    repeated = (grid.places[1:] == grid.places[:-1]) & log.continues & on_points
    if repeated.any():
        raise ValueError(
            f"The time stamp {stamp(repeated.argmax() + 1)} is repeated. {_REMEDY} If the clock "
            "went back for the winter, give `timezone`; for a long table, give `variable` and "
            "`value`."
        )
    if astray := np.count_nonzero(grid.astray):
        raise ValueError(
            f"{astray} of {len(grid.astray)} time stamps lie off the grid with step "
            f"{getattr(grid.points, 'freqstr', step)}, first {stamp(grid.astray.argmax())}. "
            f"{_REMEDY} If they only jitter, give `tolerance`."
        )


def _placed(
    readings: Any, places: Int[np.ndarray, " readings"], length: int, combine: Combine | None
) -> Any:
    """A table of `length` rows, with the readings at their places and gaps elsewhere."""
    if combine is not None:
        readings = _combined(readings, places, combine)
        places = readings.index.to_numpy()
    if len(places) == length:
        return readings.reset_index(drop=True)
    sources = np.full(length, -1)
    sources[places] = np.arange(len(places))
    if (block := float_block(readings)) is None:
        return readings.reset_index(drop=True).reindex(sources).reset_index(drop=True)
    rows = pd.api.extensions.take(block, sources, allow_fill=True)
    return pd.DataFrame(rows, columns=readings.columns, copy=False)


def _combined(readings: Any, places: Int[np.ndarray, " readings"], combine: Combine) -> Any:
    text = [name for name, kind in readings.dtypes.items() if kind.kind not in "biuf"]
    if text and combine not in ("first", "last"):
        raise ValueError(
            f"The {combine} needs numbers, but {text} hold something else. Drop those columns, "
            "name their words in `missing`, or `combine` with 'first' or 'last'."
        )
    cells = readings.set_axis(places).groupby(level=0, sort=False)
    # The sum of no readings is a gap, not zero.
    return cells.sum(min_count=1) if combine == "sum" else cells.agg(combine)
