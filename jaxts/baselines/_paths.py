"""Simulated futures of an ensemble of one-step models, and how far to believe their spread."""

from typing import Any, Protocol

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import interpolate, masked_mean, spread_rows, windows_ending_at
from jaxts.baselines._training import Training, normal

_REPLAYS = 32
_REPLAY_MEMBERS = 20
_GROWTH_RANGE = (0.1, 10.0)


class Member(Protocol):
    """A one-step model in standardised units. An ensemble stacks them along axis 0."""

    @property
    def noise(self) -> Array: ...

    def start(self, window: Array, /) -> Any: ...

    def absorb(self, state: Any, value: Array, /) -> Any: ...

    def predict(self, state: Any, /) -> Array: ...


def simulate(
    key: PRNGKeyArray, members: Member, windows: Float[Array, "members paths order"], horizon: int
) -> Float[Array, "members paths horizon"]:
    """Each member's predictions after each of its windows, fed back with noise."""

    def path(member: Member, window: Array, shocks: Array) -> Array:
        def step(state: Any, shock: Array) -> tuple[Any, Array]:
            expected = member.predict(state)
            return member.absorb(state, expected + member.noise * shock), expected

        return jax.lax.scan(step, member.start(window), shocks)[1]

    # With time first, a longer horizon leaves the earlier steps as they were.
    shocks = normal(key, (horizon, *windows.shape[:2]), windows.dtype)
    return jax.vmap(jax.vmap(path, (None, 0, 1)), (0, 0, 1))(members, windows, shocks)


def fit_growth(key: PRNGKeyArray, members: Member, training: Training, order: int) -> Array:
    """How much squared errors grow after step one, over how much the paths' variance does.

    Paths treat all noise as if it moved the process. Sensor noise does not, so left alone they
    fan out too fast. Comparing growth, not level, cancels most of the optimism of replaying the
    training data.
    """
    stride = max(1, len(members.noise) // _REPLAY_MEMBERS)
    some = jax.tree.map(lambda leaf: leaf[::stride], members)
    firsts, filled = spread_rows(training.is_target, _REPLAYS)
    windows = windows_ending_at(interpolate(training.values), training.sequence, firsts, order, -1)
    futures = windows_ending_at(training.values, training.sequence, firsts, order, order - 1)
    known = ~jnp.isnan(futures) & filled[:, None]
    windows = jnp.where(filled[:, None], windows, 0)
    paths = simulate(key, some, jnp.broadcast_to(windows, (len(some.noise), *windows.shape)), order)
    spread = jnp.var(paths, axis=0, ddof=1)
    # The mean of so few paths adds an error of its own.
    squares = (jnp.where(known, futures, 0) - paths.mean(axis=0)) ** 2 - spread / len(paths)
    observed, simulated = (masked_mean(a - a[:, :1], known, axis=None) for a in (squares, spread))
    grows = simulated > 0
    return jnp.clip(jnp.where(grows, observed / jnp.where(grows, simulated, 1), 1), *_GROWTH_RANGE)
