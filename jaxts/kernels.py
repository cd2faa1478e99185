"""Kernels, with widths in the data's own units. Combine them with `+` and `*`.

A width is one number, or one number per input. Widths are the kernels' only array leaves, so
`vmap` sweeps them and `grad` differentiates them.
"""

import abc
import functools
import math
from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from jaxts._core import (
    Values,
    as_matrix,
    as_positive,
    compiled,
    in_transform,
    narrow,
    pad_back,
    padded_length,
    safe_sqrt,
    storable,
    take_rows,
)

__all__ = ["Gaussian", "Kernel", "Linear", "Matern", "Product", "Sum"]

Rows = Float[Array, "rows inputs"]
Columns = Float[Array, "columns inputs"]
Gram = Float[Array, "rows columns"]

# Up to this many inputs, subtracting is as quick as a matrix product.
_FEW_INPUTS = 4
_INPUTS_AT_ONCE = 8
# The Matérn polynomials less their leading 1, by smoothness.
_MATERN_TERMS: dict[float, Callable[[Array], Array]] = {
    0.5: jnp.zeros_like,
    1.5: lambda s: s,
    2.5: lambda s: s + s**2 / 3,
}


class Kernel(eqx.Module):
    """A covariance function k(x, x') = `level` + `excess`(x, x').

    A wide kernel is almost constant, and float32 would round its variation away. Models with a
    bias therefore work with the excess, which is computed without that cancellation.
    """

    def __call__(self, x: Any, z: Any = None) -> Gram:
        """k between every row of `x` and every row of `z` (default `x`). A vector is one input."""
        x = as_matrix(x, "x")
        z = x if z is None else as_matrix(z, "z")
        if x.shape[1] != z.shape[1]:
            raise ValueError(f"`x` has {x.shape[1]} inputs, but `z` has {z.shape[1]}.")
        dtype = np.result_type(x.dtype, z.dtype)
        if self.stationary and isinstance(x, np.ndarray) and isinstance(z, np.ndarray) and len(x):
            # Only differences matter, and narrowing would lose them beside a large offset.
            first = np.take_along_axis(x, np.isfinite(x).argmax(axis=0)[None], axis=0)
            origin = np.nan_to_num(first, posinf=0, neginf=0)
            x, z = x - origin, z - origin
        kernel = self.checked(x.shape[1], dtype)
        x, z = narrow(x, "x", dtype), narrow(z, "z", dtype)
        if in_transform(kernel, x, z):
            return _gram(kernel, x, z)
        padded = (pad_back(rows, padded_length(len(rows), per_octave=8), 0) for rows in (x, z))
        return take_rows(_gram(kernel, *padded), slice(len(x)), slice(len(z)))

    def __add__(self, other: "Kernel") -> "Sum":
        return Sum(self, other) if isinstance(other, Kernel) else NotImplemented

    def __mul__(self, other: "Kernel") -> "Product":
        return Product(self, other) if isinstance(other, Kernel) else NotImplemented

    def checked(self, inputs: int, dtype: Any) -> "Kernel":
        """This kernel in `dtype`, or an error if its widths do not suit that many inputs."""
        for width in jax.tree.leaves(self):
            if width.shape not in ((), (inputs,)):
                raise ValueError(
                    f"`width` must be one number or one for each of the {inputs} inputs, "
                    f"but has shape {width.shape}. Use `jax.vmap` for a sweep."
                )
        return jax.tree.map(lambda width: narrow(width, "width", dtype), self)

    @property
    @abc.abstractmethod
    def level(self) -> float:
        """k(0, 0)."""

    @property
    @abc.abstractmethod
    def stationary(self) -> bool:
        """Whether k depends on x - x' alone."""

    @abc.abstractmethod
    def excess(self, x: Rows, z: Columns, rough: bool = False) -> Gram:
        """k - `level` for every pair of rows.

        `rough` takes distances from a matrix product. That is several times faster, but their
        error grows with the square of the inputs' distance from zero, in widths.
        """


@storable("Gaussian")
class Gaussian(Kernel):
    """k = exp(-|x - x'|² / 2 width²), for very smooth functions."""

    width: Float[Values, "*inputs"]

    def __init__(self, width: Any) -> None:
        self.width = as_positive(width, "width")

    @property
    def level(self) -> float:
        return 1.0

    @property
    def stationary(self) -> bool:
        return True

    def excess(self, x: Rows, z: Columns, rough: bool = False) -> Gram:
        return jnp.expm1(-_squared_distances(x, z, self.width, rough) / 2)


