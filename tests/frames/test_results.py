import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxts import NormalPrediction, Status, frames, selection


def normal(*shape):
    mean = np.arange(np.prod(shape), dtype=np.float32).reshape(shape)
    return NormalPrediction(mean, np.ones_like(mean), np.int32(0))


@pytest.mark.parametrize(
    "index",
    [
        pd.date_range("2020-01-31", periods=11, freq="ME"),
        pd.date_range("2020-01-15", periods=11, freq=pd.DateOffset(months=1)),
        pd.date_range("2021-03-19", periods=11, freq="D", tz="Europe/Paris"),
        pd.bdate_range("2024-01-03", periods=11),
        pd.period_range("2020Q1", periods=11, freq="Q"),
        pd.RangeIndex(10, 65, 5),
    ],
    ids=["month ends", "mid-month", "summer time", "business days", "periods", "numbers"],
)
def test_a_forecast_continues_the_dates(index):
    history = pd.Series(0.0, pd.Index(list(index[:8])))
    table = frames.from_forecast(normal(3), history, levels=(0.5, 0.95))
    assert list(table.index) == list(index[8:])
    np.testing.assert_allclose(table["upper_95"], np.arange(3) + 1.959964, rtol=1e-6)
    np.testing.assert_allclose(table["lower_50"], np.arange(3) - 0.674490, rtol=1e-5)


def test_several_variables_give_a_long_table_in_the_same_library():
    days = pd.date_range("2024-01-01", periods=5)
    history = pl.DataFrame({"day": days[:3].to_numpy(), "1": 0.0, "b": 0.0})
    table = frames.from_forecast(normal(2, 2), history)
    assert table.select("day", "variable", "mean").rows() == [
        (days[3], "1", 0),
        (days[3], "b", 1),
        (days[4], "1", 2),
        (days[4], "b", 3),
    ]


def test_a_panel_loses_its_padding_and_keeps_its_dates():
    log = pd.DataFrame({"batch": ["a", "a", "a", "b", "b"], "hour": [0, 2, 4, 10, 12], "ph": 7.0})
    panel = frames.to_panel(log, "batch", time="hour")
    ahead = frames.from_forecast(normal(2, 2), panel)
    assert list(zip(ahead["batch"], ahead.index, ahead["mean"], strict=True)) == [
        ("a", 6, 0),
        ("a", 8, 1),
        ("b", 14, 2),
        ("b", 16, 3),
    ]
    assert list(frames.from_rows(normal(2, 3), panel)["mean"]) == [0, 1, 2, 4, 5]


def test_rows_take_the_labels_of_their_data():
    data = pd.DataFrame({"a": [1.0, 2], "b": [3.0, 4]}, pd.date_range("2024", periods=2))
    pd.testing.assert_frame_equal(frames.from_rows(2 * data.to_numpy(), data), 2 * data)
    assert frames.from_rows(np.array([True, False]), data)["value"].idxmax() == data.index[0]
    with pytest.raises(ValueError, match="from_forecast"):
        frames.from_rows(normal(3), data)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_a_sweep_becomes_one_row_per_member(library):
    grid = selection.grid(width=[1.0, 2], key=jax.random.split(jax.random.key(0), 1), order=[3])
    result = {"score": np.array([[1.0, 2], [3, 4]]), "status": np.int32([0, Status.BAD_SETTING])}
    table = frames.from_sweep(grid, result, library=library)
    assert {name: list(table[name]) for name in table.columns} == {
        "width": [1, 2],
        "order": [3, 3],
        "score[0]": [1, 3],
        "score[1]": [2, 4],
        "status": ["OK", "BAD_SETTING"],
    }
