"""Labels, awkward data, refusals, transformations and scores."""

import jax
import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib.figure import Figure
from sklearn import metrics

import jaxts
from jaxts import fmdbn, plot
from tests.fmdbn.support import ROWS, example, with_gaps

pytestmark = pytest.mark.xdist_group("fmdbn")

BOTH = pytest.mark.parametrize("progressive", [fmdbn.progressive, fmdbn.progressive_published])
NAMES = np.array(["_idle", "a $x^$", "état", None], object)


def probabilities(result):
    values = np.asarray(result.probabilities)
    assert (values >= 0).all()
    np.testing.assert_allclose(values.sum(axis=1), 1, atol=1e-5, equal_nan=False)
    return values


@pytest.mark.parametrize(
    ("convert", "classes"),
    [
        (lambda codes: np.array([1, 5, 9, -1])[codes], (1, 5, 9)),
        (lambda codes: np.array([1, 5, 9, np.nan])[codes], (1, 5, 9)),
        (lambda codes: np.ma.masked_less(codes, 0), (0, 1, 2)),
        (lambda codes: pd.Series(codes, dtype="Int64").mask(codes < 0), (0, 1, 2)),
        (lambda codes: [name or np.nan for name in NAMES[codes]], tuple(NAMES[:3])),
        (lambda codes: [name or -1 for name in NAMES[codes]], tuple(NAMES[:3])),
        (lambda codes: pd.Series(NAMES[codes], dtype="category"), tuple(NAMES[:3])),
        (lambda codes: pl.Series(NAMES[codes].tolist()), tuple(NAMES[:3])),
    ],
)
def test_the_users_labels_are_kept_and_saved(convert, classes, tmp_path):
    x, codes = with_gaps()
    expected, result = fmdbn.progressive(x, codes), fmdbn.progressive(x, convert(codes))
    np.testing.assert_array_equal(result.probabilities, expected.probabilities)
    assert result.predicted.tolist() == [classes[code] for code in expected.predicted]
    jaxts.save(tmp_path / "model", fmdbn.fit(x, convert(codes)))
    assert repr(jaxts.load(tmp_path / "model").classes) == repr(classes)


def test_declared_classes_fix_the_order_and_may_include_minus_one():
    x, codes = example()
    result = fmdbn.progressive(x, 1 - codes, classes=[1, 0, -1])
    np.testing.assert_array_equal(result.probabilities, fmdbn.progressive(x, codes).probabilities)


@BOTH
def test_a_class_unseen_so_far_gets_a_small_share_and_is_then_learned(progressive):
    x, codes = example()
    codes = np.where(np.arange(ROWS) < 180, np.minimum(codes, 1), 2)
    chances = probabilities(progressive(x, codes))[:, 2]
    assert 1e-3 < chances[100:180].mean() < 0.05
    assert chances[-20:].mean() > 0.7


def test_a_new_label_adds_a_class_unless_the_classes_were_declared():
    x, codes = example()
    model = fmdbn.fit(x[:60], np.where(np.arange(60) % 20 < 10, "on", "off"))
    model, result = fmdbn.run(model, x[60:120] + 8, ["fault"] * 60)
    assert model.classes == result.classes == ("off", "on", "fault")
    assert 0 < probabilities(result)[0, 2] < 0.5
    assert result.predicted[-1] == "fault"
    with pytest.raises(ValueError, match="7, which is not among"):
        fmdbn.run(fmdbn.fit(x, codes, num_classes=3), x[:1], [7])


@pytest.mark.parametrize("filler", [3.7, np.nan])
def test_a_constant_or_empty_attribute_says_nothing(filler):
    x, codes = example()
    x[:, 2] = 0
    expected = probabilities(fmdbn.progressive(x, codes))
    x[:, 2] = filler
    result = fmdbn.progressive(x, codes)
    np.testing.assert_allclose(probabilities(result), expected, atol=1e-4)
    assert not [link for link in fmdbn.fit(x, codes).links() if 2 in link[:2]]


@BOTH
def test_with_only_constants_it_is_the_markov_chain(progressive):
    x, codes = example()
    counts = np.ones((3, 3))
    np.add.at(counts, (codes[:-2], codes[1:-1]), 1)
    last = probabilities(progressive(np.full_like(x, 2.5), codes))[-1]
    np.testing.assert_allclose(last, counts[codes[-2]] / counts[codes[-2]].sum(), atol=0.02)


@BOTH
@pytest.mark.parametrize("row", [0, 5, 120])
def test_a_huge_spike_does_little_harm(progressive, row):
    x, codes = example()
    clean = progressive(x, codes)
    x[row] = [1e30, -7e5, 7e5, 1e9]
    spiked = progressive(x, codes)
    probabilities(spiked)
    assert spiked.accuracy > clean.accuracy - 0.05


