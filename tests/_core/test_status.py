import pickle

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxts import _core as core
from jaxts._core import NormalPrediction, Status, StatusError, StatusWarning


def result(status):
    return core.void_if_failed(NormalPrediction(jnp.ones(2), jnp.ones(2), jnp.int32(status)))


@pytest.mark.parametrize("status", [status for status in Status if status != Status.OK])
def test_a_plain_call_raises_or_warns(status):
    expectation = pytest.raises(StatusError) if status.failed else pytest.warns(StatusWarning)
    with expectation as caught:
        core.report(result(status), **{status.name: "Detail."})
    assert str(caught.value if status.failed else caught[0].message) == f"{status.message} Detail."


def test_under_a_transform_only_failures_become_nan():
    statuses = jnp.array([Status.OK, Status.NOT_CONVERGED, Status.SOLVE_FAILED])
    batch = jax.vmap(lambda status: core.report(result(status)))(statuses)
    np.testing.assert_array_equal(batch.mean[:, 0], [1, 1, np.nan])
    np.testing.assert_array_equal(batch.status, statuses)


def test_a_cause_outranks_the_failed_solve_that_follows():
    solve = core.non_finite({"a": jnp.ones(2), "b": jnp.array([np.inf]), "n": jnp.arange(2)})
    cause = core.flag(jnp.array([False, True]), Status.INFINITE_INPUT)
    assert core.worst(solve, Status.NOT_CONVERGED) == Status.SOLVE_FAILED
    assert core.worst(solve, cause) == Status.INFINITE_INPUT
    assert core.non_finite(jnp.ones(2)) == Status.OK


def test_an_error_can_cross_between_processes():
    error = pickle.loads(pickle.dumps(StatusError(Status.TOO_FEW_ROWS, "Need 12.")))
    assert error.status == Status.TOO_FEW_ROWS
    assert str(error).endswith("Need 12.")
