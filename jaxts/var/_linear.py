"""The classical VAR, which least squares, Yule-Walker, VARGA and the noise model all return."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Names,
    Scaling,
    Status,
    Values,
    as_floats,
    compiled,
    flag,
    is_traced,
    judged,
    narrow,
    report,
    storable,
    worst,
)
from jaxts.var._data import MAX_LAGGED, Panel, zero_filled
from jaxts.var._model import Elapsed, Model, Row, State, correlation_of

# Explanations of the statuses that `assemble` sets.
OVERFITTED = (
    "This fit has about as many coefficients as complete rows. "
    "`var.fit` is made for short, wide or gappy series."
)

_MIN_FREEDOM = 2


@storable("var.LinearModel")
class LinearModel(Model):
    """x[t] = `intercept` + Σ `coefficients`[i] x[t - 1 - i] + noise of the given `covariance`.

    Those three are in the data's units; the fields hold the same model in standard units.
    Intervals treat the coefficients as known.

    Attributes:
        order: The number of lags in use. Later lags have zero coefficients.
        search_errors: For VARGA, the least error in each generation, in the data's units.
    """

    weights: Float[Array, "lags variables variables"]
    bias: Float[Array, " variables"]
    noise_covariance: Float[Array, "variables variables"]
    order: Int[Array, ""]
    search_errors: Float[Array, " generations"] | None
    scaling: Scaling
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)

    @property
    def coefficients(self) -> Float[Array, "lags output input"]:
        return _coefficients(self.weights, self.scaling)

    @property
    def intercept(self) -> Float[Array, " variables"]:
        return _intercept(self.weights, self.bias, self.scaling)

    @property
    def covariance(self) -> Float[Array, "variables variables"]:
        return _covariance(self.noise_covariance, self.scaling)

    def weighted(self, lags: Float[Array, "lags variables *any"]) -> Float[Array, "variables *any"]:
        """Σ `weights`[i] `lags`[i], in standard units."""
        return jnp.einsum("loi,li...->o...", self.weights, lags)

    def start(self) -> tuple[Int[Array, ""], State]:
        return jnp.zeros((), jnp.int32), jnp.zeros_like(self.weights[:, 0])

    def predict(self, memory: Array, state: State, elapsed: Elapsed) -> Row:
        return self.bias + self.weighted(state)

    def noise_variance(self, memory: Array, state: State, elapsed: Elapsed) -> Row:
        # Lags from before the first row stand at the mean, give or take a standard deviation.
        unknown = jnp.arange(len(state), dtype=jnp.int32) >= memory
        doubt = jnp.sum(jnp.sum(self.weights**2, axis=2), axis=0, where=unknown[:, None])
        return jnp.diag(self.noise_covariance) + doubt

    def noise_correlation(self) -> Array:
        return correlation_of(self.noise_covariance)

    def absorb(self, memory: Array, state: State, row: Row, elapsed: Elapsed) -> State:
        return shifted(state, row)

    def remember(self, memory: Array, state: State, row: Row, elapsed: Elapsed) -> Array:
        return memory + 1


def shifted(lags: Float[Array, "lags *shape"], latest: Float[Array, "*shape"]) -> Array:
    """The lags one step later."""
    return jnp.concatenate([latest[None], lags[:-1]])


# These three also serve a batch of models, whose axes come first.
@compiled
def _coefficients(weights: Array, scaling: Scaling) -> Array:
    return weights * (scaling.scale[..., None, :, None] / scaling.scale[..., None, None, :])


@compiled
def _intercept(weights: Array, bias: Array, scaling: Scaling) -> Array:
    carried = _coefficients(weights, scaling) * scaling.offset[..., None, None, :]
    return scaling.restore(bias) - jnp.sum(carried, axis=(-3, -1))


@compiled
def _covariance(standard: Array, scaling: Scaling) -> Array:
    return standard * scaling.scale[..., :, None] * scaling.scale[..., None, :]


def assemble(
    panel: Panel,
    weights: Float[Array, "lags variables variables"],
    order: Array,
    scatter: Float[Array, "variables variables"],
    freedom: Float[Array, ""],
    *statuses: Array,
    bias: Row | None = None,
    search_errors: Array | None = None,
) -> LinearModel:
    """A judged model, from the residuals' sums of products and their degrees of freedom."""
    # Residuals that a fit could drive to zero say nothing, so the data's own variance stands in.
    overfitted = freedom < _MIN_FREEDOM
    marginal = jnp.diag(panel.varies).astype(scatter.dtype)
    noise = jnp.where(overfitted, marginal, scatter / jnp.maximum(freedom, _MIN_FREEDOM))
    floor = jnp.where(panel.seen, jnp.finfo(scatter.dtype).eps, 1).astype(scatter.dtype)
    linked = panel.varies[:, None] & panel.varies[None]
    model = LinearModel(
        weights=jnp.where(linked[None], weights, 0),
        bias=jnp.zeros_like(floor) if bias is None else jnp.where(panel.varies, bias, 0),
        noise_covariance=jnp.where(linked, noise, 0) + jnp.diag(floor),
        order=order.astype(jnp.int32),
        search_errors=search_errors,
        scaling=panel.scaling,
        status=worst(panel.status, flag(overfitted, Status.FEW_CALIBRATION_POINTS), *statuses),
    )
    return judged(model)


