"""Predictive distributions. Every forecaster and regressor returns one."""

import abc
from collections.abc import Callable
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtr, ndtri
from jaxtyping import Array, Float, Int

from jaxts._core._inputs import Values, as_floats
from jaxts._core._padding import pad_front, padded_length
from jaxts._core._scaling import Scaling, safe_sqrt
from jaxts._core._settings import as_probability
from jaxts._core._storable import storable
from jaxts._core._transforms import in_transform

# Horizons are short and few, and padding them would take longer than the work.
_MOST_UNPADDED = 64


class Prediction(eqx.Module):
    """One marginal distribution per predicted value, Gaussian or not.

    A prediction that comes out of `vmap` has the batch axes in front, and its methods still work.
    """

    mean: eqx.AbstractVar[Float[Array, "*shape"]]
    std: eqx.AbstractVar[Float[Array, "*shape"]]
    status: eqx.AbstractVar[Int[Array, "*batch"]]

    def quantile(self, q: Any) -> Array:
        """The value below which the share `q` falls. The axes of an array `q` come first."""
        return pointwise(_quantiles, self, level=as_probability(q, "q", self._dtype))

    def cdf(self, x: Any) -> Array:
        """The probability of a value at or below `x`, which broadcasts against `mean`."""
        return pointwise(_cdf, self, as_floats(x, "x").astype(self._dtype))

    def interval(self, level: Any = 0.95) -> tuple[Array, Array]:
        """The lower and upper end of the central interval that has probability `level`."""
        return pointwise(_interval, self, level=as_probability(level, "level", self._dtype))

    @abc.abstractmethod
    def _quantile(self, q: Float[Array, ""]) -> Array: ...

    @abc.abstractmethod
    def _cdf(self, x: Array) -> Array: ...

    @property
    def _dtype(self) -> Any:
        return jax.tree.leaves(self)[0].dtype


def pointwise(
    function: Callable[..., Any], prediction: Prediction, *values: Values, **shared: Values
) -> Any:
    """A jitted `function` of each distribution and its own `values`, which broadcast.

    A plain call pads them, since a prediction for each row would compile for each number of rows.
    """
    (*parameters, _status), structure = jax.tree.flatten(prediction)
    if (
        not isinstance(prediction, LocationScalePrediction)
        or parameters[0].size <= _MOST_UNPADDED
        or in_transform(parameters, values, shared)
    ):
        return function(prediction, *values, **shared)
    arrays = np.broadcast_arrays(*parameters, *values)
    shape, size = arrays[0].shape, arrays[0].size
    padded = [pad_front(array.ravel(), padded_length(size, per_octave=4)) for array in arrays]
    flat = structure.unflatten([*padded[: len(parameters)], np.int32(0)])

    def restored(result: Array) -> Array:
        own = np.asarray(result)[..., len(padded[0]) - size :]
        return jax.device_put(own.reshape(*own.shape[:-1], *shape))

    return jax.tree.map(restored, function(flat, *padded[len(parameters) :], **shared))


@jax.jit
def _quantiles(prediction: Prediction, level: Array) -> Array:
    values = jax.vmap(prediction._quantile)(level.ravel())
    return values.reshape(level.shape + values.shape[1:])


@jax.jit
def _interval(prediction: Prediction, level: Array) -> tuple[Array, Array]:
    return _quantiles(prediction, (1 - level) / 2), _quantiles(prediction, (1 + level) / 2)


@jax.jit
def _cdf(prediction: Prediction, x: Array) -> Array:
    with jax.numpy_rank_promotion("allow"):
        return prediction._cdf(x)


def _standard_score(x: Array, location: Array, scale: Array) -> Array:
    """(x - location) / scale, where a scale of zero is a step at the location."""
    point = (scale == 0) & ~jnp.isnan(x)
    score = (x - location) / jnp.where(point, 1, scale)
    return jnp.where(point, jnp.where(x >= location, jnp.inf, -jnp.inf), score)


