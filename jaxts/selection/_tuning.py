"""Tuning positive settings by gradient descent."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Status,
    as_count,
    as_positive,
    choose,
    flag,
    report,
    setting_status,
    void_if_failed,
    worst,
)
from jaxts.selection._batches import as_data

if TYPE_CHECKING:
    import optax

_ADAM_RATE = 0.1
# A descent has not converged if its last tenth made more than this share of its progress.
_LATE_PROGRESS = 0.05


class Tuning(eqx.Module):
    """`best` holds the settings of least loss, as keywords. `losses` is inf where one failed."""

    best: dict[str, Any]
    losses: Float[Array, " steps"]
    status: Int[Array, ""]


def tune(
    loss: Callable[..., Float[Array, ""]],
    data: Any,
    start: Mapping[str, Any],
    *,
    steps: int = 100,
    optimizer: "optax.GradientTransformation | None" = None,
) -> Tuning:
    """Minimise `loss(data, **settings)` over the logarithms of positive settings.

    Use it when there are too many settings for a grid. It finds a local minimum, for one
    gradient per step, and never returns settings worse than the start.

    Args:
        loss: A differentiable scalar. Where it is not finite, the descent backs off.
        data: Any pytree, handed to `loss` with frames as arrays.
        start: Each setting's first value: a positive number, an array of them, or a kernel.
        steps: How many times `loss` is evaluated.
        optimizer: An Optax optimiser that needs only gradients. By default Adam at a rate of 0.1,
            which changes a setting by up to about 10% a step.
    """
    if not isinstance(start, Mapping) or not start:
        raise ValueError("`start` must map at least one setting's name to its first value.")
    settings = {
        name: value if isinstance(value, eqx.Module) else as_positive(value, name)
        for name, value in start.items()
    }
    result = _tune(loss, as_data(data), settings, as_count(steps, "steps"), optimizer)
    return report(result, SOLVE_FAILED="The loss is not finite at `start`.")


@eqx.filter_jit
def _tune(
    loss: Callable[..., Array],
    data: Any,
    start: dict[str, Any],
    steps: int,
    optimizer: "optax.GradientTransformation | None",
) -> Tuning:
    import optax  # Slow to import.

    optimizer = optimizer or optax.adam(_ADAM_RATE)
    # The outcome of a search is a choice, which gradients hold fixed.
    data, start = jax.tree.map(
        lambda leaf: jax.lax.stop_gradient(leaf) if eqx.is_array(leaf) else leaf, (data, start)
    )

    @jax.value_and_grad
    def objective(logs: Any) -> Array:
        with jax.default_matmul_precision("highest"):
            return loss(data, **jax.tree.map(jnp.exp, logs))

    def step(state: tuple, _: None) -> tuple[tuple, Array]:
        logs, memory, best, least = state
        value, gradient = objective(logs)
        value = jnp.nan_to_num(value, nan=jnp.inf, posinf=jnp.inf, neginf=jnp.inf)
        best, least = choose(value < least, (logs, value), (best, least))
        updates, new_memory = optimizer.update(gradient, memory, logs)
        onward = optax.apply_updates(logs, updates), new_memory
        back = jax.tree.map(lambda here, there: (here + there) / 2, logs, best), memory
        usable = jnp.isfinite(value) & jnp.isfinite(optax.tree.norm(gradient))
        return (*choose(usable, onward, back), best, least), value

    logs = jax.tree.map(jnp.log, start)
    least = jnp.array(jnp.inf, jax.eval_shape(objective, logs)[0].dtype)
    state = logs, optimizer.init(logs), logs, least
    (_, _, best, least), losses = jax.lax.scan(step, state, length=steps)
    late = jnp.min(losses[: max(steps * 9 // 10, 1)]) - least
    noise = 1e3 * float(jnp.finfo(least.dtype).eps) * jnp.abs(least)
    status = worst(
        setting_status(*jax.tree.leaves(start)),
        flag(jnp.isinf(least), Status.SOLVE_FAILED),
        flag(late > _LATE_PROGRESS * (losses[0] - least) + noise, Status.NOT_CONVERGED),
    )
    return void_if_failed(Tuning(jax.tree.map(jnp.exp, best), losses, status))
