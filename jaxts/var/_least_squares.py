"""Least squares by QR, with the order chosen by an information criterion."""

from typing import Any, Literal, NamedTuple, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Status,
    Values,
    column_names,
    compiled,
    flag,
    position_in_sequence,
    report,
    safe_sqrt,
    void_if_failed,
    with_names,
    worst,
)
from jaxts.var._data import (
    Panel,
    Table,
    as_max_order,
    as_order,
    as_table,
    order_status,
    standardise,
    zero_filled,
)
from jaxts.var._linear import OVERFITTED, LinearModel, assemble

Criterion = Literal["aic", "bic", "hqic"]


class OrderSelection(eqx.Module):
    """Each criterion at orders 0 to `max_order`, inf where the rows cannot support the order."""

    aic: Float[Array, " orders"]
    bic: Float[Array, " orders"]
    hqic: Float[Array, " orders"]
    status: Int[Array, ""]

    def best(self, criterion: Criterion = "aic") -> Int[Array, ""]:
        """The order at which `criterion` is least."""
        return _least(getattr(self, _as_criterion(criterion)))


@compiled
def _least(scores: Float[Array, "*batch orders"]) -> Int[Array, "*batch"]:
    return jnp.argmin(scores, axis=-1).astype(jnp.int32)


class _Design(NamedTuple):
    """Rows of [1, lag 1, ..., lag `max_order`, target], and how many lags each has in full."""

    matrix: Float[Array, "rows columns"]
    depth: Int[Array, " rows"]
    weight: Float[Array, " rows"]
    status: Int[Array, ""]


def fit_least_squares(
    series: Any,
    order: Any = None,
    *,
    max_order: int | None = None,
    criterion: Criterion = "aic",
    half_life: Any = None,
    sequence_id: Any = None,
) -> LinearModel:
    """Minimise Σ |x[t] - c - Σ A[i] x[t - i]|², the textbook VAR.

    Choose it when rows far outnumber variables times lags. With too few rows it returns the
    smallest coefficients that fit exactly, and warns. It uses the windows that have no gap; if
    few are left, gaps take the mean, and it warns. The cost is O(rows (variables lags)²).

    Args:
        series: Evenly spaced rows, (rows, variables), NaN where missing.
        order: The number of lags. It may be traced if `max_order` is given. By default it is
            chosen from 0 to `max_order`, as `select_order` does.
        max_order: The static bound on the order; 4 if neither is given.
        criterion: "aic", "bic" or "hqic".
        half_life: Halve a row's weight for every so many rows of age, to follow coefficients that
            change over time.
        sequence_id: A label per row, if the rows are several sequences end to end.
    """
    table = as_table(series, sequence_id, half_life)
    order, max_order = as_order(order, max_order, table)
    model = _fit(table, order, max_order=max_order, criterion=_as_criterion(criterion))
    model = with_names(model, column_names(series, "series"))
    return report(model, TOO_FEW_ROWS=_rows_needed(max_order), FEW_CALIBRATION_POINTS=OVERFITTED)


def select_order(series: Any, max_order: int, *, sequence_id: Any = None) -> OrderSelection:
    """ln det Σ(p) + c (p K² + K) / n for each order p, all on the same n rows of K variables.

    The factor c is 2 for AIC, ln n for BIC and 2 ln ln n for Hannan-Quinn. One QR factorisation
    serves every order.
    """
    table = as_table(series, sequence_id)
    max_order = as_max_order(max_order, table)
    selection = _select_order(table, max_order=max_order)
    return report(
        selection, TOO_FEW_ROWS=_rows_needed(max_order), FEW_CALIBRATION_POINTS=OVERFITTED
    )


def _as_criterion(criterion: Any) -> Criterion:
    if criterion not in get_args(Criterion):
        raise ValueError(f"`criterion` must be one of {get_args(Criterion)}, not {criterion!r}.")
    return criterion


def _rows_needed(order: int) -> str:
    return f"Order {order} needs at least {order + 2} rows."


@compiled
def _select_order(table: Table, *, max_order: int) -> OrderSelection:
    panel = standardise(table)
    return void_if_failed(_criteria(panel, _design(panel, max_order, max_order), max_order))


