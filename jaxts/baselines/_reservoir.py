"""A fixed random recurrent layer."""

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import storable
from jaxts.baselines._training import normal

_BIAS_SCALE = 0.1


@storable("baselines.Reservoir")
class Reservoir(eqx.Module):
    """Leaky units in a ring.

    h'[i] = (1 - leak) h[i] + leak tanh(radius h[i - 1] + input_weights[:, i] . u + bias[i])

    The recurrent matrix is `radius` times a rotation, so its spectral radius is known without an
    eigendecomposition, and a step costs O(units) instead of O(units²).
    """

    input_weights: Float[Array, "inputs units"]
    bias: Float[Array, " units"]
    radius: Float[Array, ""]
    leak: Float[Array, ""]

    def step(
        self, state: Float[Array, " units"], inputs: Float[Array, " inputs"]
    ) -> Float[Array, " units"]:
        """The state after one more row."""
        drive = jnp.sum(inputs[:, None] * self.input_weights, axis=0) + self.bias
        # `jnp.roll` would keep a CPU from vectorising the step, which is then several times slower.
        rotated = jnp.where(jnp.arange(len(state)) == 0, state[-1], jnp.pad(state[:-1], (1, 0)))
        return state + self.leak * (jnp.tanh(self.radius * rotated + drive) - state)

    def run(
        self, inputs: Float[Array, "rows inputs"], start: Float[Array, " units"] | None = None
    ) -> tuple[Float[Array, " units"], Float[Array, "rows units"]]:
        """From `start`, by default rest: the last state, and the state after each row."""

        def advance(state: Array, row: Array) -> tuple[Array, Array]:
            state = self.step(state, row)
            return state, state

        return jax.lax.scan(advance, jnp.zeros_like(self.bias) if start is None else start, inputs)


def random_reservoir(
    key: PRNGKeyArray,
    inputs: int,
    units: int,
    radius: Float[Array, ""],
    leak: Float[Array, ""],
    input_scale: Float[Array, ""],
) -> Reservoir:
    """A reservoir for standardised inputs. A larger `input_scale` makes it less linear."""
    weight_key, bias_key = jax.random.split(key)
    weights = input_scale * normal(weight_key, (inputs, units), radius.dtype) / inputs**0.5
    bias = _BIAS_SCALE * normal(bias_key, (units,), radius.dtype)
    return Reservoir(weights, bias, radius, leak)
