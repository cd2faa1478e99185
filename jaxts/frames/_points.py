"""The regular points that span some time stamps, and each stamp's place among them."""

from collections.abc import Callable
from datetime import timedelta
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Bool, Int

from jaxts.frames._stamps import as_ticks
from jaxts.frames._steps import ROUNDING, majority, spaced

MAX_ROWS = 20_000_000

_NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
_DAY = 86_400 * 10**9


class Grid(NamedTuple):
    """A stamp that is `astray` lies between points. Its place is the one whose period holds it."""

    points: Any
    places: Int[np.ndarray, " stamps"]
    astray: Bool[np.ndarray, " stamps"]


def grid_maker(like: Any, step: Any, tolerance: Any) -> Callable[[Any], Grid]:
    """From stamps `like` these to points `step` apart, in a round phase or that of most of them."""
    if like.dtype.kind not in "mM":
        length = _as_number(step, "step")
        slack = 0 if tolerance is None else _as_number(tolerance, "tolerance")
        _check_lengths(length, slack)
        return partial(_number_grid, step=length, slack=slack)
    offset = _as_length(step, "step", pd.tseries.frequencies.to_offset)
    slack = _as_length(timedelta() if tolerance is None else tolerance, "tolerance", pd.Timedelta)
    if isinstance(offset, pd.offsets.Tick | pd.offsets.Day):
        _check_lengths(pd.Timedelta(offset.nanos), slack)
        return partial(_clock_grid, offset=offset, slack=slack)
    if isinstance(like, pd.TimedeltaIndex):
        raise ValueError(f"Durations have no calendar, so `step` cannot be {step!r}.")
    point = like[0] + offset
    _check_lengths((point + offset) - point, slack)
    return partial(_calendar_grid, offset=offset, slack=slack)


def _as_number(length: Any, name: str) -> int | float:
    try:
        number = float(length)
    except (TypeError, ValueError):
        number = np.nan
    if not np.isfinite(number):
        raise ValueError(f"The times are numbers, so `{name}` must be one too, but is {length!r}.")
    return int(number) if number.is_integer() else number


def _as_length(length: Any, name: str, convert: Any) -> Any:
    if isinstance(length, int | float) or (isinstance(length, str) and length.isdigit()):
        raise ValueError(f"`{name}` needs a unit, as in '{length}min', but is {length!r}.")
    try:
        return convert(length)
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"`{name}` must be a length of time, such as '30s', '10min', '1h' or '7D', "
            f"but is {length!r}."
        ) from error


def _check_lengths(step: Any, slack: Any) -> None:
    if step <= 0 * step:
        raise ValueError(f"`step` must be positive, but is {step}.")
    if not 0 * step <= 2 * slack < step:
        raise ValueError(f"`tolerance` must be less than half the step, but is {slack}.")


def _number_grid(stamps: Any, step: int | float, slack: int | float) -> Grid:
    ticks = as_ticks(stamps)
    if ticks.dtype.kind == "i" and isinstance(step, int):
        start, count, *located = _even_places(stamps, ticks, step, int(slack))
        return Grid(pd.RangeIndex(start, start + count * step, step, name=stamps.name), *located)
    numbers, resolution = ticks.astype(float), 4 * float(np.spacing(abs(ticks).max()))
    start, count, *located = _even_places(stamps, numbers, step, max(slack, ROUNDING * step))
    if located[1].mean() > 0.5:
        # These times are not rounded points, so one just short of a point is in the period before.
        start, count, *located = _even_places(stamps, numbers, step, max(slack, resolution))
    return Grid(pd.Index(spaced(start, step, count), name=stamps.name), *located)


