import itertools

import jax
import numpy as np
import pytest

from jaxts import datasets
from jaxts.datasets import PenicillinFault

pytestmark = pytest.mark.xdist_group("penicillin")

KEY = jax.random.key(0)
NOMINAL = {"spread": 0, "input_noise": 0, "sensor_noise": 0}
HOURS = np.array([50, 100, 150, 200, 250, 300, 400])
# From SciPy's LSODA and Radau at rtol 1e-9, with the start of the feed located as an event.
PENICILLIN = {
    "normal": [0.09773, 0.52585, 0.80438, 1.02214, 1.17971, 1.27874, 1.35603],
    "aeration": [0.03598, 0.42310, 0.62245, 0.80382, 1.18436, 1.30054, 1.36531],
    "feed_cut_15": [0.09773, 0.52585, 0.89551, 1.04534, 1.12494, 1.16696, 1.19520],
    "feed_cut_30": [0.09773, 0.65392, 0.84109, 0.92611, 0.97189, 0.99632, 1.01461],
    "feed_ramp": [0.09773, 0.55367, 0.90974, 0.98427, 0.52620, 0.09016, 0.00163],
}


def episodes(curve):
    rising, convex = np.diff(curve)[1:] > 0, np.diff(curve, 2) > 0
    letters = np.array([["D", "A"], ["C", "B"]])[rising.astype(int), convex.astype(int)]
    return "".join(letter for letter, _ in itertools.groupby(letters))


@pytest.mark.parametrize("fault", PENICILLIN)
def test_penicillin_meets_the_reference(fault):
    batch = datasets.penicillin(KEY, fault, **NOMINAL)
    np.testing.assert_array_equal(batch.hours, np.arange(1, 401))
    np.testing.assert_allclose(batch.penicillin[HOURS - 1], PENICILLIN[fault], atol=5e-4)


def test_the_other_states_meet_the_reference():
    batch = datasets.penicillin(KEY, **NOMINAL)
    states = np.stack([batch.glucose, batch.oxygen, batch.biomass, batch.volume, batch.co2], 1)
    expected = [
        [13.49904, 1.14192, 0.76653, 99.50317, 0.59722],
        [0.06862, 1.11611, 9.33983, 99.95552, 1.83019],
        [0.02900, 1.11149, 11.69313, 101.70442, 2.17680],
        [0.01004, 1.11059, 12.34023, 105.07423, 2.29022],
    ]
    np.testing.assert_allclose(states[[19, 99, 199, 399]], expected, rtol=1e-3)
    assert np.flatnonzero(batch.feed)[0] == 42


@pytest.mark.parametrize(
    ("fault", "shape"),
    [
        ("normal", "BC"),
        ("aeration", "BCBC"),
        ("feed_ramp", "BCDA"),
        ("feed_cut_15", "BCBC"),
        ("feed_cut_30", "BCBC"),
    ],
)
def test_each_fault_has_its_shape(fault, shape, float64):
    assert episodes(datasets.penicillin(KEY, fault, **NOMINAL).penicillin) == shape


def test_the_loops_hold_their_set_points():
    batch = datasets.penicillin(KEY, control="pid", **NOMINAL)
    np.testing.assert_allclose(batch.ph[10:], 5, atol=0.03)
    np.testing.assert_allclose(batch.temperature[10:], 298, atol=0.05)
    np.testing.assert_allclose(batch.penicillin[HOURS - 1], PENICILLIN["normal"], atol=1e-3)
    assert float(batch.water[-1]) == pytest.approx(47.4, abs=0.2)


def test_losing_the_base_gives_the_papers_figure():
    fault = PenicillinFault("base", 10, step=-1)
    batch = datasets.penicillin(KEY, fault, control="pid", **NOMINAL)
    np.testing.assert_allclose(batch.penicillin[99::100], [0.296, 0.672, 1.068, 1.309], atol=0.04)
    assert not np.any(batch.base[10:])


def test_noise_has_its_stated_size():
    noisy, clean = datasets.penicillin(KEY), datasets.penicillin(KEY, sensor_noise=0)
    assert np.std(noisy.co2 - clean.co2) == pytest.approx(0.06, rel=0.15)
    assert np.std(noisy.oxygen - clean.oxygen) == pytest.approx(0.002, rel=0.15)
    assert np.std(noisy.aeration) == pytest.approx(0.3 * np.sqrt(2 / 3000), rel=0.4)
    np.testing.assert_array_equal(noisy.penicillin, clean.penicillin)
    assert noisy.online.shape == (400, 7)


@pytest.mark.parametrize("input", ["aeration", "agitator", "feed"])
@pytest.mark.parametrize("step", [-1, 10])
def test_extreme_faults_stay_physical(input, step):
    batch = datasets.penicillin(KEY, PenicillinFault(input, 80, 300, step=step), sensor_noise=0)
    assert np.min(batch) >= 0
    assert np.max(batch.oxygen) <= 1.16


def test_a_batch_of_keys_and_faults_equals_a_loop():
    def simulate(key, step):
        return datasets.penicillin(key, PenicillinFault("feed", 60, step=step)).penicillin

    keys, steps = jax.random.split(KEY, 3), np.array([0, 0, -0.3], np.float32)
    curves = jax.vmap(simulate)(keys, steps)
    np.testing.assert_allclose(curves, list(map(simulate, keys, steps)), atol=1e-4)
    assert abs(curves[0, -1] - curves[1, -1]) > 1e-3


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (lambda: datasets.penicillin(KEY, "leak"), "fault"),
        (lambda: datasets.penicillin(KEY, PenicillinFault("base", 10)), "pid"),
        (lambda: datasets.penicillin(KEY, control="manual"), "control"),
        (lambda: datasets.penicillin(KEY, spread=2), "spread"),
        (lambda: datasets.penicillin(KEY, hours=10**9), "hours"),
        (lambda: datasets.penicillin(KEY, samples_per_hour=3), "samples_per_hour"),
        (lambda: PenicillinFault("steam", 10), "input"),
        (lambda: PenicillinFault("feed", 100, 50), "stop"),
        (lambda: PenicillinFault("feed", 100, step=-30), "step"),
    ],
)
def test_bad_settings_are_named(call, name):
    with pytest.raises(ValueError, match=name):
        call()
