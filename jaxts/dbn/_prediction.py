"""A prediction that gives each state a probability."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Prediction,
    safe_sqrt,
    storable,
)


@storable("dbn.StatePrediction")
class StatePrediction(Prediction):
    """The probability of each state. As a `Prediction`, a state stands for its `typical` values."""

    probabilities: Float[Array, "*batch horizon variables states"]
    typical: Float[Array, "*batch variables states quantiles"]
    status: Int[Array, "*batch"]

    @property
    def mean(self) -> Array:  # pyright: ignore[reportIncompatibleVariableOverride]
        return state_moments(self.probabilities, self.typical)[0]

    @property
    def std(self) -> Array:  # pyright: ignore[reportIncompatibleVariableOverride]
        return state_moments(self.probabilities, self.typical)[1]

    def _atoms(self) -> tuple[Array, Array]:
        """The values in increasing order, and their probabilities."""
        size = self.typical.shape[-1]
        masses = jnp.repeat(self.probabilities / size, size, axis=-1)
        values = jax.lax.collapse(self.typical, self.typical.ndim - 2)[..., None, :, :]
        return jnp.broadcast_to(values, masses.shape), masses

    def _quantile(self, q: Float[Array, ""]) -> Array:
        values, masses = self._atoms()
        below = jnp.cumsum(masses, axis=-1) - masses
        found = jnp.max(jnp.where((masses == 0) | (below > q), values[..., :1], values), axis=-1)
        # Newer releases of XLA skip NaN in a maximum.
        return jnp.where(jnp.isnan(masses[..., 0] + q), jnp.nan, found)

    def _cdf(self, x: Array) -> Array:
        values, masses = self._atoms()
        total = jnp.sum(masses * (values <= x[..., None]).astype(masses.dtype), axis=-1)
        return jnp.where(jnp.isnan(x), jnp.nan, total)


@jax.jit
def state_moments(probabilities: Array, typical: Array) -> tuple[Array, Array]:
    """The mean and standard deviation of the values that the states stand for."""
    centres, spreads = (f(typical, axis=-1)[..., None, :, :] for f in (jnp.mean, jnp.var))
    mean = jnp.sum(probabilities * centres, axis=-1)
    variance = jnp.sum(probabilities * (spreads + (centres - mean[..., None]) ** 2), axis=-1)
    return mean, safe_sqrt(variance)
