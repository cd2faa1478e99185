import numpy as np
import pandas as pd
import polars as pl
import pytest

from jaxts.frames import to_panel

LOG = {"batch": ["b", "a", "b", "a", "b"], "hour": [2, 0, 0, 2, 1], "ph": [3.0, 7, 1, 9, 2]}


@pytest.mark.parametrize("library", [pd.DataFrame, pl.DataFrame])
def test_series_share_one_step(library):
    panel = to_panel(library(LOG), "batch", time="hour")
    assert (list(panel.names), panel.columns) == (["b", "a"], ("ph",))
    np.testing.assert_array_equal(panel.values[..., 0], [[1, 2, 3], [7, np.nan, 9]])


def test_shorter_series_start_with_gaps():
    panel = to_panel(pd.DataFrame(LOG).drop(columns="hour"), "batch", missing=1)
    np.testing.assert_array_equal(panel.values[..., 0], [[3, np.nan, 2], [np.nan, 7, 9]])
    np.testing.assert_array_equal(panel.concatenated[:, 0], [3, np.nan, 2, 7, 9])
    np.testing.assert_array_equal(panel.sequence_id, [0, 0, 0, 1, 1])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"hour": [1, 0, 0, 2, 1]}, "1 of 'b' is repeated"),
        ({"batch": ["b", None, "b", "a", "b"]}, "Row 1 has nothing"),
        ({"note": "x"}, "`note` must hold numbers"),
    ],
)
def test_bad_input_names_the_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        to_panel(pd.DataFrame(LOG | change), "batch", time="hour")


def test_each_series_and_tag_has_its_own_clock():
    times = pd.date_range("2021-10-31 01:00", periods=6, freq="30min", tz="Europe/Paris")
    rows = [
        (time.tz_localize(None), batch, tag, 100 * batch + 10 * tag + row)
        for row, time in enumerate(times)
        for batch in (1, 0)
        for tag in (0, 1)
        if batch or row
    ]
    log = pd.DataFrame(rows, columns=["at", "batch", "tag", "reading"])
    panel = to_panel(log, "batch", variable="tag", value="reading", timezone="Europe/Paris")
    expected = np.add.outer(np.add.outer([100.0, 0], np.arange(6)), [0, 10])
    expected[1, 0] = np.nan
    np.testing.assert_array_equal(panel.values, expected)
    assert list(panel.times[1]) == list(times[1:])