@BOTH
@pytest.mark.parametrize(
    ("rows", "codes_used"),
    [
        (slice(3, None, 7), [-9999]),
        (slice(20, None, 45), [-200]),
        (slice(20, None, 6), [-9999, -200]),
        (slice(40, 90), [1e30]),
        (slice(30), [-9999]),
        (slice(1, 30), [-9999]),
    ],
    ids=["often", "seldom", "two", "outage", "from the start", "after one row"],
)
def test_a_recurring_sentinel_does_not_drown_its_attribute(progressive, rows, codes_used):
    x, codes = example()
    x[:, 0] = 10 + 2 * codes + 0.3 * x[:, 0]
    x[rows, 0] = np.nan
    with_nan = progressive(x, codes, warmup=140)
    x[rows, 0] = np.resize(codes_used, len(x[rows]))
    assert progressive(x, codes, warmup=140).accuracy > with_nan.accuracy - 0.05 > 0.85


@BOTH
def test_an_attribute_that_is_stuck_at_first_comes_to_count(progressive):
    x, codes = example()
    x[:, 0] = np.where(np.arange(ROWS) < 110, 0, 1e-4 * (codes + 0.05 * x[:, 0]))
    codes[:110] = -1
    assert progressive(x, codes, warmup=170).accuracy > 0.93


def test_a_rare_flag_is_not_clipped_away():
    x, codes = example()
    x[:, 0] = np.isin(np.arange(ROWS), [130, 225])
    clipped, free = (fmdbn.progressive(x, codes, clip=clip) for clip in (3, None))
    scale = fmdbn.fit(x, codes, clip=3).stream.pool.scale
    assert float(scale.offset[0] + scale.scale[0] * scale.high[0]) == pytest.approx(1, abs=1e-4)
    assert abs(clipped.accuracy - free.accuracy) < 0.03


@BOTH
def test_sparse_labels_and_no_complete_row_still_teach(progressive):
    x, codes = example()
    x += 4 * codes[:, None]
    x[np.arange(ROWS), np.arange(ROWS) % 4] = np.nan
    result = progressive(x, np.where(np.arange(ROWS) % 3, -1, codes))
    assert np.mean(probabilities(result)[120:].argmax(axis=1) == codes[120:]) > 0.85


@BOTH
def test_empty_rows_in_front_change_nothing(progressive):
    x, codes = with_gaps()
    padded = progressive(np.r_[np.full((9, 4), np.nan), x], np.r_[[-1] * 9, codes])
    result = progressive(x, codes)
    np.testing.assert_allclose(probabilities(padded)[9:], probabilities(result), atol=1e-6)
    assert padded.accuracy == result.accuracy


def test_scores_equal_scikit_learns():
    x, codes = example()
    result = fmdbn.progressive(x, codes, lead=2, warmup=50)
    actual, newest, predicted = codes[52:], codes[50:-2], result.predicted[50:-2]
    for ours, theirs in [
        (result.accuracy, metrics.accuracy_score(actual, predicted)),
        (result.balanced_accuracy, metrics.balanced_accuracy_score(actual, predicted)),
        (result.log_loss, metrics.log_loss(actual, probabilities(result)[50:-2])),
        (result.persistence, np.mean(actual == newest)),
        (result.accuracy_at_changes, np.mean((actual == predicted)[actual != newest])),
    ]:
        assert float(ours) == pytest.approx(theirs, rel=1e-5)


X, CODES = np.random.default_rng(0).normal(size=(ROWS, 4)), np.arange(ROWS) % 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"x": X[:, :0]}, "no columns"),
        ({"x": np.where(np.arange(ROWS)[:, None] < 5, X, np.nan)}, "8 rows"),
        ({"labels": CODES[1:]}, "`labels` must have one entry"),
        ({"labels": [*CODES[1:], "n/a"]}, "mixes text and numbers"),
        ({"labels": X[:, 0]}, "fmdbn.bins"),
        ({"labels": np.where(CODES, 1, -1)}, "-1, NaN and None mean unknown"),
        ({"labels": CODES - 1}, "pass `num_classes=2`"),
        ({"labels": CODES - 1, "num_classes": 3}, "a class or a gap"),
        ({"labels": np.where(CODES, 1, -1), "num_classes": 2}, "a class or a gap"),
        ({"labels": np.arange(ROWS) % 5 - 2}, "a class or a gap"),
        ({"num_classes": 2}, "`num_classes` is 2"),
        ({"classes": [0, 1]}, "not among the classes"),
        ({"classes": [0, 1, 1]}, "`classes`"),
        ({"lead": -1}, "`lead`"),
        ({"lead": 1.5}, "`lead`"),
        ({"lead": 5, "max_lead": 2}, "`max_lead`"),
        ({"warmup": ROWS}, "leaves none"),
        ({"half_life": np.nan}, "`half_life`"),
        ({"own_lags": "no"}, "`own_lags`"),
        ({"links": [(0, 1, 0), (1, 2, 0), (2, 0, 0)]}, "cycle"),
        ({"links": [(0, 0, 0)]}, "cycle"),
        ({"links": [(0, 2, 0), (1, 2, 1)]}, "two parents"),
        ({"links": [(0, 4, 0)]}, "`links`"),
        ({"links": [(0, 1, 2)]}, "0 or 1"),
    ],
)
def test_bad_arguments_are_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        fmdbn.progressive(**{"x": X, "labels": CODES} | arguments)


