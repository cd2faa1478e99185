"""Impulse responses and stability."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts._core import as_count, compiled, unnamed
from jaxts.var._data import MAX_CELLS
from jaxts.var._filter import steady_cholesky
from jaxts.var._history import check_model
from jaxts.var._linear import LinearModel, shifted

_SQUARINGS = 32


def impulse_response(
    model: LinearModel, horizon: int, *, orthogonal: bool = False
) -> Float[Array, "horizon+1 output shock"]:
    """Φ[h] = Σ A[i] Φ[h - i]: how each variable moves h steps after a unit shock to another.

    With `orthogonal`, the shocks are uncorrelated and one standard deviation in size. They come
    from the Cholesky factor of the noise, so a variable moves at once only those after it. The
    cost is O(horizon lags variables³).
    """
    _check_linear(model)
    horizon = as_count(horizon, "horizon", 0, MAX_CELLS // model.num_variables**2)
    return _respond(unnamed(model), horizon=horizon, orthogonal=bool(orthogonal))


def spectral_radius(model: LinearModel) -> Float[Array, ""]:
    """The largest modulus of an eigenvalue of the companion matrix C: shocks fade below 1.

    It is the limit of |Cⁿ|^(1/n), reached by repeated squaring, since accelerators lack a general
    eigenvalue routine. The cost is O((lags variables)³).
    """
    _check_linear(model)
    return _radius(model.weights)[0]


def is_stable(model: LinearModel) -> Bool[Array, ""]:
    """Whether the spectral radius is below 1, so that forecasts settle at a mean."""
    _check_linear(model)
    return _radius(model.weights)[1]


def _check_linear(model: Any) -> None:
    check_model(model)
    if not isinstance(model, LinearModel):
        raise ValueError(
            f"`model` is a {type(model).__name__}, which follows a moving level and has no fixed "
            "lag matrices. Use `var.fit_least_squares`, `fit_yule_walker` or `fit_varga`."
        )


@compiled
def _respond(model: LinearModel, *, horizon: int, orthogonal: bool) -> Array:
    def advance(recent: Array, _: None) -> tuple[Array, Array]:
        return shifted(recent, model.weighted(recent)), recent[0]

    scale = model.scaling.scale
    shocks = steady_cholesky(model.noise_covariance) if orthogonal else jnp.diag(1 / scale)
    start = jnp.zeros_like(model.weights).at[0].set(shocks)
    return scale[None, :, None] * jax.lax.scan(advance, start, length=horizon + 1)[1]


@compiled
def _radius(weights: Float[Array, "lags variables variables"]) -> tuple[Array, Array]:
    """The spectral radius, and whether it is below 1."""
    lags, variables, _ = weights.shape
    shift = jnp.eye(lags * variables, k=-variables, dtype=weights.dtype)
    companion = shift.at[:variables].set(jnp.moveaxis(weights, 0, 1).reshape(variables, -1))

    def square(power: Array, _: None) -> tuple[Array, Array]:
        size = jnp.max(jnp.abs(power))
        unit = power / jnp.where(size > 0, size, 1)
        return unit @ unit, size

    _, sizes = jax.lax.scan(square, companion, length=_SQUARINGS)
    radius = jnp.exp(jnp.log(sizes) @ jnp.exp2(-jnp.arange(_SQUARINGS, dtype=sizes.dtype)))
    # The maxima may have lost the NaN of a failed model.
    radius = jnp.where(jnp.any(jnp.isnan(weights)), jnp.nan, radius)
    return radius, radius < 1
