"""Calling compiled code on a state of many small arrays, each of which would cost microseconds."""

import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxts._core._inputs import Values
from jaxts._core._transforms import compiled

Result = TypeVar("Result")

# Copying a longer array takes more time than passing it alone.
_LONGEST_PACKED = 2048


def compiled_with_packing(function: Callable[..., Result]) -> Callable[..., Result]:
    """`compiled`, for plain calls. The small 32-bit arrays go in, and come out, in one buffer.

    Those of the result are read-only NumPy views of it.
    """

    @compiled
    def on_packed(packed: _Packed) -> _Packed:
        return _pack_on_device(function(*_unpack_on_device(packed)))

    return lambda *arguments: _unpack_on_host(on_packed(_pack_on_host(arguments)))


@dataclasses.dataclass(frozen=True, eq=False)
class _Layout:
    """Which leaves of a tree are `small`, and a `record` type that has a field for each of them."""

    structure: Any
    small: list[bool]
    large: list[bool]
    record: np.dtype

    def tree(self, small: Any, large: Any) -> Any:
        sources = iter(large), iter(small)
        return self.structure.unflatten([next(sources[is_small]) for is_small in self.small])


@jax.tree_util.register_dataclass
@dataclasses.dataclass(frozen=True)
class _Packed:
    words: Values
    large: list[Values]
    layout: _Layout = dataclasses.field(metadata={"static": True})


@functools.cache
def _layout(structure: Any, kinds: tuple[tuple[np.dtype, tuple[int, ...]], ...]) -> _Layout:
    small = [
        bool(dtype.itemsize == 4 and 0 < np.prod(shape) <= _LONGEST_PACKED)
        for dtype, shape in kinds
    ]
    record = np.dtype([("", *kind) for kind in itertools.compress(kinds, small)])
    return _Layout(structure, small, [not is_small for is_small in small], record)


def _split(tree: Any) -> tuple[tuple[Values, ...], list[Values], _Layout]:
    leaves, structure = jax.tree.flatten(tree)
    layout = _layout(structure, tuple([(leaf.dtype, leaf.shape) for leaf in leaves]))
    small, large = (itertools.compress(leaves, kept) for kept in (layout.small, layout.large))
    return tuple(small), list(large), layout


def _pack_on_host(tree: Any) -> _Packed:
    small, large, layout = _split(tree)
    return _Packed(np.array([small], layout.record).view(np.uint32), large, layout)


def _unpack_on_host(packed: _Packed) -> Any:
    record = np.asarray(packed.words).view(packed.layout.record)[0]
    return packed.layout.tree(record, packed.large)


def _pack_on_device(tree: Any) -> _Packed:
    small, large, layout = _split(tree)
    words = [jax.lax.bitcast_convert_type(leaf, np.uint32).ravel() for leaf in small]
    return _Packed(jnp.concatenate(words), large, layout)


def _unpack_on_device(packed: _Packed) -> Any:
    record = packed.layout.record
    fields = [record[index] for index in range(len(record))]
    parts = jax.lax.split(packed.words, [field.itemsize // 4 for field in fields])
    small = [
        jax.lax.bitcast_convert_type(part.reshape(field.shape), field.base)
        for part, field in zip(parts, fields, strict=True)
    ]
    return packed.layout.tree(small, packed.large)
