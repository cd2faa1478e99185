"""Estimating the Gaussian of normal rows, and inspecting each row with one that never saw it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import Status, compute_if, flag, worst
from jaxts.screening._blocks import choose_rows, map_blocks, scan_blocks
from jaxts.screening._channels import Survey, survey
from jaxts.screening._normal import Normal, fill

FOLDS = 3

_EM_STEPS, _EM_TOLERANCE = 30, 0.02
# A channel that is still in two folds must not make the third look infinitely abnormal.
_LEAST_VARIANCE = 0.25
# With more channels per row than this, the ridge sets the scale of the scores.
_CROWDED = 0.15


class Moments(NamedTuple):
    """The number of rows, and the sums of their values and outer products."""

    rows: Float[Array, "*folds"]
    first: Float[Array, "*folds channels"]
    second: Float[Array, "*folds channels channels"]

    def total(self) -> "Moments":
        return jax.tree.map(lambda a: jnp.sum(a, axis=0), self)

    def others(self) -> "Moments":
        """For each fold, the sum over the other folds."""
        return jax.tree.map(lambda a: jnp.sum(a, axis=0, keepdims=True) - a, self)

    def scatter_about(self, mean: Float[Array, " channels"]) -> Array:
        """The sum of the outer products of the rows less `mean`."""
        cross = jnp.outer(self.first, mean)
        return self.second - cross - cross.T + self.rows * jnp.outer(mean, mean)

    def mean_and_covariance(self) -> tuple[Array, Array]:
        count = jnp.maximum(self.rows, 1)
        mean = self.first / count
        covariance = self.second / count - jnp.outer(mean, mean)
        return mean, covariance + jnp.diag(jnp.maximum(_LEAST_VARIANCE - jnp.diag(covariance), 0))


class Training(NamedTuple):
    """A fitted Gaussian, and one fitted without each contiguous fold. Empty rows are in fold -1."""

    rows: Float[Array, "rows channels"]
    survey: Survey
    fold: Int[Array, " rows"]
    moments: Moments
    ridge: Float[Array, ""]
    normal: Normal
    without_fold: Normal

    @property
    def present(self) -> Bool[Array, " rows"]:
        return self.fold >= 0

    @property
    def status(self) -> Int[Array, ""]:
        return worst(self.survey.status, flag(~jnp.any(self.present), Status.TOO_FEW_ROWS))


def train(rows: Float[Array, "rows channels"], ridge: Array | None = None) -> Training:
    """Fit to padded rows. By default the ridge has the best likelihood on held-out folds."""
    found = survey(rows)
    present = map_blocks(lambda block: found.read(block).present, rows)
    rank = jnp.cumsum(present, dtype=jnp.int32)
    fold = jnp.where(present, FOLDS * (rank - 1) // jnp.maximum(rank[-1], 1), -1)
    moments = _expected_moments(rows, found, fold)
    ridge = _best_ridge(jax.lax.stop_gradient(moments)) if ridge is None else ridge
    return Training(
        rows, found, fold, moments, ridge, *fit_normals(moments, ridge, found.channels.varies)
    )


def fit_normals(moments: Moments, ridge: Array, varies: Array) -> tuple[Normal, Normal]:
    """The Gaussian of all folds, and one without each. `ridge` may differ between channels."""
    stacked = jax.tree.map(
        lambda whole, part: jnp.concatenate([whole[None], part]), moments.total(), moments.others()
    )
    normals = jax.vmap(_normal, (0, None, None))(stacked, ridge, varies)
    return jax.tree.map(lambda a: a[0], normals), jax.tree.map(lambda a: a[1:], normals)


def held_out(training: Training, models: Any, measure: Callable) -> Any:
    """`measure(model, cells, wanted)` of every row, by the entry of `models` for its fold."""

    def block(rows: Array, fold: Array) -> Any:
        cells = training.survey.read(rows)

        def one_fold(result: Any, numbered: tuple[Array, Any]) -> tuple[Any, None]:
            wanted = fold == numbered[0]
            return compute_if(
                jnp.any(wanted),
                lambda: choose_rows(wanted, measure(numbered[1], cells, wanted), result),
                result,
            ), None

        shapes = jax.eval_shape(measure, jax.tree.map(lambda a: a[0], models), cells, fold == 0)
        blank = jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), shapes)
        return jax.lax.scan(one_fold, blank, (jnp.arange(FOLDS, dtype=jnp.int32), models))[0]

    return map_blocks(block, training.rows, training.fold)


def sharpening(training: Training) -> Float[Array, ""]:
    """The scale of a new row's scores under the whole fit, over that of the held-out scores.

    A Gaussian of p channels fitted to n independent rows gives scores of scale n / (n - p).
    """
    rows = jnp.maximum(jnp.sum(training.moments.rows), 1)
    share = jnp.minimum(jnp.sum(training.normal.varies, dtype=rows.dtype) / rows, _CROWDED)
    return (1 - share * FOLDS / (FOLDS - 1)) / (1 - share)


def quantile(values: Array, present: Bool[Array, " rows"], level: Array) -> Float[Array, ""]:
    """The value of rank (n + 1) `level` among the n present ones, or the largest, or -inf."""
    count = jnp.sum(present, dtype=values.dtype)
    # The margin keeps a whole number from being rounded up in one precision and not the other.
    above = jnp.floor((count + 1) * (1 - level) * 1.0001 - 1).astype(jnp.int32)
    return jnp.sort(jnp.where(present, values, -jnp.inf))[-1 - jnp.maximum(above, 0)]


def least_ridge(channels: int) -> float:
    """Enough for float32 to invert the correlations of duplicated channels. Float64 follows."""
    return 2e-6 * max(channels, 50)


def _normal(moments: Moments, ridge: Array | float, varies: Array) -> Normal:
    mean, covariance = moments.mean_and_covariance()
    identity = jnp.eye(len(mean), dtype=mean.dtype)
    widened = covariance + jnp.diag(ridge * jnp.ones_like(mean))
    precision = cho_solve((jnp.linalg.cholesky(widened), True), identity)
    return Normal(mean, (precision + precision.T) / 2, varies)


def _expected_moments(rows: Array, found: Survey, fold: Array) -> Moments:
    """Each fold's moments, by expectation-maximisation. Complete rows need a single step."""
    (dtype, channels), varies = (rows.dtype, rows.shape[1]), found.channels.varies
    zero = Moments(*(jnp.zeros((FOLDS, *(channels,) * order), dtype) for order in range(3)))

    def improve(normal: Normal) -> tuple[Normal, Moments, Array]:
        def add(sums: tuple[Moments, Array], block: tuple[Array, Array]) -> tuple[Any, None]:
            (values, observed), fold = found.read(block[0]), block[1]
            filled, uncertainty = fill(normal, values, observed, fold >= 0)
            member = jax.nn.one_hot(fold, FOLDS, dtype=dtype, axis=0)
            own = member[:, :, None] * filled[None]
            part = Moments(member.sum(axis=1), own.sum(axis=1), own.mT @ filled)
            return jax.tree.map(jnp.add, sums, (part, uncertainty)), None

        (moments, uncertainty), _ = scan_blocks(add, (zero, zero.second[0]), (rows, fold))
        share = moments.rows / jnp.maximum(jnp.sum(moments.rows), 1)
        moments = moments._replace(second=moments.second + share[:, None, None] * uncertainty[None])
        better = _normal(moments.total(), least_ridge(channels), varies)
        change = jnp.abs(jnp.diag(better.precision) / jnp.diag(normal.precision) - 1)
        return better, moments, (jnp.trace(uncertainty) > 0) & (jnp.max(change) > _EM_TOLERANCE)

    def step(state: tuple[Normal, Moments, Array], _: None) -> tuple[Any, None]:
        return compute_if(state[2], lambda: improve(state[0]), state), None

    independent = Normal(zero.first[0], jnp.eye(channels, dtype=dtype), varies)
    return jax.lax.scan(step, (independent, zero, jnp.asarray(True)), length=_EM_STEPS)[0][1]


def _best_ridge(moments: Moments) -> Float[Array, ""]:
    dtype, channels = moments.first.dtype, moments.first.shape[1]
    ridges = least_ridge(channels) * 10 ** jnp.arange(0, 5, 0.5, dtype=dtype)

    def loss(fitted: Moments, own: Moments) -> Float[Array, " ridges"]:
        mean, covariance = fitted.mean_and_covariance()
        variances, axes = jnp.linalg.eigh(covariance)
        squares = jnp.sum(axes * (own.scatter_about(mean) @ axes), axis=0)
        widened = jnp.maximum(variances, 0)[None] + ridges[:, None]
        return jnp.sum(own.rows * jnp.log(widened) + squares[None] / widened, axis=1)

    return ridges[jnp.argmin(jnp.sum(jax.vmap(loss)(moments.others(), moments), axis=0))]
