import jax
import numpy as np
import pytest
from scipy.optimize import linprog
from statsmodels.tsa.api import Holt

import jaxts
from jaxts import evolution, var
from jaxts.var import _chromosome
from tests.var.support import hidden, simulated

KEY = jax.random.key(0)
SERIES = simulated(60) / [1, 30, 0.1]


def fit_varga(series, generations, **options):
    return var.fit_varga(
        KEY, series, max_order=2, population=32, generations=generations, **options
    )


def design(series):
    centred = series - series.mean(axis=0)
    padded = np.vstack([np.zeros(3), centred])
    return np.hstack([padded[1:-1], padded[:-2]]), centred[1:]


def error_of(coefficients, series):
    lags, targets = design(series)
    return np.abs(targets - lags @ np.hstack(np.asarray(coefficients)).T).sum()


def least_error(series):
    lags, targets = design(series)
    slack = np.eye(len(lags))
    cost, bounds = [0] * 6 + [1] * 2 * len(lags), [(None, None)] * 6 + [(0, None)] * 2 * len(lags)
    matrix = np.hstack([lags, slack, -slack])
    return sum(linprog(cost, A_eq=matrix, b_eq=y, bounds=bounds).fun for y in targets.T)


def test_one_vmap_fits_unequal_and_awkward_series_as_in_the_slides():
    awkward = np.column_stack([SERIES[:, 0], SERIES[:, 0], np.ones(60)])
    cohort = var.stack([SERIES, SERIES[:35], SERIES[:2], hidden(SERIES, 0.2), awkward, SERIES[:1]])
    fit = jax.jit(jax.vmap(lambda series: fit_varga(series, 1500)))
    models = fit(cohort)
    coefficients, errors = np.asarray(models.coefficients), np.asarray(models.search_errors)
    status = jaxts.Status
    assert models.status.tolist() == [
        0,
        0,
        status.FEW_CALIBRATION_POINTS,
        0,
        0,
        status.TOO_FEW_ROWS,
    ]
    assert np.isfinite(coefficients[:5]).all()
    assert (np.diff(errors[:5]) <= 0).all()
    assert not coefficients[4, :, 2].any() and not coefficients[4, :, :, 2].any()
    for member, series in enumerate([SERIES, SERIES[:35]]):
        assert errors[member, -1] == pytest.approx(error_of(coefficients[member], series), rel=1e-4)
        assert 1 <= errors[member, -1] / least_error(series) < 1.08
        assert models.order[member] == 2


def test_the_seeded_search_starts_near_the_linear_programs_optimum():
    model = fit_varga(SERIES, 50, seeded=True, crossover="rows")
    ratios = np.asarray(model.search_errors) / least_error(SERIES)
    assert 1 - 1e-5 < ratios[-1] <= ratios[0] < 1.01


def test_the_sparse_search_finds_the_true_links():
    truth = np.array([[0.7, 0, 0], [0.6, 0, 0], [0, -0.6, 0.5]])
    series = np.random.default_rng(0).normal(size=(250, 3))
    for t in range(1, 250):
        series[t] += truth @ series[t - 1]
    model = fit_varga(series, 200, sparsity=4, crossover="rows", survival=evolution.truncation)
    np.testing.assert_array_equal(np.asarray(model.coefficients) != 0, [truth != 0, 0 * truth])


def test_crossover_cuts_the_lag_sequence_inside_the_shorter_parent():
    def parents(gene, order):
        genes = np.full((300, 2, 3, 2), _chromosome.ZERO, np.int16)
        genes[:, :, :order] = gene
        members = _chromosome.Chromosome(genes, np.full(300, order, np.int32))
        return evolution.Population(members, np.zeros(300))

    first, second = jax.jit(_chromosome.one_point)(KEY, parents(1, 1), parents(2, 3))
    sequence = np.swapaxes(np.asarray(first.genes), 1, 2).reshape(300, -1)
    assert (np.diff(sequence) >= 0).all()
    assert set((sequence == 1).sum(axis=1)) == {0, 1, 2, 3}
    assert (set(first.order.tolist()), set(second.order.tolist())) == ({3}, {1})
    assert (np.asarray(second.genes)[:, :, 1:] == _chromosome.ZERO).all()


def test_holt_winters_equals_statsmodels_and_matches_a_grid():
    rng = np.random.default_rng(0)
    series = np.cumsum(np.cumsum(rng.normal(0, 0.2, (30, 3)), axis=0), axis=0) + SERIES[:30]
    model = var.fit_holt_winters(KEY, series, norm="squared")
    fitted, ahead = np.asarray(var.one_step(model, series).mean), var.forecast(model, series, 2)
    first, second = np.meshgrid(*[np.linspace(0, 1, 101)] * 2)
    for k, (a, c) in enumerate(np.asarray(model.gains, float)):
        x = series[:, k]
        peer = Holt(x[1:], initialization_method="known", initial_level=x[0], initial_trend=0)
        peer = peer.fit(a, c, optimized=False)
        np.testing.assert_allclose(fitted[1:, k], peer.fittedvalues, atol=1e-3)
        np.testing.assert_allclose(ahead.mean[:, k], peer.forecast(2), atol=1e-3)
        growth = float(ahead.std[1, k] / ahead.std[0, k])
        assert growth == pytest.approx(np.hypot(1, a + a * c), rel=1e-3)

        level, trend, total = x[0], 0, 0
        for value in x[1:]:
            error = value - level - trend
            level, trend = level + trend + first * error, trend + first * second * error
            total = total + error**2
        assert peer.sse < 1.005 * total.min()


@pytest.mark.parametrize(
    "option",
    [
        {"population": 7},
        {"generations": 0},
        {"max_order": 0},
        {"crossover": "two_point"},
        {"norm": 2},
        {"sparsity": 0},
        {"mutation_rate": 5},
        {"order_rate": [0.1, 0.2]},
        {"survival": "roulette"},
    ],
    ids=lambda option: next(iter(option)),
)
def test_bad_settings_are_named(option):
    with pytest.raises(ValueError, match=f"`{next(iter(option))}`"):
        var.fit_varga(KEY, SERIES, **option)
