"""Reading the times of the transitions off a fitted spline."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import safe_sqrt
from jaxts.trends._alphabet import NEVER, Shape
from jaxts.trends._spline import Spline, ratio


def transition_times(
    spline: Spline, shape: Shape, places: Int[Array, " transitions"], rounding: Array
) -> Float[Array, " transitions"]:
    """When each transition happens, given its knot interval and the slope's rounding in each.

    Signs are weak, so a stretch of the curve may fit both neighbours. It goes to the one that says
    more, as F says more than B, and is otherwise halved. That depends on the curve alone, whichever
    of several tied leaves the search found.
    """
    edges = _pieces(spline)
    signs = _signs(spline, edges, rounding)
    non_negative, non_positive = jnp.asarray(shape.non_negative), jnp.asarray(shape.non_positive)
    # Axes: derivative, episode, interval, piece.
    broken = (non_negative[:, :, None, None] & (signs[:, None] < 0)) | (
        non_positive[:, :, None, None] & (signs[:, None] > 0)
    )
    # A cubic that is straight anywhere in an interval is straight throughout.
    straight = (non_negative[1] & non_positive[1])[None, :, None, None]
    broken |= straight & jnp.any(broken, axis=3, keepdims=True)

    changes = (jnp.diff(non_negative) | jnp.diff(non_positive))[:, :, None, None]
    ahead = jnp.arange(len(edges), dtype=jnp.int32)[None, :, None] - places[:, None, None]
    ends_earlier = jnp.any(changes & broken[:, :-1], axis=0) & (ahead >= 0)
    delays_later = jnp.any(changes & broken[:, 1:], axis=0) & (ahead <= 0)
    latest = jnp.min(jnp.where(ends_earlier, edges[None, :, :-1], 1), axis=(1, 2))
    earliest = jnp.max(jnp.where(delays_later, edges[None, :, 1:], 0), axis=(1, 2))
    real = places < NEVER
    share = jnp.asarray(shape.halves).astype(edges.dtype) / 2

    def chosen(earliest: Array, latest: Array) -> Array:
        earliest, latest = _running_max(earliest), -_running_max(-latest[::-1])[::-1]
        return (1 - share) * earliest + share * latest

    # Episodes that claim a stretch come first. If two claim the same one, the leaf decides.
    claims = real & (share != 0.5)
    claimed = chosen(earliest, latest)
    clash = jnp.any(claims & (claimed < _running_max(jnp.where(claims, claimed, 0))))
    start, end = spline.knots[places], spline.knots[places + 1]
    times = chosen(
        *(
            jnp.where(clash, jnp.clip(limit, start, end), jnp.where(claims, claimed, limit))
            for limit in (earliest, latest)
        )
    )
    return jnp.where(real, _running_max(times), 1)


def _running_max(values: Array) -> Array:
    so_far = jnp.tri(len(values), dtype=bool)
    return jnp.max(jnp.where(so_far, values[None], -jnp.inf), axis=1)


def _pieces(spline: Spline) -> Float[Array, "intervals 5"]:
    """Each interval cut at the roots of slope and curvature, so that no piece changes sign."""
    widths = jnp.diff(spline.knots)
    # The slope is a + b u + c u², for u from 0 to 1.
    a, b = spline.slopes[:-1], widths * spline.curvatures[:-1]
    c = widths * jnp.diff(spline.curvatures) / 2
    stable = -(b + jnp.where(b < 0, -1, 1) * safe_sqrt(b**2 - 4 * a * c)) / 2

    def inside(numerator: Array, denominator: Array) -> Array:
        within = jnp.abs(numerator) < jnp.abs(denominator)
        # For a root right on the next knot, two fused copies of `within` may round differently.
        return jnp.clip(ratio(numerator, jnp.where(within, denominator, 0)), 0, 1)

    one, other, bend = inside(stable, c), inside(a, stable), inside(-b, 2 * c)
    low, high = jnp.minimum(one, other), jnp.maximum(one, other)
    cuts = [jnp.minimum(low, bend), jnp.clip(bend, low, high), jnp.maximum(high, bend)]
    inner = [spline.knots[:-1] + widths * cut for cut in cuts]
    return jnp.stack([spline.knots[:-1], *inner, spline.knots[1:]], axis=1)


def _signs(spline: Spline, edges: Array, rounding: Array) -> Float[Array, "2 intervals 4"]:
    """The sign of slope and curvature in each piece, or 0 within rounding."""
    spline, edges = jax.lax.stop_gradient((spline, edges))
    widths = jnp.diff(spline.knots)[:, None]
    steps = (edges[:, :-1] + edges[:, 1:]) / 2 - edges[:, :1]
    first = spline.curvatures[:-1, None]
    change = jnp.diff(spline.curvatures)[:, None] * ratio(steps, widths)
    slopes = spline.slopes[:-1, None] + steps * (first + change / 2)
    values = jnp.stack([slopes, widths * (first + change)])
    clear = (jnp.abs(values) > rounding[None, :, None]) & (jnp.diff(edges) > 0)[None]
    return jnp.where(clear, jnp.sign(values), 0)
