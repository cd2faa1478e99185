"""The Yule-Walker equations, solved by Whittle's recursion."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts._core import (
    Status,
    Values,
    choose,
    column_names,
    compiled,
    compute_if,
    flag,
    interpolate,
    is_traced,
    report,
    with_names,
)
from jaxts.var._data import (
    Panel,
    Table,
    as_order,
    as_table,
    order_status,
    standardise,
    zero_filled,
)
from jaxts.var._linear import OVERFITTED, LinearModel, assemble


def fit_yule_walker(series: Any, order: Any = None, *, max_order: int | None = None) -> LinearModel:
    """Solve R(h) = Σ A[i] R(h - i) for h = 1..P, where R is the sample autocovariance.

    The result is always stable, and biased towards the mean on short or persistent series. With
    N rows of K variables it needs N >= K (P + 1). Gaps are interpolated. The cost is
    O(N P K² + P² K³).

    Args:
        series: Evenly spaced rows, (rows, variables), NaN where missing.
        order: P, which may be traced if `max_order` is given. By default it minimises
            AIC = N ln det V(P) + 2 P K² over the orders from 0 that the rows allow, provided that
            they allow order 1.
        max_order: The static bound on the order; 4 if neither is given.
    """
    table = as_table(series)
    order, max_order = as_order(order, max_order, table)
    least = 1 if order is None or is_traced(order) else int(order)
    variables = table.values.shape[1]
    needed = (
        f"Yule-Walker of order {least} on {variables} variables needs at least "
        f"{max(variables * (least + 1), 2)} rows. `var.fit` and `var.fit_varga` need only 2."
    )
    model = _fit(table, order, max_order=max_order)
    model = with_names(model, column_names(series, "series"))
    return report(model, TOO_FEW_ROWS=needed, FEW_CALIBRATION_POINTS=OVERFITTED)


@compiled
def _fit(table: Table, order: Values | None, *, max_order: int) -> LinearModel:
    panel = standardise(table)
    weights, covariances = whittle(autocovariances(panel, max_order))
    rows, size = jnp.sum(panel.weight), jnp.sum(panel.varies, dtype=weights.dtype)
    orders = jnp.arange(max_order + 1, dtype=rows.dtype)
    allowed = rows >= len(panel.varies) * (orders + 1)
    chosen = order
    if chosen is None:
        sign, log_det = jnp.linalg.slogdet(jax.lax.stop_gradient(covariances))
        aic: Array = rows * log_det + 2 * orders * size**2
        chosen = jnp.argmin(choose(allowed & (sign > 0), aic, jnp.full_like(aic, jnp.inf)))
    return assemble(
        panel,
        weights[chosen],
        jnp.asarray(chosen),
        rows * covariances[chosen],
        rows - 1 - size * orders[chosen],
        flag(~allowed[1 if order is None else order], Status.TOO_FEW_ROWS),
        order_status(order, max_order),
    )


def autocovariances(panel: Panel, max_order: int) -> Float[Array, "lags+1 variables variables"]:
    """R(h) = Σ x[t + h] x[t]' / N. Filling gaps, unlike skipping them, keeps this definite."""
    present = panel.weight > 0
    rows = jnp.arange(len(present))
    inside = (rows >= jnp.argmax(present)) & (rows[::-1] >= jnp.argmax(present[::-1]))
    values = compute_if(
        jnp.any(inside[:, None] & ~panel.observed),
        lambda: jnp.where(inside[:, None], jax.vmap(interpolate, 1, 1)(panel.values), 0),
        zero_filled(panel.values),
    )
    lagged = jnp.concatenate([values[:, None], zero_filled(panel.lags(values, max_order))], axis=1)
    moments = jnp.einsum("to,tli->loi", values, lagged) / jnp.sum(inside, dtype=values.dtype)
    variables = len(panel.varies)
    jitter = 4 * (variables + 4) * float(jnp.finfo(values.dtype).eps)
    return moments.at[0].add(jitter * jnp.eye(variables, dtype=values.dtype))


def whittle(
    moments: Float[Array, "lags+1 variables variables"],
) -> tuple[Float[Array, "lags+1 lags variables variables"], Float[Array, "lags+1 variables _"]]:
    """The coefficients and the noise covariance at every order from 0.

    Each order follows from the forward and the backward predictor of the order before.
    """
    lags = jnp.arange(len(moments) - 1, dtype=jnp.int32)

    # The forward and the backward predictor are stacked, and each is updated from the other.
    def extend(state: tuple[Array, Array], lag: Array) -> tuple[tuple[Array, Array], tuple]:
        weights, noises = state
        # Entries from `lag` on are still zero, so indices that wrap round pick zeros or meet them.
        unexplained = moments[lag + 1] - jnp.sum(weights[0] @ moments[lag - lags], axis=0)
        unexplained = jnp.stack([unexplained.T, unexplained])
        latest = jnp.linalg.solve(noises[::-1], unexplained).mT
        weights -= latest[:, None] @ weights[::-1, lag - 1 - lags]
        weights, noises = weights.at[:, lag].set(latest), noises - latest @ unexplained
        return (weights, noises), (weights[0], (noises[0] + noises[0].T) / 2)

    none = jnp.zeros_like(moments[1:])
    start = jnp.stack([none, none]), jnp.stack([moments[0], moments[0]])
    _, (weights, noises) = jax.lax.scan(extend, start, lags)
    return jnp.concatenate([none[None], weights]), jnp.concatenate([moments[:1], noises])
