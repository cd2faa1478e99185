import jax
import pytest


@pytest.fixture(scope="module", autouse=True)
def quick_compilation():
    """These programs run briefly, so tuning their machine code would cost more than it saves."""
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)
