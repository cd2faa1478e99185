"""The prediction that a sampler gives: a weighted mixture with one Gaussian per draw."""

import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jax.scipy.stats import norm
from jaxtyping import Array, Float, Int

from jaxts._core import Prediction

_BISECTIONS = 24


class SampledPrediction(Prediction):
    """A mixture over draws of the missing values and of the path, with each last step exact.

    Attributes:
        windows: Each draw of the last `order` values of the history, gaps filled.
        weights: The draws' probabilities.
        effective_samples: How many independent, equally weighted draws they are worth.
    """

    means: Float[Array, "*batch horizon draws"]
    stds: Float[Array, "*batch horizon draws"]
    windows: Float[Array, "*batch order draws"]
    weights: Float[Array, "*batch draws"]
    effective_samples: Float[Array, "*batch"]
    status: Int[Array, "*batch"]

    @property
    def mean(self) -> Array:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._average(self.means)

    @property
    def std(self) -> Array:  # pyright: ignore[reportIncompatibleVariableOverride]
        return jnp.sqrt(self._average(self.stds**2 + (self.means - self.mean[..., None]) ** 2))

    @property
    def window_mean(self) -> Float[Array, "*batch order"]:
        """The posterior mean of the last `order` values of the history."""
        return self._average(self.windows)

    @property
    def window_std(self) -> Float[Array, "*batch order"]:
        return jnp.sqrt(self._average((self.windows - self.window_mean[..., None]) ** 2))

    def _average(self, values: Array) -> Array:
        # Working from one draw keeps an offset out of the sum, and a known value exact.
        first = values[..., :1]
        return first[..., 0] + jnp.sum(self.weights[..., None, :] * (values - first), axis=-1)

    def _cdf(self, x: Array) -> Array:
        share = self._average(norm.cdf(x[..., None], self.means, self.stds))
        # A fused `clip` can lose the NaN of a failed prediction.
        return jnp.where(jnp.isnan(share), jnp.nan, jnp.clip(share, 0, 1))

    def _quantile(self, q: Float[Array, ""]) -> Array:
        inside = (q > 0) & (q < 1)
        score = ndtri(jnp.where(inside, q, 0.5))
        # The mixture's quantile lies between the lowest and highest of its components'.
        each = jax.lax.stop_gradient(self.means + self.stds * score)

        def halve(_: int, ends: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (ends[0] + ends[1]) / 2
            below = self._cdf(middle) < q
            return jnp.where(below, middle, ends[0]), jnp.where(below, ends[1], middle)

        low, high = jax.lax.fori_loop(0, _BISECTIONS, halve, (each.min(-1), each.max(-1)))
        # One Newton step polishes the root and carries its gradient.
        x = (low + high) / 2
        density = self._average(norm.pdf(x[..., None], self.means, self.stds))
        least = 1e-6 / jnp.max(self.stds, axis=-1)
        return jnp.where(inside, x - (self._cdf(x) - q) / jnp.maximum(density, least), x + ndtri(q))
