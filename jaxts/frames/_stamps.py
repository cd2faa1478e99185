"""From time-stamped pandas data to the evenly spaced rows that the models expect."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypeVar, get_args

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["COMBINERS", "to_grid"]

Frame = TypeVar("Frame", "pd.Series", "pd.DataFrame")
Combine = Literal["mean", "median", "first", "last", "min", "max", "sum"]

COMBINERS = get_args(Combine)
_MAX_ROWS = 20_000_000


def to_grid(data: Frame, step: Any = None, *, combine: Combine | None = None) -> Frame:
    """Sort a time-indexed Series or DataFrame and put it on a regular grid, NaN in absent rows.

    `step` is a pandas frequency such as "10min", "MS" or "B". By default it is the commonest step
    between stamps, which may be days, months, quarters or years on the calendar. Business days
    are never assumed: without `step="B"`, weekends are gaps.

    Repeated and off-grid stamps are refused unless `combine` says how to merge the values that
    fall in [a grid point, the next one). The cost is O(rows log rows).
    """
    import pandas as pd

    if combine not in (None, *COMBINERS):
        raise ValueError(f"`combine` must be one of {', '.join(COMBINERS)}, but is {combine!r}.")
    if not isinstance(data, pd.Series | pd.DataFrame):
        raise ValueError(f"`data` must be a pandas Series or DataFrame, not {type(data).__name__}.")
    frame: Any = data
    if isinstance(frame.index, pd.PeriodIndex):
        return to_grid(frame.to_timestamp(), step, combine=combine).to_period(frame.index.freq)
    frame = frame.set_axis(_stamps(frame.index)).sort_index(kind="stable")
    stamps = frame.index
    grid = _grid(stamps.unique(), _usual_step(stamps.unique()) if step is None else step)
    if combine is not None:
        cells = frame.groupby(grid[grid.searchsorted(stamps, side="right") - 1])
        # The sum of no readings is a gap, not zero.
        return cells.agg(combine).where(cells.count() > 0).reindex(grid)
    remedy = "Say how to merge such rows with `combine`, for example 'mean'."
    if stamps.has_duplicates:
        raise ValueError(f"The time stamp {stamps[stamps.duplicated()][0]} is repeated. {remedy}")
    if len(astray := stamps.difference(grid)):
        raise ValueError(
            f"{len(astray)} of {len(stamps)} time stamps lie off the grid with step "
            f"{grid.freqstr}, first {astray[0]}. {remedy}"
        )
    return frame.reindex(grid)


def _stamps(index: Any) -> Any:
    import pandas as pd

    if index.inferred_type in ("date", "datetime"):
        index = pd.to_datetime(index, utc=index.inferred_type == "datetime")
    if not isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        raise ValueError(
            f"`data` must have a time index, but its index holds {index.dtype}. "
            "Parse the stamps with `pandas.to_datetime`, then `set_index`."
        )
    if index.empty:
        raise ValueError("There are no rows to put on a grid.")
    if index.hasnans:
        raise ValueError(f"The time stamp of row {index.isna().argmax()} is missing.")
    return index


def _usual_step(stamps: Any) -> Any:
    """The commonest step between sorted, distinct stamps."""
    import pandas as pd

    if len(stamps) < 2:
        raise ValueError("One time stamp does not show a step. Give `step`.")
    if isinstance(stamps, pd.DatetimeIndex):
        # On the wall clock, a day with a change to summer time is a day like any other.
        clock: Any = stamps.tz_localize(None)
        usual = _commonest(clock[1:] - clock[:-1])
        if usual.days >= 28:
            months = 12 * clock.year + clock.month
            count = int(_commonest(months[1:] - months[:-1]))
            if clock.is_month_end.mean() > 0.5:
                return pd.offsets.MonthEnd(count)
            if day := _majority(clock.day):
                return pd.offsets.MonthBegin(count) if day == 1 else pd.DateOffset(months=count)
        if usual.days and usual == pd.Timedelta(days=usual.days):
            return pd.offsets.Day(usual.days)
    return _commonest(stamps[1:] - stamps[:-1])


def _grid(stamps: Any, step: Any) -> Any:
    """Points `step` apart that cover the stamps, in the phase of most of them or a round one."""
    import pandas as pd

    offset: Any = pd.tseries.frequencies.to_offset(step)
    first, last = stamps[0], stamps[-1]
    if offset is None or offset.n <= 0:
        raise ValueError(f"`step` must be a positive length of time, but is {step!r}.")
    elapsed = isinstance(stamps, pd.TimedeltaIndex)
    if elapsed or (isinstance(offset, pd.offsets.Tick) and offset.rule_code != "D"):
        length = pd.Timedelta(offset.nanos)
        if (last - first) / length > _MAX_ROWS:
            raise ValueError(
                f"A grid from {first} to {last} with step {offset.freqstr} passes the limit of "
                f"{_MAX_ROWS:,} rows. Look for a stray time stamp, or give a longer `step`."
            )
        midnight = pd.Timedelta(0) if elapsed else first.normalize()
        phase = _majority((stamps - midnight) % length) or pd.Timedelta(0)
        start = first - (first - midnight - phase) % length
    else:
        clock = stamps.tz_localize(None)
        time_of_day = _majority(clock - clock.normalize()) or pd.Timedelta(0)
        day: Any = offset.rollback((clock[0] - time_of_day).normalize())
        start = (day + time_of_day).tz_localize(stamps.tz)
    span = pd.timedelta_range if elapsed else pd.date_range
    grid = span(start, last, freq=offset, name=stamps.name)
    # The stamps' own resolution is kept, unless the step needs a finer one.
    return grid.as_unit(stamps.unit) if (grid.as_unit(stamps.unit) == grid).all() else grid


def _commonest(values: Any) -> Any:
    """The most frequent value; the least in a tie."""
    return values.value_counts().sort_index().idxmax()


def _majority(values: Any) -> Any:
    """The value that more than half of them have, or None."""
    value = _commonest(values)
    return value if (values == value).mean() > 0.5 else None
