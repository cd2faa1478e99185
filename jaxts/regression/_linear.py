"""Ridge regression with an intercept."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Names,
    Values,
    as_positive,
    column_names,
    compiled,
    judged,
    report,
    safe_sqrt,
    storable,
    with_names,
)
from jaxts.regression._data import (
    MIN_NOISE,
    NEED_ROWS,
    RawTable,
    Summary,
    as_ridge,
    as_table,
    prepare,
    vetted,
)
from jaxts.regression._predict import Regressor

MAX_INPUTS = 4096

# The ridges tried when none is given, per observed row.
_RIDGES = np.logspace(-8, 4, 49)


@storable("LinearModel")
class LinearModel(Regressor):
    """f(x) = `bias` + `coefficients`·(x - `origin`), in the data's units.

    Attributes:
        uncertainty: U, such that the variance of f(x) is |U [1, x - origin]|².
        noise_variance: The noise of a row whose `sample_weight` is 1.
        ridge: The penalty that was given or chosen.
    """

    coefficients: Float[Array, " inputs"]
    bias: Float[Array, ""]
    uncertainty: Float[Array, "inputs+1 inputs+1"]
    noise_variance: Float[Array, ""]
    ridge: Float[Array, ""]
    summary: Summary
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)

    @property
    def intercept(self) -> Float[Array, ""]:
        """f(0)."""
        return self.bias - jnp.sum(self.coefficients * self.origin, axis=-1)

    def moments(self, x: Float[Array, "rows inputs"]) -> tuple[Array, Array]:
        doubt = self.uncertainty[None, :, 0] + x @ self.uncertainty[:, 1:].T
        return self.bias + x @ self.coefficients, self.noise_variance + jnp.sum(doubt**2, axis=1)


def fit_linear(
    x: Any, y: Any, *, ridge: Any = None, prior_scale: Any = 1.0, sample_weight: Any = None
) -> LinearModel:
    """Minimise sum (y - b - x·w)² + ridge |w|², with each input scaled to unit variance.

    This is the baseline that every other model should beat. It is solved by QR in
    O((rows + inputs) inputs²), and there may be more inputs than rows. Rows with NaN are left out.

    Args:
        x: Inputs, (rows, inputs). A vector is one input.
        y: Targets, (rows,).
        ridge: The penalty. By default it maximises the evidence.
        prior_scale: How large each input's coefficient is expected to be, one number or one per
            input. Its penalty is divided by the square of this.
        sample_weight: Each row's noise precision, up to a common factor that is fitted.
    """
    raw = as_table(x, y, sample_weight)
    if raw.x.shape[1] > MAX_INPUTS:
        raise ValueError(f"`x` has {raw.x.shape[1]} inputs, but the limit is {MAX_INPUTS}.")
    scale = as_positive(prior_scale, "prior_scale", raw.x.dtype)
    if scale.shape not in ((), raw.x.shape[1:]):
        raise ValueError(f"`prior_scale` must be one number or one per input, not {scale.shape}.")
    model = _fit(raw, as_ridge(ridge, raw), scale)
    model = with_names(model, column_names(x, "x"))
    return report(model, TOO_FEW_ROWS=NEED_ROWS)


@compiled
def _fit(raw: RawTable, given_ridge: Values | None, prior_scale: Values) -> LinearModel:
    table = prepare(raw)
    count, spread, target = table.count, table.summary.spread, table.summary.target
    (ridge, prior_scale), settings = vetted((given_ridge, prior_scale))
    per_unit = jnp.where(spread > 0, prior_scale / jnp.where(spread > 0, spread, 1), 0)
    data = jnp.concatenate([table.x * per_unit[None], table.y[:, None]], axis=1)
    mean = table.weight @ data
    data = (data - mean[None]) * safe_sqrt(table.weight)[:, None]

    triangle = jnp.linalg.qr(jax.lax.stop_gradient(data), mode="r")
    # The weights sum to 1, so `penalty` is the ridge per row.
    penalty = _likeliest_penalty(triangle, count) if ridge is None else ridge / count
    # The target's own tiny row keeps the factor invertible, as its gradient needs.
    prior = jnp.diag(jnp.append(jnp.full_like(spread, jnp.sqrt(penalty)), 1e-6))
    factor = _penalised_factor(data, triangle, prior)
    inverse = solve_triangular(factor[:-1, :-1], jnp.eye(len(spread), dtype=data.dtype))
    slopes = solve_triangular(factor[:-1, :-1], factor[:-1, -1])

    # The two estimates agree at the likeliest ridge. Away from it, one of them is too hopeful.
    freedom = count - 1 - len(spread) + penalty * jnp.sum(inverse**2)
    by_residuals = jnp.sum((data[:, -1] - data[:, :-1] @ slopes) ** 2) / jnp.maximum(freedom, 0.5)
    by_evidence = factor[-1, -1] ** 2 / (count - 1)
    noise = jnp.maximum(count * jnp.maximum(by_residuals, by_evidence), MIN_NOISE)

    root = jnp.block(
        [
            [jnp.ones((1, 1), data.dtype), jnp.zeros_like(spread)[None]],
            [-(mean[:-1] @ inverse)[:, None], inverse.T * per_unit[None]],
        ]
    )
    model = LinearModel(
        coefficients=target.scale * slopes * per_unit,
        bias=target.restore(mean[-1] - mean[:-1] @ slopes),
        uncertainty=target.scale * jnp.sqrt(noise / count) * root,
        noise_variance=target.scale**2 * noise * table.mean_weight,
        ridge=penalty * count,
        summary=table.summary,
        status=table.status,
    )
    return judged(model, settings)


@jax.custom_jvp
def _penalised_factor(data: Array, triangle: Array, prior: Array) -> Array:
    """The R of `data` stacked on `prior`, from the R of `data` alone."""
    return _stacked_factor(triangle, prior)


@_penalised_factor.defjvp
def _through_the_data(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    # The data's own R has no derivative where columns repeat.
    with jax.default_matmul_precision("highest"):
        return jax.jvp(_stacked_factor, primals[::2], tangents[::2])


def _stacked_factor(upper: Array, lower: Array) -> Array:
    return jnp.linalg.qr(jnp.concatenate([upper, lower]), mode="r")


def _likeliest_penalty(triangle: Float[Array, "rank inputs+1"], count: Array) -> Float[Array, ""]:
    """The entry of `_RIDGES` with the highest evidence, all from one decomposition."""
    left, singular, _ = jnp.linalg.svd(triangle[:, :-1], full_matrices=False)
    overlap = triangle[:, -1] @ left
    unexplained = jnp.sum((triangle[:, -1] - left @ overlap) ** 2)
    penalties = jnp.asarray(_RIDGES, triangle.dtype)
    signal = singular[None] ** 2 / penalties[:, None]
    error = unexplained + jnp.sum(overlap[None] ** 2 / (1 + signal), axis=1)
    deviance = (count - 1) * jnp.log(error + 1e-12) + jnp.sum(jnp.log1p(signal), axis=1)
    # Of ridges that the data cannot tell apart, as with two rows, the largest is safest.
    return jnp.max(jnp.where(deviance <= jnp.min(deviance) + 1e-2, penalties, penalties[0]))
