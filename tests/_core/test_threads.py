import jax.numpy as jnp
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from jaxts._core import in_threads


def blas_threads(_=None):
    return {
        library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas"
    }


def test_results_keep_their_order_and_the_callers_precision(float64):
    with in_threads(lambda n: jnp.asarray(n / 10).item(), range(9), 3) as results:
        assert list(results) == [n / 10 for n in range(9)]


def test_blas_has_one_thread_meanwhile_and_its_own_number_after_an_error():
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        with pytest.raises(KeyError), in_threads(blas_threads, range(2), 2) as results:
            assert next(results) <= {1}
            raise KeyError
        assert blas_threads() == before
