import jax
import numpy as np
import pandas as pd
import pytest

import jaxts
from jaxts import trends
from jaxts.trends._alphabet import encode, sequences_of
from jaxts.trends._problem import prepare
from jaxts.trends._search import Plan, search
from tests.trends.support import HOURS, ROWS, SEQUENCES, penicillin, s_curve

CANDIDATES = list(SEQUENCES.values())
T, Y = s_curve()


@pytest.mark.parametrize("condition", SEQUENCES)
def test_penicillin_batches_are_named_without_an_alarm(condition):
    for seed, noise in enumerate([0, 0.005, 0.02, 0.02, 0.02]):
        diagnosis = trends.diagnose(HOURS, penicillin(condition, seed, noise), SEQUENCES)
        assert diagnosis.name == condition
        assert diagnosis.sequence == diagnosis.fit.sequence == SEQUENCES[condition]
        assert not diagnosis.alarm
        assert diagnosis.noise == pytest.approx(noise, rel=0.1, abs=2e-3)


def test_the_published_rule_is_bayes_rule_on_the_best_fits_and_misreads_a_normal_batch():
    y, priors = penicillin("normal"), np.array([0.5, 0.3, 0.2])
    diagnosis = trends.diagnose_published(HOURS, y, CANDIDATES, priors=priors, noise=0.02)
    sse = np.array([float(trends.fit(HOURS, y, sequence).sse) for sequence in CANDIDATES])
    expected = priors * np.exp((sse.min() - sse) / (2 * 0.02**2))
    np.testing.assert_allclose(diagnosis.sse, sse, rtol=1e-5)
    np.testing.assert_allclose(diagnosis.probabilities, expected / expected.sum(), atol=1e-3)
    assert trends.diagnose_published(HOURS, y, CANDIDATES).sequence != "BC"


def test_priors_multiply_the_odds_in_order_or_by_name():
    y = penicillin("normal")
    expected = np.asarray(trends.diagnose(HOURS, y, SEQUENCES).probabilities) * [1, 50, 0]
    named = {"feed_ramp": 0, "normal": 1, "aeration": 50}
    for priors in ([1, 50, 0], pd.Series([1, 50, 0]), named, pd.Series(named)):
        diagnosis = trends.diagnose(HOURS, y, SEQUENCES, priors=priors)
        np.testing.assert_allclose(diagnosis.probabilities, expected / expected.sum(), atol=1e-5)


def test_a_freer_sequence_wins_only_when_it_is_needed():
    for condition, expected in [("normal", "BC"), ("aeration", "U"), ("feed_ramp", "Q")]:
        assert trends.diagnose(HOURS, penicillin(condition), ["BC", "U", "Q"]).sequence == expected
    assert trends.diagnose(HOURS, 0 * HOURS + 7, ["BC", "G", "F"]).sequence == "F"


def test_a_fault_that_is_not_listed_raises_the_alarm():
    diagnosis = trends.diagnose(HOURS, penicillin("aeration"), ["BC", "BCDA"])
    assert diagnosis.alarm
    assert diagnosis.p_value < 1e-6


def test_the_p_value_of_a_straight_line_is_that_of_the_f_test():
    from scipy import stats

    y = 0.01 * HOURS + np.random.default_rng(3).normal(size=len(HOURS))
    free = float(trends.fit(HOURS, y, "Q").sse)
    line = np.sum((y - np.polyval(np.polyfit(HOURS, y, 1), HOURS)) ** 2)
    expected = stats.f.sf((line - free) / 65 / (free / 333), 65, 333)
    assert trends.diagnose(HOURS, y, ["G"]).p_value == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize(
    ("condition", "hours", "name", "seen"),
    [
        ("aeration", 30, "normal", "B"),
        ("aeration", 180, "normal", "BC"),
        ("aeration", 260, "aeration", "BCBC"),
        ("feed_ramp", 215, "feed_ramp", "BCD"),
    ],
)
def test_a_running_batch_is_normal_until_its_fault_shows(condition, hours, name, seen):
    y = np.where(hours >= HOURS, penicillin(condition), np.nan)
    diagnosis = trends.diagnose(HOURS, y, SEQUENCES, running=True)
    assert (diagnosis.name, diagnosis.fit.sequence, diagnosis.alarm) == (name, seen, False)
    assert len(diagnosis.fit.transitions) == len(seen) - 1


def test_noise_in_the_latest_values_is_no_fault():
    for seed in range(12):
        y = np.where(HOURS <= 90, penicillin("normal", seed), np.nan)
        assert trends.diagnose(HOURS, y, SEQUENCES, running=True).name == "normal"


def test_discovery_finds_the_sequence_or_says_that_it_needs_more_episodes():
    for condition, sequence in SEQUENCES.items():
        assert trends.discover(HOURS, penicillin(condition, noise=0.005)).sequence == sequence
    assert trends.discover(HOURS, 3 - 0.1 * HOURS).sequence == "E"
    assert trends.discover(HOURS, 0 * HOURS).sequence == "F"
    ramp = penicillin("feed_ramp")
    assert trends.discover(HOURS, ramp, alphabet="UL", max_episodes=3).sequence == "UL"
    assert trends.discover(HOURS, ramp, alphabet="PN", max_episodes=3).sequence == "PNP"
    assert trends.discover(HOURS, ramp, alphabet="PN", max_episodes=2).alarm


