"""Data as plants really log it. All has the example's shapes, so nothing here compiles."""

import numpy as np
import pytest

from tests.contract.row import mean_and_interval

# `Runs.plain` checks the warnings itself, and that every value is finite.
pytestmark = pytest.mark.filterwarnings("ignore::jaxts.StatusWarning")


def assert_sane(runs, inputs):
    """Finite values, ordered intervals and nothing far beyond the data."""
    values = runs.plain(inputs).values
    assert values.shape[1] == runs.reference.values.shape[1]
    if runs.row.values_of is mean_and_interval:
        _, lower, upper = values
        assert (upper >= lower).all()
        data = np.concatenate([np.ravel(inputs[name]) for name in runs.measured])
        reach = np.nanmax(data) - np.nanmin(data)
        assert np.abs(values - np.nanmean(data)).max() < 20 * reach
    return values


def with_rows(rows, value):
    def change(array):
        array = array.copy()
        array[rows(len(array))] = value(array)
        return array

    return change


def middle(share):
    return lambda count: slice(count // 3, count // 3 + int(share * count))


def test_a_sensor_may_stick_for_a_long_stretch(runs):
    def stick(array):
        array = array.copy()
        column = array.reshape(len(array), -1)[:, 0]
        column[middle(0.4)(len(array))] = np.nanmedian(column)
        return array

    assert_sane(runs, runs.changed(stick, runs.measured))


def test_rows_may_repeat(runs):
    assert_sane(runs, runs.changed(lambda a: np.repeat(a, 2, axis=0)[: len(a)], runs.row.train))


def test_a_gap_may_outlast_the_order(runs):
    assert_sane(runs, runs.changed(with_rows(middle(0.2), lambda _: np.nan), runs.row.train))


def test_a_column_may_be_all_gap(runs):
    def kill(array):
        return np.column_stack([np.nan * array[:, 0], array[:, 1:]])

    if matrices := [name for name in runs.measured if runs.data[name].ndim == 2]:
        assert_sane(runs, runs.changed(kill, matrices))


def test_two_rows_fit_or_are_refused_by_their_number(runs):
    def keep_two(array):
        kept = np.nan * array
        kept[-2:] = array[np.isfinite(array.reshape(len(array), -1)).all(axis=1)][-2:]
        return kept

    inputs = runs.changed(keep_two, runs.row.train)
    try:
        runs.plain(inputs)
    except ValueError as error:
        assert "rows" in str(error) or "values" in str(error)


def test_pure_noise_gives_its_mean_and_level(runs):
    rng = np.random.default_rng(0)
    values = assert_sane(
        runs, runs.changed(lambda a: 5 + 0 * a + rng.normal(size=a.shape), runs.measured)
    )
    if runs.row.values_of is mean_and_interval:
        mean, lower, upper = values
        assert np.sqrt(np.mean((mean - 5) ** 2)) < 0.8
        assert 0.6 < np.mean(upper - lower) / (2 * 1.645) < 1.8


def test_data_may_be_free_of_noise(runs):
    def waves(array):
        columns = np.arange(array[0].size).reshape(array.shape[1:])
        return 0 * array + np.sin(np.add.outer(0.5 * np.arange(len(array)), columns))

    assert_sane(runs, runs.changed(waves, runs.measured))


def test_a_strong_trend_explodes_nothing(runs):
    train_rows = max(map(len, runs.row.train.values()))

    def rising(start):
        return lambda a: (a.T + 30 * runs.row.spread * (start + np.arange(len(a)) / train_rows)).T

    inputs = runs.example
    for start, names in enumerate((runs.row.train, runs.row.query)):
        inputs = runs.changed(rising(start), set(names) & set(runs.measured), inputs)
    assert_sane(runs, inputs)


def test_a_query_far_outside_the_training_range_explodes_nothing(runs):
    far = set(runs.row.query) & set(runs.measured)
    assert_sane(runs, runs.changed(lambda a: a + 30 * runs.row.spread, far))


def test_10000_is_told_from_10001(runs):
    spread = runs.row.spread
    offset = runs.in_units(1 / spread, 10_000)
    # The same rounded values, so that only the arithmetic differs.
    offset = runs.changed(lambda a: a.astype(np.float32).astype(float), runs.measured, offset)
    tidy = runs.changed(lambda a: a - 10_000, runs.measured, offset)
    values = runs.from_units(runs.plain(offset).values, 1 / spread, 10_000)
    expected = runs.from_units(runs.plain(tidy).values, 1 / spread, 0)
    runs.assert_close(values, expected, max(0.02, runs.row.tolerance))
