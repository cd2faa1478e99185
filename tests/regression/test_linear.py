import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import BayesianRidge, Ridge

from jaxts import regression

rng = np.random.default_rng(0)
X = rng.normal(size=(60, 20)) * rng.uniform(0.1, 10, 20) + 5
Y = X[:, :4] @ rng.normal(size=4) + rng.normal(size=60)
NEW = X[:8] + rng.normal(size=(8, 20))


@pytest.mark.parametrize("rows", [60, 12])
def test_a_given_ridge_matches_scikit_learn(rows):
    x, y, weight = X[:rows], Y[:rows], np.linspace(0.5, 1.5, rows)
    spread = x.std(0)
    expected = Ridge(2.0).fit(x / spread, y, weight)
    model = regression.fit_linear(x, y, ridge=2.0, sample_weight=weight)
    np.testing.assert_allclose(model.coefficients * spread, expected.coef_, atol=1e-4)
    assert model.intercept == pytest.approx(expected.intercept_, abs=2e-3)


def test_a_tiny_ridge_gives_the_textbook_prediction_variance():
    design, new = (np.column_stack([np.ones(len(a)), a]) for a in (X, NEW))
    noise = np.linalg.lstsq(design, Y)[1][0] / (60 - 21)
    leverage = np.sum(new @ np.linalg.inv(design.T @ design) * new, axis=1)
    prediction = regression.predict(regression.fit_linear(X, Y, ridge=1e-6), NEW)
    np.testing.assert_allclose(prediction.std**2, noise * (1 + leverage), rtol=1e-3)


def test_the_default_ridge_maximises_the_evidence():
    expected = BayesianRidge().fit(X / X.std(0), Y)
    ratio = regression.fit_linear(X, Y).ridge / (expected.lambda_ / expected.alpha_)
    assert 1 / 1.5 < ratio < 1.5


def test_noise_free_data_is_fitted_closely():
    model = regression.fit_linear(X, X[:, 0] - X[:, 1])
    np.testing.assert_allclose(model.coefficients, np.r_[1, -1, np.zeros(18)], atol=1e-4)


def test_two_rows_give_no_confident_interval():
    assert np.all(regression.predict(regression.fit_linear(X[:2], Y[:2]), NEW).std > Y[:2].std())


def test_a_missing_input_gives_the_targets_own_distribution():
    new = NEW.copy()
    new[2, 5] = np.nan
    prediction = regression.predict(regression.fit_linear(X, Y), new)
    assert (prediction.mean[2], prediction.std[2]) == pytest.approx((Y.mean(), Y.std()), rel=1e-5)


def test_a_column_never_observed_is_ignored():
    x = np.column_stack([X[:, :-1], np.full(60, np.nan)])
    expected = (
        Ridge(2.0).fit(X[:, :-1] / X[:, :-1].std(0), Y).predict(NEW[:, :-1] / X[:, :-1].std(0))
    )
    mean = regression.predict(regression.fit_linear(x, Y, ridge=2.0), NEW).mean
    np.testing.assert_allclose(mean, expected, atol=1e-3)


def test_long_queries_equal_short_ones():
    model = regression.fit_linear(X, Y)
    long, short = (regression.predict(model, x) for x in (np.tile(NEW, (600, 1)), NEW))
    np.testing.assert_allclose(long.std, np.tile(short.std, 600), rtol=1e-5)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: regression.fit_linear(X, Y[1:]), "`y` has 59"),
        (lambda: regression.fit_linear(X[:1], Y[:1]), "needs 2 rows"),
        (lambda: regression.fit_linear(X, Y, ridge=[1, 2]), "`ridge`"),
        (
            lambda: regression.fit_linear(X, pd.Series(Y), sample_weight=pd.Series(Y**2)[::-1]),
            "different indexes",
        ),
        (lambda: regression.fit_linear(X, Y, sample_weight=-np.ones(60)), "`sample_weight`"),
        (lambda: regression.predict(regression.fit_linear(X, Y), NEW[0]), r"x\[None\]"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
