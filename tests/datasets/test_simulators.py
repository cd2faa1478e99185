import jax
import numpy as np
import pytest
from scipy.integrate import solve_ivp

from jaxts import datasets

KEY = jax.random.key(0)


def solve_mackey_glass(start, delays):
    """The method of steps, with SciPy's adaptive solver on each delay."""
    past, samples = (lambda t: [start]), []
    for begin in 17 * np.arange(delays):

        def slope(t, x, past=past):
            delayed = past(t - 17)[0]
            return 0.2 * delayed / (1 + delayed**10) - 0.1 * x

        span = (begin, begin + 17)
        past = solve_ivp(slope, span, past(begin), rtol=1e-10, atol=1e-12, dense_output=True).sol
        samples.extend(past(np.arange(*span))[0])
    return samples


def test_mackey_glass_solves_its_equation(float64):
    series = np.asarray(datasets.mackey_glass(KEY, 170, 0, transient=0))
    np.testing.assert_allclose(series, solve_mackey_glass(series[0], 10), atol=2e-5)


def test_mackey_glass_adds_noise_to_the_same_path():
    noise = np.subtract(datasets.mackey_glass(KEY, 4000), datasets.mackey_glass(KEY, 4000, 0))
    assert np.var(noise) == pytest.approx(0.001, rel=0.1)


def test_gas_flow_swings_every_forty_minutes():
    flow = np.asarray(datasets.gas_flow(KEY, 4000))
    spectrum = np.abs(np.fft.rfft(flow - flow.mean()))
    assert 4000 / spectrum.argmax() == pytest.approx(40, abs=1)
    assert 400 < flow.min() < 480 < 560 < flow.max() < 660


@pytest.mark.parametrize("ratio", [1.0, 5.0])
def test_noise_varies_by_the_ratio(ratio):
    series = np.asarray(datasets.level_dependent_noise(KEY, 20_000, ratio))
    level, noise = series[:-1], series[1:] - 0.9 * series[:-1]
    assert noise[level > 2].std() / noise[level < -2].std() == pytest.approx(ratio, rel=0.1)


@pytest.mark.parametrize(
    "simulate",
    [
        lambda key: datasets.mackey_glass(key, 50),
        lambda key: datasets.gas_flow(key, 50),
        lambda key: datasets.level_dependent_noise(key, 50),
        lambda key: datasets.hide_blocks(key, np.arange(50), 0.5, 5),
    ],
)
def test_a_batch_equals_a_loop(simulate):
    keys = jax.random.split(KEY, 2)
    batch = jax.jit(jax.vmap(simulate))(keys)
    np.testing.assert_allclose(batch, [simulate(key) for key in keys], atol=1e-3)
    assert not np.array_equal(batch[0], batch[1], equal_nan=True)


def test_scattered_gaps_are_nested_and_leave_the_rest_alone():
    series = np.arange(10_000.0)
    few, many = (np.asarray(datasets.hide_scattered(KEY, series, f)) for f in (0.1, 0.5))
    assert np.isnan([few, many]).mean(axis=1) == pytest.approx([0.1, 0.5], abs=0.02)
    assert np.isnan(many[np.isnan(few)]).all()
    np.testing.assert_array_equal(few[~np.isnan(few)], series[~np.isnan(few)])


def test_outages_are_whole_blocks_and_differ_between_columns():
    hidden = np.isnan(datasets.hide_blocks(KEY, np.zeros((20_000, 2)), 0.3, 7))
    assert hidden.mean(axis=0) == pytest.approx([0.3, 0.3], abs=0.03)
    assert (np.diff(np.flatnonzero(np.diff(hidden[:, 0]))) % 7 == 0).all()
    assert hidden.all(axis=1).mean() == pytest.approx(0.09, abs=0.02)


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: datasets.mackey_glass(KEY, 0), "length"),
        (lambda: datasets.mackey_glass(KEY, 10, -1), "noise_variance"),
        (lambda: datasets.level_dependent_noise(KEY, 10, 0), "ratio"),
        (lambda: datasets.hide_scattered(KEY, [1, 2], 30), "fraction"),
        (lambda: datasets.hide_blocks(KEY, [1, 2], 0.3, 0), "block_length"),
    ],
)
def test_bad_settings_are_named(call, name):
    with pytest.raises(ValueError, match=name):
        call()
