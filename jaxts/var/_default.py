"""The default model: smoothed levels, corrections shared by all variables, and a shrunken VAR."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import (
    JohnsonPrediction,
    Names,
    Prediction,
    Scaling,
    Status,
    flag,
    storable,
    without_sentinels,
    worst,
)
from jaxts.var import _memory
from jaxts.var._errors import Noise, sources, unit_scale
from jaxts.var._memory import LAST, RECENT, Memory
from jaxts.var._model import Elapsed, Model, Row, State
from jaxts.var._record import Record, clean_record
from jaxts.var._space import Space
from jaxts.var._warp import BoxCox, WarpedPrediction


class Known(NamedTuple):
    """The default model's memory: of the series, and of how well it has forecast that."""

    series: Memory
    record: Record


@storable("var.DefaultModel")
class DefaultModel(Model):
    """forecast = `share` (level + `shared` · terms) + `bias` + Σ `weights`[i] lag[i].

    All of it is in standard units. On a short, wide series `share` is near 1 and `weights` near 0;
    on a long one they tend to 0 and to least squares.

    Attributes:
        anchor: The usual level, towards which an unusual one may be shrunk.
        marginal: Each variable's mean and variance, which forecast it until it has a value.
        spacing: The mean time between rows, if it was fitted with `times`.
        transform: The Box-Cox transform, if it was fitted with a `power`.
        sentinels: The least and the greatest wild value in training, which count as gaps in any
            history. Without any, they are the ends of the floating-point range.
        self_correcting: Whether its own errors on a history shift and widen its forecasts.
    """

    shared: Float[Array, "mixtures signals"]
    share: Float[Array, " variables"]
    bias: Float[Array, " variables"]
    weights: Float[Array, "lags variables variables"]
    errors: Noise
    space: Space
    anchor: Float[Array, " variables"]
    marginal: Float[Array, "2 variables"]
    spacing: Float[Array, ""] | None
    transform: BoxCox | None
    sentinels: Float[Array, "2 1"] | None
    scaling: Scaling
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)
    self_correcting: bool = eqx.field(static=True, default=True)

    @property
    def typical_step(self) -> Float[Array, ""] | None:
        return self.spacing

    def start(self) -> tuple[Known, State]:
        variables, dtype = self.num_variables, self.bias.dtype
        memory, state = _memory.blank(variables, len(self.weights), dtype)
        return Known(memory, clean_record(variables, dtype)), state + self.marginal[:1]

    def predict(self, memory: Known, state: State, elapsed: Elapsed) -> Row:
        terms = _memory.terms(self.space, self.anchor, memory.series, state, elapsed)
        shared = _memory.level(state) + jnp.sum(self.shared[..., None] * terms, axis=(0, 1))
        free = self.bias + jnp.einsum("loi,li->o", self.weights, state[LAST:])
        mean = self.share * shared + free + memory.record.shift
        return jnp.where(memory.series.age > 0, mean, self.marginal[0])

    def noise_variance(self, memory: Known, state: State, elapsed: Elapsed) -> Row:
        known = sources(self.space, self.anchor, memory.series, state, elapsed)
        variance = self.errors.variance(memory.series, known) * memory.record.stretch
        return jnp.where(memory.series.age > 0, variance, self.marginal[1])

    def noise_correlation(self) -> Array:
        return self.errors.correlation

    def absorb(self, memory: Known, state: State, row: Row, elapsed: Elapsed) -> State:
        return _memory.absorb(memory.series, state, row, elapsed)

    def remember(self, memory: Known, state: State, row: Row, elapsed: Elapsed) -> Known:
        return memory._replace(series=_memory.remember(memory.series, state, row, elapsed))

    def review(self, memory: Known, state: State, row: Row, mean: Row, variance: Row) -> Known:
        if not self.self_correcting:
            return memory
        error = jnp.where(memory.series.age > 0, row - mean, jnp.nan)
        return memory._replace(record=memory.record.after(error, variance, mean - state[RECENT]))

    def standardise(self, values: Array) -> tuple[Array, Int[Array, ""]]:
        values = without_sentinels(values, self.sentinels)
        standard, status = super().standardise(values)
        if self.transform is None:
            return standard, status
        transform = self.transform.like(values)
        outside = flag(transform.excludes(values), Status.BAD_SETTING)
        return self.scaling.standardise(transform.forward(values)), worst(status, outside)

    def restore(self, values: Array) -> Array:
        values = self.scaling.restore(values)
        return values if self.transform is None else self.transform.like(values).inverse(values)

    def distribution(self, mean: Array, std: Array, status: Int[Array, ""]) -> Prediction:
        tail = self.errors.tail
        prediction = JohnsonPrediction(  # pyright: ignore[reportCallIssue]
            median=self.scaling.restore(mean),
            scale=std * unit_scale(tail) * self.scaling.scale[None],
            skew=jnp.zeros_like(mean),
            tail=jnp.full_like(mean, tail),
            status=status,
        )
        if self.transform is None:
            return prediction
        return WarpedPrediction(  # pyright: ignore[reportCallIssue]
            warped=prediction, transform=self.transform.like(mean), status=status
        )
