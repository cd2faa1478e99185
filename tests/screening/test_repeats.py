import functools

import jax
import numpy as np
import pytest

import jaxts
from jaxts import datasets, screening
from jaxts.screening import Label

pytestmark = pytest.mark.xdist_group("screening")

RNG = np.random.default_rng(0)
# Thirty subjects whose damage is smooth across 52 locations, each tested six times.
BUMPS = np.exp(-(((np.arange(52)[None] - np.array([[5], [18], [32], [46]])) / 6) ** 2))
TRUTH = 30 - RNG.uniform(0, 14, (30, 4)) @ BUMPS
TESTS = TRUTH[:, None] + RNG.normal(size=(30, 6, 52))


@functools.cache
def fitted():
    return screening.fit_repeats(TESTS)


def screen(tests, model=None, **options):
    return jax.device_get(screening.screen_repeats(model or fitted(), tests, **options))


def spoilt():
    tests = TESTS.copy()
    tests[0, 2, ::5] -= 15
    tests[1, 3, ::5] += 15
    tests[2, 0] -= 4
    tests[3, 5] -= 4
    tests[4, 5] -= 6 * BUMPS[np.argmax(TRUTH[4, 5::13])]
    tests[5, 2] += np.resize([8, -8], 52)
    tests[6, 4:, ::5] -= 15
    return tests


SPOILT, WHERE = spoilt(), (np.arange(7), [2, 3, 0, 5, 5, 2, 5])
ERRORS = [Label.LAPSE, Label.FALSE_POSITIVE, Label.LEARNING, Label.FATIGUE]


def test_both_models_delete_known_errors_and_keep_what_may_be_real():
    result = screen(SPOILT)
    assert result.label[WHERE].tolist() == [*ERRORS, Label.GENUINE, *[Label.UNEXPLAINED] * 2]
    assert result.deleted[7:].mean() < 0.03
    assert not result.retest.any()
    kept = np.where(result.deleted[..., None], np.nan, SPOILT)
    np.testing.assert_allclose(result.average, np.nanmean(kept, axis=1), rtol=1e-5)


def test_the_noise_model_loses_a_real_change_and_keeps_a_novel_error():
    labels = screen(SPOILT, strategy="noise").label[WHERE].tolist()
    assert labels == [*ERRORS, Label.LAPSE, Label.UNEXPLAINED, Label.LAPSE]


def test_the_real_measurement_model_deletes_whatever_is_novel():
    labels = screen(SPOILT, strategy="real").label[WHERE]
    assert labels[4] == Label.GENUINE
    assert (labels[[0, 1, 5, 6]] == Label.IMPLAUSIBLE).all()


def test_a_cohort_with_lapses_can_be_its_own_training_set():
    tests, lapsed = jax.device_get(datasets.inject_lapses(jax.random.key(0), TESTS))
    np.testing.assert_array_equal(lapsed, np.any(tests < np.float32(TESTS), axis=2))
    result = screen(tests, screening.fit_repeats(tests))
    assert result.deleted[lapsed].mean() > 0.8
    assert np.std(result.average - TRUTH) < 0.6 * np.std(tests.mean(axis=1) - TRUTH)


def test_sentinels_are_gaps():
    tests, gappy = SPOILT.copy(), SPOILT.copy()
    tests[10, 1, 7] = tests[11, :, 9] = -9999
    gappy[10, 1, 7] = gappy[11, :, 9] = np.nan
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        result = screen(tests, screening.fit_repeats(tests))
    expected = screen(gappy, screening.fit_repeats(gappy))
    np.testing.assert_array_equal(result.label[WHERE], expected.label[WHERE])
    np.testing.assert_array_equal(result.average[10:12], expected.average[10:12])


def test_binary_tests():
    rng = np.random.default_rng(1)
    seen = (TRUTH[:, None] > 21) ^ (rng.random(TESTS.shape) < 0.02)
    subject = np.argmax(seen.sum(axis=(1, 2)))
    seen[subject, 2, ::2] = False
    result = screen(seen, screening.fit_repeats(seen))
    assert result.label[subject, 2] == Label.LAPSE
    assert result.deleted.mean() < 0.05


def test_gaps_and_subjects_without_agreement():
    tests = SPOILT.copy()
    tests[0, :, 7] = tests[0, 1] = tests[1] = tests[2, 1:] = tests[3, :4] = np.nan
    tests[8] = TESTS[8:14, 0]
    result = screen(tests)
    assert result.label[0, 1:3].tolist() == [Label.MISSING, Label.LAPSE]
    assert np.isnan(result.average[0]).tolist() == [index == 7 for index in range(52)]
    assert np.flatnonzero(result.retest).tolist() == [1, 2, 3, 8]
    assert not result.deleted[result.retest].any()
    with pytest.raises(ValueError, match="have a repeat"):
        screening.fit_repeats(np.where(np.arange(6)[:, None] == 0, TESTS, np.nan))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: screening.fit_repeats(np.inf * TESTS), "`tests` has"),
        (lambda: screening.fit_repeats(TESTS, false_alarm=-1), "`false_alarm`"),
        (lambda: screen(TESTS[0]), "`tests` must have shape"),
        (lambda: screen(TESTS[..., 1:]), "52 locations"),
        (lambda: screen([[["n/a"] * 52]]), "`tests` must hold numbers"),
        (lambda: screen(TESTS, radius=np.nan), "`radius`"),
        (lambda: screen(TESTS, strategy="all"), "`strategy`"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
