import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxts
from jaxts import frames
from jaxts._core import as_matrix, as_series, check_time_index
from jaxts.frames import to_grid

AHEAD = jaxts.NormalPrediction(np.ones(2, np.float32), np.ones(2, np.float32), np.int32(0))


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


@pytest.mark.parametrize("zone", [None, "Europe/Paris"])
@pytest.mark.parametrize("step", ["1h", "1d", "1mo"])
def test_polars_rows_return_to_their_grid_and_go_into_a_model(step, zone):
    start = pd.Timestamp("2021-03-15" if step != "1h" else "2021-03-27 20:00").to_pydatetime()
    times = pl.datetime_range(start, start.replace(2023), step, time_zone=zone, eager=True)[:18]
    flow = [None if row in (2, 9) else float(row) for row in range(18)]
    expected = pl.DataFrame({"at": times, "flow": flow})
    gridded = to_grid(expected.drop_nulls().reverse())
    assert gridded.equals(expected)
    np.testing.assert_array_equal(as_series(gridded, "series"), np.array(flow, float))
    with pytest.raises(ValueError, match=r"uneven.*to_grid"):
        as_series(expected.drop_nulls(), "series")


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_a_long_table_becomes_wide(library):
    log = {
        "at": ["2024-01-01 00:10", "2024-01-01 00:00", "2024-01-01 00:00", "2024-01-01 00:30"],
        "tag": ["007", "007", "T1", "007"],
        "reading": ["1.5", "Bad", "-200", "-200"],
    }
    missing = {"007": "Bad", "T1": -200}
    wide = to_grid(library(log), time="at", variable="tag", value="reading", missing=missing)
    assert list(wide.columns)[-2:] == ["007", "T1"]
    expected = [[np.nan, np.nan], [1.5, np.nan], [np.nan, np.nan], [-200, np.nan]]
    np.testing.assert_array_equal(as_matrix(wide, "wide"), expected)


def test_sentinels_are_gaps_before_rows_are_combined():
    log = pd.DataFrame({"t": [0, 0, 1, 3, np.nan], "a": np.float32([4, -999.9, -999.9, 6, np.nan])})
    before = log.copy()
    gridded = to_grid(log, time="t", combine="mean", missing=-999.9)
    np.testing.assert_array_equal(gridded["a"], [4, np.nan, np.nan, 6])
    pd.testing.assert_frame_equal(log, before)


@pytest.mark.parametrize("start", ["2021-03-27 22:00", "2021-10-30 22:00"])
def test_local_clock_times_cross_daylight_saving(start):
    times = pd.date_range(start, periods=16, freq="30min", tz="Europe/Paris")
    for stamps in (times.tz_localize(None), times.astype(str)):
        gridded = to_grid(pd.Series(range(16), stamps), timezone="Europe/Paris")
        assert (gridded.index == times).all()
        assert list(gridded) == list(range(16))


def test_jittering_stamps_snap_to_the_nearest_point():
    clock = ("18:59", "20:00", "20:59", "22:00", "23:00", "24:00", "24:59")
    series = series_at(*(f"2015-02-02 14:{time}" for time in clock))
    gridded = to_grid(series, "1min", tolerance="2s")
    assert list(gridded.index.minute) == list(range(19, 26))
    assert list(gridded) == list(range(7))


@pytest.mark.parametrize("times", [[1_700_000_000, 1_700_000_060, 1_700_000_180], [0.1, 0.2, 0.4]])
def test_numbers_serve_as_times(times):
    gridded = to_grid(pd.DataFrame({"t": times, "a": [1, 2, 3]}), time="t")
    np.testing.assert_array_equal(gridded["a"], [1, 2, np.nan, 3])
    assert list(gridded.index[[0, 1, 3]]) == times