def test_bad_new_rows_are_named():
    model = fmdbn.fit(X, CODES)
    for x, cause in [(X[0], r"x\[None\]"), (X * np.inf, "`x` has"), ([["a"] * 4], "`x` must hold")]:
        with pytest.raises(ValueError, match=cause):
            fmdbn.predict(model, x)
    with pytest.raises(ValueError, match="`num_classes` or `classes`"):
        jax.eval_shape(fmdbn.fit, X, CODES)


def test_transformations_stay_within_a_sequence():
    x, runs = np.array([[1.0, 5], [2, 3], [8, 4], [4, 4], [2, 6]]), list("aaabb")
    changes = fmdbn.preprocess(x, log=[True, False], difference=True, sequence_id=runs)
    table = pd.DataFrame({"log": np.log(x[:, 0]), "plain": x[:, 1]}).groupby(np.array(runs))
    np.testing.assert_allclose(changes, table.diff())
    np.testing.assert_array_equal(fmdbn.delay(x, sequence_id=runs)[:, 3], table.shift()["plain"])
    np.testing.assert_array_equal(fmdbn.delay(x[:, 1], max_lag=7)[3], [4, 4, 3, 5, *[np.nan] * 4])
    np.testing.assert_array_equal(
        fmdbn.dislocate([0, 1, 2, 3, 4], 1, sequence_id=runs), [[1, 2, -1, 4, -1], [0, 1, 2, 3, 4]]
    )
    np.testing.assert_array_equal(fmdbn.dislocate([0, 1, 2], 0), [[0, 1, 2], [-1, 0, 1]])
    with pytest.raises(ValueError, match="row 0, column 0"):
        fmdbn.preprocess(x - 1, log=True)


@pytest.mark.parametrize("transform", [lambda f: f, jax.jit])
def test_classes_from_a_series(transform):
    series = np.array([1, 2, 3, 2, 2, np.nan, 4, 5])
    for classes, expected in [
        (transform(fmdbn.rises)(series), [np.nan, 1, 1, 0, 0, np.nan, np.nan, 1]),
        (transform(fmdbn.turns)(series), [np.nan, np.nan, 0, 1, 0, np.nan, np.nan, np.nan]),
        (transform(fmdbn.bins)(series, [2, 4]), [0, 0, 1, 0, 0, np.nan, 1, 2]),
    ]:
        np.testing.assert_array_equal(classes, expected)


def test_the_chart_shows_the_probabilities_under_the_users_names():
    x, codes = example()
    result, figure = fmdbn.progressive(x, NAMES[codes]), Figure()
    days = pd.date_range("2020", periods=ROWS, tz="UTC")
    ax = plot.class_chart(result, rows=slice(150, 160), times=days, ax=figure.subplots())
    figure.draw_without_rendering()
    assert [text.get_text() for text in ax.get_legend().get_texts()] == list(NAMES[:3])
    heights = ax.collections[0].get_paths()[0].vertices[:, 1]
    assert heights.max() == pytest.approx(float(result.probabilities[150:160, 0].max()))
    with pytest.raises(ValueError, match="`times` holds text"):
        plot.class_chart(result, times=["soon"] * ROWS)


def test_two_classes_with_gaps_may_be_derived_or_declared():
    derived = fmdbn.progressive(X, fmdbn.rises(X[:, 0]))
    declared = fmdbn.progressive(X, np.r_[-1, np.diff(X[:, 0]) > 0], num_classes=2)
    assert derived.classes == declared.classes == (0, 1)
    np.testing.assert_array_equal(derived.probabilities, declared.probabilities)


def test_a_held_back_class_that_was_never_seen_counts_as_missed():
    result = fmdbn.progressive(X, np.where(X[:, 0] > 0, "high", "low"))
    scored = result.against(["trip"] * ROWS)
    assert scored.classes == ("high", "low", "trip")
    assert scored.accuracy == 0
