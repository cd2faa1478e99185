import jax
import jax.numpy as jnp
import numpy as np

from jaxts._core import compiled, compute_if, is_traced


def test_keywords_are_static_and_products_precise():
    @compiled
    def product(x, *, rows):
        assert is_traced([x]) and not is_traced(rows)
        return x[:rows] @ x

    assert "HIGHEST" in product.lower(jnp.ones((3, 3)), rows=2).as_text()


def test_a_batch_skips_work_that_no_member_needs():
    calls = []

    def doubled_if_positive(x):
        def compute():
            jax.debug.callback(lambda: calls.append(1))
            return 2 * x

        return compute_if(x > 0, compute, x)

    batched = jax.jit(jax.vmap(doubled_if_positive))
    np.testing.assert_array_equal(batched(jnp.array([-1.0, -2])), [-1, -2])
    assert not calls
    np.testing.assert_array_equal(batched(jnp.array([-1.0, 2])), [-1, 4])
    assert calls
