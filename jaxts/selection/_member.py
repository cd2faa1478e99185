"""A sweep's function, traced for one member."""

import dataclasses
import functools
import math
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jax.extend.core import Literal


@dataclasses.dataclass(frozen=True)
class Program:
    """A trace that equals any other with the same steps, so that `jit` compiles them once."""

    jaxpr: Any = dataclasses.field(compare=False)
    steps: Hashable

    def run(self, batch: int, shared: list[Any], leaves: list[Any]) -> list[Any]:
        """The results for all members of `leaves`, vectorised `batch` at a time."""

        def one(own: list[Any]) -> list[Any]:
            return jax.core.eval_jaxpr(self.jaxpr, shared, *own)

        if batch >= len(leaves[0]) > 1:
            return jax.vmap(one)(leaves)
        return jax.lax.map(one, leaves, batch_size=batch if batch > 1 else None)

    @property
    def own_bytes(self) -> int:
        """The size of one member's arguments and results."""
        return max(1, sum(map(_bytes, [*self.jaxpr.invars, *self.jaxpr.outvars])))


class Member(NamedTuple):
    """A program on flat lists of numeric arrays, and the values that the function closes over."""

    program: Program
    shared: list[Any]
    result: Any

    def rebuilt(self, leaves: list[Any]) -> Any:
        """The program's results in the function's structure."""
        return _restored(self.result, leaves)


def trace(function: Callable[..., Any], arguments: tuple[Any, ...]) -> tuple[Member, list[Any]]:
    """The member, and its arguments' leaves. Unlike `jit`, it sees a global that has changed."""
    outline, results = jax.tree.map(_outline, arguments), []

    def flat(*own: Any) -> list[Any]:
        result = jax.tree.map(jnp.asarray, function(*_restored(outline, own)))
        results.append(jax.tree.map(_outline, result))
        return list(map(as_numbers, jax.tree.leaves(result)))

    leaves = list(map(as_numbers, jax.tree.leaves(arguments)))
    closed = jax.make_jaxpr(flat)(*(jax.ShapeDtypeStruct(a.shape[1:], a.dtype) for a in leaves))
    program = Program(closed.jaxpr, _fingerprint(closed.jaxpr))
    return Member(program, list(closed.consts), results[0]), leaves


@functools.lru_cache(maxsize=64)
def largest_array(program: Program) -> int:
    """The bytes of the largest array that one member computes, a guide to its memory."""
    made = [value for step in _all_steps(program.jaxpr, set()) for value in step.outvars]
    return max(1, *map(_bytes, [*program.jaxpr.invars, *made]))


def is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)


def as_numbers(leaf: Any) -> Any:
    """Keys as integers, since NumPy cannot hold them."""
    return jax.random.key_data(leaf) if is_key(leaf) else leaf


def _outline(leaf: Any) -> Callable[[Any], Any]:
    """The inverse of `as_numbers` for this leaf."""
    if is_key(leaf):
        return functools.partial(jax.random.wrap_key_data, impl=jax.random.key_impl(leaf))
    return lambda numbers: numbers


def _restored(outline: Any, leaves: Any) -> Any:
    restorers, structure = jax.tree.flatten(outline)
    return structure.unflatten(
        restore(leaf) for restore, leaf in zip(restorers, leaves, strict=True)
    )


def _fingerprint(jaxpr: Any) -> Hashable:
    numbers: dict[Any, int] = {}

    def name(value: Any) -> Hashable:
        if isinstance(value, Literal):
            return value.aval, np.asarray(value.val).tobytes()
        return value.aval, numbers.setdefault(value, len(numbers))

    def setting(value: Any) -> Hashable:
        if type(value) in (tuple, list):
            return tuple(map(setting, value))
        if hasattr(value, "eqns") and not getattr(value, "consts", None):
            return _fingerprint(getattr(value, "jaxpr", value))
        return value if isinstance(value, Hashable) else object()

    def describe(step: Any) -> Hashable:
        # JAX keeps the trace of a jitted function, so there is no need to look inside.
        read = (lambda value: value) if step.primitive.name == "jit" else setting
        settings = tuple((key, read(value)) for key, value in step.params.items())
        return (
            step.primitive,
            settings,
            tuple(map(name, step.invars)),
            tuple(map(name, step.outvars)),
        )

    arguments = tuple(map(name, [*jaxpr.constvars, *jaxpr.invars]))
    return arguments, tuple(map(describe, jaxpr.eqns)), tuple(map(name, jaxpr.outvars))


def _all_steps(jaxpr: Any, seen: set[int]) -> Iterator[Any]:
    for step in jaxpr.eqns:
        yield step
        for inner in jax.tree.leaves(step.params):
            if hasattr(inner, "eqns") and id(inner) not in seen:
                seen.add(id(inner))
                yield from _all_steps(inner, seen)


def _bytes(value: Any) -> int:
    shape, dtype = getattr(value.aval, "shape", ()), getattr(value.aval, "dtype", np.dtype(bool))
    return math.prod(shape) * dtype.itemsize
