"""A perceptron with one hidden layer that predicts the value after a window."""

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts._core import storable

Window = Float[Array, " order"]


@storable("baselines.Network")
class Network(eqx.Module):
    """One set of weights, in standardised units."""

    hidden_weights: Float[Array, "order hidden"]
    hidden_bias: Float[Array, " hidden"]
    output_weights: Float[Array, " hidden"]
    linear_weights: Float[Array, " order"]
    intercept: Float[Array, ""]
    noise: Float[Array, ""]

    def start(self, window: Window) -> Window:
        return window

    def absorb(self, window: Window, value: Float[Array, ""]) -> Window:
        return jnp.append(window[1:], value)

    def predict(self, window: Window) -> Float[Array, ""]:
        hidden = jnp.tanh(window @ self.hidden_weights + self.hidden_bias)
        return hidden @ self.output_weights + window @ self.linear_weights + self.intercept
