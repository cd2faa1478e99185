import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxts
from jaxts import Status, datasets, kdbn, metrics, regression
from jaxts.kdbn._moments import expected_linearisation
from jaxts.kdbn._stage_two import node_at
from tests.kdbn.support import cases, forecast_all, hide, quadrature

pytestmark = pytest.mark.xdist_group("kdbn-published")


def test_one_step_from_a_complete_history_is_the_rvm(published, mackey_glass):
    lags = np.lib.stride_tricks.sliding_window_view(mackey_glass[:600], 13)
    rvm = regression.fit_rvm(lags[:, :-1], lags[:, -1], width=0.8, max_basis=16)
    histories, _ = cases(mackey_glass[600:], 12, 12)
    p, expected = forecast_all(published, histories, 12), regression.predict(rvm, histories)
    np.testing.assert_allclose(p.mean[:, 0], expected.mean, atol=2e-3)
    np.testing.assert_allclose(p.std[:, 0], expected.std, rtol=2e-2)


@pytest.mark.parametrize("share", [0.0, 0.4])
def test_intervals_cover(published, mackey_glass, share):
    histories, actual = cases(mackey_glass[600:], 12, 12)
    p = forecast_all(published, hide(histories, share), 12)
    assert 0.92 < metrics.picp(actual, p) < 0.98
    assert metrics.rmse(actual, p) < 0.4 * mackey_glass.std()


@pytest.mark.parametrize("method", ["linearised", "exact"])
def test_two_missing_cells_match_quadrature(published, mackey_glass, method):
    history, mean, std = quadrature(published, mackey_glass[700:712], [4, 10])
    p = kdbn.impute(published, history, stage_one=method)
    np.testing.assert_allclose(np.asarray(p.mean)[[4, 10]], mean, atol=0.1 * std.min())
    np.testing.assert_allclose(
        np.asarray(p.std)[[4, 10]], std, rtol=0.1 if method == "linearised" else 0.05
    )
    seen = ~np.isnan(history)
    assert (np.asarray(p.mean)[seen] == history[seen]).all()
    assert not np.asarray(p.std)[seen].any()


def test_exact_moments_match_monte_carlo(published):
    node, rng = node_at(published.network.shared, 0), np.random.default_rng(0)
    mean, root = published.network.exemplars[5], 0.05 * rng.normal(size=(12, 12))
    noise = rng.normal(size=(100_000, 12))
    noise = np.concatenate([noise, -noise])
    draws = jax.vmap(
        lambda w: node.linearise(w)._replace(variance=node.variance(node.features(w)))
    )(mean + noise @ root.T)
    line = expected_linearisation(node, mean, jnp.asarray(root @ root.T), future=True)
    assert line.mean == pytest.approx(float(draws.mean.mean()), abs=1e-3)
    np.testing.assert_allclose(line.slope, draws.slope.mean(axis=0), atol=3e-3)
    total = line.variance + np.sum((line.slope @ root) ** 2)
    # The far-field term alone is not integrated, so it is taken out.
    closeness = jax.vmap(node.features)(mean + noise @ root.T).max(
        axis=1, where=node.active[None], initial=0
    )
    far = node.prior_variance * np.mean(np.clip(1 - closeness / node.reach, 0, 1) ** 2)
    assert total == pytest.approx(float(draws.mean.var() + draws.variance.mean() - far), rel=0.02)


def test_forecasts_agree_with_sampled_paths(published, mackey_glass):
    history = hide(mackey_glass[800:812], 0.3)
    paths = kdbn.sample(jax.random.key(0), published, history, 12, 20_000).values
    p = kdbn.forecast(published, history, 12, stage_two="exact")
    np.testing.assert_allclose(p.mean, paths.mean(axis=0), atol=0.1 * p.std.min())
    np.testing.assert_allclose(p.std, paths.std(axis=0), rtol=0.08)


def test_no_history_gives_the_prior(published, mackey_glass):
    for history in ([], [np.nan] * 5, np.append(mackey_glass[600:700], [np.nan] * 3000)):
        p = kdbn.forecast(published, history, 12)
        np.testing.assert_allclose(p.mean, mackey_glass[:600].mean(), rtol=1e-4)
        np.testing.assert_allclose(p.std, mackey_glass[:600].std(), rtol=1e-4)


def test_observations_older_than_the_window_matter_after_an_outage(published, mackey_glass):
    histories, actual = cases(mackey_glass[600:], 48, 12)
    histories = np.where(np.arange(48) >= 34, np.nan, histories)
    p = forecast_all(published, histories, 12)
    # The last window is all gaps, so by itself it would give the prior.
    assert metrics.rmse(actual, p) < 0.8 * mackey_glass.std()
    assert metrics.picp(actual, p) > 0.9


def test_data_outside_the_training_range_is_flagged(published, mackey_glass):
    with pytest.warns(jaxts.StatusWarning, match="outside the training data"):
        p = kdbn.forecast(published, mackey_glass[600:612] + 5, 12)
    assert p.status == Status.OUTSIDE_TRAINING_RANGE


def test_training_gaps_cost_little(published, mackey_glass):
    gappy = kdbn.fit_published(hide(mackey_glass[:600], 0.3), order=12, width=0.8)
    histories, actual = cases(mackey_glass[600:], 12, 12)
    scores = [
        metrics.interval_score(actual, forecast_all(m, histories, 12)) for m in (gappy, published)
    ]
    assert scores[0] < 1.25 * scores[1]


