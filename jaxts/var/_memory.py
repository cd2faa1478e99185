"""What the default model keeps of a series: two levels, some lags, and the size of its errors."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts.var._model import Elapsed, Row, State, count_rows
from jaxts.var._space import Space

# The blocks of the state. The lags follow, latest first.
MEAN, RECENT, LAST = range(3)
# The signals that `terms` mixes.
DRIFT, JUMP, TREND, DEPARTURE = range(4)
SIGNALS = 4

# The share of the recent level that one typical step replaces.
_GAIN = 0.3
# Error sizes are averaged over about this many rows.
_ERROR_SPAN = 10


class Memory(NamedTuple):
    """What is known for certain about each variable.

    Attributes:
        age: The rows since its first value, counting that one.
        staleness: How long before the last row the data in each level lies, on average.
        surprise: The recent mean square of its errors about the recent level.
        support: How many errors that rests on.
    """

    age: Row
    staleness: Float[Array, "2 variables"]
    surprise: Row
    support: Row

    def noise_levels(self) -> tuple[Row, Float[Array, ""]]:
        """Each variable's surprise, shrunk towards the overall one, and the overall one."""
        # In standard units, a variance of 1 is the best guess before any error is seen.
        overall = (jnp.sum(self.support * self.surprise) + 2) / (jnp.sum(self.support) + 2)
        return (self.support * self.surprise + 2 * overall) / (self.support + 2), overall

    @property
    def inflation(self) -> Row:
        """How much the error of a level from so few rows adds to the noise."""
        return 1 + 1 / jnp.maximum(self.age, 1)


def blank(variables: int, order: int, dtype: Any) -> tuple[Memory, State]:
    zeros = jnp.zeros((LAST + order, variables), dtype)
    return Memory(zeros[0], zeros[:LAST], zeros[0], zeros[0]), zeros


def level(state: State) -> Row:
    """The forecast when nothing has been learnt: halfway between the two levels."""
    return (state[MEAN] + state[RECENT]) / 2


def absorb(memory: Memory, state: State, row: Row, elapsed: Elapsed) -> State:
    levels = state[:LAST] + _gains(memory, elapsed) * (row[None] - state[:LAST])
    # The first value also stands in for the lags before it.
    older = jnp.where(memory.age[None] > 0, state[LAST:-1], row[None])
    return jnp.concatenate([levels, row[None], older])


def remember(memory: Memory, state: State, row: Row, elapsed: Elapsed) -> Memory:
    scored = ~jnp.isnan(row) & (memory.age > 0)
    error = jnp.where(scored, row, 0) - state[RECENT]
    count = jnp.where(scored, jnp.minimum(memory.support + 1, _ERROR_SPAN), memory.support)
    change = (error**2 / memory.inflation - memory.surprise) / jnp.maximum(count, 1)
    return Memory(
        age=count_rows(memory.age, row),
        staleness=(1 - _gains(memory, elapsed)) * (memory.staleness + elapsed),
        surprise=memory.surprise + jnp.where(scored, change, 0),
        support=count,
    )


def terms(
    space: Space, anchor: Row, memory: Memory, state: State, elapsed: Elapsed
) -> Float[Array, "mixtures signals variables"]:
    """The corrections to `level` whose coefficients all variables share."""
    drift = state[RECENT] - state[MEAN]
    # The two levels differ by the slope times the time between their centres.
    slope = drift / (memory.staleness[MEAN] - memory.staleness[RECENT] + 1)
    signals = [
        drift,
        state[LAST] - state[RECENT],
        slope * (memory.staleness[RECENT] + elapsed),
        # An unusual level is partly noise, the less so the more rows it rests on.
        (level(state) - anchor) / jnp.maximum(memory.age, 1),
    ]
    own, overall = memory.noise_levels()
    return space.mix(jnp.stack(signals), (own - overall) / (own + overall), memory.age > 0)


def _gains(memory: Memory, elapsed: Elapsed) -> Float[Array, "2 variables"]:
    even = 1 / (memory.age + 1)
    return jnp.stack([even, jnp.maximum(even, 1 - (1 - _GAIN) ** elapsed)])
