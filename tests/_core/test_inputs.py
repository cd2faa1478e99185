import decimal

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from jaxts import _core as core
from jaxts._core import Status, StatusError


@pytest.mark.parametrize(
    "data",
    [
        [1, None, 3],
        [[1], [np.nan], [3]],
        [True, pd.NA, decimal.Decimal(3)],
        np.ma.masked_equal([1, 2, 3], 2),
        np.array([1, np.nan, 3], np.float16),
        jnp.array([1, np.nan, 3], jnp.bfloat16),
        pd.Series([1, None, 3], dtype="Int64"),
        pl.Series([1, None, 3]),
    ],
)
def test_every_kind_of_gap_becomes_nan(data):
    series = core.as_series(data, "series")
    np.testing.assert_array_equal(series, np.array([1, np.nan, 3], np.float32), strict=True)


@pytest.mark.parametrize(
    ("convert", "data", "cause"),
    [
        (core.as_series, [1, "n/a"], "text in row 1"),
        (core.as_series, [1j], "real numbers"),
        (core.as_series, np.array(["2020"], "datetime64[Y]"), "real numbers"),
        (core.as_series, [[1], [1, 2]], "unequal length"),
        (core.as_series, np.ones((3, 2)), "one column"),
        (core.as_series, [0, -np.inf], "-inf in row 1"),
        (core.as_series, [1e300], "inf in float32"),
        (core.as_matrix, np.ones((2, 2, 2)), "rows, variables"),
        (core.as_count, 2.0, "whole number"),
        (core.as_count, True, "whole number"),
        (core.as_count, 0, "at least 1"),
        (lambda value, name: core.as_count(value, name, maximum=3), 4, "at most 3"),
        (lambda value, name: jax.jit(lambda v: core.as_count(v, name))(value), 4, "static"),
        (core.as_positive, [1, 0], "positive"),
        (core.as_probability, np.nan, "between 0 and 1"),
    ],
)
def test_bad_input_names_the_argument_and_the_cause(convert, data, cause):
    with pytest.raises(ValueError, match=f"`thing`.*{cause}"):
        convert(data, "thing")


@pytest.mark.parametrize(("offset", "lost"), [(0, False), (1e4, False), (1e6, True)])
def test_plain_and_traced_checks_of_resolution_agree(offset, lost):
    values = offset + np.array([0, 1, np.nan])
    assert core.data_status(jnp.asarray(values)) == (Status.LOST_PRECISION if lost else Status.OK)
    if lost:
        with pytest.raises(StatusError, match="offset"):
            core.check_resolution(values, "x")
    else:
        core.check_resolution(values, "x")


def test_traced_values_get_a_status():
    assert core.data_status(jnp.full(3, 1e9)) == Status.OK
    assert core.data_status(jnp.array([1, np.inf])) == Status.INFINITE_INPUT
    assert core.setting_status(jnp.ones(2)) == Status.OK
    assert core.setting_status(jnp.ones(2), jnp.array(np.nan)) == Status.BAD_SETTING


@given(st.integers(0, 10**7), st.sampled_from([1, 4]))
def test_padding_is_modest_and_stable(length, per_octave):
    padded = core.padded_length(length, per_octave=per_octave)
    assert length <= padded <= max(64, length * (1 + 1 / per_octave))
    assert core.padded_length(padded, per_octave=per_octave) == padded


@pytest.mark.parametrize("library", [np, jnp])
def test_padding_goes_in_front(library):
    np.testing.assert_array_equal(core.pad_front(library.ones((1, 2)), 2), [[np.nan] * 2, [1, 1]])


DAYS = pd.date_range("2021-03-25", periods=6, tz="Europe/Paris")


