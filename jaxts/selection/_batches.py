"""Checking a user's pytrees: shared data, and batches that have one entry for each member."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxts._core import as_floats


def as_data(data: Any) -> Any:
    """`data` with arrays in place of frames and their columns, which `jit` cannot take."""
    return jax.tree.map(lambda a: as_floats(a, "data") if hasattr(a, "to_numpy") else a, data)


def as_members(batch: Any, name: str) -> Any:
    """`batch` with arrays for leaves. Tuples and dictionaries are structure; a list is members."""

    def as_array(leaf: Any) -> Any:
        if isinstance(leaf, jax.Array):
            return leaf
        try:
            if isinstance(leaf, list) and leaf and all(isinstance(x, jax.Array) for x in leaf):
                return jnp.stack(leaf)
            array = np.asarray(leaf)
        except ValueError as error:
            raise ValueError(
                f"The members of `{name}` differ in shape. Put gaps in front of the shorter "
                "series, as `frames.to_panel` does."
            ) from error
        if array.dtype.kind not in "biufc":
            raise ValueError(
                f"`{name}` must hold numbers or keys, but has {array.dtype}. For a choice between "
                "functions or words, run one sweep for each."
            )
        return array

    return jax.tree.map(as_array, batch, is_leaf=lambda node: isinstance(node, list))


def count_members(batch: Any, name: str) -> int:
    shapes = [leaf.shape for leaf in jax.tree.leaves(batch)]
    if len({shape[:1] for shape in shapes}) != 1 or shapes[0][:1] in ((), (0,)):
        raise ValueError(
            f"Each array in `{name}` needs the same number of members along axis 0, at least one, "
            f"but the shapes are {shapes}. For every combination of settings, use "
            "`selection.grid`; put what the members share inside the function."
        )
    return shapes[0][0]
