"""The step between time stamps, and the regular grid that it spans."""

from typing import Any

import numpy as np
import pandas as pd

from jaxts._core import implied_step

_MAX_ROWS = 20_000_000


def usual_step(stamps: Any) -> Any:
    """The commonest step between sorted, distinct stamps."""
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


def grid_over(stamps: Any, step: Any, tolerance: Any = None) -> Any:
    """Points `step` apart that cover the stamps, in the phase of most of them or a round one."""
    offset: Any = pd.tseries.frequencies.to_offset(step)
    # A stamp that is a little early belongs to the point after it.
    slack = pd.Timedelta(0 if tolerance is None else tolerance)
    first, last = stamps[0] + slack, stamps[-1] + slack
    if offset is None or offset.n <= 0:
        raise ValueError(f"`step` must be a positive length of time, but is {step!r}.")
    elapsed = isinstance(stamps, pd.TimedeltaIndex)
    if 2 * slack >= (first + offset + offset) - (first + offset) or slack < pd.Timedelta(0):
        raise ValueError(f"`tolerance` must be less than half the step, but is {tolerance}.")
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
        roll = offset.rollforward if closes_periods(offset) else offset.rollback
        day: Any = roll((clock[0] + slack - time_of_day).normalize())
        start = (day + time_of_day).tz_localize(stamps.tz)
    span = pd.timedelta_range if elapsed else pd.date_range
    if closes_periods(offset):
        # The last month is on the grid even if the stamps stop before its end.
        final_day, last = last.normalize(), start
        while last.normalize() < final_day:
            last += offset
    grid = span(start, last, freq=offset, name=stamps.name)
    # The stamps' own resolution is kept, unless the step needs a finer one.
    return grid.as_unit(stamps.unit) if (grid.as_unit(stamps.unit) == grid).all() else grid


def closes_periods(step: Any) -> bool:
    """Whether a grid point names the month, quarter or year that ends on it."""
    return isinstance(step, pd.offsets.MonthEnd | pd.offsets.QuarterEnd | pd.offsets.YearEnd)


def following(index: Any, count: int) -> Any:
    """The `count` labels that continue an evenly spaced index."""
    if isinstance(index, pd.PeriodIndex):
        periods: Any = index
        step = periods[-1] - periods[-2] if len(index) > 1 else periods.freq
        return pd.Index([periods[-1] + step * (1 + i) for i in range(count)], name=index.name)
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        stamps: Any = index
        step = stamps.freq or implied_step(stamps) or usual_step(stamps)
        span = pd.timedelta_range if isinstance(index, pd.TimedeltaIndex) else pd.date_range
        return span(stamps[-1], periods=count + 1, freq=step, name=index.name)[1:]
    steps = np.diff(index) if len(index) > 1 and index.dtype.kind in "iuf" else np.ones(1, int)
    if index.dtype.kind not in "iuf" or steps[0] <= 0 or not np.allclose(steps, steps[0]):
        raise ValueError(
            "The index of `history` is neither times nor evenly spaced numbers, so it cannot be "
            "continued. Pass the result of `frames.to_grid`."
        )
    return pd.Index(index[-1] + steps[0] * np.arange(1, count + 1), name=index.name)


def _commonest(values: Any) -> Any:
    """The most frequent value; the least in a tie."""
    return values.value_counts().sort_index().idxmax()


def _majority(values: Any) -> Any:
    """The value that more than half of them have, or None."""
    value = _commonest(values)
    return value if (values == value).mean() > 0.5 else None