@compiled
def _fit(
    table: Table, order: Values | None, *, max_order: int, criterion: Criterion
) -> LinearModel:
    panel = standardise(table)
    design = _design(panel, max_order if order is None else order, max_order)
    chosen = order
    if chosen is None:
        chosen = _criteria(panel, jax.lax.stop_gradient(design), max_order).best(criterion)
    variables = len(panel.varies)
    upper, rows = _triangle(design, chosen, variables)
    solution = solve_triangular(upper[:-variables, :-variables], upper[:-variables, -variables:])
    residual = upper[-variables:, -variables:]
    return assemble(
        panel,
        solution[1:].reshape(max_order, variables, variables).mT,
        jnp.asarray(chosen),
        residual.T @ residual,
        rows - 1 - (chosen * jnp.sum(panel.varies, dtype=jnp.int32)).astype(rows.dtype),
        design.status,
        order_status(order, max_order),
        bias=solution[0],
    )


def _design(panel: Panel, order: Values | int, max_order: int) -> _Design:
    dtype = panel.values.dtype
    present = jnp.any(panel.observed, axis=1)
    complete = jnp.all(panel.observed | ~panel.varies[None], axis=1) & present
    unbroken = panel.lags(complete.astype(dtype), max_order) == 1
    lags = jnp.arange(max_order, dtype=jnp.int32)[None]
    depth = jnp.where(complete, jnp.min(jnp.where(unbroken, max_order, lags), axis=1), -1)
    position = jnp.where(present, position_in_sequence(present, panel.sequence), -1)

    # Scattered gaps in many variables can leave next to no complete window.
    count = jnp.sum(depth >= order, dtype=jnp.int32)
    unknowns = 1 + order * jnp.sum(panel.varies, dtype=jnp.int32)
    available = jnp.sum(position >= order, dtype=jnp.int32)
    starved = (count < 2 * unknowns) & ((available > 2 * count) | (count < 2))
    status = worst(
        flag(starved, Status.FEW_CALIBRATION_POINTS), flag(available < 2, Status.TOO_FEW_ROWS)
    )
    lagged = panel.lags(panel.values, max_order).reshape(len(depth), -1)
    matrix = jnp.concatenate([jnp.ones((len(depth), 1), dtype), lagged, panel.values], axis=1)
    return _Design(zero_filled(matrix), jnp.where(starved, position, depth), panel.weight, status)


def _triangle(design: _Design, order: Values | int, variables: int) -> tuple[Array, Array]:
    """The QR factor of the rows that have `order` lags, and their effective number."""
    weight = jnp.where(design.depth >= order, design.weight, 0)
    weight *= jnp.sum(weight) / jnp.maximum(jnp.sum(weight**2), 1e-30)
    rows = jnp.sum(weight)
    columns = jnp.arange(design.matrix.shape[1], dtype=jnp.int32)
    used = (columns <= order * variables) | (columns >= len(columns) - variables)
    matrix = jnp.where(used[None], design.matrix, 0) * safe_sqrt(weight)[:, None]
    # A ridge at the level of rounding settles constant, repeated and surplus columns.
    ridge = jnp.sqrt(float(jnp.finfo(rows.dtype).eps) * jnp.maximum(rows, 1))
    matrix = jnp.concatenate([matrix, ridge * jnp.eye(len(columns), dtype=rows.dtype)])
    return jnp.linalg.qr(matrix, mode="r"), rows


def _criteria(panel: Panel, design: _Design, max_order: int) -> OrderSelection:
    variables = len(panel.varies)
    upper, rows = _triangle(design, max_order, variables)
    rows = jnp.maximum(rows, 2)
    orders = jnp.arange(max_order + 1, dtype=rows.dtype)
    # What a lower order leaves unexplained lies in the factor's rows for the later lags.
    left = jnp.arange(len(upper), dtype=rows.dtype)[None] > variables * orders[:, None]
    roots = jnp.linalg.qr(jnp.where(left[:, :, None], upper[None, :, -variables:], 0), mode="r")
    deviations = jnp.abs(jnp.diagonal(roots, axis1=1, axis2=2)) / jnp.sqrt(rows)
    logs = jnp.log(deviations) + jnp.log(panel.scaling.scale)[None]
    # A column that is constant, or a combination of the others, must not count as a variable.
    distinct = deviations[0] > 4 * float(jnp.finfo(rows.dtype).eps) ** 0.5
    log_det = 2 * jnp.sum(logs, axis=1, where=distinct[None])

    size = jnp.sum(distinct, dtype=rows.dtype)
    log_det = jnp.where(rows - 1 - size * orders >= size, log_det, jnp.inf)
    cost = size * (size * orders + 1) / rows
    return OrderSelection(
        aic=log_det + 2 * cost,
        bic=log_det + jnp.log(rows) * cost,
        hqic=log_det + 2 * jnp.log(jnp.log(rows)) * cost,
        status=worst(panel.status, design.status),
    )
