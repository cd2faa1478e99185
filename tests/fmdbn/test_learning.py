"""Structure search, evolution, averaging and streams."""

import itertools

import jax
import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

import jaxts
from jaxts import fmdbn
from jaxts.fmdbn._logistic import _newton
from jaxts.fmdbn._structure import from_links, maximum_branching
from tests.fmdbn.support import ATTRIBUTES, ROWS, example, planted, with_gaps

pytestmark = pytest.mark.xdist_group("fmdbn")

VARIANTS = pytest.mark.parametrize(
    ("fit", "progressive"),
    [(fmdbn.fit, fmdbn.progressive), (fmdbn.fit_published, fmdbn.progressive_published)],
    ids=["default", "published"],
)


def test_the_branching_equals_enumerating_the_forests():
    nodes = 5
    choices = np.array(list(itertools.product(range(nodes + 1), repeat=nodes)))
    reached = choices
    for _ in range(nodes):
        reached = np.take_along_axis(np.c_[choices, np.full(len(choices), nodes)], reached, axis=1)
    forests = choices[(reached == nodes).all(axis=1)]
    scores = np.random.default_rng(0).normal(size=(200, nodes, nodes + 1)).astype(np.float32)
    # Nearly symmetric scores and a poor root make cycles within cycles.
    scores[100:, :, :-1] += 3 * (scores[100:, :, :-1] + scores[100:, :, :-1].swapaxes(1, 2))
    scores[50:150, :, -1] -= 10
    scores[::3, 1, 2] = -np.inf
    best = forests[scores[:, np.arange(nodes), forests].sum(axis=-1).argmax(axis=1)]
    np.testing.assert_array_equal(jax.jit(jax.vmap(maximum_branching))(scores), best)


def test_newton_steps_reach_the_penalised_logistic_regression():
    rng = np.random.default_rng(0)
    features = rng.normal(size=(3, 100)).astype(np.float32)
    successes = (rng.random(100) < expit([2, -1, 0] @ features)).astype(np.float32)
    state, newton = (np.zeros(3), np.zeros(3), np.zeros((3, 3))), jax.jit(_newton)
    for _ in range(3):
        none_leave, weights = np.zeros(64, bool), np.ones(100)
        state = newton(
            np.full(3, 2.0), features, 0 * weights, successes, weights, none_leave, *state
        )
    peer = LogisticRegression(C=0.5, fit_intercept=False, tol=1e-8).fit(features.T, successes)
    np.testing.assert_allclose(state[0], peer.coef_[0], atol=1e-3)


def in_chunks(fit, x, labels, **options):
    model, results = fit(x[:ROWS], labels[:ROWS], **options), []
    for start in range(ROWS, len(x) - ROWS + 1, ROWS):
        model, result = fmdbn.run(model, x[start : start + ROWS], labels[start : start + ROWS])
        results.append(result)
    return model, results


@VARIANTS
def test_a_planted_network_is_classified_nearly_as_by_the_truth(fit, progressive):
    x, labels, truth, _ = planted()
    _, results = in_chunks(fit, x, labels)
    best = np.mean((truth.argmax(axis=1) == labels)[ROWS : ROWS * (1 + len(results))])
    assert np.mean([result.accuracy for result in results]) > best - 0.02
    assert np.mean([result.persistence for result in results]) < best - 0.02


def test_the_default_finds_the_planted_links_and_trusts_them():
    x, labels, _, arcs = planted()
    model, _ = in_chunks(fmdbn.fit, x, labels)
    assert sorted(model.links()) == list(map(tuple, np.argwhere(arcs).tolist()))
    assert model.weights()["network, power 1"] > 0.9


def test_the_default_falls_back_on_the_chain_if_the_attributes_mislead():
    x, labels = example()
    walks = np.cumsum(np.random.default_rng(0).normal(size=x.shape), axis=0)
    chain = fmdbn.progressive(np.ones_like(x), labels).log_loss
    assert fmdbn.progressive(walks, labels).log_loss < 1.02 * chain
    assert fmdbn.progressive_published(walks, labels, links=[]).log_loss > 1.05 * chain


def test_the_default_weighs_repeated_attributes_once():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(2040, 1)) + 0.1 * rng.normal(size=(2040, ATTRIBUTES))
    chances = expit(logit(0.3) + 2 * x.mean(axis=1))
    labels = np.where(rng.random(2040) < chances, 0, rng.integers(1, 3, 2040))

    def error(fit, **options):
        last = in_chunks(fit, x, labels, **options)[1][-1]
        return np.abs(last.probabilities[:, 0] - chances[7 * ROWS : 8 * ROWS]).mean()

    assert error(fmdbn.fit) < 0.05
    assert error(fmdbn.fit_published, links=[]) > 0.1


