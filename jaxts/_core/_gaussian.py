"""Gaussians in square-root form, conditioned on whichever cells were observed.

Square roots halve the digits that a smooth series costs, which is what makes float32 enough.
"""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxts._core._storable import storable


@storable("MultivariateNormal")
class Gaussian(eqx.Module):
    """The distribution of mean + root @ noise, for standard normal noise."""

    mean: Float[Array, " cells"]
    root: Float[Array, "cells noise"]

    @property
    def variance(self) -> Float[Array, " cells"]:
        return jnp.sum(self.root**2, axis=-1)

    def compact(self) -> "Gaussian":
        """The same distribution with a square, lower-triangular root."""
        return Gaussian(self.mean, jnp.linalg.qr(self.root.T, mode="r").T)


class Conditioned(NamedTuple):
    """A Gaussian after conditioning, and how its noise relates to the prior's.

    Given the data, prior noise = shift + gain @ posterior noise + rest @ independent noise.
    """

    posterior: Gaussian
    innovations: Float[Array, " cells"]
    """Each observed cell's error given the earlier ones, in standard deviations; else NaN."""
    shift: Float[Array, " noise"]
    gain: Float[Array, "noise cells"]
    rest: Float[Array, "noise noise"]


def condition(prior: Gaussian, values: Float[Array, " cells"]) -> Conditioned:
    """Condition on the cells of `values` that are not NaN. The root needs full row rank."""
    observed = ~jnp.isnan(values)
    count = jnp.sum(observed)
    # With the observed cells first, conditioning just fixes the leading noise terms.
    slot = jnp.where(observed, jnp.cumsum(observed), count + jnp.cumsum(~observed)) - 1
    order = jnp.zeros_like(slot).at[slot].set(jnp.arange(len(slot), dtype=slot.dtype))
    basis, upper = jnp.linalg.qr(prior.root[order].T)
    sign = jnp.where(jnp.diag(upper) < 0, -1, 1).astype(upper.dtype)
    basis, lower = basis * sign[None], upper.T * sign[None]

    fixed = jnp.arange(len(slot), dtype=count.dtype) < count
    errors = jnp.where(observed, values, prior.mean) - prior.mean
    noise = jnp.where(fixed, solve_triangular(lower, errors[order], lower=True), 0)
    mean = jnp.where(observed, values, prior.mean + (lower @ noise)[slot])
    root = jnp.where(fixed[None], 0, lower)[slot]
    return Conditioned(
        posterior=Gaussian(mean, root),
        innovations=jnp.where(observed, noise[slot], jnp.nan),
        shift=basis @ noise,
        gain=jnp.where(fixed[None], 0, basis),
        rest=jnp.eye(len(basis), dtype=basis.dtype) - basis @ basis.T,
    )