@pytest.mark.parametrize(
    ("stamps", "options", "cause"),
    [
        (["01/02/2024", "02/02/2024"], {}, "01/02/2024.*format"),
        (["2024-01-01 00:00Z", "2024-01-01 01:00"], {}, "UTC offset"),
        (["2021-03-28 01:30", "2021-03-28 02:30"], {"timezone": "Europe/Paris"}, "clock times"),
        (["2024-01-01", "2024-01-02"], {"combine": "mean"}, r"numbers.*\['note'\]"),
        (["2024-01-01", "2024-01-02"], {"missing": {"b": 0}}, "`missing` names 'b'"),
        (["2024-01-01", "2024-01-02"], {"variable": "note"}, "`value` names"),
        (["2024-01-01", "2024-01-02"], {"tolerance": "13h"}, "half the step"),
        (["2024-01-01", "2024-01-02"], {"step": 10}, "needs a unit"),
    ],
)
def test_an_ambiguous_log_names_the_cause(stamps, options, cause):
    with pytest.raises(ValueError, match=cause):
        to_grid(pd.DataFrame({"at": stamps, "a": [1, 2], "note": "x"}), time="at", **options)


@pytest.mark.parametrize("step", ["ME", "2ME", "QE", "YE"])
def test_a_month_end_takes_the_period_that_it_closes(step):
    stamps = pd.date_range("2023-01-10 06:00", "2024-03-17", freq="12h", tz="Europe/Paris")
    log = pd.Series(np.arange(len(stamps), dtype=float), stamps)
    table, expected = to_grid(log, step, combine="mean"), log.resample(step).mean()
    np.testing.assert_array_equal(table, expected)
    assert list(table.index.date) == list(expected.index.date)


def test_periods_continue_with_their_stride():
    history = pd.Series(1.0, pd.period_range("2021-01", periods=12, freq="M")[::3])
    assert list(frames.from_forecast(AHEAD, history).index.astype(str)) == ["2022-01", "2022-04"]


def test_dates_left_as_text_are_times():
    log = pd.DataFrame({"flow": 1.0, "run": "a"}, ["2024-01-01", "2024-01-02", "2024-01-04"])
    assert frames.to_panel(log, "run").values.shape == (1, 4, 1)
    with pytest.raises(ValueError, match="uneven"):
        jaxts.var.fit_noise(log["flow"])


def test_identifiers_stay_text_beside_sentinels():
    log = pd.DataFrame(
        {"tank": ["01", "1"], "level": ["2.5", "Bad"]}, pd.date_range("2024", periods=2)
    )
    table = to_grid(log, missing="Bad")
    assert list(table["tank"]) == ["01", "1"]
    np.testing.assert_array_equal(table["level"], [2.5, np.nan])


@pytest.mark.parametrize(
    ("times", "written"),
    [
        (1_700_000_000_000 + 250 * np.arange(600), None),
        (1_700_000_000_000_000_001 + 10**15 * np.arange(600), None),
        (1.7e9 + np.arange(600) / 100, None),
        (np.arange(600) / 128, None),
        (1e-9 * np.arange(600), None),
        (np.cumsum(np.full(600, 0.1)), None),
        (np.arange(600) / 10, np.float32),
        (1959 + np.arange(600) / 12, lambda years: years.round(3)),
    ],
    ids=["epoch ms", "epoch ns", "epoch s", "128 Hz", "nano", "summed", "float32", "rounded years"],
)
def test_numbers_of_any_size_return_to_their_grid(times, written):
    log = pd.DataFrame({"t": written(times) if written else times, "row": np.arange(600.0)})
    absent = [1, *range(200, 400), 598]
    table = to_grid(log.drop(absent), time="t")
    np.testing.assert_array_equal(table["row"], log["row"].mask(log.index.isin(absent)))
    assert abs(table.index - times).max() <= 0.01 * (times[1] - times[0])
    ahead = frames.from_forecast(AHEAD, table[:598])
    assert abs(ahead.index - times[598:]).max() <= 0.01 * (times[1] - times[0])


def test_irregular_numbers_are_combined_by_the_floor_of_their_time():
    times = np.random.default_rng(0).uniform(-50, 50, 3000)
    log = pd.DataFrame({"t": times, "a": times**2})
    expected = log.groupby(2.5 * np.floor(times / 2.5))["a"].mean()
    table = to_grid(log, 2.5, time="t", combine="mean")
    pd.testing.assert_series_equal(table["a"], expected, check_names=False)
    with pytest.raises(ValueError, match=r"no usual step.*`step`"):
        to_grid(log, time="t", combine="mean")