@pytest.mark.parametrize(
    "index",
    [
        DAYS[[0, 1, 2, 3, 4, 5]],
        pd.Index(DAYS.date),
        pd.period_range("2020-01", periods=6, freq="M"),
        pd.bdate_range("2024-01-04", periods=6)[[0, 1, 2, 3, 4, 5]],
        pd.Index([5, 1, 9, 2, 2, 0]),
    ],
)
def test_a_regular_or_timeless_index_passes(index):
    core.check_time_index(pd.Series(0.0, index), "series")


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        (DAYS.delete(2), "uneven"),
        (DAYS[::-1], "not sorted"),
        (DAYS[[0, 1, 1]], "repeats"),
        (DAYS.insert(1, pd.NaT), "missing"),
    ],
)
def test_an_irregular_index_points_to_the_grid(index, cause):
    with pytest.raises(ValueError, match=f"{cause}.*to_grid"):
        core.check_time_index(pd.Series(0.0, index), "series")


def test_time_may_restart_with_each_sequence():
    core.check_time_index(pd.Series(0.0, DAYS.append(DAYS)), "series", np.repeat([0, 1], 6))


def test_the_word_among_numerals_is_the_one_named():
    with pytest.raises(ValueError, match=r"row 2: '<0\.1'"):
        core.as_floats(pd.Series(["0.18", "1e-3", "<0.1"]), "y")


@pytest.mark.parametrize("rows", [1, 255, 256, 1001])
def test_the_range_of_each_column_skips_gaps(rows):
    values = np.random.default_rng(0).normal(size=(rows, 3))
    values[1::7] = np.nan
    low, high = core.column_range(values)
    np.testing.assert_array_equal([low, high], [np.nanmin(values, 0), np.nanmax(values, 0)])


def test_text_is_named_by_its_row_and_column():
    frame = pd.DataFrame({"flow": [1.0, 2, 3], "level": ["1", "Bad", "3"]})
    with pytest.raises(ValueError, match="row 1 of column 'level': 'Bad'"):
        core.as_floats(frame, "x")


@pytest.mark.parametrize(
    ("bounds", "good", "bad", "wanted"),
    [
        ({}, 1e-9, 0, "positive and finite"),
        ({"low": 0, "high": 1}, 0, 1.5, "at least 0 and at most 1"),
        ({"low": -np.inf}, -3, np.nan, "must be finite"),
    ],
)
def test_a_number_and_its_traced_twin_agree(bounds, good, bad, wanted):
    assert core.as_number(good, "rate", **bounds) == np.float32(good)
    with pytest.raises(ValueError, match=wanted):
        core.as_number(bad, "rate", **bounds)
    statuses = jax.vmap(lambda rate: core.number_status(rate, **bounds))(jnp.array([good, bad]))
    assert statuses.tolist() == [core.Status.OK, core.Status.BAD_SETTING]


def test_numeric_times_in_polars_are_an_index_and_no_variable():
    years = np.round(2020 + np.arange(9) / 12, 3)
    frame = pl.DataFrame({core.TIME_INDEX: years, "flow": np.arange(9.0)})
    np.testing.assert_array_equal(core.as_series(frame, "x"), np.arange(9.0))
    with pytest.raises(ValueError, match="uneven"):
        core.as_series(frame.filter(pl.col("flow") != 4), "x")


def test_months_as_text_are_times():
    with pytest.raises(ValueError, match="uneven"):
        core.as_series(pd.Series([1.0, 2, 3], ["1749-01", "1749-02", "1749-04"]), "x")


def test_uneven_steps_within_one_day_are_refused():
    index = pd.Timestamp("2020-03-09 10:00") + pd.to_timedelta([0, 1, 3, 4], "s")
    with pytest.raises(ValueError, match="uneven"):
        core.as_series(pd.Series(np.arange(4.0), index), "x")


def test_a_word_among_unparsed_dates_does_not_hide_the_index():
    index = pd.Index(["2024-01-01", "2024-01-02", "2024-01-03", "Total"])
    for labels in (index, index[::-1]):
        with pytest.raises(ValueError, match="'Total', which is no date"):
            core.check_time_index(pd.Series(0.0, labels), "series")
