"""The relevance vector machine (Tipping, 2001), with fixed shapes."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Names,
    as_count,
    column_names,
    compiled,
    judged,
    report,
    safe_sqrt,
    storable,
    with_names,
)
from jaxts.kernels import Gaussian, Kernel
from jaxts.regression._basis import choose_centres, normalise, triangular_factor
from jaxts.regression._data import (
    MIN_NOISE,
    NEED_ROWS,
    Limit,
    RawTable,
    Summary,
    Table,
    as_kernel,
    as_table,
    prepare,
    vetted,
)
from jaxts.regression._predict import Regressor

MAX_BASIS = 512
MAX_KERNEL_VALUES = 2**28

_EVIDENCE_STEPS = 16
# A weight that the data determines less than this (MacKay's gamma) is pruned.
_MIN_RELEVANCE = 1e-2
_MIN_REACH = 1e-6


@storable("RVM")
class RVM(Regressor):
    """f(x) = `bias` + sum_m `weights`[m] k(x - `origin`, `centres`[m]), in the data's units.

    Attributes:
        active: The slots in use. The others have a weight of exactly 0.
        uncertainty: U, such that the variance of f(x) is |U [1, k_1(x), ..., k_M(x)]|².
        noise_variance: The noise of a row whose `sample_weight` is 1.
        prior_variance: The target variance that the kernels explain, which returns as doubt
            far from the data. It is 0 for a kernel that is not stationary.
        reach: The least, over the training rows, of the largest active kernel value.
    """

    kernel: Kernel
    centres: Float[Array, "basis inputs"]
    weights: Float[Array, " basis"]
    bias: Float[Array, ""]
    active: Bool[Array, " basis"]
    uncertainty: Float[Array, "basis+1 basis+1"]
    noise_variance: Float[Array, ""]
    prior_variance: Float[Array, ""]
    reach: Float[Array, ""]
    summary: Summary
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)

    def moments(self, x: Float[Array, "rows inputs"]) -> tuple[Array, Array]:
        features = self.kernel.level + self.kernel.excess(x, self.centres)
        variance = jax.vmap(lambda row: rvm_variance(self, row))(features)
        return self.bias + features @ self.weights, variance


def rvm_variance(model: Any, features: Float[Array, " basis"]) -> Float[Array, ""]:
    """The predictive variance at a point whose kernel values are `features`.

    It is noise + weight uncertainty + prior_variance max(0, 1 - closeness / reach)², where
    closeness is the largest active feature. Without the last term, which is zero on the training
    rows, an RVM would be most confident far from its data. `model` may be anything that has an
    RVM's `noise_variance`, `uncertainty`, `prior_variance`, `active` and `reach`.
    """
    doubt = model.uncertainty[:, 0] + jnp.matmul(
        model.uncertainty[:, 1:], features, precision="highest"
    )
    closeness = jnp.max(jnp.where(model.active, features, 0))
    beyond = jnp.clip(1 - closeness / model.reach, 0, 1)
    return model.noise_variance + jnp.sum(doubt**2) + model.prior_variance * beyond**2


def fit_rvm(
    x: Any,
    y: Any,
    *,
    width: Any = None,
    kernel: Kernel | None = None,
    max_basis: int = 48,
    max_candidates: int = 256,
    sample_weight: Any = None,
) -> RVM:
    """Fit y = b + sum_m w_m k(x, c_m) + noise, with a prior w_m ~ N(0, s_m²) on each weight.

    Orthogonal least squares picks the centres c_m among the rows. MacKay's updates then set the
    s_m and the noise to maximise the evidence, which prunes most weights. Choose it for long
    data or cheap predictions: a fit costs O(rows max_candidates (inputs + max_basis)), and a
    prediction does not depend on the rows at all. Rows with NaN are left out.

    Args:
        x: Inputs, (rows, inputs). A vector is one input.
        y: Targets, (rows,).
        width: The width of a Gaussian kernel, one or one per input. By default six widths in
            proportion to the inputs' spreads are tried, and the best by BIC is kept.
        kernel: Any kernel, in place of `width`.
        max_basis: The number of slots for centres.
        max_candidates: How many rows, evenly spread, may become centres.
        sample_weight: Each row's noise precision, up to a common factor that is fitted.
    """
    max_basis = as_count(max_basis, "max_basis", maximum=MAX_BASIS)
    max_candidates = as_count(max_candidates, "max_candidates", maximum=2**15)
    limit = Limit(
        MAX_KERNEL_VALUES // max(max_candidates, max_basis),
        "Lower `max_candidates` and `max_basis` to raise it, or thin the rows.",
    )
    raw = as_table(x, y, sample_weight, limit)
    model = _fit(raw, as_kernel(width, kernel, raw), slots=max_basis, candidates=max_candidates)
    model = with_names(model, column_names(x, "x"))
    return report(model, TOO_FEW_ROWS=NEED_ROWS)


@compiled
def _fit(raw: RawTable, kernel: Kernel | None, *, slots: int, candidates: int) -> RVM:
    table = prepare(raw)
    kernel, settings = vetted(kernel)
    if kernel is not None:
        model = _fit_kernel(table, kernel, slots, candidates)
    else:
        widths = table.trial_widths
        models = jax.lax.map(lambda w: _fit_kernel(table, Gaussian(w), slots, candidates), widths)
        size = jnp.sum(models.active, axis=1, dtype=widths.dtype)
        bic = table.count * jnp.log(models.noise_variance) + jnp.log(table.count) * size
        model = jax.tree.map(lambda leaf: leaf[jnp.nanargmin(bic)], models)
    return judged(model, settings)


def _fit_kernel(table: Table, kernel: Kernel, slots: int, candidates: int) -> RVM:
    rows, chosen = choose_centres(table, kernel, slots, candidates)
    centres = jnp.where(chosen[:, None], table.x[rows], 0)
    values = jnp.where(chosen[:, None], kernel.excess(centres, table.x), 0)
    basis = normalise(values, table.weight)
    level = table.y @ table.weight
    target = (table.y - level) * safe_sqrt(table.weight)

    triangle = triangular_factor(jnp.concatenate([basis.columns, target[None]]))
    posterior = _maximise_evidence(triangle, chosen, table.count)

    # Back from normalised columns and a standardised target to plain kernels and data units.
    scale = table.summary.target.scale
    weights = scale * posterior.mean / basis.spread
    root = scale * posterior.root.T / basis.spread[None]
    feature_mean = kernel.level + basis.mean
    bias_doubt = jnp.zeros((1, slots + 1), root.dtype)
    bias_doubt = bias_doubt.at[0, 0].set(scale * jnp.sqrt(posterior.noise / table.count))
    explained = jnp.sum((triangle[:, :-1] @ posterior.mean) ** 2)
    closeness = jnp.max(jnp.where(posterior.active[:, None], kernel.level + values, 0), axis=0)
    return RVM(
        kernel=kernel,
        centres=centres,
        weights=weights,
        bias=table.summary.target.restore(level) - feature_mean @ weights,
        active=posterior.active,
        uncertainty=jnp.block([[bias_doubt], [-(root @ feature_mean)[:, None], root]]),
        noise_variance=scale**2 * posterior.noise * table.mean_weight,
        prior_variance=scale**2 * explained * float(kernel.stationary),
        reach=jnp.maximum(
            jnp.min(jnp.where(table.observed, closeness, closeness.max())), _MIN_REACH
        ),
        summary=table.summary,
        status=table.status,
    )


class _Posterior(NamedTuple):
    """The weights are N(mean, root root'). `relevance` is how well the data determines each."""

    mean: Float[Array, " basis"]
    root: Float[Array, "basis basis"]
    relevance: Float[Array, " basis"]
    active: Bool[Array, " basis"]
    noise: Float[Array, ""]


def _maximise_evidence(
    triangle: Float[Array, "basis+1 basis+1"], chosen: Bool[Array, " basis"], count: Array
) -> _Posterior:
    """MacKay's fixed-point updates, from the triangular factor of [columns, target]."""
    columns, target = triangle[:, :-1], triangle[:, -1]
    identity = jnp.eye(len(chosen), dtype=triangle.dtype)

    def posterior(prior_std: Array, noise: Array) -> _Posterior:
        # In units of its prior a weight has precision I + A'A. Factoring [A; I] avoids squaring
        # the condition number, and a pruned weight is just a zero column of A.
        data = jnp.concatenate([columns * prior_std[None], target[:, None]], axis=1)
        prior = jnp.eye(len(triangle), dtype=triangle.dtype)
        factor = jnp.linalg.qr(jnp.concatenate([data * jnp.sqrt(count / noise), prior]), mode="r")
        inverse = solve_triangular(factor[:-1, :-1], identity)
        root = prior_std[:, None] * inverse
        relevance = 1 - jnp.sum(inverse**2, axis=1)
        return _Posterior(root @ factor[:-1, -1], root, relevance, prior_std > 0, noise)

    def update(state: tuple, _: None) -> tuple[tuple, None]:
        fit = posterior(*state[0])
        kept = fit.relevance > _MIN_RELEVANCE
        prior_std = jnp.where(
            kept, jnp.abs(fit.mean) / jnp.sqrt(jnp.where(kept, fit.relevance, 1)), 0
        )
        error = jnp.sum((target - columns @ fit.mean) ** 2)
        freedom = jnp.maximum(count - 1 - jnp.sum(fit.relevance), 0.5)
        return ((prior_std, jnp.maximum(count * error / freedom, MIN_NOISE)), fit), None

    # Starting from the least-squares fit's noise and a vague prior prunes nothing too early.
    start = 10 * chosen.astype(triangle.dtype), jnp.maximum(target[-1] ** 2, MIN_NOISE)
    blank = _Posterior(start[0], identity, start[0], chosen, start[1])
    return jax.lax.scan(update, (start, blank), length=_EVIDENCE_STEPS)[0][1]
