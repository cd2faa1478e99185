"""What the filter needs from a model."""

import abc
from typing import Any

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import Names, NormalPrediction, Prediction, Scaling, Status, flag

# Lags, levels or trends: a few numbers for each variable, in standard units.
State = Float[Array, "blocks variables"]
Row = Float[Array, " variables"]
# The time since the row before, in typical steps.
Elapsed = Float[Array, ""]


class Model(eqx.Module):
    """A linear Gaussian recursion in standard units: row = `predict`(state) + noise.

    The state is uncertain after a gap, and the filter carries its covariance. A model may also
    keep a memory, such as counts and recent error sizes, which is always known and may set the
    coefficients and the noise.
    """

    scaling: eqx.AbstractVar[Scaling]
    status: eqx.AbstractVar[Int[Array, ""]]
    names: eqx.AbstractVar[Names]

    @property
    def num_variables(self) -> int:
        return self.scaling.scale.shape[-1]

    @property
    def typical_step(self) -> Float[Array, ""] | None:
        """The mean time between rows, if the model was fitted with `times`."""
        return None

    @abc.abstractmethod
    def start(self) -> tuple[Any, State]:
        """The memory and the state before any row."""

    @abc.abstractmethod
    def predict(self, memory: Any, state: State, elapsed: Elapsed) -> Row:
        """The mean of the next row, affine in `state`."""

    @abc.abstractmethod
    def noise_variance(self, memory: Any, state: State, elapsed: Elapsed) -> Row:
        """The variance of the next row, given the state."""

    @abc.abstractmethod
    def noise_correlation(self) -> Float[Array, "variables variables"]:
        """The correlation of every row, given the state."""

    @abc.abstractmethod
    def absorb(self, memory: Any, state: State, row: Row, elapsed: Elapsed) -> State:
        """The state after a row that has no gaps, linear in `state` and `row`."""

    @abc.abstractmethod
    def remember(self, memory: Any, state: State, row: Row, elapsed: Elapsed) -> Any:
        """The memory after a row that is NaN where missing."""

    def review(self, memory: Any, state: State, row: Row, mean: Row, variance: Row) -> Any:
        """The memory once a forecast has been set against its row, which is NaN where unknown."""
        return memory

    def standardise(self, values: Float[Array, "rows variables"]) -> tuple[Array, Int[Array, ""]]:
        """Rows in the model's units, and whether they are usable."""
        return self.scaling.standardise(values), flag(jnp.isinf(values), Status.INFINITE_INPUT)

    def restore(self, values: Float[Array, "rows variables"]) -> Array:
        """The inverse of `standardise`."""
        return self.scaling.restore(values)

    def distribution(self, mean: Array, std: Array, status: Int[Array, ""]) -> Prediction:
        """The prediction, in the data's units, that has these moments in standard units."""
        return NormalPrediction(self.restore(mean), std * self.scaling.scale[None], status)


def count_rows(age: Row, row: Row) -> Row:
    """How many rows have passed since each variable's first value, once `row` has too."""
    return jnp.where((age > 0) | ~jnp.isnan(row), age + 1, 0)


def correlation_of(covariance: Float[Array, "size size"]) -> Float[Array, "size size"]:
    deviation = jnp.sqrt(jnp.diag(covariance))
    return covariance / deviation[:, None] / deviation[None]
