"""Skipping and repeating work on a large state, without copying it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.experimental.xla_metadata import set_xla_metadata
from jax.flatten_util import ravel_pytree
from jaxtyping import Array

from jaxts._core import compute_if

State = TypeVar("State")

# From 0.11, XLA hands large sums to a library that such a kernel cannot call.
_FUSING_RELEASE = (0, 9)


def repeat(step: Callable[..., Any], times: Array, limit: int, state: State, *given: Any) -> State:
    """Apply `state = step(state, *given)` `times` times, which is at most `limit`.

    `step` must close over no traced value. Unlike `lax.cond`, a loop updates its state in place.
    """
    return _repeat(step, limit, times.astype(jnp.int32), state, given)


def when(needed: Array, step: Callable[..., Any], state: State, *given: Any) -> State:
    """`step(state, *given)` if `needed`, else `state`. See `repeat`."""
    return repeat(step, needed, 1, state, *given)


def seldom(needed: Array, step: Callable[..., Any], state: State) -> State:
    """`when` for costly upkeep, which XLA would lift out of a loop and run on every row."""
    return compute_if(needed, lambda: step(state), state)


@functools.partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _repeat(step: Callable, limit: int, times: Array, state: Any, given: tuple) -> Any:
    return jax.lax.fori_loop(jnp.int32(0), times, lambda _, now: step(now, *given), state)


@_repeat.defjvp
def _derivative(step: Callable, limit: int, primals: tuple, tangents: tuple) -> tuple[Any, Any]:
    # A loop of unknown length has no reverse mode, so derivatives take all `limit` turns.
    @jax.checkpoint  # pyright: ignore[reportPrivateImportUsage]
    def bounded(times: Array, state: Any, given: tuple) -> Any:
        def turn(now: Any, index: Array) -> tuple[Any, None]:
            return jax.lax.cond(index < times, step, lambda now, *_: now, now, *given), None

        return jax.lax.scan(turn, state, jnp.arange(limit, dtype=jnp.int32))[0]

    with jax.default_matmul_precision("highest"):
        return jax.jvp(bounded, primals, tangents)


def as_one_kernel(function: Callable[..., tuple[State, Array]], *given: Any) -> tuple[State, Any]:
    """`function(*given)`, compiled for a CPU as one piece of machine code.

    XLA does that to small loops. In a larger one it schedules each operation apart, which takes
    longer than most of them do. `function` must not factorise, sort or scatter, nor close over a
    traced value. Later releases of JAX take the usual route.

    XLA aborts if such a kernel has an argument that is unused or constant. So each type goes in
    as one buffer, and this serves plain calls only, whose arguments are never constants.
    """
    if jax.default_backend() != "cpu" or jax.__version_info__[:2] != _FUSING_RELEASE:
        return function(*given)
    leaves, structure = jax.tree.flatten(given)
    types = [leaf.dtype.name for leaf in leaves]
    buffers, unpack = {}, {}
    for name in sorted(set(types)):
        own = [leaf if leaf.dtype.name == name else None for leaf in leaves]
        buffers[name], unpack[name] = ravel_pytree(own)

    def on_buffers(buffers: dict[str, Array]) -> tuple[State, Array]:
        parts = {name: unpack[name](buffer) for name, buffer in buffers.items()}
        return function(*structure.unflatten(parts[name][i] for i, name in enumerate(types)))

    state, output = jax.jit(on_buffers)(buffers)
    # The mark lands on the call that made `output`.
    return state, set_xla_metadata(output, xla_cpu_small_call="true", inlineable="false")
