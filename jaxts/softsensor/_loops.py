"""Skipping and repeating work on a large state, without copying it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jax.custom_batching import custom_vmap
from jax.experimental.xla_metadata import set_xla_metadata
from jaxtyping import Array

State = TypeVar("State")


def repeat(
    step: Callable[..., State], times: Array, limit: int, state: State, *given: Any
) -> State:
    """Apply `state = step(state, *given)` `times` times, which is at most `limit`.

    `step` must close over no traced value. Unlike `lax.cond`, a loop updates its state in place.
    """
    return _repeat(step, limit, times.astype(jnp.int32), state, given)


def when(needed: Array, step: Callable[..., State], state: State, *given: Any) -> State:
    """`step(state, *given)` if `needed`, else `state`. See `repeat`."""
    return repeat(step, needed, 1, state, *given)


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


def as_one_kernel(function: Callable[..., tuple[State, Array]], *given: Any) -> tuple[State, Array]:
    """`function(*given)`, compiled for a CPU as one piece of machine code.

    XLA does that to small loops. In a larger one it schedules each operation apart, which takes
    longer than most of them do. `function` must not factorise, sort or scatter, nor close over a
    traced value. Batches, derivatives and untried releases of JAX take the usual route.
    """
    if jax.default_backend() != "cpu" or jax.__version_info__ >= (0, 12):
        return function(*given)

    @custom_vmap
    def fused(*given: Any) -> tuple[State, Array]:
        state, output = jax.jit(function)(*given)
        # The mark lands on the call that made `output`.
        return state, set_xla_metadata(output, xla_cpu_small_call="true", inlineable="false")

    @fused.def_vmap
    def batched(size: int, is_batched: list[Any], *given: Any) -> tuple[Any, Any]:
        axes = jax.tree.map(lambda mapped: 0 if mapped else None, tuple(is_batched))
        with jax.default_matmul_precision("highest"):
            result = jax.vmap(function, axes, axis_size=size)(*given)
        return result, jax.tree.map(lambda _: True, result)

    @jax.custom_jvp
    def differentiable(*given: Any) -> tuple[State, Array]:
        return fused(*given)

    @differentiable.defjvp
    def derivative(primals: tuple, tangents: tuple) -> tuple[Any, Any]:
        with jax.default_matmul_precision("highest"):
            return jax.jvp(function, primals, tangents)

    return differentiable(*given)
