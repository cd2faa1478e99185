import jax
import jax.numpy as jnp
import numpy as np
import pytest

from jaxts._core import in_chunks


def score(scale, pair):
    return {"sum": jnp.sum(jnp.sin(scale * jnp.outer(pair[0], pair[0]))), "count": pair[1] + 1}


def chunked(scale, pair):
    return in_chunks(score, scale, pair)


@pytest.mark.parametrize("size", [0, 1, 601])
def test_it_equals_a_plain_vmap_and_so_does_its_gradient(size):
    pair = np.random.default_rng(0).normal(size=(size, 3)).astype(np.float32), np.arange(size)

    def results(function):
        batch = jax.vmap(jax.jit(function), (None, 0))
        return batch(0.5, pair), jax.grad(lambda s: batch(s, pair)["sum"].sum())(0.5)

    for ours, theirs in zip(*(jax.tree.leaves(results(f)) for f in (chunked, score)), strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-5)


def test_working_memory_does_not_grow_with_the_batch():
    def working_bytes(size):
        batch = jax.jit(jax.vmap(lambda x: in_chunks(lambda x: jnp.linalg.det(jnp.outer(x, x)), x)))
        return batch.lower(np.ones((size, 40))).compile().memory_analysis().temp_size_in_bytes

    assert working_bytes(16_384) < 2 * working_bytes(1024)
