import io

import jax
import numpy as np
import pytest
from matplotlib.figure import Figure

from jaxts import datasets, plot


def test_the_grids_have_the_standard_rows():
    for grid, rows in (("24-2", [4, 6, 8, 8, 8, 8, 6, 4]), ("30-2", [4, 6, 8, *[10] * 4, 8, 6, 4])):
        assert np.unique(datasets.field_grid(grid)[:, 1], return_counts=True)[1].tolist() == rows
    with pytest.raises(ValueError, match="`grid`"):
        datasets.field_grid("10-2")


def test_eyes_worsen_at_uneven_visits_with_more_noise_where_damaged():
    cohort = datasets.visual_fields(jax.random.key(0), 60, min_visits=8, max_visits=16)
    fields, truth, years = jax.device_get(cohort)
    assert fields.shape == (60, 16, 52)
    assert set(np.sum(~np.isnan(years), axis=1)) == set(range(8, 17))
    assert (np.isnan(fields) == np.isnan(years)[..., None]).all()
    assert np.nanmean(np.diff(years)) == pytest.approx(0.5, abs=0.05)
    assert np.nanmin(fields) >= 0 >= np.nanmax(np.diff(truth, axis=1))
    noise = fields - truth
    assert noise[(truth > 8) & (truth < 16)].std() > 2 * noise[truth > 28].std()


def test_a_field_map_labels_each_point_and_leaves_holes():
    figure, grid = Figure(), datasets.field_grid()
    ax = plot.field_map([np.nan, *range(51)], grid, limits=(0, 60), ax=figure.subplots())
    figure.savefig(io.BytesIO())
    assert [text.get_text() for text in ax.texts] == [str(value) for value in range(51)]
    np.testing.assert_array_equal([text.get_position() for text in ax.texts], grid[1:])
    with pytest.raises(ValueError, match="`coordinates`"):
        plot.field_map(range(76), grid)
