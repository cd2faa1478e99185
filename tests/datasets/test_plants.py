import jax
import numpy as np
import pytest
from scipy.signal import lfilter

from jaxts import datasets

KEY = jax.random.key(0)


def test_the_hammerstein_plant_obeys_its_equation():
    x, y, mapped, a, b = jax.device_get(datasets.hammerstein(KEY, 900))
    np.testing.assert_allclose(
        a, [2.78862, -4.5911, 5.22855, -4.39175, 2.55337, -0.86786], atol=1e-4
    )
    np.testing.assert_allclose(mapped, x * np.sin(np.pi * x) / np.pi, atol=1e-5)
    errors = lfilter(np.append(1, -a), 1, y) - lfilter(b, 1, mapped)
    assert np.std(errors[6:]) == pytest.approx(0.1 * np.std(mapped), rel=0.15)


def test_each_mode_has_its_own_point_law_and_dwell():
    x, y, truth, mode = jax.device_get(datasets.multimode(KEY, 4000, dwell=20))
    assert np.count_nonzero(np.diff(mode)) == pytest.approx(200, rel=0.2)
    assert np.std(y - truth) == pytest.approx(0.1, rel=0.1)
    np.testing.assert_allclose(x[mode == 1].mean(axis=0), [1, -1, 0], atol=0.1)
    np.testing.assert_allclose(truth[mode == 0], x[mode == 0] @ [2, -1, 1] + 2, atol=1e-5)


def test_without_drift_the_quality_is_a_fixed_function_of_late_inputs():
    x, _, truth = jax.device_get(datasets.drifting(KEY, 1600, drift=0))
    drive = x[7:-5, 0] - np.tanh(x[:-12, 1]) + x[10:-2, 2] ** 2 / 3
    np.testing.assert_allclose(4 * truth[12:] - 3 * truth[11:-1], 5 + drive, atol=1e-4)
    assert np.std(datasets.drifting(KEY, 1600).truth - truth) > 0.2


@pytest.mark.parametrize("plant", [datasets.hammerstein, datasets.multimode, datasets.drifting])
def test_bad_settings_are_named(plant):
    with pytest.raises(ValueError, match="`noise`"):
        plant(KEY, 10, noise=-1)
    with pytest.raises(ValueError, match="`length`"):
        plant(KEY, 0)
