import jax.numpy as jnp
import numpy as np
import pytest

from jaxts import StatusError, StatusWarning, selection


def loss(goal, width):
    return jnp.where(jnp.all(width < 50), jnp.sum(jnp.log(width / goal) ** 2), jnp.nan)


def tune(goal, start):
    return selection.tune(loss, np.array(goal), {"width": start})


def test_it_finds_the_minimum():
    np.testing.assert_allclose(tune([0.2, 7.0], [1, 1]).best["width"], [0.2, 7], rtol=0.02)


def test_it_backs_off_where_the_loss_fails():
    result = tune([1.0, 100.0], [1, 1])
    assert np.isinf(result.losses).any()
    assert 45 < result.best["width"][1] < 50


def test_a_spent_budget_warns():
    with pytest.warns(StatusWarning, match="not converged"):
        tune([1.0, 1e-30], [1, 1])


def test_a_failed_start_raises():
    with pytest.raises(StatusError, match="`start`"):
        tune([1.0, 1.0], [1, 99])
