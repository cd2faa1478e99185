"""Running a user's large `vmap` a chunk or a member at a time."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.custom_derivatives import SymbolicZero

Result = TypeVar("Result")

_CPU_CHUNK = 256
_ACCELERATOR_CHUNK = 16_384


def member_by_member(
    function: Callable[..., Result], accelerator_batch: int | None = None
) -> Callable[..., Result]:
    """`function`, whose `vmap` is a loop, so that no member waits in lockstep for the slowest.

    An accelerator takes `accelerator_batch` members at a time. There is no reverse mode.
    """
    batchable = custom_vmap(function)

    @batchable.def_vmap
    def batched(size: int, is_batched: list[Any], *arguments: Any) -> tuple[Result, Any]:
        singly = accelerator_batch is None or jax.default_backend() == "cpu"

        def member(index: jax.Array) -> Result:
            own = jax.tree.map(lambda m, a: a[index] if m else a, tuple(is_batched), arguments)
            return batchable(*own) if singly else function(*own)

        batch_size = None if singly else min(size, accelerator_batch or size)
        result = jax.lax.map(member, jnp.arange(size), batch_size=batch_size)
        return result, jax.tree.map(lambda _: True, result)

    return batchable


def in_chunks(function: Callable[..., Result], *arguments: Any) -> Result:
    """`function(*arguments)`, which must close over no traced value.

    Under `vmap` its working memory is that of one chunk, however large the batch. On a CPU that
    is faster too: the memory is reused, and a slow member holds up only its own chunk.
    """
    batchable = custom_vmap(function)

    @batchable.def_vmap
    def batched(size: int, is_batched: list[Any], *arguments: Any) -> tuple[Result, Any]:
        leaves, structure = jax.tree.flatten(arguments)
        mapped = jax.tree.leaves(is_batched)
        limit = _CPU_CHUNK if jax.default_backend() == "cpu" else _ACCELERATOR_CHUNK
        chunks = max(1, -(-size // limit))
        chunk = -(-size // chunks)
        # Repeating the last member fills the last chunk, which spares a second compilation.
        members = jnp.minimum(jnp.arange(chunks * chunk), size - 1).reshape(chunks, chunk)

        def run(members: jax.Array) -> Result:
            picked = [leaf[members] if m else leaf for leaf, m in zip(leaves, mapped, strict=True)]
            axes = [0 if m else None for m in mapped]
            return jax.vmap(lambda *own: function(*structure.unflatten(own)), axes)(*picked)

        result = jax.tree.map(lambda a: jax.lax.collapse(a, 0, 2)[:size], jax.lax.map(run, members))
        return result, jax.tree.map(lambda _: True, result)

    # `custom_vmap` has no reverse mode, so derivatives go round it.
    @jax.custom_jvp
    def differentiable(*arguments: Any) -> Result:
        return batchable(*arguments)

    def derivative(primals: tuple, tangents: tuple) -> tuple[Result, Result]:
        leaves, structure = jax.tree.flatten(primals)
        directions = structure.flatten_up_to(tangents)
        moving = [i for i, d in enumerate(directions) if not isinstance(d, SymbolicZero)]

        def of_moving(*values: Any) -> Result:
            replaced = dict(zip(moving, values, strict=True))
            return function(*structure.unflatten(replaced.get(i, x) for i, x in enumerate(leaves)))

        return jax.jvp(of_moving, [leaves[i] for i in moving], [directions[i] for i in moving])

    differentiable.defjvp(derivative, symbolic_zeros=True)
    return differentiable(*arguments)