def test_evolution_repairs_a_poor_start_and_keeps_a_forest():
    # Only the sign of the arc from 0 to 1 tells class 0, and the warm-up is too short to see that.
    rng = np.random.default_rng(0)
    x, labels = rng.normal(size=(2040, ATTRIBUTES)), rng.integers(0, 3, 2040)
    x[:, 1] = 0.3 * x[:, 1] + (labels - 1) * x[:, 0]
    model, results = in_chunks(fmdbn.fit_published, x, labels, warmup=0)
    assert {(0, 1, 0), (1, 0, 0)} & set(model.links())
    assert results[-1].accuracy > 0.7
    from_links(model.links(), ATTRIBUTES)
    assert len(np.unique(model.stream.pool.structures.parent, axis=0)) > 1


def test_without_evolution_the_initial_structure_stays():
    x, labels, *_ = planted()
    initial = fmdbn.fit_published(x[:ROWS], labels[:ROWS], evolve=False, warmup=150).links()
    assert initial
    assert in_chunks(fmdbn.fit_published, x, labels, evolve=False, warmup=150)[0].links() == initial


@VARIANTS
def test_forbidden_arcs_are_not_learned(fit, progressive):
    x, labels = example()
    x[:, 1] += x[:, 0]
    x[1:, 2] += 2 * x[:-1, 3]
    kinds = {"current_arcs": (False, 0), "own_lags": (True, 1), "mixed_arcs": (False, 1)}
    for name, kind in kinds.items():
        for allowed in (True, False):
            links = fit(x, labels, **{name: allowed}, warmup=200).links()
            assert any((parent == child, lag) == kind for parent, child, lag in links) == allowed


@VARIANTS
@pytest.mark.parametrize("lead", [0, 1, 4])
def test_nothing_later_changes_a_prediction(fit, progressive, lead):
    x, labels = with_gaps()
    x[:150, 3], x[5::9, 1], x[[149, 153, 155], 3] = 1, -9999, -9999
    before = progressive(x, labels, lead=lead).probabilities
    for last in (3, 99, 151, 170):
        other_x, other_labels = x.copy(), labels.copy()
        other_x[last + 1 :] = 1e3 * x[:last:-1]
        other_labels[last + (lead > 0) :] = np.resize([-1, 2, 0, 1], ROWS - last - (lead > 0))
        after = progressive(other_x, other_labels, lead=lead, classes=range(3)).probabilities
        np.testing.assert_array_equal(np.asarray(after)[: last + 1], np.asarray(before)[: last + 1])


@VARIANTS
@pytest.mark.parametrize("lead", [0, 3])
def test_a_stream_in_chunks_equals_one_pass(fit, progressive, lead, tmp_path):
    x, labels, *_ = planted()
    x, labels = np.r_[with_gaps()[0], x[:16]], np.r_[with_gaps()[1], labels[:16]]
    x[5::9, 1], x[100::11, 1] = -9999, -200
    runs = np.repeat(["a", "b", "c"], [60, 71, 125])
    whole = progressive(x, labels, lead=lead, sequence_id=runs).probabilities
    model = fit(x[:37], labels[:37], lead=lead, num_classes=3, sequence_id=runs[:37])
    parts = []
    for start, stop in itertools.pairwise([37, 38, 38, 60, 61, 125, 127, 190, 254, 256]):
        rows = slice(start, stop)
        model, result = fmdbn.run(model, x[rows], labels[rows], sequence_id=runs[rows])
        parts.append(result.probabilities)
        jaxts.save(tmp_path / "model", model)
        model = jaxts.load(tmp_path / "model")
    np.testing.assert_allclose(np.concatenate(parts), np.asarray(whole)[37:], atol=1e-5)


def test_predict_goes_on_from_the_model_and_learns_nothing():
    x, labels, *_ = planted()
    model = fmdbn.fit(x[:ROWS], labels[:ROWS])
    later, known = x[ROWS : 2 * ROWS].copy(), labels[ROWS : 2 * ROWS].copy()
    frozen = np.asarray(fmdbn.predict(model, later, known).probabilities)
    learning = np.asarray(fmdbn.run(model, later, known)[1].probabilities)
    np.testing.assert_allclose(frozen[0], learning[0], atol=1e-6)
    later[:100], known[:100] = 5.0, 0
    other = np.asarray(fmdbn.predict(model, later, known).probabilities)
    np.testing.assert_allclose(other[101:], frozen[101:], atol=1e-6)
    assert fmdbn.predict(model, x[ROWS : 2 * ROWS]).against(labels[ROWS : 2 * ROWS]).accuracy > 0.6


