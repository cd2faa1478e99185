import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from jaxts._core import (
    as_sequence_id,
    interpolate,
    position_in_sequence,
    spread_rows,
    windows_ending_at,
)

ROWS = 12
MASKS = arrays(bool, ROWS, elements=st.booleans(), fill=st.nothing())
SERIES = np.sin(np.arange(ROWS, dtype=np.float32))


@given(MASKS)
def test_interpolation_matches_numpy(observed):
    filled = jax.jit(interpolate)(np.where(observed, SERIES, np.nan))
    rows = np.flatnonzero(observed)
    expected = np.interp(np.arange(ROWS), rows, SERIES[rows]) if len(rows) else 0
    np.testing.assert_allclose(filled, expected, atol=1e-6)


@given(MASKS, st.sampled_from([-1, 0, 2]))
def test_windows_stay_in_their_sequence(starts, lead):
    sequence = np.cumsum(starts, dtype=np.int32)
    cut = jax.jit(windows_ending_at, static_argnums=(3, 4))
    for last, window in enumerate(np.asarray(cut(SERIES, sequence, np.arange(ROWS), 4, lead))):
        own = {row: SERIES[row] for row in np.flatnonzero(sequence == sequence[last])}
        rows = range(last + lead - 3, last + lead + 1)
        np.testing.assert_array_equal(window, [own.get(row, np.nan) for row in rows])


@given(MASKS, MASKS)
def test_positions_count_from_the_first_observation(observed, starts):
    sequence = np.cumsum(starts, dtype=np.int32) - int(starts[0])
    for row, position in enumerate(np.asarray(jax.jit(position_in_sequence)(observed, sequence))):
        earlier = np.flatnonzero(observed[: row + 1] & (sequence[: row + 1] == sequence[row]))
        assert position == row - earlier[0] if len(earlier) else position < 0


@given(MASKS, st.sampled_from([1, 5, 20]))
def test_rows_are_thinned_evenly(usable, limit):
    rows, filled = map(np.asarray, jax.jit(spread_rows, static_argnums=1)(usable, limit))
    count = min(limit, usable.sum())
    expected = np.flatnonzero(usable)[np.arange(count) * usable.sum() // max(count, 1)]
    np.testing.assert_array_equal(rows[:count], expected)
    np.testing.assert_array_equal(filled, np.arange(len(rows)) < count)


def test_sequence_labels_become_numbers():
    np.testing.assert_array_equal(as_sequence_id(["b", "b", "a"], 3), [0, 0, 1])
    np.testing.assert_array_equal(as_sequence_id(None, 2), [0, 0])
    traced = jax.jit(lambda labels: as_sequence_id(labels, 3))(np.array([9, 4, 4]))
    np.testing.assert_array_equal(traced, [0, 1, 1])


@pytest.mark.parametrize(
    ("labels", "cause"), [([1, 2, 1], "earlier label"), ([1, np.nan, 2], "missing"), ([1], "shape")]
)
def test_bad_sequence_labels_name_the_cause(labels, cause):
    with pytest.raises(ValueError, match=cause):
        as_sequence_id(labels, 3)