@storable("Matern")
class Matern(Kernel):
    """k = p(s) exp(-s) with s = sqrt(2 smoothness) |x - x'| / width, for rougher functions.

    For `smoothness` 0.5, 1.5 and 2.5, p is 1, 1 + s and 1 + s + s²/3, and the functions have
    no, one and two derivatives.
    """

    width: Float[Values, "*inputs"]
    smoothness: float = eqx.field(static=True)

    def __init__(self, width: Any, smoothness: float = 2.5) -> None:
        if not isinstance(smoothness, float | np.floating) or smoothness not in _MATERN_TERMS:
            raise ValueError(f"`smoothness` must be a static 0.5, 1.5 or 2.5, not {smoothness!r}.")
        self.width = as_positive(width, "width")
        self.smoothness = float(smoothness)

    @property
    def level(self) -> float:
        return 1.0

    @property
    def stationary(self) -> bool:
        return True

    def excess(self, x: Rows, z: Columns, rough: bool = False) -> Gram:
        s = math.sqrt(2 * self.smoothness) * safe_sqrt(_squared_distances(x, z, self.width, rough))
        return jnp.expm1(-s) + _MATERN_TERMS[self.smoothness](s) * jnp.exp(-s)


@storable("Linear")
class Linear(Kernel):
    """k = x·x' / width², for trends that carry on outside the data.

    The regressors measure x from the mean of their training inputs.
    """

    width: Float[Values, "*inputs"]

    def __init__(self, width: Any = 1.0) -> None:
        self.width = as_positive(width, "width")

    @property
    def level(self) -> float:
        return 0.0

    @property
    def stationary(self) -> bool:
        return False

    def excess(self, x: Rows, z: Columns, rough: bool = False) -> Gram:
        width = self.width.reshape(1, -1)
        return (x / width) @ (z / width).T


@storable("KernelSum")
class Sum(Kernel):
    """`left + right`: independent effects that add."""

    left: Kernel
    right: Kernel

    @property
    def level(self) -> float:
        return self.left.level + self.right.level

    @property
    def stationary(self) -> bool:
        return self.left.stationary and self.right.stationary

    def excess(self, x: Rows, z: Columns, rough: bool = False) -> Gram:
        return self.left.excess(x, z, rough) + self.right.excess(x, z, rough)


@storable("KernelProduct")
class Product(Kernel):
    """`left * right`: points are alike only where both kernels say so."""

    left: Kernel
    right: Kernel

    @property
    def level(self) -> float:
        return self.left.level * self.right.level

    @property
    def stationary(self) -> bool:
        return self.left.stationary and self.right.stationary

    def excess(self, x: Rows, z: Columns, rough: bool = False) -> Gram:
        left, right = self.left.excess(x, z, rough), self.right.excess(x, z, rough)
        return left * right + self.right.level * left + self.left.level * right


def _squared_distances(x: Rows, z: Columns, width: Values, rough: bool) -> Gram:
    x, z = x / width.reshape(1, -1), z / width.reshape(1, -1)
    if rough and x.shape[1] > _FEW_INPUTS:
        return jnp.maximum(jnp.sum(x**2, 1)[:, None] + jnp.sum(z**2, 1)[None] - 2 * x @ z.T, 0)
    if x.shape[1] <= _INPUTS_AT_ONCE:
        return _sum_of_squares(x.T, z.T)

    # A few inputs at a time, so that no (rows, columns, inputs) array is ever held.
    def in_groups(rows: Array) -> Array:
        padded = jnp.pad(rows.T, ((0, -rows.shape[1] % _INPUTS_AT_ONCE), (0, 0)))
        return padded.reshape(len(padded) // _INPUTS_AT_ONCE, _INPUTS_AT_ONCE, len(rows))

    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def add_group(total: Gram, pair: tuple[Array, Array]) -> tuple[Gram, None]:
        return total + _sum_of_squares(*pair), None

    start = jnp.zeros((len(x), len(z)), x.dtype)
    return jax.lax.scan(add_group, start, (in_groups(x), in_groups(z)))[0]


def _sum_of_squares(x: Float[Array, "inputs rows"], z: Float[Array, "inputs columns"]) -> Gram:
    terms = [(a[:, None] - b[None]) ** 2 for a, b in zip(x, z, strict=True)]
    return functools.reduce(jnp.add, terms)


@compiled
def _gram(kernel: Kernel, x: Any, z: Any) -> Gram:
    return kernel.level + kernel.excess(x, z)
