"""Random numbers that are the same in every fit, which therefore needs no key."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

# Looking them up compiles far faster than generating them. A prime count keeps rows of any width
# from repeating early, and NumPy never changes this generator's stream.
_POOL = np.random.RandomState(0).standard_normal(16_381).astype(np.float32)


def fixed_normals(rows: int, columns: int) -> Float[Array, "rows columns"]:
    """Standard normal draws in float32. More rows leave the first ones as they were."""
    index = jnp.arange(rows * columns, dtype=jnp.int32).reshape(rows, columns)
    return jnp.asarray(_POOL)[index % len(_POOL)]