def _displaced(location: Array, scale: Array, score: Array) -> Array:
    """location + scale * score, where a scale of zero outweighs an infinite score."""
    return location + scale * jnp.where((scale == 0) & jnp.isinf(score), 0, score)


class LocationScalePrediction(Prediction):
    """A prediction whose first two fields are its median and a scale, which is 0 if it is known."""

    def widened(self, factor: Array) -> Self:
        """The distribution stretched about its median, so intervals are `factor` times as wide."""
        return self._moved(lambda median, scale: (median, scale * factor))

    def rescaled(self, scaling: Scaling) -> Self:
        """From standard units to the data's."""
        return self._moved(lambda median, scale: (scaling.restore(median), scale * scaling.scale))

    def with_known(self, values: Array) -> Self:
        """Certain of each of `values` that is not NaN."""
        unknown = jnp.isnan(values)
        return self._moved(
            lambda median, scale: (jnp.where(unknown, median, values), jnp.where(unknown, scale, 0))
        )

    def _moved(self, move: Callable[[Array, Array], tuple[Array, Array]]) -> Self:
        (median, scale, *others), structure = jax.tree.flatten(self)
        return structure.unflatten([*move(median, scale), *others])


@storable("NormalPrediction")
class NormalPrediction(LocationScalePrediction):
    """Gaussian marginals. A `std` of zero marks a value that is known."""

    mean: Float[Array, "*shape"]
    std: Float[Array, "*shape"]
    status: Int[Array, "*batch"]

    def _quantile(self, q: Float[Array, ""]) -> Array:
        return _displaced(self.mean, self.std, ndtri(q))

    def _cdf(self, x: Array) -> Array:
        return ndtr(_standard_score(x, self.mean, self.std))


@storable("JohnsonPrediction")
class JohnsonPrediction(LocationScalePrediction):
    """Skewed, heavy-tailed marginals from Johnson's SU family, with everything in closed form.

    For a standard normal z the value is
    median + scale (sinh(tail z + skew) - sinh(skew)) / (tail cosh(skew)).
    It tends to a Gaussian as `tail` goes to 0; a `tail` of 0.6 is close to Student's t with five
    degrees of freedom. A positive `skew` lengthens the upper tail.
    """

    median: Float[Array, "*shape"]
    scale: Float[Array, "*shape"]
    skew: Float[Array, "*shape"]
    tail: Float[Array, "*shape"]
    status: Int[Array, "*batch"]

    @property
    def mean(self) -> Array:  # pyright: ignore[reportIncompatibleVariableOverride]
        return pointwise(_johnson_mean, self)

    @property
    def std(self) -> Array:  # pyright: ignore[reportIncompatibleVariableOverride]
        return pointwise(_johnson_std, self)

    def from_normal(self, z: Array) -> Array:
        """The value that has the same rank as `z` has in the standard normal."""
        stretched = jnp.sinh(self.tail * z + self.skew) - jnp.sinh(self.skew)
        return _displaced(self.median, self.scale, stretched / (self.tail * jnp.cosh(self.skew)))

    def _quantile(self, q: Float[Array, ""]) -> Array:
        return self.from_normal(ndtri(q))

    def _cdf(self, x: Array) -> Array:
        score = _standard_score(x, self.median, self.scale)
        stretched = score * self.tail * jnp.cosh(self.skew) + jnp.sinh(self.skew)
        return ndtr((jnp.arcsinh(stretched) - self.skew) / self.tail)


@jax.jit
def _johnson_mean(p: JohnsonPrediction) -> Array:
    return p.median + p.scale * jnp.tanh(p.skew) * jnp.expm1(p.tail**2 / 2) / p.tail


@jax.jit
def _johnson_std(p: JohnsonPrediction) -> Array:
    variance = jnp.expm1(p.tail**2) * (jnp.exp(p.tail**2) * jnp.cosh(2 * p.skew) + 1) / 2
    return p.scale * safe_sqrt(variance) / (p.tail * jnp.cosh(p.skew))