def _clock_grid(stamps: Any, offset: Any, slack: Any) -> Grid:
    """A grid of days, which follow the wall clock, or of any fixed length of time."""
    if offset.nanos % _NANOSECONDS[unit := stamps.unit]:
        stamps, unit = stamps.as_unit("ns"), "ns"
    tick, dated = _NANOSECONDS[unit], isinstance(stamps, pd.DatetimeIndex)
    zone = stamps.tz if dated else None
    on_wall = zone is None or isinstance(offset, pd.offsets.Day)
    ticks = (stamps.tz_localize(None) if zone and on_wall else stamps).asi8
    # A round phase counts from the first midnight.
    if on_wall:
        origin = ticks.min() - ticks.min() % (_DAY // tick) if dated else 0
    else:
        origin = stamps.min().normalize().asm8.view(np.int64)
    step, leeway = offset.nanos // tick, slack.value // tick
    start, count, *located = _even_places(stamps, ticks - origin, step, leeway)
    first, shape = int(origin + start), {"periods": count, "freq": offset, "unit": unit}
    if not dated:
        points = pd.timedelta_range(pd.Timedelta(first, unit), name=stamps.name, **shape)
    else:
        begin = pd.Timestamp(first, unit=unit, tz=None if on_wall else zone)
        points = pd.date_range(begin, tz=zone, name=stamps.name, **shape)
    return Grid(points, *located)


def _even_places(
    stamps: Any, ticks: np.ndarray, step: Any, slack: Any
) -> tuple[Any, int, np.ndarray, np.ndarray]:
    """The first point, the number of points, and each tick's place and whether it is astray."""
    whole = ticks.dtype.kind == "i"

    def located(phase: Any) -> tuple[Any, np.ndarray, np.ndarray]:
        # A stamp that is a little early belongs to the point after it.
        shifted = ticks + (slack - phase)
        places = shifted // step if whole else np.floor(shifted / step)
        shifted -= places * step
        return phase, places, shifted > 2 * slack

    def most(flags: np.ndarray) -> bool:
        return 2 * int(np.count_nonzero(flags)) > len(flags)

    phase, places, astray = located(0)
    if not (near_round := most(~astray)) or (whole and slack):
        # If most stamps share a phase, it is their median. Centring keeps them from wrapping round.
        half, middle = step // 2 if whole else step / 2, len(ticks) // 2
        phases = (ticks - ticks[middle] + half) % step - half
        median = np.partition(phases, middle)[middle]
        if most(abs(phases - median) <= (0 if near_round else slack)):
            phase, places, astray = located(ticks[middle] + median)
    first, last = places.min().item(), places.max().item()
    if last - first >= MAX_ROWS:
        raise ValueError(
            f"A grid from {stamps.min()} to {stamps.max()} would pass the limit of {MAX_ROWS:,} "
            "rows. Look for a stray time stamp, or give a longer `step`."
        )
    places -= first
    return phase + first * step, int(last - first) + 1, places.astype(int, copy=False), astray


def _calendar_grid(stamps: Any, offset: Any, slack: Any) -> Grid:
    """A grid of weeks, months, business days and the like, whose steps may differ in length."""
    clock = stamps.tz_localize(None)
    days, first, last = clock.normalize(), clock.min(), clock.max()
    time_of_day = pd.Timedelta(majority((clock - days).asi8) or 0, clock.unit)
    # Such a point names the month, quarter or year that ends on it.
    closing = isinstance(offset, pd.offsets.MonthEnd | pd.offsets.QuarterEnd | pd.offsets.YearEnd)
    if closing:
        start = end = offset.rollforward((first - slack).normalize()) + time_of_day
        while end < (last - slack).normalize():
            end += offset
    else:
        start = offset.rollback((first + slack - time_of_day).normalize()) + time_of_day
        end = last + slack
    points = pd.date_range(start, end, freq=offset, tz=stamps.tz, name=stamps.name, unit=clock.unit)
    if points.empty or (not closing and points[0] > stamps.min() + slack):
        raise ValueError(
            f"The time stamp {first} comes before a grid with `step` {offset.freqstr}."
        )
    ticks, marks, leeway = stamps.asi8, as_ticks(points), slack.value // _NANOSECONDS[stamps.unit]
    places = marks.searchsorted(ticks + leeway, side="right") - 1
    astray = abs(ticks - marks[places]) > leeway
    if closing:
        places[astray] = points.tz_localize(None).normalize().searchsorted(days[astray])
    return Grid(points, places, astray)
