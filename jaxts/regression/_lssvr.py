"""Least-squares support vector regression (Suykens and Vandewalle, 1999)."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Names,
    Status,
    Values,
    column_names,
    compiled,
    flag,
    judged,
    masked_mean,
    report,
    storable,
    with_names,
)
from jaxts.kernels import Gaussian, Kernel
from jaxts.regression._data import (
    MIN_NOISE,
    NEED_ROWS,
    RawTable,
    Summary,
    Table,
    as_kernel,
    as_ridge,
    as_table,
    prepare,
    vetted,
)
from jaxts.regression._dual import ROW_LIMIT, Gram, centred_gram
from jaxts.regression._predict import Regressor

# The ridges tried when none is given, as shares of the kernel matrix's norm. Float32 can solve
# with the least of them.
_RIDGES = 4 * np.logspace(-6, 1, 22)


@storable("LSSVR")
class LSSVR(Regressor):
    """f(x) = `bias` + sum_i `weights`[i] (k(x - `origin`, `centres`[i]) - `kernel.level`).

    The weights sum to 0. The centres are the training rows and some padding, which is not `active`.

    Attributes:
        amplitude: The variance of the equivalent Gaussian process, whose noise is `ridge` times it.
        whitener: W, with W W' the inverse of the centred kernel matrix plus the ridge.
        kernel_mean: The mean of the kernel's excess between each centre and all the others.
    """

    kernel: Kernel
    ridge: Float[Array, ""]
    centres: Float[Array, "rows inputs"]
    weights: Float[Array, " rows"]
    bias: Float[Array, ""]
    active: Bool[Array, " rows"]
    amplitude: Float[Array, ""]
    whitener: Float[Array, "rows rows"]
    kernel_mean: Float[Array, " rows"]
    noise_variance: Float[Array, ""]
    summary: Summary
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)

    def moments(self, x: Float[Array, "rows inputs"]) -> tuple[Array, Array]:
        excess = self.kernel.excess(x, self.centres)
        own = jax.vmap(lambda row: self.kernel.excess(row[None], row[None])[0, 0])(x)
        # The prior variance of f(x) about the mean of f over the training rows.
        prior = (
            own
            - 2 * masked_mean(excess, self.active[None], axis=1)
            + masked_mean(self.kernel_mean, self.active)
        )
        learnt = jnp.sum(((excess - self.kernel_mean[None]) @ self.whitener) ** 2, axis=1)
        noise = self.noise_variance * (1 + 1 / jnp.sum(self.active, dtype=x.dtype))
        variance = noise + self.amplitude * jnp.maximum(prior - learnt, 0)
        return self.bias + excess @ self.weights, variance


def fit_lssvr(
    x: Any, y: Any, *, width: Any = None, ridge: Any = None, kernel: Kernel | None = None
) -> LSSVR:
    """Solve (K + ridge I) a + b = y with sum(a) = 0, for f(x) = b + sum_i a_i k(x, x_i).

    This is kernel ridge regression with a free bias. The predictive variance is that of the
    equivalent Gaussian process, scaled so that the leave-one-out errors have unit variance.
    Choose it for the best accuracy on up to a few thousand rows: a fit costs O(rows³), and a
    prediction O(rows²). Rows with NaN are left out.

    Args:
        x: Inputs, (rows, inputs). A vector is one input.
        y: Targets, (rows,).
        width: The width of a Gaussian kernel, one or one per input.
        ridge: The penalty. This and the width default to the values of least leave-one-out error.
            For overlapping lag windows, choose them with `cross_validate_lssvr` instead.
        kernel: Any kernel, in place of `width`.
    """
    raw = as_table(x, y, limit=ROW_LIMIT)
    model = _fit(raw, as_kernel(width, kernel, raw), as_ridge(ridge, raw))
    model = with_names(model, column_names(x, "x"))
    return report(model, TOO_FEW_ROWS=NEED_ROWS, SOLVE_FAILED="A larger `ridge` may help.")


@compiled
def _fit(raw: RawTable, given_kernel: Kernel | None, given_ridge: Values | None) -> LSSVR:
    table = prepare(raw)
    (kernel, ridge), settings = vetted((given_kernel, given_ridge))
    if kernel is None:
        kernel = Gaussian(table.trial_widths[_best_width(table, ridge)])
    gram = centred_gram(table, kernel)
    if ridge is None:
        ridge = _trial_ridges(gram)[jnp.argmin(_leave_one_out(gram, table, None))]

    inverse, target = gram.invert(ridge), table.summary.target
    weights = inverse.apply(table.y)[0]
    amplitude = masked_mean(weights**2 / inverse.diagonal()[0], table.observed)
    model = LSSVR(
        kernel=kernel,
        ridge=ridge,
        centres=table.x,
        weights=target.scale * weights,
        bias=target.restore(table.y @ table.weight - gram.mean @ weights),
        active=table.observed,
        amplitude=target.scale**2 * amplitude,
        whitener=inverse.vectors,
        kernel_mean=gram.mean,
        noise_variance=target.scale**2 * jnp.maximum(amplitude * ridge, MIN_NOISE),
        summary=table.summary,
        status=table.status,
    )
    return judged(model, settings, flag(ridge < gram.least_ridge, Status.RIDGE_TOO_SMALL))


def _trial_ridges(gram: Gram) -> Float[Array, " ridges"]:
    return jnp.where(gram.norm > 0, gram.norm, 1) * jnp.asarray(_RIDGES, gram.norm.dtype)


def _leave_one_out(gram: Gram, table: Table, ridge: Array | None) -> Float[Array, " ridges"]:
    """The mean squared leave-one-out error for `ridge`, or else for each trial ridge."""
    gram, table, ridge = jax.lax.stop_gradient((gram, table, ridge))
    inverse = gram.invert_many(_trial_ridges(gram) if ridge is None else ridge[None])
    return (inverse.apply(table.y) / inverse.diagonal()) ** 2 @ table.weight


def _best_width(table: Table, ridge: Array | None) -> Int[Array, ""]:
    def least_error(width: Array) -> Array:
        return jnp.min(_leave_one_out(centred_gram(table, Gaussian(width)), table, ridge))

    return jnp.argmin(jax.lax.map(least_error, table.trial_widths))
