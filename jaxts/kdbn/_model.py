"""What `forecast`, `impute` and `sample` need from a fitted model."""

import abc
from typing import NamedTuple

import equinox as eqx
from jaxtyping import Array, Float, Int

from jaxts._core import LocationScalePrediction, Names, Scaling, unnamed


class Method(NamedTuple):
    """Whether each stage uses exact kernel moments in place of linearisation."""

    exact_history: bool = False
    exact_future: bool = False


class Model(eqx.Module):
    """A fitted KDBN, from `fit` or `fit_published`.

    Its methods work on standardised tables of rows by channels; use the module's functions.
    """

    scaling: eqx.AbstractVar[Scaling]
    status: eqx.AbstractVar[Int[Array, ""]]
    names: eqx.AbstractVar[Names]
    sentinels: eqx.AbstractVar[Float[Array, "2 channels"] | None]
    """The codes for a gap that the training data had. They are gaps in a history too."""

    @property
    def num_inputs(self) -> int:
        return self.scaling.scale.shape[-1] - 1

    @property  # Equinox takes longer to bind a method than a forecast takes to run.
    def pruned(self) -> "Model":
        """The model without its names and the parts known not to run, to spare compilations."""
        return unnamed(self)

    @property
    @abc.abstractmethod
    def max_order(self) -> int:
        """The number of rows in a block."""

    @abc.abstractmethod
    def forecast_table(
        self,
        past: Float[Array, "rows channels"],
        future: Float[Array, "horizon channels"],
        method: Method,
    ) -> LocationScalePrediction: ...

    @abc.abstractmethod
    def impute_table(
        self, table: Float[Array, "rows channels"], method: Method
    ) -> LocationScalePrediction: ...

    @abc.abstractmethod
    def sample_table(
        self,
        key: Array,
        past: Float[Array, "rows channels"],
        future: Float[Array, "horizon channels"],
        num_samples: int,
    ) -> tuple[Float[Array, "samples horizon"], Int[Array, ""]]: ...