def test_far_outside_the_training_range_predict_falls_back_on_the_chain():
    x, labels, *_ = planted()
    model = fmdbn.fit(x[:ROWS], labels[:ROWS])
    later, known = x[ROWS : 2 * ROWS], labels[ROWS : 2 * ROWS]
    far, blind = (fmdbn.predict(model, later + shift, known) for shift in (100, np.nan))
    np.testing.assert_array_equal(far.probabilities, blind.probabilities)
    assert fmdbn.predict(model, later, known).log_loss < far.log_loss < 0.8


@pytest.mark.parametrize(("level", "spread"), [(-500, 1), (-500, 0), (0, 0)])
def test_a_class_that_lies_far_from_the_others_is_still_recognised(level, spread):
    x, labels = example()
    labels = np.where(np.arange(ROWS) % 40 == 39, 2, labels % 2)
    x[:, 0] = np.where(labels == 2, level + spread * x[:, 0], 500 + x[:, 0])
    result = fmdbn.predict(fmdbn.fit(x, labels), x, restart=True)
    np.testing.assert_array_equal(result.predicted == 2, labels == 2)


def test_a_class_in_which_an_attribute_rests_far_away_is_recognised():
    x, labels = example()
    labels = np.where(np.arange(ROWS) < 50, 2, labels % 2)
    x[:50, 0] = 300
    result = fmdbn.predict(fmdbn.fit(x, labels), x[::-1], restart=True)
    assert np.mean((result.predicted == 2) == (labels[::-1] == 2)) > 0.98


def test_stretches_equal_short_calls():
    x, labels = (np.concatenate([array] * 19) for array in with_gaps())
    model = fmdbn.fit(x[:ROWS], labels[:ROWS], lead=2)
    pieces = [result.probabilities for result in in_chunks(fmdbn.fit, x, labels, lead=2)[1]]
    whole = fmdbn.run(model, x[ROWS:], labels[ROWS:])[1].probabilities
    np.testing.assert_allclose(whole, np.concatenate(pieces), atol=1e-5)
    # The rows repeat, so a frozen model's predictions must too.
    frozen = fmdbn.predict(model, x, labels).probabilities.reshape(19, ROWS, -1)
    np.testing.assert_array_equal(frozen[-2].argmax(axis=1), frozen[-3].argmax(axis=1))


def test_one_row_at_a_time_equals_a_run():
    x, codes = with_gaps()
    frame, labels = pd.DataFrame(x, columns=list("abcd")), np.array(["a", "b", "c", None])[codes]
    model = fmdbn.fit(frame[:200], labels[:200])
    expected = fmdbn.run(model, frame[200:], labels[200:])[1]
    for t in range(200, ROWS):
        model, result = fmdbn.update(model, frame.iloc[t, ::-1], labels[t])
        np.testing.assert_allclose(result.probabilities, expected.probabilities[t - 200], atol=1e-5)
        assert result.predicted == expected.predicted[t - 200]
        assert labels[t] is None or result.accuracy == (result.predicted == labels[t])
    with pytest.raises(ValueError, match="Use `run`"):
        fmdbn.update(model, x[:2], "a")


@pytest.mark.exhaustive
def test_update_is_a_step_for_scan():
    x, labels = with_gaps()
    model = fmdbn.fit_published(x[:100], labels[:100], links=[(0, 1, 0)])
    _, steps = jax.lax.scan(lambda m, row: fmdbn.update(m, *row), model, (x[100:], labels[100:]))
    expected = fmdbn.run(model, x[100:], labels[100:])[1]
    np.testing.assert_allclose(steps.probabilities, expected.probabilities, atol=1e-4)
    assert steps.accuracy == expected.accuracy


def test_the_default_adds_up_current_and_delayed_values():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(ROWS, ATTRIBUTES))
    total = (x + np.roll(x, 1, axis=0)).sum(axis=1) + rng.normal(size=ROWS)
    weights = fmdbn.fit(x, fmdbn.bins(total, [-1, 1])).weights()
    assert max(weights, key=weights.__getitem__) == "logistic, delayed values"
