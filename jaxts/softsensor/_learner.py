"""What a method must do to run as a soft sensor. It works in standardised units throughout."""

import abc
from typing import Any, ClassVar, NamedTuple, Self

import equinox as eqx
from jaxtyping import Array, Float, Int

from jaxts._core import storable

UNKNOWN_MODE = -1


@storable("softsensor.Row")
class Row(eqx.Module):
    """One row of inputs, screened and complete.

    Attributes:
        time: The rows before it. It may wrap round, so only differences mean anything.
        position: The rows before it in its own sequence.
        doubt: The variance that imputed inputs add to the target.
        mode: The code of its operating mode, if that was given in training.
    """

    x: Float[Array, " inputs"]
    time: Int[Array, ""]
    position: Int[Array, ""]
    doubt: Float[Array, ""]
    mode: Int[Array, ""]


class Estimate(NamedTuple):
    """A row's predictive moments, and what the learner wants back with the row's assay."""

    mean: Float[Array, ""]
    variance: Float[Array, ""]
    memo: Any = ()


class Learner(eqx.Module):
    """A model of fixed size that estimates each row, and learns when an assay arrives."""

    least_outlier: ClassVar[float] = 4.0
    """An assay that misses by fewer standard deviations of the target is always believed."""

    @abc.abstractmethod
    def observe(self, row: Row) -> tuple[Self, Estimate]:
        """Move on to `row`, and estimate its target."""

    @abc.abstractmethod
    def learn(self, row: Row, memo: Any, y: Float[Array, ""]) -> Self:
        """Absorb the assay of a row that was observed earlier."""

    def maintained(self) -> Self:
        """The learner after any periodic work that has fallen due."""
        return self
