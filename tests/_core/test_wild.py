import jax
import numpy as np
import pytest

from jaxts._core import Status, without_wild_values

RNG = np.random.default_rng(0)
ROWS = 500


def screened(series):
    table, status = jax.jit(without_wild_values)(np.float32(series)[:, None])
    return np.flatnonzero(np.isnan(table)).tolist(), int(status)


@pytest.mark.parametrize("wild", [[-9999], [-9999] * 80, [9999, -9999], [3.4e38, -9999, -9999]])
def test_sentinels_become_gaps(wild):
    series = np.append(wild, 500 + 5 * RNG.normal(size=ROWS - len(wild)))
    assert screened(series) == (list(range(len(wild))), Status.WILD_VALUES)


@pytest.mark.parametrize("repeats", [3, 400])
def test_a_recurring_negative_code_need_not_be_far(repeats):
    series = np.append([-200] * repeats, RNG.uniform(-2, 45, ROWS - repeats).round(1))
    assert screened(series) == (list(range(repeats)), Status.WILD_VALUES)


@pytest.mark.parametrize(
    "series",
    [
        RNG.standard_t(2, ROWS),
        RNG.lognormal(0, 2, ROWS),
        1.1 ** np.arange(ROWS),
        np.arange(ROWS) == 7,
        RNG.normal(size=ROWS) + 1000 * (np.arange(ROWS) > 480),
        np.zeros(ROWS),
        (500 + RNG.normal(size=ROWS)) * (np.arange(ROWS) > 40),
        np.repeat([-50, 1, 5, 10], ROWS // 4),
    ],
    ids=[
        "heavy tails",
        "skewed",
        "growth",
        "one pulse",
        "late step",
        "constant",
        "shut off",
        "steps",
    ],
)
def test_real_extremes_stay(series):
    assert screened(series) == ([], Status.OK)


@pytest.mark.parametrize("shift", [0, 37.3])
def test_one_sentinel_is_found_in_columns_where_it_is_not_far(shift):
    table = np.random.default_rng(0).uniform([0, 100, -200], [2, 1500, 300], (200, 3))
    table[50:60] = -200  # The last column comes this low by itself.
    zero = np.float32([0, -shift, shift])
    kept, _ = without_wild_values(np.float32(table + zero), zero)
    np.testing.assert_array_equal(np.isnan(kept), (table == -200) & [True, True, False])
