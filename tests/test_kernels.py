import jax
import numpy as np
import pytest
from sklearn.gaussian_process import kernels as oracle

from jaxts.kernels import Gaussian, Linear, Matern

rng = np.random.default_rng(0)
X, Z, WIDTHS = rng.normal(size=(7, 6)), rng.normal(size=(5, 6)), rng.uniform(1, 3, 6)


@pytest.mark.parametrize(
    ("kernel", "expected"),
    [
        (Gaussian(2), oracle.RBF(2)),
        (Gaussian(WIDTHS), oracle.RBF(WIDTHS)),
        *[(Matern(WIDTHS, nu), oracle.Matern(WIDTHS, nu=nu)) for nu in (0.5, 1.5, 2.5)],
        (
            (Gaussian(2) + Linear(2)) * (Matern(3) + Gaussian(1)),
            (oracle.RBF(2) + 0.25 * oracle.DotProduct(0))
            * (oracle.Matern(3, nu=2.5) + oracle.RBF()),
        ),
    ],
)
def test_kernels_match_scikit_learn(kernel, expected):
    np.testing.assert_allclose(kernel(X, Z), expected(X, Z), atol=2e-6)


def test_rough_distances_are_close():
    kernel = Gaussian(WIDTHS)
    rough = jax.jit(lambda x, z: kernel.excess(x, z, rough=True))(X, Z)
    np.testing.assert_allclose(1 + rough, oracle.RBF(WIDTHS)(X, Z), atol=2e-6)


def test_the_excess_of_a_wide_kernel_keeps_its_digits():
    excess = jax.jit(Gaussian.excess)(Gaussian(1e4), X[:, :1], Z[:, :1])
    np.testing.assert_allclose(excess, -((X[:, :1] - Z[:, :1].T) ** 2) / 2e8, rtol=1e-3)


def test_epoch_seconds_stay_apart():
    t = np.arange(5.0)
    np.testing.assert_allclose(Gaussian(60)(1.7e9 + 60 * t), Gaussian(1)(t), atol=1e-6)


def test_gradients_are_finite_at_zero_distance():
    gradients = jax.jit(jax.grad(lambda w, x: Matern(w, 0.5)(x).sum(), (0, 1)))(WIDTHS, X)
    assert all(np.isfinite(g).all() for g in gradients)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Gaussian(0), "`width` must be positive"),
        (lambda: Gaussian([1, 2])(X), "each of the 6 inputs"),
        (lambda: Matern(1, 2.0), "`smoothness`"),
        (lambda: Linear()(X, Z[:, :2]), "`z` has 2"),
    ],
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_gap_in_the_first_row_does_not_cost_the_precision_of_the_others():
    assert Gaussian(1.0)(np.array([np.nan, 1e9, 1e9 + 1]))[1, 2] == pytest.approx(np.exp(-0.5))
