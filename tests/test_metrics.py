import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
import pytest
from scipy import integrate, stats

from jaxts import metrics
from jaxts._core import JohnsonPrediction, NormalPrediction

Y = np.array([0.0, 1.0, np.nan, 4.0, 2.0])
BOUNDS = np.array([-1, 1, np.nan, 1, 2.5]), np.array([1, 2, np.nan, 3, 3.5])
ALL = metrics.rmse, metrics.picp, metrics.nmpiw, metrics.cwc, metrics.interval_score, metrics.crps


def normal(mean, std):
    return NormalPrediction(np.float32(mean), np.float32(std), np.int32(0))


def all_scores(y, prediction):
    return jnp.stack([metric(y, prediction) for metric in ALL])


def test_scores_worked_out_by_hand():
    assert metrics.rmse(Y, [1, 1, np.nan, 1, 2]) == pytest.approx(np.sqrt(10 / 4))
    assert metrics.picp(Y, BOUNDS) == 0.5
    assert metrics.nmpiw(Y, BOUNDS) == 1.5 / 4
    assert metrics.nmpiw(Y, BOUNDS, data_range=3) == 0.5
    assert metrics.cwc(Y, BOUNDS) == pytest.approx(1.5 / 4 * (1 + np.exp(4.5)))
    assert metrics.cwc(Y, BOUNDS, 0.5) == 1.5 / 4
    assert metrics.interval_score(Y, BOUNDS, 0.9) == pytest.approx(1.5 + 20 * 1.5 / 4)


def test_an_axis_gives_one_score_per_step():
    y = np.array([[1, 2], [np.nan, 4], [3, 4]])
    np.testing.assert_allclose(metrics.rmse(y, 0, axis=0), np.sqrt([5, 12]))


def test_float64_targets_keep_their_precision():
    assert metrics.rmse(1e9 + np.arange(3), 1e9 + np.arange(3) + 0.5) == 0.5


def crps_by_definition(cdf, y):
    below = integrate.quad(lambda x: cdf(x) ** 2, -np.inf, y)[0]
    return below + integrate.quad(lambda x: (1 - cdf(x)) ** 2, y, np.inf)[0]


@pytest.mark.parametrize("y", [-7.0, 1.0, 2.3, 40.0])
def test_crps_matches_its_definition(y):
    expected = crps_by_definition(stats.norm(1, 2).cdf, y)
    assert metrics.crps([y], normal([1], [2])) == pytest.approx(expected, rel=1e-5)

    skew, tail = 0.4, 0.6
    scale = 2 / (tail * np.cosh(skew))
    law = stats.johnsonsu(-skew / tail, 1 / tail, 1 - scale * np.sinh(skew), scale)
    johnson = JohnsonPrediction(*np.float32([[1], [2], [skew], [tail]]), np.int32(0))
    assert metrics.crps([y], johnson) == pytest.approx(crps_by_definition(law.cdf, y), rel=1e-3)


def test_crps_of_a_known_value_is_the_absolute_error():
    assert metrics.crps([3.0], normal([1], [0])) == 2


def test_infinite_bounds_cover_with_infinite_width():
    bounds = (-np.inf, np.inf)
    assert metrics.picp(Y, bounds) == 1
    for metric in (metrics.nmpiw, metrics.cwc, metrics.interval_score):
        assert metric(Y, bounds) == np.inf


def test_a_batch_equals_plain_calls_and_voids_only_bad_members():
    mean = np.array([0.5, 1, np.nan, 2, 2])
    spoilt = np.where(Y == 1, np.nan, mean)
    predictions = normal([mean, spoilt, mean], np.ones((3, 5)))
    axes = NormalPrediction(0, 0, None)
    scores = jax.jit(jax.vmap(all_scores, (0, axes)))(np.stack([Y, Y, Y * np.nan]), predictions)
    np.testing.assert_allclose(scores[0], all_scores(Y, normal(mean, np.ones(5))), rtol=1e-5)
    assert np.isnan(scores[1:]).all()


def test_gradients_are_finite_with_gaps_and_at_a_perfect_fit():
    def total(mean):
        return all_scores(Y, NormalPrediction(mean, jnp.ones(5), 0)).sum()

    assert np.isfinite(jax.jit(jax.grad(total))(np.nan_to_num(Y))).all()


@pytest.mark.parametrize("metric", ALL)
def test_a_nan_prediction_at_an_observed_target_raises(metric):
    with pytest.raises(ValueError, match=r"NaN where `y` is observed, first at \[1\]"):
        metric(Y, normal([0, np.nan, 0, 0, 0], np.ones(5)))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.rmse([np.nan], [1]), "at least one observed"),
        (lambda: metrics.rmse([np.inf], [1]), "inf"),
        (lambda: metrics.rmse(Y, [1, 2]), "shape"),
        (lambda: metrics.picp(Y, BOUNDS[::-1]), "lower bound above"),
        (lambda: metrics.interval_score(Y, BOUNDS, 95), "`level`"),
        (lambda: metrics.nmpiw([1, 1], (0, 2)), "`data_range`"),
        (lambda: metrics.crps(Y, BOUNDS), "`Prediction`"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_reordered_rows_or_columns_are_not_scored_by_position():
    frame = pd.DataFrame({"flow": [1.0, 2.0], "level": [5.0, 7.0]})
    for prediction, match in ((frame[::-1], "indexes"), (frame[["level", "flow"]], "order")):
        with pytest.raises(ValueError, match=match):
            metrics.rmse(frame, prediction)
    assert metrics.rmse(frame, frame + 3) == 3
