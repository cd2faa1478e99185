"""The usual rivals: Hotelling's T² and the squared prediction error of a principal subspace."""

from typing import Any, Literal, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import betainc, ndtri
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Names,
    Status,
    as_count,
    check_time_index,
    compiled,
    compiled_for_one_use,
    flag,
    is_traced,
    judged,
    number_status,
    report,
    storable,
    unnamed,
    void_if_failed,
    with_names,
)
from jaxts.screening._blocks import padded
from jaxts.screening._channels import ROWS_NEEDED, Cells, Channels
from jaxts.screening._inputs import (
    as_false_alarm,
    check_model,
    false_alarm_status,
    matched_table,
    query_status,
    training_table,
)
from jaxts.screening._limits import FEW_ROWS, calibration_status, few_rows
from jaxts.screening._normal import Normal, fill
from jaxts.screening._stream import stream
from jaxts.screening._training import Moments, held_out, least_ridge, quantile, train

LimitRule = Literal["held-out", "formula"]

_EXPLAINED = 0.9


@storable("screening.Subspace")
class Subspace(eqx.Module):
    """The principal axes of the correlation matrix, largest first, and how many are kept."""

    axes: Float[Array, "channels channels"]
    variances: Float[Array, " channels"]
    components: Int[Array, ""]
    rows: Float[Array, ""]

    @property
    def kept(self) -> Bool[Array, " channels"]:
        return jnp.arange(len(self.variances), dtype=jnp.int32) < self.components


@storable("screening.PcaModel")
class PcaModel(eqx.Module):
    """A principal subspace of normal rows, and the limits of its two statistics."""

    channels: Channels
    normal: Normal
    subspace: Subspace
    t2_limit: Float[Array, ""]
    spe_limit: Float[Array, ""]
    status: Int[Array, ""]
    names: Names = eqx.field(static=True, default=None)


@storable("screening.PcaResult")
class PcaResult(eqx.Module):
    """Both statistics of each row, and whether either passes its limit."""

    t2: Float[Array, " rows"]
    spe: Float[Array, " rows"]
    alarm: Bool[Array, " rows"]
    status: Int[Array, ""]


def fit_pca(
    normal_rows: Any,
    *,
    num_components: Any = None,
    false_alarm: Any = 0.01,
    limits: LimitRule = "held-out",
) -> PcaModel:
    """Fit principal components to standardised normal rows, for `screen_pca`.

    With axes p and variances l, T² = Σ (p'x)² / l over the kept axes, and SPE = Σ (p'x)² over the
    others. It raises alarms but gives no verdict or repair. The cost is O(rows channels²).

    Args:
        normal_rows: (rows, channels), NaN where missing.
        num_components: How many axes to keep. It may be traced. By default, enough for 90% of the
            variance.
        false_alarm: The share of normal rows that may raise an alarm. Each statistic gets half.
        limits: "held-out" takes quantiles over three contiguous folds. "formula" takes the
            textbook's F distribution for T² and Jackson and Mudholkar's limit for SPE, which assume
            independent Gaussian rows and raise too many alarms on a process that wanders.
    """
    if limits not in get_args(LimitRule):
        raise ValueError(f"`limits` must be one of {get_args(LimitRule)}, not {limits!r}.")
    rows, names, _ = training_table(normal_rows, "normal_rows")
    check_time_index(normal_rows, "normal_rows")
    if num_components is not None and not is_traced(num_components):
        num_components = np.int32(as_count(num_components, "num_components", maximum=rows.shape[1]))
    model = _fit(
        padded(rows), num_components, as_false_alarm(false_alarm, rows.dtype), limits=limits
    )
    needed = f"{ROWS_NEEDED} There must be more rows than `num_components`."
    doubt = few_rows(*rows.shape)
    return report(with_names(model, names), TOO_FEW_ROWS=needed, FEW_CALIBRATION_POINTS=doubt)


def screen_pca(model: PcaModel, series: Any) -> PcaResult:
    """T², SPE and an alarm for each row. A missing cell takes its mean given the other cells."""
    check_model(model, PcaModel, "fit_pca")
    rows = matched_table(series, "series", model.names, model.normal.mean).values
    check_time_index(series, "series")
    status = query_status(model.status, rows)
    _, (t2, spe, alarm) = stream(_screen_block, (unnamed(model), status), None, (rows,))
    return report(PcaResult(t2, spe, alarm, jnp.asarray(status)), FEW_CALIBRATION_POINTS=FEW_ROWS)


