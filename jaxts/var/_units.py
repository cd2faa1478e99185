"""The default model's standard units, in which errors of different variables can be pooled."""

import math

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import Scaling, Status, flag, masked_mean, number_status, safe_sqrt, worst
from jaxts.var._data import Panel, Table, standardise, zero_filled
from jaxts.var._warp import BoxCox

MAX_POWER = 2

# Variables whose steps are within this factor of the typical size are taken to share a unit.
_SAME_UNIT = 4


def in_noise_units(
    table: Table, power: Array | None, same_quantity: bool
) -> tuple[Panel, BoxCox | None]:
    """The table, transformed if there is a `power`, in units of its typical step.

    If the variables are one quantity at several places, they also share their offset.
    """
    panel, transform = standardise(table), None
    if power is not None:
        transform, status = _fit_transform(panel, jnp.asarray(table.values), power, same_quantity)
        warped = transform.like(panel.values).forward(jnp.asarray(table.values))
        table = table._replace(values=warped)
        panel = standardise(table)._replace(status=worst(panel.status, status))

    own = panel.scaling
    steps = panel.values - panel.lags(panel.values, 1)[:, 0]
    size = safe_sqrt(masked_mean(zero_filled(steps) ** 2, ~jnp.isnan(steps)) / 2)
    logs = jnp.log(own.scale * jnp.where(size > 0, size, 1))
    counted = jnp.where(jnp.any(panel.varies), panel.varies, panel.seen)
    typical = masked_mean(logs, counted)
    # A few rows estimate a variable's scale badly, so only a clear difference in scale is kept.
    excess = jnp.where(panel.varies & (not same_quantity), logs - typical, 0)
    excess -= jnp.clip(excess, -math.log(_SAME_UNIT), math.log(_SAME_UNIT))
    offset = _common(own.offset, panel) if same_quantity else own.offset
    scaling = Scaling(offset, jnp.exp(typical + excess))
    values = scaling.standardise(jnp.asarray(table.values))
    return panel._replace(values=values, scaling=scaling), transform


def _common(values: Float[Array, " variables"], panel: Panel) -> Float[Array, " variables"]:
    return jnp.full_like(values, masked_mean(values, panel.seen))


def _fit_transform(
    panel: Panel, values: Array, power: Array, same_quantity: bool
) -> tuple[BoxCox, Int[Array, ""]]:
    mean = _common(panel.scaling.offset, panel) if same_quantity else panel.scaling.offset
    allowed = number_status(power, 0, MAX_POWER) == Status.OK
    transform = BoxCox(jnp.where(allowed, power, 1), jnp.where(mean > 0, mean, 1))
    return transform, flag(~allowed | transform.like(values).excludes(values), Status.BAD_SETTING)
