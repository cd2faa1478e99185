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
        ({"hour": [1, 0, 0, 2, 1]}, "series 'b'.*repeated"),
        ({"batch": ["b", None, "b", "a", "b"]}, "Row 1 has nothing"),
        ({"note": "x"}, "`note` must hold numbers"),
    ],
)
def test_bad_input_names_the_cause(change, cause):
    with pytest.raises(ValueError, match=cause):
        to_panel(pd.DataFrame(LOG | change), "batch", time="hour")