@compiled
def _screen_block(
    setup: tuple[PcaModel, Array], _: None, rows: Array
) -> tuple[None, tuple[Array, ...]]:
    model, status = setup
    cells = model.channels.read(rows)
    found = _statistics((model.normal, model.subspace), cells, cells.present)
    t2, spe = void_if_failed(found, status)
    return None, (t2, spe, (t2 > model.t2_limit) | (spe > model.spe_limit))


def _statistics(model: tuple[Normal, Subspace], cells: Cells, wanted: Array) -> tuple[Array, Array]:
    normal, subspace = model
    filled, _ = fill(normal, *cells, wanted)
    # As in the textbook, rows are standardised by the sample standard deviation.
    squares = ((filled - normal.mean[None]) @ subspace.axes) ** 2 * (1 - 1 / subspace.rows)
    kept = subspace.kept.astype(squares.dtype)
    t2 = jnp.sum(squares * (kept / subspace.variances)[None], axis=1)
    return t2, jnp.sum(squares * (1 - kept)[None], axis=1)


def _subspace(moments: Moments, components: Array | None, varies: Array) -> Subspace:
    covariance = jnp.where(varies[:, None] & varies[None], moments.mean_and_covariance()[1], 0)
    # Constant channels sort last. Eigenvectors have no gradient if their values are equal.
    apart = jnp.where(varies, 0, -1 - jnp.arange(len(varies), dtype=covariance.dtype) / len(varies))
    variances, axes = jnp.linalg.eigh(covariance + jnp.diag(apart))
    variances = jnp.maximum(variances[::-1], 1e-2 * least_ridge(len(varies)))
    if components is None:
        short = jnp.cumsum(variances) < _EXPLAINED * jnp.sum(variances)
        components = 1 + jnp.sum(short, dtype=jnp.int32)
    rows = jnp.maximum(moments.rows, 2)
    return Subspace(axes[:, ::-1], variances, components.astype(jnp.int32), rows)


@compiled_for_one_use
def _fit(
    rows: Array, components: Array | None, false_alarm: Array, *, limits: LimitRule
) -> PcaModel:
    training = train(rows)
    channels, status = training.survey.channels, training.status
    varies, present, level = channels.varies, training.present, 1 - false_alarm / 2
    subspace = _subspace(training.moments.total(), components, varies)
    if limits == "formula":
        t2, spe = _t2_limit(subspace, level), _spe_limit(subspace, level)
    else:
        subspaces = jax.vmap(_subspace, (0, None, None))(
            training.moments.others(), subspace.components, varies
        )
        found = held_out(training, (training.without_fold, subspaces), _statistics)
        t2, spe = (quantile(values, present, level) for values in found)
    # Rounding alone must raise no alarm.
    t2, spe = (jnp.maximum(limit, least_ridge(len(varies))) for limit in (t2, spe))
    model = PcaModel(channels, training.normal, subspace, t2, spe, status)
    return judged(
        model,
        calibration_status(present, false_alarm),
        false_alarm_status(false_alarm),
        number_status(subspace.components.astype(rows.dtype), high=len(varies)),
        flag(subspace.components.astype(rows.dtype) >= subspace.rows, Status.TOO_FEW_ROWS),
    )


def _t2_limit(subspace: Subspace, level: Array) -> Array:
    """a (n² - 1) / (n (n - a)) times the quantile of F(a, n - a), found by bisection."""
    kept, rows = subspace.components.astype(level.dtype), subspace.rows
    # Beyond this F hardly changes, and float32 loses the incomplete beta function.
    freedom = jnp.minimum(rows - kept, 1e4)

    def halve(index: Array, log_f: Array) -> Array:
        ratio = kept * jnp.exp(log_f) / freedom
        below = betainc(kept / 2, freedom / 2, ratio / (1 + ratio)) < level
        return log_f + jnp.where(below, 8, -8).astype(level.dtype) / 2 ** index.astype(level.dtype)

    log_f = jax.lax.fori_loop(0, 48, halve, jnp.zeros_like(level))
    return kept * (rows - 1 / rows) / (rows - kept) * jnp.exp(log_f)


def _spe_limit(subspace: Subspace, level: Array) -> Array:
    """Jackson and Mudholkar's approximation, from the power sums of the dropped variances."""
    dropped = jnp.where(subspace.kept, 1e-9, subspace.variances)
    first, second, third = (jnp.sum(dropped**power) for power in (1, 2, 3))
    # The approximation is for a positive exponent. Very unequal variances get its limit at zero.
    exponent = jnp.maximum(1 - 2 * first * (third / second) / (3 * second), 1e-3)
    ratio = second / first**2
    step = ndtri(level) * jnp.sqrt(2 * ratio) + ratio * (exponent - 1)
    return first * jnp.exp(jnp.log1p(exponent * step) / exponent)