def test_numeric_times_in_polars_are_no_variable():
    table = to_grid(pl.DataFrame({"flow": [1.0, 2, 4], "minute": [10, 20, 40]}), time="minute")
    assert table.rows() == [(10, 1), (20, 2), (30, None), (40, 4)]
    np.testing.assert_array_equal(as_series(table, "series"), [1, 2, np.nan, 4])
    assert to_grid(table.drop_nulls()).equals(table)
    assert frames.from_forecast(AHEAD, table)["time_index"].to_list() == [50, 60]
    with pytest.raises(ValueError, match="uneven"):
        as_series(table.drop_nulls(), "series")


def test_polars_dates_stay_dates():
    days = pl.date_range(pl.date(2024, 1, 1), pl.date(2024, 1, 6), eager=True)
    table = to_grid(pl.DataFrame({"day": days[[0, 1, 3]], "flow": 1.0, "spare": None}))
    assert table["day"].equals(days[:4], check_dtypes=True)
    assert as_matrix(table, "table").shape == (4, 2)
    assert frames.from_forecast(AHEAD, table)["day"].equals(days[4:], check_dtypes=True)


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("stamps", "options"),
    [
        ({"at": ["2024-01-31 22:00", " 2024-01-31 23:00 ", "2024-02-01T01:00:00"]}, {}),
        (
            {"day": ["31/01/24", "31/01/24", "01/02/24"], "hour": [22, 23, 1]},
            {"time": ["day", "hour"], "date_format": "%d/%m/%y %H"},
        ),
        ({"at": [2024013122, 2024013123, 2024020101]}, {"time": "at", "date_format": "%Y%m%d%H"}),
    ],
)
def test_stamps_as_they_are_written_give_the_same_rows(library, stamps, options):
    log = library(stamps | {"flow": [1, -200, 4], "note": list("abc")})
    table = to_grid(log, value="flow", missing="-200", **options)
    np.testing.assert_array_equal(as_series(table, "table"), [1, np.nan, np.nan, 4])
    ahead = frames.from_forecast(AHEAD, table)
    assert (ahead.index if library is pd.DataFrame else ahead[:, 0])[0].hour == 2


def test_dates_are_not_taken_for_counts():
    days = pd.date_range("2024-01-28", periods=8).strftime("%Y%m%d").astype(int)
    with pytest.raises(ValueError, match=r"look like dates.*%Y%m%d"):
        to_grid(pd.DataFrame({"day": days, "a": 1.0}), time="day")
    assert len(to_grid(pd.DataFrame({"n": days[0] + np.arange(80), "a": 1.0}), time="n")) == 80


def test_a_midnight_with_the_date_before_is_pointed_out():
    times = pd.date_range("2018-01-01 06:00", periods=12, freq="6h")
    logged = times.where(times.hour > 0, times - pd.Timedelta(days=1))
    with pytest.warns(UserWarning, match="2 time stamps look wrong, first 2018-01-01 00:00"):
        to_grid(pd.Series(1.0, logged))


def test_a_holiday_in_the_first_week_does_not_move_the_weekday():
    fridays = pd.date_range("2011-04-22", periods=6, freq="7D")
    log = pd.Series(1.0, fridays.delete(0).insert(0, pd.Timestamp("2011-04-21")))
    assert list(to_grid(log, tolerance="1D").index) == list(fridays)


def test_quarters_as_text_are_times():
    table = to_grid(pd.DataFrame({"quarter": ["1980Q3", "1980Q4", "1981Q2"], "a": 1.0}))
    assert list(table.index) == list(pd.date_range("1980-07", periods=4, freq="QS"))


def test_writing_to_the_result_leaves_the_log_alone():
    log = pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]}, pd.date_range("2024", periods=2))
    table = to_grid(log, missing=-200)
    table.iloc[0, 0] = 9
    assert (table.iloc[0, 0], log.iloc[0, 0]) == (9, 1)
