import numpy as np
import pandas as pd
import pytest

from jaxts._core import check_time_index
from jaxts.frames import to_grid


def series_at(*stamps):
    return pd.Series(np.arange(len(stamps), dtype=float), pd.to_datetime(stamps, format="ISO8601"))


@pytest.mark.parametrize(
    "index",
    [
        *(
            pd.date_range("2020-01-01 06:05", periods=14, freq=step)
            for step in ("250ms", "10min", "h", "D", "W", "28D", "MS", "ME", "QS", "QE", "YS", "YE")
        ),
        pd.date_range("2020-01-15", periods=14, freq=pd.DateOffset(months=1)),
        pd.date_range("2021-03-22", periods=14, freq="D", tz="Europe/Paris"),
        pd.date_range("2021-10-30 20:00", periods=14, freq="h", tz="Europe/Paris"),
        pd.timedelta_range("3s", periods=14, freq="5s"),
        pd.period_range("2020Q1", periods=14, freq="Q"),
    ],
    ids=lambda index: index.freqstr,
)
def test_shuffled_rows_return_to_their_grid_with_gaps(index):
    expected = pd.Series(np.arange(14.0), index)
    expected.iloc[[1, 9, 10]] = np.nan
    gridded = to_grid(expected.dropna().sample(frac=1, random_state=0))
    pd.testing.assert_series_equal(gridded, expected, check_freq=False)
    check_time_index(gridded, "series")


def test_business_days_are_used_only_when_asked_for():
    days = pd.DataFrame({"a": range(10), "b": 1.0}, pd.bdate_range("2024-01-01", periods=10))
    assert to_grid(days).shape == (12, 2)
    assert to_grid(days, "B").shape == (10, 2)


def test_repeated_stamps_need_a_rule():
    series = series_at("2020-01-01", "2020-01-02", "2020-01-02", "2020-01-04")
    with pytest.raises(ValueError, match=r"2020-01-02.* repeated.*combine"):
        to_grid(series)
    np.testing.assert_array_equal(to_grid(series, combine="mean"), [0, 1.5, np.nan, 3])
    np.testing.assert_array_equal(to_grid(series, combine="last"), [0, 2, np.nan, 3])


def test_a_stray_first_stamp_does_not_move_the_grid():
    series = series_at(*(f"2020-01-01 00:{minute}" for minute in ("07", "15", "25", "35", "45")))
    with pytest.raises(ValueError, match=r"1 of 5 .* off the grid.*00:07"):
        to_grid(series)
    assert list(to_grid(series, combine="first").index.minute) == [5, 15, 25, 35, 45]


@pytest.mark.parametrize("step", ["1h", "D", "MS"])
def test_a_longer_step_agrees_with_resampling(step):
    index = pd.date_range("2020-01-30 07:20", periods=900, freq="20min")
    series = pd.Series(np.arange(900.0), index).mask(index.day == 3)
    expected = series.resample(step).sum(min_count=1)
    pd.testing.assert_series_equal(to_grid(series, step, combine="sum"), expected)


@pytest.mark.parametrize(
    ("data", "options", "cause"),
    [
        ([1, 2], {}, "pandas"),
        (pd.Series([1, 2]), {}, "time index"),
        (series_at(), {}, "no rows"),
        (series_at("2020-01-01"), {}, "Give `step`"),
        (series_at("2020-01-01", None), {}, "row 1 is missing"),
        (series_at("2020-01-01", "2020-01-02"), {"step": "-1D"}, "positive"),
        (series_at("2020-01-01", "2020-01-02"), {"combine": "mode"}, "combine"),
        (series_at("1970-01-01", "2020-01-01", "2020-01-01 00:00:01"), {}, "stray"),
    ],
)
def test_bad_input_names_the_cause(data, options, cause):
    with pytest.raises(ValueError, match=cause):
        to_grid(data, **options)
