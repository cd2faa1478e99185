import itertools

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxts import Status, regression, selection, sweep
from tests.contract.row import example_regression

KEY = jax.random.key(0)


def test_a_grid_holds_every_combination():
    grid = selection.grid(a=[1, 2, 3], b=(0.5, 1.5))
    assert list(zip(grid["a"], grid["b"], strict=True)) == [
        *itertools.product([1, 2, 3], [0.5, 1.5])
    ]


def test_a_random_grid_follows_its_ranges():
    axes = {"a": selection.Uniform(-1, 3), "b": selection.LogUniform(0.01, 100), "c": [2, 5]}
    grid = selection.random_grid(KEY, 4000, **axes)
    quartiles = [0, 0.25, 0.5, 0.75, 1]
    np.testing.assert_allclose(np.quantile(grid["a"], quartiles), range(-1, 4), atol=0.1)
    np.testing.assert_allclose(np.quantile(np.log10(grid["b"]), quartiles), range(-2, 3), atol=0.1)
    assert set(grid["c"]) == {2, 5}


@pytest.mark.parametrize(("count", "batch"), [(1, None), (101, None), (101, 1), (101, 7)])
def test_it_equals_vmap_for_settings_keys_and_series(count, batch):
    def member(grid, series):
        noise = jax.random.normal(grid["key"], series.shape)
        return {
            "sum": jnp.sum(grid["scale"] * series + noise),
            "key": jax.random.fold_in(grid["key"], 1),
        }

    grid = {"key": jax.random.split(KEY, count), "scale": np.linspace(1, 2, count)}
    series = np.random.default_rng(0).normal(size=(count, 5))
    found, expected = (
        sweep(member, grid, series, batch_size=batch),
        jax.jit(jax.vmap(member))(grid, series),
    )
    np.testing.assert_allclose(found["sum"], expected["sum"], atol=1e-5)
    assert (found["key"] == expected["key"]).all()


def test_failed_members_stop_nothing():
    x, y = example_regression(40)
    found = sweep(lambda ridge: regression.fit_linear(x, y, ridge=ridge), [1.0, -1.0, 2.0])
    assert list(found.status) == [Status.OK, Status.BAD_SETTING, Status.OK]
    last = regression.predict(jax.tree.map(lambda leaf: leaf[2], found), x)
    expected = regression.predict(regression.fit_linear(x, y, ridge=2.0), x)
    np.testing.assert_allclose(last.mean, expected.mean, atol=1e-5)


def test_a_second_sweep_sees_what_has_changed():
    state = {}

    def member(own):
        return state["offset"] + own[state["name"]]

    for offset, name in itertools.product([np.ones(2), np.zeros(2), 3.0, 4.0], "ab"):
        state.update(offset=offset, name=name)
        found = sweep(member, {"a": [1.0], "b": [2.0]})
        np.testing.assert_array_equal(found[0], offset + {"a": 1, "b": 2}[name])


def test_it_composes_with_transforms(float64):
    values = np.arange(5.0)
    assert sweep(jnp.sin, values).dtype == np.float64
    gradient = jax.jit(jax.grad(lambda a: sweep(lambda v: a * v**2, values, batch_size=2).sum()))(
        1.0
    )
    assert gradient == 30


def test_the_batch_shrinks_to_fit_the_memory():
    def member(scale):
        return jnp.linalg.cholesky(scale * jnp.eye(128) + 1)[0, 0]

    scales = np.arange(1.0, 65)
    np.testing.assert_allclose(
        sweep(member, scales, memory=1e6, batch_size=64), (scales + 1) ** 0.5, 1e-6
    )
    with pytest.raises(ValueError, match=r"One member needs .* limit"):
        sweep(member, scales, memory=1e4)


def test_a_lasting_sweep_shows_progress(monkeypatch, capsys):
    monkeypatch.setattr("jaxts._core._progress._QUIET_SECONDS", 0)
    sweep(jnp.sin, np.ones(9), progress=False)
    assert not capsys.readouterr().err
    sweep(jnp.sin, np.ones(9))
    assert "9/9" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("grid", "cause"),
    [
        ({"a": [1, 2], "b": [1, 2, 3]}, "selection.grid"),
        ([], "at least one"),
        (3.0, "axis 0"),
        (["rbf", "linear"], "numbers or keys"),
        ([np.ones(2), np.ones(3)], "to_panel"),
    ],
)
def test_a_bad_grid_names_the_cause(grid, cause):
    with pytest.raises(ValueError, match=cause):
        sweep(lambda member: member, grid)
