"""The Box-Cox transform, and predictions carried back through it."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import JohnsonPrediction, Prediction, storable

_QUANTILES = 256


@storable("var.BoxCox")
class BoxCox(eqx.Module):
    """((x / `unit`)^`power` - 1) / `power`, which is ln(x / `unit`) at a power of 0."""

    power: Float[Array, "*shape"]
    unit: Float[Array, "*shape"]

    def like(self, values: Array) -> "BoxCox":
        """The same transform with one entry for each of `values`."""
        return jax.tree.map(lambda leaf: jnp.broadcast_to(leaf, values.shape), self)

    def excludes(self, values: Array) -> Bool[Array, "*shape"]:
        """Whether each value lies outside the domain."""
        return (values < 0) | ((values == 0) & (self.power == 0))

    def forward(self, values: Array) -> Array:
        """Values that are missing or outside the domain become NaN."""
        positive, logarithmic = (values > 0) & jnp.isfinite(values), self.power == 0
        power = jnp.where(logarithmic, 1, self.power)
        logs = jnp.log(jnp.where(positive, values, 1) / self.unit)
        warped = jnp.where(logarithmic, logs, jnp.expm1(power * logs) / power)
        at_zero = jnp.where((values == 0) & ~logarithmic, -1 / power, jnp.nan)
        return jnp.where(positive, warped, at_zero)

    def inverse(self, warped: Array) -> Array:
        """Anything below the image of 0 becomes 0."""
        logarithmic = self.power == 0
        power = jnp.where(logarithmic, 1, self.power)
        vanishes = ~logarithmic & (power * warped <= -1)
        logs = jnp.log1p(jnp.where(vanishes | logarithmic, 0, power * warped)) / power
        return jnp.where(vanishes, 0, self.unit * jnp.exp(jnp.where(logarithmic, warped, logs)))


@storable("var.WarpedPrediction")
class WarpedPrediction(Prediction):
    """A prediction made on the Box-Cox scale, read in the data's units.

    Quantiles are exact. `mean` and `std` are those of 256 evenly spaced quantiles, because the
    far tail, once exponentiated, would outweigh everything else.
    """

    warped: JohnsonPrediction
    transform: BoxCox
    status: Int[Array, "*batch"]

    @property
    def mean(self) -> Array:  # pyright: ignore[reportIncompatibleVariableOverride]
        return _moments(self)[0]

    @property
    def std(self) -> Array:  # pyright: ignore[reportIncompatibleVariableOverride]
        return _moments(self)[1]

    def _quantile(self, q: Float[Array, ""]) -> Array:
        return self.transform.inverse(self.warped._quantile(q))

    def _cdf(self, x: Array) -> Array:
        inside = self.warped._cdf(self.transform.forward(x))
        return jnp.where(self.transform.excludes(x), 0, jnp.where(x == jnp.inf, 1, inside))


@jax.jit
def _moments(prediction: WarpedPrediction) -> tuple[Array, Array]:
    levels = (jnp.arange(_QUANTILES, dtype=prediction._dtype) + 0.5) / _QUANTILES
    values = jax.vmap(prediction._quantile)(levels)
    return jnp.mean(values, axis=0), jnp.std(values, axis=0)
