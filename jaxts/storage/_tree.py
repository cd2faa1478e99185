"""Between a model and its description: JSON for the structure, and bytes for the arrays."""

import dataclasses
import importlib
import math
from typing import Any

import jax
import numpy as np

from jaxts._core import STORABLE_CLASSES, is_key, is_traced

_NUMBER_TYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "float32", "float64"),
)
# Importing these registers every class that a file can hold.
_MODEL_PACKAGES = (
    "baselines",
    "dbn",
    "fmdbn",
    "kdbn",
    "regression",
    "screening",
    "softsensor",
    "trends",
    "var",
)


class UnusableModelError(Exception):
    """A sound description of a model that this process cannot rebuild."""


@dataclasses.dataclass
class Payload:
    """The arrays' bytes. No more can be read than there are, so a small file stays small."""

    content: memoryview
    used: int = 0

    def read(self, start: int, size: int) -> memoryview:
        self.used += size
        if start < 0 or max(start + size, self.used) > len(self.content):
            raise ValueError("it declares an array that is larger than its data")
        return self.content[start : start + size]


def describe(node: Any, payload: bytearray, where: str = "model") -> Any:
    """`node` as JSON data. Its arrays are appended to `payload`, little-endian in C order."""
    if node is None or type(node) in (bool, int, float, str):
        return node
    if isinstance(node, jax.Array) and is_traced(node):
        raise ValueError(f"`{where}` is being traced. Save it outside `jit`, `vmap` and `grad`.")
    if is_key(node):
        data = describe(jax.random.key_data(node), payload, where)
        return {"kind": "key", "generator": str(jax.random.key_impl(node)), "data": data}
    if isinstance(node, jax.Array | np.ndarray | np.generic) and node.dtype.name in _NUMBER_TYPES:
        start = len(payload)
        payload += np.asarray(node).astype(node.dtype.newbyteorder("<"), copy=False).tobytes()
        return {"kind": "array", "dtype": node.dtype.name, "shape": node.shape, "start": start}
    if type(node) is tuple:
        items = [describe(item, payload, f"{where}[{i}]") for i, item in enumerate(node)]
        return {"kind": "tuple", "items": items}
    for name, cls in STORABLE_CLASSES.items():
        if type(node) is cls:
            fields = {
                field: describe(getattr(node, field), payload, f"{where}.{field}")
                for field in _field_names(cls)
            }
            return {"kind": "module", "class": name, "fields": fields}
    raise ValueError(
        f"`{where}` is a {type(node).__name__}, which cannot be saved. A file holds jaxts models, "
        "numeric arrays, numbers, text, None and tuples of these."
    )


def rebuild(description: Any, payload: Payload) -> Any:
    """The inverse of `describe`. A description that it cannot have written raises `ValueError`."""
    match description:
        case None | bool() | int() | float() | str():
            return description
        case {"kind": "key", "generator": str(generator), "data": {"kind": "array"} as data}:
            return jax.random.wrap_key_data(rebuild(data, payload), impl=generator)
        case {"kind": "array", "dtype": str(dtype), "shape": list(shape), "start": int(start)}:
            return _array(dtype, shape, start, payload)
        case {"kind": "tuple", "items": list(items)}:
            return tuple(rebuild(item, payload) for item in items)
        case {"kind": "module", "class": str(name), "fields": dict(fields)}:
            return _module(name, fields, payload)
    raise ValueError(f"it has an unknown entry, {description!r:.60}")


def _array(type_name: str, shape: list[Any], start: int, payload: Payload) -> jax.Array:
    if type_name not in _NUMBER_TYPES or not all(type(n) is int and n >= 0 for n in shape):
        raise ValueError(f"it declares an array of type {type_name} and shape {shape}")
    dtype = np.dtype(type_name)
    content = payload.read(start, math.prod(shape) * dtype.itemsize)
    values = np.frombuffer(content, dtype.newbyteorder("<")).reshape(shape)
    narrowed = jax.dtypes.canonicalize_dtype(dtype)
    # Wide integers that fit lose nothing; a float64 model would predict differently.
    if narrowed != dtype and (dtype.kind == "f" or np.any(values.astype(narrowed) != values)):
        raise UnusableModelError(
            f"holds a {dtype} model, which JAX would narrow to {narrowed}. "
            "Load and use it inside `with jax.enable_x64(True):`"
        )
    return jax.device_put(values.astype(narrowed, copy=False))


def _module(name: str, fields: dict[str, Any], payload: Payload) -> Any:
    if name not in STORABLE_CLASSES:
        for package in _MODEL_PACKAGES:
            importlib.import_module(f"jaxts.{package}")
    if name not in STORABLE_CLASSES:
        raise UnusableModelError(
            f"holds a {name}, which this jaxts does not know. Upgrade jaxts, or import the "
            "module that defines it"
        )
    cls = STORABLE_CLASSES[name]
    expected = set(_field_names(cls))
    if set(fields) != expected:
        raise UnusableModelError(
            f"holds a {name} with other fields than this jaxts uses (missing: "
            f"{sorted(expected - set(fields))}, unknown: {sorted(set(fields) - expected)}). "
            "Load it with the version that saved it, or fit it again"
        )
    # As when JAX unflattens a pytree, `__init__` is skipped: it would reject a batched model.
    module = object.__new__(cls)
    for field, description in fields.items():
        object.__setattr__(module, field, rebuild(description, payload))
    static = [getattr(module, f.name) for f in dataclasses.fields(cls) if f.metadata.get("static")]
    if any(isinstance(leaf, jax.Array) for leaf in jax.tree.leaves(static)):
        raise ValueError(f"it has an array among the settings of a {name}")
    return module


def _field_names(cls: type) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]
