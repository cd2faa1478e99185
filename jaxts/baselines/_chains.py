"""One NUTS chain as a pure function, so that it can be compiled and vmapped."""

from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array, Bool, PRNGKeyArray
from numpyro.infer import NUTS


def run_chain(
    key: PRNGKeyArray,
    potential: Callable[[dict[str, Array]], Any],
    start: dict[str, Array],
    draws: int,
    **options: Any,
) -> tuple[dict[str, Array], Bool[Array, " draws"]]:
    """`draws` draws after as many steps of warm-up, and which of them diverged."""
    kernel = NUTS(potential_fn=potential, **options)

    def draw(state: Any, _: None) -> tuple[Any, tuple[dict[str, Array], Array]]:
        state = kernel.sample(state, (), {})
        return state, (state.z, state.diverging)

    _, chain = jax.lax.scan(draw, kernel.init(key, draws, start), length=2 * draws)
    return jax.tree.map(lambda leaf: leaf[draws:], chain)
