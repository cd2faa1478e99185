"""Skipping and repeating work on a large state, without copying it."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
from jaxtyping import Array

from jaxts._core import compute_if

State = TypeVar("State")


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