def test_a_sentinel_in_training_counts_as_a_gap(mackey_glass):
    gappy = hide(mackey_glass[:600], 0.02)
    with pytest.warns(jaxts.StatusWarning, match="sentinel"):
        model = kdbn.fit_published(np.nan_to_num(gappy, nan=-9999), 12, 0.8)
    expected = kdbn.fit_published(gappy, 12, 0.8)
    np.testing.assert_array_equal(model.network.shared.weights, expected.network.shared.weights)


def test_no_window_spans_two_sequences(published, mackey_glass):
    pieces = mackey_glass[:900].reshape(30, 30)[np.random.default_rng(0).permutation(30)]
    labels = np.repeat([f"batch {i}" for i in range(30)], 30)
    model = kdbn.fit_published(pieces.ravel(), 12, 0.8, sequence_id=labels)
    histories, actual = cases(mackey_glass[900:], 12, 12)
    errors = [metrics.rmse(actual, forecast_all(m, histories, 12)) for m in (model, published)]
    assert errors[0] < 1.1 * errors[1]


def test_a_masked_order_equals_that_order(mackey_glass):
    masked = kdbn.fit_published(mackey_glass[:600], 5, 0.8, max_order=12)
    assert masked.network.shared.parents.tolist() == [[0] * 7 + [1] * 5]
    histories, _ = cases(mackey_glass[600:], 12, 12)
    changed = np.where(np.arange(12) < 7, histories[::-1], histories)
    np.testing.assert_allclose(
        forecast_all(masked, changed, 12).mean, forecast_all(masked, histories, 12).mean, atol=1e-5
    )


def test_a_very_wide_kernel_stays_honest(mackey_glass):
    histories, actual = cases(mackey_glass[600:], 12, 12)
    for width in (30.0, 3000.0):
        p = forecast_all(kdbn.fit_published(mackey_glass[:600], 12, width), histories, 12)
        assert metrics.picp(actual, p) > 0.9


def test_varying_noise_follows_the_level():
    series = np.asarray(datasets.level_dependent_noise(jax.random.key(0), 6000))
    model = kdbn.fit_published(series[:1000], 2, 3 * series.std(), varying_noise=True)
    histories, actual = cases(series[1000:], 2, 2, count=4000)
    p = forecast_all(model, histories, 2)
    # The highest tenth lies at or beyond the edge of the training data.
    for part in np.array_split(np.argsort(histories[:, -1])[:3600], 4):
        assert np.std((actual - p.mean)[part] / p.std[part]) == pytest.approx(1, abs=0.2)

    # With the last value unknown, so is the noise level. Sampling integrates over both.
    history = np.array([np.median(series), np.nan])
    spread = kdbn.sample(jax.random.key(1), model, history, 2, 50_000).values.std(axis=0)
    for method in ("linearised", "exact"):
        p = kdbn.forecast(model, history, 2, stage_one=method, stage_two=method)
        np.testing.assert_allclose(p.std, spread, rtol=0.1)


@pytest.mark.parametrize(
    "split", ["contiguous", pytest.param("rolling", marks=pytest.mark.exhaustive)]
)
def test_cross_validation_finds_the_order_that_a_map_needs(split):
    rng, series = np.random.default_rng(0), [0.1, 0.1]
    for _ in range(250):
        series.append(1.5 * np.cos(1.5 * series[-2]) + 0.1 * rng.normal())
    search = kdbn.cross_validate(series, [0.01, 1.0], [1, 2, 6], folds=3, split=split)
    assert search.scores.shape == (2, 3)
    assert (search.best["order"], search.best["width"]) == (2, 1.0)
    # The true model scores 4.68 standard deviations. Rolling folds have less to learn from.
    assert 0.42 < search.scores[1, 1] < (0.55 if split == "contiguous" else 0.7)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: kdbn.fit_published(np.r_[[np.nan] * 590, 0:10], 12, 1.0), "at least 16 rows"),
        (lambda m: kdbn.fit_published(np.arange(99.0), 0, 1.0), "`order` must be at least 1"),
        (lambda m: kdbn.fit_published(np.arange(99.0), 2.5, 1.0), "`order` must be a whole"),
        (lambda m: kdbn.fit_published(np.arange(99.0), 3, [1.0, 2.0]), "`width` must be one"),
        (lambda m: kdbn.fit_published(np.ones(9), 1, 1.0, sequence_id=[0, 1, 0] * 3), "Sort"),
        (lambda m: kdbn.fit_published(np.ones(9), 1, 1.0, inputs=np.ones(8)), "8 rows"),
        (lambda m: kdbn.forecast(m, [1.0], 0), "`horizon` must be at least 1"),
        (lambda m: kdbn.forecast(m, [1.0], 10**7), "`horizon` must be at most"),
        (lambda m: kdbn.forecast(m, [1.0], 3, stage_two="best"), "`stage_two`"),
        (lambda m: kdbn.forecast(m, [1.0], 3, inputs=[1.0]), "fitted with 0 inputs"),
        (lambda m: kdbn.forecast([1.0], m, 3), "`model` must come from"),
        (lambda m: kdbn.impute(m, []), "empty"),
        (lambda m: jax.jit(lambda s: kdbn.impute(m, [1.0], sequence_id=s))(np.ones(1)), "static"),
        (lambda m: kdbn.sample(jax.random.key(0), m, [1.0], 9, 10**9), "`num_samples`"),
        (lambda m: kdbn.cross_validate(np.ones(99), [1.0], []), "`orders`"),
    ],
)
def test_bad_requests_name_their_cause(published, call, message):
    with pytest.raises(ValueError, match=message):
        call(published)
