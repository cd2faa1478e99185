import jax.numpy as jnp
import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import KFold

from jaxts import StatusError, selection

Y = np.random.default_rng(0).normal(3, 1, 22)
GRID = {"shrink": [0.5, 1.0, -1.0], "add": [0, 2]}


def loss(y, train, test, shrink, add):
    return jnp.mean((y - jnp.sqrt(shrink) * jnp.mean(y, where=train) - add) ** 2, where=test)


@pytest.mark.parametrize("batch_size", [None, 5])
def test_the_grid_equals_a_loop_and_failures_rank_last(batch_size):
    folds = selection.contiguous_folds(len(Y), 4)
    result = selection.cross_validate(loss, Y, GRID, folds, batch_size=batch_size)
    means = np.concatenate([np.full(len(b), Y[a].mean()) for a, b in KFold(4).split(Y)])
    expected = [[np.mean((Y - s**0.5 * means - a) ** 2) for a in (0, 2)] for s in (0.5, 1)]
    np.testing.assert_allclose(result.scores, [*expected, [np.inf, np.inf]], rtol=1e-5)
    assert result.fold_scores.shape == (3, 2, 4)
    assert result.best == {"shrink": 1, "add": 0}


def test_it_raises_when_every_setting_fails():
    with pytest.raises(StatusError, match="No setting"):
        selection.cross_validate(loss, Y * np.nan, GRID, selection.contiguous_folds(len(Y), 4))


def test_an_empty_axis_is_named():
    with pytest.raises(ValueError, match="shrink"):
        selection.cross_validate(loss, Y, {"shrink": []}, selection.contiguous_folds(len(Y), 4))


def test_frames_are_taken_as_arrays():
    def loss(data, train, test, shift):
        return jnp.sum(jnp.where(test, data[0][:, 0] + data[1] - shift, 0) ** 2)

    values, folds = np.arange(16.0), selection.contiguous_folds(16)
    ours, expected = (
        selection.cross_validate(loss, data, {"shift": [1.0, 15.0]}, folds).scores
        for data in [(pd.DataFrame(values), pl.Series(values)), (values[:, None], values)]
    )
    np.testing.assert_array_equal(ours, expected)
