"""Cubic splines on knots from 0 to 1. Knots that only pad the array repeat the last one."""

from typing import NamedTuple

import equinox as eqx
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import storable

Knots = Float[Array, " knots"]


@storable("trends.Spline")
class Spline(eqx.Module):
    """A cubic spline by its value and derivatives at the knots, for times from 0 to 1."""

    knots: Knots
    values: Knots
    slopes: Knots
    curvatures: Knots


class Basis(NamedTuple):
    """The four B-splines that are not zero at each time: those from `interval` onwards."""

    interval: Int[Array, " rows"]
    values: Float[Array, "rows 4"]

    def curve(self, coefficients: Float[Array, " coefficients"]) -> Float[Array, " rows"]:
        return jnp.asarray(
            sum(self.values[:, i] * coefficients[self.interval + i] for i in range(4))
        )


def ratio(numerator: Array | float, denominator: Array) -> Array:
    """The quotient, or 0 with a zero gradient where the denominator is 0."""
    vanishes = denominator == 0
    return jnp.where(vanishes, 0, numerator / jnp.where(vanishes, 1, denominator))


def interval_of(knots: Knots, times: Float[Array, " rows"]) -> Int[Array, " rows"]:
    """The knot interval that holds each time, or the nearest."""
    inner = jnp.where(knots[1:-1] < knots[-1], knots[1:-1], jnp.inf)
    return jnp.searchsorted(inner, times, side="right", method="scan_unrolled")


def basis_at(knots: Knots, times: Float[Array, " rows"]) -> Basis:
    """The clamped cubic B-splines, by the recursion of Cox and de Boor."""
    interval = interval_of(knots, times)
    extended = jnp.pad(knots, 2, mode="edge")
    near = [extended[interval + offset] for offset in range(6)]
    values = [jnp.ones_like(times)]
    for degree in (1, 2, 3):
        raised = [jnp.zeros_like(times)]
        for i, value in enumerate(values):
            start, end = near[3 - degree + i], near[3 + i]
            share = value * (times - start) / (end - start)
            raised[-1] += value - share
            raised.append(share)
        values = raised
    return Basis(interval, jnp.stack(values, axis=1))


def control_slopes(knots: Knots, coefficients: Float[Array, "size *more"]) -> Array:
    """The coefficients of the first derivative, a quadratic spline, and then one zero."""
    extended = jnp.pad(knots, (2, 3), mode="edge")
    factor = ratio(3.0, extended[3:] - extended[:-3])
    steps = jnp.diff(coefficients, axis=0, append=coefficients[-1:])
    return jnp.expand_dims(factor, range(1, steps.ndim)) * steps


def reach(knots: Knots) -> Knots:
    """The length of the two intervals beside each knot. It is 0 for a knot that only pads."""
    extended = jnp.pad(knots, 1, mode="edge")
    return extended[2:] - extended[:-2]


def second_differences(knots: Knots) -> Float[Array, "knots size"]:
    """From coefficients to the bend at each knot, in the units of the values."""
    controls = control_slopes(knots, jnp.eye(len(knots) + 2, dtype=knots.dtype))
    return reach(knots)[:, None] / 2 * jnp.diff(controls[:-1], axis=0)


def blend(knots: Knots) -> Knots:
    """The slope at knot k lies this far from control slope k towards control slope k + 1."""
    return ratio(jnp.diff(knots, prepend=knots[:1]), reach(knots))


def as_spline(knots: Knots, start: Float[Array, ""], controls: Float[Array, " size"]) -> Spline:
    """The spline that has this value at time 0 and these control slopes."""
    steps = jnp.diff(controls[:-1])
    slopes = controls[:-2] + blend(knots) * steps
    rises = jnp.diff(knots) * (slopes[:-1] + controls[1:-2] + slopes[1:]) / 3
    values = start + jnp.pad(jnp.cumsum(rises), (1, 0))
    return Spline(knots, values, slopes, ratio(2 * steps, reach(knots)))


def curve_at(spline: Spline, times: Float[Array, " rows"]) -> list[Float[Array, " rows"]]:
    """The value, slope and curvature, with NaN where the time is not finite.

    Past either end the spline goes on as a straight line.
    """
    timed = jnp.isfinite(times)
    times = jnp.where(timed, times, 0)
    outside = (times < 0) | (times > 1)
    inside = jnp.where(outside, jnp.clip(times, 0, 1), times)
    k = interval_of(spline.knots, inside)
    step, width = inside - spline.knots[k], spline.knots[k + 1] - spline.knots[k]
    first = spline.curvatures[k]
    change = (spline.curvatures[k + 1] - first) * step / width
    slope = spline.slopes[k] + step * (first + change / 2)
    value = spline.values[k] + step * (spline.slopes[k] + step * (first / 2 + change / 6))
    found = value + slope * (times - inside), slope, jnp.where(outside, 0, first + change)
    return [jnp.where(timed, values, jnp.nan) for values in found]
