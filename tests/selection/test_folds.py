import numpy as np
import pytest
from sklearn.model_selection import KFold, TimeSeriesSplit

from jaxts import selection


def assert_same_rows(folds, expected):
    for train, test, (train_rows, test_rows) in zip(
        np.asarray(folds.train), np.asarray(folds.test), expected, strict=True
    ):
        np.testing.assert_array_equal(np.flatnonzero(train), train_rows)
        np.testing.assert_array_equal(np.flatnonzero(test), test_rows)


def test_contiguous_folds_count_only_observed_rows():
    observed = ~np.isin(np.arange(24), [0, 1, 2, 9, 23])
    rows = np.flatnonzero(observed)
    expected = [(rows[train], rows[test]) for train, test in KFold(4).split(rows)]
    assert_same_rows(selection.contiguous_folds(observed, 4), expected)


def test_a_gap_drops_rows_on_each_side():
    folds = selection.contiguous_folds(24, 4, gap=2)
    assert np.flatnonzero(~np.asarray(folds.train)[1]).tolist() == list(range(4, 14))
    assert np.flatnonzero(np.asarray(folds.test)[1]).tolist() == list(range(6, 12))


def test_rolling_origin_trains_only_on_the_past():
    expected = TimeSeriesSplit(3, test_size=4, gap=2).split(np.arange(24))
    assert_same_rows(selection.rolling_origin(24, 3, gap=2), expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: selection.contiguous_folds(np.arange(24) < 3, 4), "Each of the 4 folds"),
        (lambda: selection.contiguous_folds(24, 4, gap=20), "beyond `gap`"),
        (lambda: selection.contiguous_folds(24, 1), "`folds`"),
        (lambda: selection.contiguous_folds(np.zeros(24)), "boolean"),
        (lambda: selection.contiguous_folds(10**9), "at most"),
        (lambda: selection.rolling_origin(24, gap=-1), "`gap`"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
