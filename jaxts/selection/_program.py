"""A sweep's function as one compiled program that runs a chunk of members on every device."""

import functools
import hashlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import jax
import jax.core
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

_KEPT_PROGRAMS = 16
_programs: dict[tuple[bytes, Mesh], Any] = {}


class Member(NamedTuple):
    """The function, traced for one member. What it closes over is in `shared`."""

    jaxpr: Any
    shared: list[Any]
    result: Any

    def run(self, batch: int, shared: list[Any], leaves: list[Any]) -> list[Any]:
        """The leaves of the results for all members of `leaves`, vectorised `batch` at a time."""

        def one(own: list[Any]) -> list[Any]:
            return jax.core.eval_jaxpr(self.jaxpr, shared, *own)

        if batch >= len(leaves[0]) > 1:
            return jax.vmap(one)(leaves)
        return jax.lax.map(one, leaves, batch_size=batch if batch > 1 else None)

    @property
    def largest_array(self) -> int:
        """The bytes of the largest array that one member computes, a guide to its memory."""
        made = [value for step in _steps(self.jaxpr, set()) for value in step.outvars]
        return max(_bytes(value.aval) for value in [*self.jaxpr.invars, *made])

    @property
    def own_bytes(self) -> int:
        """The bytes of one member's arguments and results."""
        return sum(_bytes(value.aval) for value in [*self.jaxpr.invars, *self.jaxpr.outvars])

    @property
    def iterates(self) -> bool:
        """Whether it has a loop whose length depends on the member."""
        return any(step.primitive.name == "while" for step in _steps(self.jaxpr, set()))


def trace(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Member:
    """Trace anew, so that a function which reads a changed global is never stale."""
    one = jax.tree.map(lambda a: jax.ShapeDtypeStruct(a.shape[1:], a.dtype), arguments)
    closed, result = jax.make_jaxpr(lambda own: function(*own), return_shape=True)(one)
    return Member(closed.jaxpr, list(closed.consts), result)


def compile_chunk(
    member: Member, batch: int, mesh: Mesh, shared: list[Any], chunk: list[Any]
) -> Any:
    """The executable for `(shared, chunk)`, with the members split among the mesh's devices."""
    split = PartitionSpec(mesh.axis_names)
    run = functools.partial(member.run, batch)
    if mesh.size > 1:
        # Sharding a plain `vmap` would make every loop wait for all devices at each step.
        specs = (PartitionSpec(), split)
        run = jax.shard_map(run, mesh=mesh, in_specs=specs, out_specs=split, check_vma=False)
    # With unused arguments kept, equal text means an equal program.
    jitted = jax.jit(run, out_shardings=NamedSharding(mesh, split), keep_unused=True)
    lowered = jitted.lower(shared, chunk)
    text = lowered.as_text()
    if "callback" in text:  # The text does not say which Python function is called.
        return lowered.compile()
    signature = str((jax.tree.map(jax.typeof, (shared, chunk)), jax.tree.leaves(member.result)))
    key = hashlib.sha256((text + signature).encode()).digest(), mesh
    _programs[key] = _programs.pop(key, None) or lowered.compile()
    if len(_programs) > _KEPT_PROGRAMS:
        del _programs[next(iter(_programs))]
    return _programs[key]


def _steps(jaxpr: Any, seen: set[int]) -> Iterator[Any]:
    for step in jaxpr.eqns:
        yield step
        for inner in jax.tree.leaves(step.params):
            if hasattr(inner, "eqns") and id(inner) not in seen:
                seen.add(id(inner))
                yield from _steps(inner, seen)


def _bytes(value: Any) -> int:
    return math.prod(getattr(value, "shape", ())) * getattr(value, "dtype", np.dtype(bool)).itemsize
