"""Padding to a few standard lengths, so that a new length seldom compiles."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from jaxts._core._inputs import Values
from jaxts._core._transforms import is_traced


def padded_length(length: int, minimum: int = 64, per_octave: int = 1) -> int:
    """The next of a few standard lengths: `per_octave` of them between powers of two."""
    step = max(1, (1 << max(length - 1, 1).bit_length() - 1) // per_octave)
    return max(minimum, -(-length // step) * step)


def pad_front(values: Values, length: int, fill: float = np.nan) -> Values:
    """Lengthen axis 0 to `length` with missing rows in front, which change no result."""
    if length == len(values):
        return values
    shape = (length - len(values), *values.shape[1:])
    if isinstance(values, np.ndarray):
        return np.concatenate([np.full(shape, fill, values.dtype), values])
    return jnp.concatenate([jnp.full(shape, fill, values.dtype), values])


def pad_back(values: Values, length: int, fill: float = np.nan) -> Values:
    """`pad_front` at the other end, for streams, which are told how many rows are real."""
    return pad_front(values[::-1], length, fill)[::-1]


def own_rows(lengths: Int[np.ndarray, " series"]) -> Bool[np.ndarray, "series rows"]:
    """The rows that are not padding, if `pad_front` brings each series to the longest."""
    return np.arange(lengths.max(), 0, -1) <= lengths[:, None]


def take_rows(result: Any, *rows: slice) -> Any:
    """Undo padding in a pytree, with one slice for each leading axis. Scalars pass through.

    It works on the host, since slicing in JAX compiles for every length.
    """

    def cut(leaf: Array) -> Array:
        if all(own.indices(n) == (0, n, 1) for own, n in zip(rows, leaf.shape, strict=False)):
            return leaf
        return leaf[rows] if is_traced(leaf) else jax.device_put(np.asarray(leaf)[rows])

    return jax.tree.map(cut, result)