def scatter_of(residuals: Float[Array, "rows variables"]) -> tuple[Array, Float[Array, ""]]:
    """The sums of products of residuals with gaps, as if each row that has any had them all."""
    observed = ~jnp.isnan(residuals)
    rows = jnp.sum(jnp.any(observed, axis=1), dtype=residuals.dtype)
    counts = jnp.sum(observed, axis=0, dtype=residuals.dtype)
    stretched = zero_filled(residuals) * jnp.sqrt(rows / jnp.maximum(counts, 1))[None]
    return stretched.T @ stretched, rows


def from_coefficients(
    coefficients: Any, intercept: Any = None, covariance: Any = None
) -> LinearModel:
    """The VAR with known `coefficients[lag, output, input]`, to simulate or analyse.

    By default the intercept is zero and the noise is standard normal.
    """
    weights = narrow(as_floats(coefficients, "coefficients"), "coefficients")
    if weights.ndim != 3 or weights.shape[1] != weights.shape[2] or not weights.size:
        raise ValueError(
            f"`coefficients` must have shape (lags, variables, variables), but has {weights.shape}."
        )
    lags, size, _ = weights.shape
    if lags * size > MAX_LAGGED:
        raise ValueError(f"`coefficients` may have at most {MAX_LAGGED} lags times variables.")

    def checked(value: Any, name: str, default: np.ndarray) -> Values:
        array = narrow(as_floats(default if value is None else value, name), name, weights.dtype)
        if array.shape != default.shape:
            raise ValueError(f"`{name}` must have shape {default.shape}, but has {array.shape}.")
        return array

    noise = checked(covariance, "covariance", np.eye(size))
    if not is_traced(noise) and not (np.allclose(noise, noise.T) and _is_definite(noise)):
        raise ValueError("`covariance` must be symmetric and positive definite.")
    return report(_known(weights, checked(intercept, "intercept", np.zeros(size)), noise))


def _is_definite(covariance: Values) -> bool:
    try:
        return bool(np.isfinite(np.linalg.cholesky(covariance)).all())
    except np.linalg.LinAlgError:
        return False


@compiled
def _known(coefficients: Array, intercept: Array, covariance: Array) -> LinearModel:
    scale = jnp.sqrt(jnp.diag(covariance))
    model = LinearModel(
        weights=coefficients * (scale[None] / scale[:, None])[None],
        bias=intercept / scale,
        noise_covariance=correlation_of(covariance),
        order=jnp.asarray(len(coefficients), jnp.int32),
        search_errors=None,
        scaling=Scaling(jnp.zeros_like(scale), scale),
        status=worst(Status.OK),
    )
    return judged(model)
