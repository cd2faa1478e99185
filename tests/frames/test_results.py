import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxts import NormalPrediction, Status, dbn, fmdbn, frames, screening, selection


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


CHANCES, ZERO = np.float32([[0.9, 0.1], [0.3, 0.7], [0.4, 0.6]]), np.zeros((), np.int32)
TWO_SENSORS = {"at": pd.date_range("2024", periods=3).to_numpy(), "a": 1.0, "b": 2.0}


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    "result",
    [
        fmdbn.Classification(CHANCES, ZERO, ZERO, ZERO, ZERO, ("01", "on")),
        dbn.Classification(CHANCES, CHANCES, CHANCES[0], ("01", "on"), ZERO),
    ],
)
def test_probabilities_are_named_after_classes_and_never_after_variables(result, library):
    data = library(TWO_SENSORS)
    table = frames.from_rows(result, data)
    assert list(table["predicted"]) == ["01", "on", "on"]
    np.testing.assert_array_equal(table["probability_on"], CHANCES[:, 1])
    with pytest.raises(ValueError, match="classes"):
        frames.from_rows(result.probabilities, data)
    np.testing.assert_array_equal(frames.from_rows(CHANCES, data, columns="xy")["y"], CHANCES[:, 1])


def test_a_result_of_concatenated_rows_returns_to_its_series():
    panel = frames.to_panel(pd.DataFrame({"batch": list("aba"), "ph": [7.0, 8, 9]}), "batch")
    result = screening.PcaResult(CHANCES[:, 0], CHANCES[:, 1], CHANCES[:, 1] > 0.5, ZERO)
    table = frames.from_rows(result, panel)
    assert list(table.columns) == ["batch", "alarm", "t2", "spe"]
    assert list(table["alarm"]) == [False, True, True]
    for values in (panel.values, panel.concatenated):
        rows = frames.from_rows(values, panel).itertuples(name=None)
        assert list(rows) == [(0, "a", 7), (1, "a", 9), (0, "b", 8)]


def test_the_forecasts_of_a_stream_are_numbered_by_step():
    table = frames.from_rows(normal(3, 2), pd.DataFrame(TWO_SENSORS), ahead=True)
    assert list(table["step"]) == [1, 2] * 3
    assert list(table.index.day) == [1, 1, 2, 2, 3, 3]


def test_a_series_of_one_row_continues_with_the_step_of_its_panel():
    log = pd.DataFrame({"batch": list("aab"), "hour": [0, 0.5, 3], "ph": 7.0})
    ahead = frames.from_forecast(normal(2, 2), frames.to_panel(log, "batch", time="hour"))
    assert list(ahead.index) == [1, 1.5, 3.5, 4]
