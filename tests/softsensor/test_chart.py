import io

import jax.numpy as jnp
import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxts import NormalPrediction
from jaxts.plot import sensor_chart

PREDICTION = NormalPrediction(jnp.array([1.0, 2.0]), jnp.array([1.0, 3.0]), jnp.int32(0))


def test_it_draws_the_interval_and_the_assays_and_keeps_the_label():
    figure = Figure()
    ax = sensor_chart(PREDICTION, [np.nan, 4], label=r"$\no$", ax=figure.subplots())
    figure.savefig(io.BytesIO())  # Read as mathematics, the label would fail here.
    np.testing.assert_array_equal(ax.lines[-1].get_xydata(), [[0, np.nan], [1, 4]])
    corners = np.unique(ax.collections[0].get_paths()[0].vertices, axis=0)
    np.testing.assert_allclose(corners, [[0, -0.96], [0, 2.96], [1, -3.88], [1, 7.88]], atol=1e-3)


@pytest.mark.parametrize("name", ["assays", "truth", "times"])
def test_a_wrong_length_is_named(name):
    with pytest.raises(ValueError, match=name):
        sensor_chart(PREDICTION, **{name: [1, 2, 3]})
