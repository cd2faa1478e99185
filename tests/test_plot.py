import io

import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxts import NormalPrediction
from jaxts.plot import fan_chart

PREDICTION = NormalPrediction(jnp.array([1.0, 2.0]), jnp.array([1.0, 3.0]), jnp.int32(0))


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