def test_a_longer_list_compiles_no_new_search():
    trends.fit(HOURS, penicillin("normal"), "BC")
    problem = prepare(HOURS, penicillin("normal"), "BC", None, None).problem
    shapes = encode(sequences_of("ABCD", 2))
    with jax.no_tracing(True):
        outcomes = search(problem.quadratic, problem.summary, shapes, Plan(1000))
    assert sequences_of("ABCD", 2)[np.argmin(outcomes.best.cost)] == "BC"


def test_what_discovery_gives_up_could_not_have_won():
    y = penicillin("aeration")
    found = trends.discover(HOURS, y)
    given_up = [s for s, sse in zip(found.candidates, found.sse, strict=True) if np.isinf(sse)]
    rivals = [sequence for sequence in given_up if sequence.startswith("BCBC")][:2]
    assert len(rivals) == 2
    assert trends.diagnose(HOURS, y, [found.sequence, *rivals]).best == 0


@pytest.mark.exhaustive
def test_a_jitted_batch_equals_a_loop_and_isolates_a_failure():
    batch = np.stack([penicillin(condition) for condition in SEQUENCES] + [HOURS * np.nan])
    together = jax.jit(jax.vmap(lambda y: trends.diagnose(HOURS, y, SEQUENCES)))(batch)
    assert together.name == [*SEQUENCES, ""]
    for i, y in enumerate(batch[:3]):
        alone = trends.diagnose(HOURS, y, SEQUENCES)
        np.testing.assert_allclose(together.probabilities[i], alone.probabilities, atol=1e-3)
        transitions = together.fit.transitions[i, : len(alone.sequence) - 1]
        np.testing.assert_allclose(transitions, alone.fit.transitions, atol=0.05)
    assert together.status[3] == jaxts.Status.TOO_FEW_ROWS
    assert together.alarm[3]
    assert np.isnan(together.probabilities[3]).all()


def test_choices_export_for_accelerators_and_keep_float32():
    def everything(t, y):
        found = trends.discover(t, y, max_episodes=2)
        return found.probabilities, trends.posterior(t, y, "BC").interval()

    shape = jax.ShapeDtypeStruct((ROWS,), np.float32)
    with jax.enable_x64(True), jax.numpy_dtype_promotion("strict"):
        exported = jax.export.export(jax.jit(everything), platforms=["cuda", "tpu"])(shape, shape)
    assert all(result.dtype == np.float32 for result in exported.out_avals)
    products = [line for line in exported.mlir_module().splitlines() if "dot_general" in line]
    assert all("HIGHEST" in line for line in products if "stablehlo." in line)


def test_a_diagnosis_survives_saving(tmp_path):
    dates = pd.date_range("2024", periods=len(HOURS), freq="h")
    diagnosis = trends.diagnose(dates, penicillin("aeration"), SEQUENCES)
    jaxts.save(tmp_path / "diagnosis.jaxts", diagnosis)
    loaded = jaxts.load(tmp_path / "diagnosis.jaxts")
    assert (loaded.name, loaded.fit.episodes) == ("aeration", diagnosis.fit.episodes)
    np.testing.assert_array_equal(loaded.probabilities, diagnosis.probabilities)


def test_few_points_need_a_known_noise():
    def first(rows):
        return np.where(np.arange(len(HOURS)) < rows, np.sqrt(HOURS) + 0.01 * (-1) ** HOURS, np.nan)

    with pytest.raises(jaxts.StatusError, match="Give `noise`"):
        trends.diagnose(HOURS, first(4), ["B", "C"])
    with pytest.warns(jaxts.StatusWarning, match="Give `noise`"):
        trends.diagnose(HOURS, first(8), ["B", "C"])
    assert trends.diagnose(HOURS, first(4), ["B", "C"], noise=0.02).sequence == "C"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"candidates": "BC"}, "`candidates` must be a list"),
        ({"candidates": []}, "at least 1"),
        ({"candidates": ["BC"] * 2000}, "at most 1024"),
        ({"candidates": ["BC", "BZ"]}, "unknown letter 'Z'"),
        ({"priors": [1, 2]}, "`priors` must have 3 entries"),
        ({"priors": [0, 0, 0]}, "not all 0"),
        ({"priors": [1, np.nan, 1]}, "`priors` must be 0 or more"),
        ({"priors": {"BC": 1}}, "`priors` must have the keys"),
        ({"noise": 0}, "`noise` must be positive"),
        ({"noise": np.ones(ROWS)}, "`noise` must be one number"),
        ({"false_alarm": 5}, "`false_alarm` must be at least 0 and at most 1"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        trends.diagnose(T, Y, **({"candidates": CANDIDATES} | arguments))


def test_discovery_refuses_bad_settings():
    with pytest.raises(ValueError, match="`alphabet` must be one of"):
        trends.discover(T, Y, alphabet="XY")
    with pytest.raises(ValueError, match="`max_episodes` must be at most 10"):
        trends.discover(T, Y, max_episodes=11)
