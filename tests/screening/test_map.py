import jax
import numpy as np
import pytest

import jaxts
from jaxts import screening

pytestmark = pytest.mark.xdist_group("screening")

RNG = np.random.default_rng(0)
# More than one block, with gaps.
ROWS = RNG.normal(size=(1500, 3)) * [3, 2, 0.1] + [100, 0, -5]
ROWS[RNG.random(ROWS.shape) < 0.05] = np.nan
START = np.nan_to_num(ROWS[np.isfinite(ROWS).all(axis=1)][:12]).reshape(4, 3, 3)
GRID = np.argwhere(np.ones((4, 3)))


def distances(weights):
    return np.nansum((ROWS[:, None] - np.reshape(weights, (1, 12, 3))) ** 2, axis=2)


def test_a_step_follows_the_batch_rule():
    winners = distances(START).argmin(axis=1)
    pull = np.exp(-np.sum((GRID[:, None] - GRID[winners][None]) ** 2, axis=2) / (2 * 0.8**2))
    expected = pull @ np.nan_to_num(ROWS) / (pull @ np.isfinite(ROWS))
    model = screening.fit_map(ROWS, shape=(4, 3), steps=1, end_width=0.8, initial=START)
    np.testing.assert_allclose(np.reshape(model.weights, (12, 3)), expected, atol=1e-3)


def test_a_narrow_step_is_a_k_means_step_and_an_empty_unit_stays():
    start = START.copy()
    start[3, 2] = 50
    winners = distances(start).argmin(axis=1)
    expected = [*(np.nanmean(ROWS[winners == unit], axis=0) for unit in range(11)), [50] * 3]
    model = screening.fit_map(ROWS, shape=(4, 3), steps=1, end_width=0.01, initial=start)
    np.testing.assert_allclose(np.reshape(model.weights, (12, 3)), expected, atol=1e-3)


def test_the_map_is_ordered_and_projects_onto_the_nearest_unit():
    model = screening.fit_map(ROWS, shape=(4, 3))
    for axis in (0, 1):
        steps = np.sign(np.diff(np.asarray(model.weights)[..., axis], axis=axis))
        assert abs(steps.mean()) == 1
    found = jax.device_get(screening.project(model, np.vstack([ROWS, np.full(3, np.nan)])))
    squares, complete = distances(model.weights), np.isfinite(ROWS).all(axis=1)
    np.testing.assert_allclose(found.error[:-1], np.sqrt(squares.min(axis=1)), atol=1e-3)
    np.testing.assert_array_equal(found.position[:-1][complete], GRID[squares.argmin(1)][complete])
    assert found.position[-1].tolist() == [-1, -1]


@pytest.mark.parametrize("wild", [slice(7, 8), slice(100, 300)], ids=["one", "an outage"])
def test_sentinels_are_gaps(wild):
    spoilt, gappy = ROWS.copy(), ROWS.copy()
    spoilt[wild, 1], gappy[wild, 1] = -9999, np.nan
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        model = screening.fit_map(spoilt, shape=(4, 3))
    np.testing.assert_array_equal(model.weights, screening.fit_map(gappy, shape=(4, 3)).weights)
