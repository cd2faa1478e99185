"""Estimating the Gaussian of normal rows, and inspecting each row with one that never saw it."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Scaling,
    Status,
    compute_if,
    data_status,
    fit_scaling,
    flag,
    masked_mean,
    worst,
)
from jaxts.screening._blocks import choose_rows, scan_blocks
from jaxts.screening._normal import Cells, Channels, Normal, inspect

FOLDS = 3
MIN_ROWS = 6
ROWS_NEEDED = f"At least one column needs {MIN_ROWS} values."

_EM_STEPS, _EM_TOLERANCE = 30, 0.02
# A reading this many mean absolute deviations out is wild, if it is that rare.
_WILD, _WILD_SHARE = 30, 0.01
# A channel that is still in two folds must not make the third look infinitely abnormal.
_LEAST_VARIANCE = 0.25


class Moments(NamedTuple):
    """The number of rows, and the sums of their values and outer products."""

    count: Float[Array, "*folds"]
    first: Float[Array, "*folds channels"]
    second: Float[Array, "*folds channels channels"]

    def total(self) -> "Moments":
        return jax.tree.map(lambda a: jnp.sum(a, axis=0), self)

    def others(self) -> "Moments":
        """For each fold, the sum over the other folds."""
        return jax.tree.map(lambda a: jnp.sum(a, axis=0, keepdims=True) - a, self)

    def mean_and_covariance(self) -> tuple[Array, Array]:
        count = jnp.maximum(self.count, 1)
        mean = self.first / count
        covariance = self.second / count - jnp.outer(mean, mean)
        return mean, covariance + jnp.diag(jnp.maximum(_LEAST_VARIANCE - jnp.diag(covariance), 0))


class Training(NamedTuple):
    """A fitted Gaussian, and for each contiguous fold one fitted without it."""

    channels: Channels
    cells: Cells
    fold: Int[Array, " rows"]
    moments: Moments
    ridge: Float[Array, ""]
    normal: Normal
    without_fold: Normal
    set_aside: Int[Array, " channels"]
    status: Int[Array, ""]


def train(rows: Float[Array, "rows channels"], ridge: Array | None = None) -> Training:
    """Fit to padded rows. By default the ridge has the best likelihood on held-out folds."""
    status = data_status(rows)
    rows, set_aside = without_wild_readings(rows)
    channels = _fit_channels(rows)
    cells = channels.read(rows)
    rank = jnp.cumsum(cells.present, dtype=jnp.int32)
    fold = jnp.where(cells.present, FOLDS * (rank - 1) // jnp.maximum(rank[-1], 1), -1)
    moments = _expected_moments(cells, fold, channels.varies)
    ridge = _best_ridge(jax.lax.stop_gradient(moments)) if ridge is None else ridge

    stacked = jax.tree.map(
        lambda whole, part: jnp.concatenate([whole[None], part]), moments.total(), moments.others()
    )
    normals = jax.vmap(_normal, (0, None, None))(stacked, ridge, channels.varies)
    return Training(
        channels=channels,
        cells=cells,
        fold=fold,
        moments=moments,
        ridge=ridge,
        normal=jax.tree.map(lambda a: a[0], normals),
        without_fold=jax.tree.map(lambda a: a[1:], normals),
        set_aside=set_aside,
        status=worst(status, flag(~jnp.any(channels.known), Status.TOO_FEW_ROWS)),
    )


def held_out(training: Training, models: Any, measure: Callable) -> Any:
    """`measure(model, cells, wanted)` of every row, by the entry of `models` for its fold."""

    def block(_: None, rows: tuple[Cells, Array]) -> tuple[None, Any]:
        cells, fold = rows

        def one_fold(result: Any, numbered: tuple[Array, Any]) -> tuple[Any, None]:
            wanted = fold == numbered[0]
            return compute_if(
                jnp.any(wanted),
                lambda: choose_rows(wanted, measure(numbered[1], cells, wanted), result),
                result,
            ), None

        shapes = jax.eval_shape(measure, jax.tree.map(lambda a: a[0], models), cells, fold == 0)
        blank = jax.tree.map(lambda s: jnp.zeros(s.shape, s.dtype), shapes)
        return None, jax.lax.scan(one_fold, blank, (jnp.arange(FOLDS, dtype=jnp.int32), models))[0]

    return scan_blocks(block, None, (training.cells, training.fold))[1]


def quantile(values: Array, present: Bool[Array, " rows"], level: Array) -> Float[Array, ""]:
    """The value of rank (n + 1) `level` among the n present ones, or the largest, or -inf."""
    count = jnp.sum(present, dtype=values.dtype)
    # The margin keeps a whole number from being rounded up in one precision and not the other.
    above = jnp.floor((count + 1) * (1 - level) * 1.0001 - 1).astype(jnp.int32)
    return jnp.sort(jnp.where(present, values, -jnp.inf))[-1 - jnp.maximum(above, 0)]


def without_wild_readings(rows: Float[Array, "rows channels"]) -> tuple[Array, Array]:
    """The rows with gaps for rare, huge readings, one of which would blind its channel."""
    values = jnp.clip(jax.lax.stop_gradient(rows), -1e30, 1e30)
    finite = jnp.isfinite(rows)
    count = jnp.sum(finite, axis=0, dtype=rows.dtype)

    def trim(kept: Array) -> Array:
        offset = jnp.abs(values - masked_mean(values, kept)[None])
        tame = kept & (offset <= _WILD * masked_mean(offset, kept)[None])
        rare = count - jnp.sum(tame, axis=0, dtype=rows.dtype) <= jnp.ceil(_WILD_SHARE * count)
        # The blips of an otherwise constant channel are all that it does.
        return jnp.where((rare & _varies(values, tame))[None], tame, kept)

    def repeat(state: tuple[Array, Array]) -> tuple[Array, Array]:
        kept = trim(state[0])
        return kept, jnp.any(kept != state[0])

    # A huge reading hides a large one until it is gone.
    kept, _ = jax.lax.while_loop(lambda state: state[1], repeat, (finite, jnp.asarray(True)))
    return jnp.where(kept, rows, jnp.nan), jnp.sum(finite & ~kept, axis=0, dtype=jnp.int32)


def _varies(rows: Array, kept: Array) -> Bool[Array, " channels"]:
    low = jnp.min(rows, axis=0, where=kept, initial=jnp.inf)
    return jnp.max(rows, axis=0, where=kept, initial=-jnp.inf) > low


def _fit_channels(rows: Float[Array, "rows channels"]) -> Channels:
    finite = jnp.isfinite(rows)
    known = jnp.sum(finite, axis=0) >= MIN_ROWS
    varies = known & _varies(rows, finite)
    scaling = fit_scaling(rows)
    # The scale of a constant is one rounding step, and a change of a few steps means nothing.
    scale = jnp.where(varies, scaling.scale, 16 * scaling.scale)
    return Channels(Scaling(scaling.offset, scale), known, varies)


def least_ridge(channels: int) -> float:
    """Enough for float32 to invert the correlations of duplicated channels. Float64 follows."""
    return 2e-6 * max(channels, 50)


def _normal(moments: Moments, ridge: Array | float, varies: Array) -> Normal:
    mean, covariance = moments.mean_and_covariance()
    identity = jnp.eye(len(mean), dtype=mean.dtype)
    precision = cho_solve((jnp.linalg.cholesky(covariance + ridge * identity), True), identity)
    return Normal(mean, (precision + precision.T) / 2, varies)


def _expected_moments(cells: Cells, fold: Array, varies: Array) -> Moments:
    """Each fold's moments, by expectation-maximisation. Complete rows need a single step."""
    dtype, channels = cells.values.dtype, len(varies)
    has_gaps = jnp.any(~cells.observed & varies[None] & (fold >= 0)[:, None])
    zero = Moments(*(jnp.zeros((FOLDS, *(channels,) * order), dtype) for order in range(3)))

    def improve(normal: Normal) -> tuple[Normal, Moments, Array]:
        def add(sums: tuple[Moments, Array], rows: tuple[Cells, Array]) -> tuple[Any, None]:
            (values, observed), fold = rows
            inspection, uncertainty = inspect(normal, values, observed, fold >= 0)
            filled = jnp.where(observed, values, inspection.expected)
            member = jax.nn.one_hot(fold, FOLDS, dtype=dtype, axis=0)
            own = member[:, :, None] * filled[None]
            part = Moments(member.sum(axis=1), own.sum(axis=1), own.mT @ filled)
            return jax.tree.map(jnp.add, sums, (part, uncertainty)), None

        (moments, uncertainty), _ = scan_blocks(add, (zero, zero.second[0]), (cells, fold))
        share = moments.count / jnp.maximum(jnp.sum(moments.count), 1)
        moments = moments._replace(second=moments.second + share[:, None, None] * uncertainty[None])
        better = _normal(moments.total(), least_ridge(channels), varies)
        change = jnp.abs(jnp.diag(better.precision) / jnp.diag(normal.precision) - 1)
        return better, moments, has_gaps & (jnp.max(change) > _EM_TOLERANCE)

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
        scatter = own.second + jnp.outer(own.count * mean - 2 * own.first, mean)
        squares = jnp.sum(axes * (scatter @ axes), axis=0)
        widened = jnp.maximum(variances, 0)[None] + ridges[:, None]
        return jnp.sum(own.count * jnp.log(widened) + squares[None] / widened, axis=1)

    return ridges[jnp.argmin(jnp.sum(jax.vmap(loss)(moments.others(), moments), axis=0))]
