import numpy as np
import pandas as pd
import polars as pl
import pytest

import jaxts
from jaxts import trends
from tests.trends.oracle import sse_error, worst_breach
from tests.trends.support import ROWS, s_curve

T, Y = s_curve()


@pytest.fixture(scope="module")
def reference():
    return trends.fit(T, Y, "BC")


def test_unsorted_times_keep_their_rows(reference):
    order = np.random.default_rng(0).permutation(ROWS)
    fit = trends.fit(T[order], Y[order], "BC")
    np.testing.assert_allclose(fit.fitted, np.asarray(reference.fitted)[order], atol=1e-4)


def test_a_repeated_row_is_a_weight_of_two():
    weights = 1 + (np.arange(ROWS) < 6)
    repeated = trends.fit(np.repeat(T, weights), np.repeat(Y, weights), "BC")
    weighted = trends.fit(T, Y, "BC", weights=weights)
    assert repeated.sse == pytest.approx(float(weighted.sse), rel=1e-4)


def test_a_missing_time_value_or_weight_drops_the_row():
    t, y, weights = T.copy(), Y.copy(), np.ones(ROWS)
    t[3], y[9], weights[20], weights[30] = np.nan, np.nan, 0, np.nan
    kept = np.delete(np.arange(ROWS), [3, 9, 20, 30])
    fit, expected = trends.fit(t, y, "BC", weights=weights), trends.fit(T[kept], Y[kept], "BC")
    np.testing.assert_allclose(np.asarray(fit.fitted)[kept], expected.fitted, atol=1e-4)
    assert np.flatnonzero(np.isnan(fit.fitted)).tolist() == [3]


@pytest.mark.parametrize("knots", [None, 8])
def test_a_long_gap_is_bridged_with_the_shape(knots):
    y = np.where((T > 4.9) & (T < 8.8), np.nan, Y)
    fit = trends.fit(T, y, "BC", knots=knots)
    assert sse_error(fit, T, y) < 1e-3
    assert worst_breach(fit) < 1e-3


def test_times_that_span_six_decades():
    t = np.logspace(0, 6, ROWS)
    fit = trends.fit(t, Y, "BC")
    assert sse_error(fit, t, Y) < 1e-3


def test_given_knots_are_used():
    knots = np.array([-1, 1, 2, 3, 4, 5, 6, 8, 11.0])
    fit = trends.fit(T, Y, "BC", knots=knots)
    np.testing.assert_allclose(fit.knots, knots, atol=1e-5)
    assert sse_error(fit, T, Y) < 1e-3
    with pytest.raises(ValueError, match="`knots` must run from the first time"):
        trends.fit(T, Y, "BC", knots=knots + 2)


@pytest.mark.parametrize("sentinel", [-9999, 3e38])
@pytest.mark.parametrize("row", [0, 30])
def test_a_sentinel_is_a_gap(reference, sentinel, row):
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        fit = trends.fit(T, np.where(np.arange(ROWS) == row, sentinel, Y), "BC")
    np.testing.assert_allclose(fit.fitted, reference.fitted, atol=0.05)


def test_epoch_seconds_keep_their_digits(reference):
    fit = trends.fit(1.7e9 + T, Y, "BC")
    assert fit.transitions - 1.7e9 == pytest.approx(reference.transitions, abs=1e-3)
    np.testing.assert_allclose(trends.evaluate(fit, 1.7e9 + T).value, fit.fitted, atol=1e-5)


DATES = pd.Timestamp("2024-03-01") + pd.to_timedelta(T, "D").round("us")


@pytest.mark.parametrize(
    "dates",
    [
        DATES,
        DATES.to_numpy(),
        list(DATES.to_pydatetime()),
        pd.Series(DATES.tz_localize("UTC").tz_convert("Asia/Tokyo")),
        pl.Series(DATES.to_numpy()),
        DATES - DATES[0],
        list((DATES - DATES[0]).to_pytimedelta()),
        pd.Series(DATES.astype(str)),
    ],
    ids=["index", "numpy", "list", "zoned", "polars", "durations", "timedeltas", "text"],
)
def test_dates_come_back_as_dates(reference, dates):
    fit = trends.fit(dates, Y, "BC")
    days = (fit.transitions - fit.knots[0]) / np.timedelta64(1, "D")
    assert days == pytest.approx(reference.transitions, abs=1e-3)
    if fit.knots.dtype.kind == "M":
        assert fit.knots[0] == np.datetime64("2024-03-01")
    per_day = trends.evaluate(reference, T).slope
    np.testing.assert_allclose(trends.evaluate(fit, dates).slope, per_day, atol=1e-3)
    with pytest.raises(ValueError, match="as the fitted times do"):
        trends.evaluate(fit, T)


@pytest.mark.parametrize("dates", [DATES.astype(str), DATES.to_pydatetime()], ids=["text", "list"])
def test_a_missing_date_drops_the_row(dates):
    fit = trends.fit([None, *dates[1:]], Y, "BC")
    assert np.flatnonzero(np.isnan(fit.fitted)).tolist() == [0]


def test_monthly_periods_and_a_polars_time_column():
    series = pd.Series(Y, pd.period_range("2020-01", periods=ROWS, freq="M"))
    frame = pl.DataFrame({"month": series.index.to_timestamp().to_numpy(), "y": Y})
    fits = trends.fit(series.index, series, "BC"), trends.fit(frame["month"], frame, "BC")
    assert fits[0].transitions == fits[1].transitions
    assert str(fits[0].transitions[0]).startswith("2021-1")


def test_the_fewest_points_that_will_do():
    fit = trends.fit([0, 1, 2, 3], [0, 1, 7, 8], "BC")
    assert fit.transitions == pytest.approx([1.5], abs=1e-3)


@pytest.mark.parametrize("rows", [0, 1, 3])
def test_too_few_points_are_counted(rows):
    with pytest.raises(ValueError, match=f"'BC' needs values at 4 different times, but has {rows}"):
        trends.fit(np.repeat(T[:rows], 5), np.repeat(Y[:rows], 5), "BC")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"sequence": "BX"}, "unknown letter 'X'"),
        ({"sequence": "bc"}, "unknown letter 'b'"),
        ({"sequence": ""}, "must be letters"),
        ({"sequence": ["B", "C"]}, "must be letters"),
        ({"sequence": "BBC"}, "repeats B"),
        ({"sequence": "BD"}, "no smooth curve can follow: B ends with a positive slope.*Put C"),
        ({"sequence": "GE"}, "no smooth curve"),
        ({"sequence": "UPL"}, "no smooth curve can follow: UP ends"),
        ({"sequence": "BC" * 9}, "at most 16 episodes"),
        ({"t": T[1:]}, "`t` must have an entry for each of the 56 rows"),
        ({"t": ["2024-02-30"] * ROWS}, "`t` has '2024-02-30', which is no date"),
        ({"t": ["01/02/2024"] * ROWS}, "`t` must hold numbers"),
        ({"t": [DATES[0], *T[1:]]}, "`t` must hold numbers"),
        ({"weights": -np.ones(ROWS)}, "`weights` must not be negative"),
        ({"knots": 10**9}, "`knots` must be at most 256"),
        ({"knots": 2.5}, "`knots` must be a whole number"),
        ({"knots": [0, 5, 5, 10]}, "`knots` must increase"),
        ({"knots": 2, "sequence": "BCBC"}, "gives 2 intervals, but 'BCBC' needs 3"),
        ({"max_nodes": 0}, "`max_nodes` must be at least 1"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        trends.fit(**({"t": T, "y": Y, "sequence": "BC"} | arguments))
