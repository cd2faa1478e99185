import io

import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure

from jaxts import NormalPrediction
from jaxts.plot import fan_chart

PREDICTION = NormalPrediction(jnp.array([1.0, 2.0]), jnp.array([1.0, 3.0]), jnp.int32(0))
DAYS = pd.date_range("2024", periods=4)


def test_it_draws_the_intervals_and_keeps_gaps_and_labels():
    figure = Figure()
    ax = fan_chart([0, np.nan, 1], PREDICTION, levels=[0.95], label=r"$\no$", ax=figure.subplots())
    figure.savefig(io.BytesIO())  # Read as mathematics, the label would fail here.
    np.testing.assert_array_equal(ax.lines[0].get_xydata(), [[-2, 0], [-1, np.nan], [0, 1]])
    corners = np.unique(ax.collections[0].get_paths()[0].vertices, axis=0)
    np.testing.assert_allclose(corners, [[1, -0.96], [1, 2.96], [2, -3.88], [2, 7.88]], atol=1e-3)


@pytest.mark.parametrize("name", ["times", "actual"])
def test_a_wrong_length_is_named(name):
    with pytest.raises(ValueError, match=name):
        fan_chart([0, 1], PREDICTION, **{name: [1, 2, 3]})


def test_one_step_of_one_variable_among_several_is_a_bar():
    both = NormalPrediction(PREDICTION.mean[None], PREDICTION.std[None], PREDICTION.status)
    history = pd.DataFrame({"a": [5, 6], "b": [7, 8]})
    ax = fan_chart(history, both, variable="b", levels=[0.95], ax=Figure().subplots())
    np.testing.assert_array_equal(ax.lines[0].get_ydata(), [7, 8])
    (bar,) = ax.collections[0].get_segments()
    np.testing.assert_allclose(bar, [[1, -3.88], [1, 7.88]], atol=1e-3)
    with pytest.raises(ValueError, match=r"`variable`.*\['a', 'b'\]"):
        fan_chart(history, both)


@pytest.mark.parametrize(
    "times",
    [
        DAYS.to_period(),
        DAYS.tz_localize("Asia/Tokyo"),
        pl.Series(DAYS.to_numpy()).dt.replace_time_zone("Asia/Tokyo"),
        list(DAYS.date),
        list(DAYS.astype(str)),
    ],
)
def test_dates_of_any_kind_are_drawn_on_their_own_clock(times):
    ax = fan_chart([0, 1], PREDICTION, times=times, levels=[0.95], ax=Figure().subplots())
    np.testing.assert_array_equal(ax.lines[0].get_xdata(), DAYS[:2].to_numpy())
