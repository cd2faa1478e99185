"""The step between time stamps, and the stamps that follow."""

from typing import Any

import numpy as np
import pandas as pd
from jaxtyping import Bool

from jaxts._core import STEP_TOLERANCE, implied_step
from jaxts.frames._stamps import as_ticks

ROUNDING = 0.01
"""The share of a step by which a fractional time, such as 1959.083, may have been rounded."""

# A step that fewer pairs of rows keep is the usual one only if all others are multiples of it.
_LEAST_SHARE = 0.25


def usual_step(stamps: Any, continues: Bool[np.ndarray, " rows-1"] | bool = True) -> Any:
    """The commonest step from a stamp to the next, where that `continues` the same sorted run."""

    def gaps_in(ticks: np.ndarray) -> np.ndarray:
        gaps = np.diff(ticks)
        counted = (gaps > 0) & continues
        return gaps if counted.all() else gaps[counted]

    def as_step(gap: int) -> Any:
        return pd.Timedelta(gap, stamps.unit) if stamps.dtype.kind in "mM" else gap

    ticks = as_ticks(stamps)
    if not len(gaps := gaps_in(ticks)):
        raise ValueError("One time stamp does not show a step. Give `step`.")
    if ticks.dtype.kind == "f":
        return _usual_fraction(gaps.astype(float), np.spacing(abs(ticks).max()))
    usual = _commonest(gaps)
    if isinstance(stamps, pd.DatetimeIndex) and as_step(usual) > pd.Timedelta(hours=22):
        # On the wall clock, a day with a change to summer time is a day like any other.
        clock: Any = stamps.tz_localize(None)
        length = as_step(_commonest(gaps_in(clock.asi8)))
        if length.days >= 28 and len(months := gaps_in(np.asarray(12 * clock.year + clock.month))):
            count, day = _commonest(months), majority(np.asarray(clock.day))
            if clock.is_month_end.mean() > 0.5:
                return pd.offsets.MonthEnd(count)
            if day is not None:
                return pd.offsets.MonthBegin(count) if day == 1 else pd.DateOffset(months=count)
        if length == pd.Timedelta(days=length.days):
            return pd.offsets.Day(length.days)
    if np.count_nonzero(gaps == usual) < _LEAST_SHARE * len(gaps) and np.any(gaps % usual):
        raise _no_usual_step(as_step(int(np.median(gaps))))
    return as_step(usual)


def following(index: Any, count: int, step: Any = None) -> Any:
    """The `count` labels that continue an evenly spaced index. One number alone needs `step`."""
    if isinstance(index, pd.PeriodIndex):
        periods: Any = index
        step = periods[-1] - periods[-2] if len(index) > 1 else periods.freq
        return pd.Index([periods[-1] + step * (1 + i) for i in range(count)], name=index.name)
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        stamps: Any = index
        step = stamps.freq or implied_step(stamps) or usual_step(stamps)
        span: Any = pd.timedelta_range if isinstance(index, pd.TimedeltaIndex) else pd.date_range
        return span(stamps[-1], periods=count + 1, freq=step, name=index.name, unit=stamps.unit)[1:]
    if isinstance(index, pd.RangeIndex) and index.step > 0:
        first: Any = index[-1] + index.step
        return pd.RangeIndex(first, first + count * index.step, index.step, name=index.name)
    numbers = np.asarray(index)
    steps = np.diff(numbers) if numbers.dtype.kind in "iuf" else np.zeros(1)
    if len(steps) and not (steps.min() > 0 and np.ptp(steps) <= STEP_TOLERANCE * steps.min()):
        raise ValueError(
            "The index of `history` is neither times nor evenly spaced numbers, so it cannot be "
            "continued. Pass the result of `frames.to_grid`."
        )
    step = usual_step(index) if len(steps) else float(step or 1)
    return pd.Index(spaced(numbers[-1], step, count + 1)[1:], name=index.name)


def spaced(start: Any, step: Any, count: int) -> np.ndarray:
    """Evenly spaced numbers, without the rounding error that turns 0.3 into 0.30000000000000004."""
    numbers = start + step * np.arange(count)
    if numbers.dtype.kind != "f":
        return numbers
    return numbers.round(14 - int(np.log10(max(abs(numbers[0]), abs(numbers[-1]), step))))


def majority(values: np.ndarray) -> Any:
    """The value that more than half of them have, or None."""
    value = _commonest(values)
    return value if 2 * np.count_nonzero(values == value) > len(values) else None


def _commonest(values: np.ndarray) -> Any:
    """The most frequent value; the least in a tie."""
    if 2 * np.count_nonzero(values == (guess := values[len(values) // 2])) > len(values):
        return guess.item()
    distinct, counts = np.unique(values, return_counts=True)
    return distinct[counts.argmax()].item()


def _usual_fraction(gaps: np.ndarray, resolution: float) -> float:
    """Rounding makes equal steps differ, so they are averaged over the whole span."""
    sizes = np.rint(np.log(gaps) / ROUNDING)
    alike = gaps[abs(sizes - _commonest(sizes)) <= 2]
    multiples = gaps / alike.mean()
    whole = abs(multiples - np.rint(multiples)) <= 2 * ROUNDING
    if not whole.any() or (len(alike) < _LEAST_SHARE * len(gaps) and not whole.all()):
        raise _no_usual_step(np.median(gaps))
    count = np.rint(multiples[whole]).sum()
    step = gaps[whole].sum() / count
    doubt = 2 * resolution * (1 + np.count_nonzero(~whole)) / count
    shorter = (float(f"{step:.{digits}g}") for digits in range(1, 18))
    return next(number for number in shorter if abs(number - step) <= doubt)


def _no_usual_step(median: Any) -> ValueError:
    return ValueError(
        f"The time stamps keep no usual step; the median is {median}. Give `step`, with "
        "`tolerance` if the clock jitters or `combine` if it is irregular."
    )
