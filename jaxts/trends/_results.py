"""A fitted curve with its episodes, and how it is put together from a search."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Status,
    flag,
    has_failed,
    is_traced,
    non_finite,
    storable,
    take_rows,
    void_if_failed,
    worst,
)
from jaxts.trends._alphabet import LETTERS, Shape
from jaxts.trends._data import Layout
from jaxts.trends._face import displacement
from jaxts.trends._problem import Problem
from jaxts.trends._projection import DIP, Constraints, geometry_of, tolerance
from jaxts.trends._search import Leaf, Outcome, constraints_at
from jaxts.trends._spline import Spline, as_spline, control_slopes, derivatives, ratio
from jaxts.trends._time import Clock
from jaxts.trends._transitions import transition_times


class Episode(NamedTuple):
    """A stretch of time with one shape."""

    letter: str
    start: Any
    end: Any


@storable("trends.Fit")
class Fit(eqx.Module):
    """The least-squares cubic spline that follows a sequence.

    Times come back as they were given: as float64 or as dates, in NumPy. Inside a transform they
    are JAX arrays.

    Attributes:
        fitted: The curve at each row's time, in the order given. NaN where the time is missing.
        sse: The weighted sum of squared residuals.
        gap: The most by which other transition times could lower `sse`; 0 once the search is over.
        nodes: How many boxes of transition times the search made.
        status: A `jaxts.Status`.
    """

    fitted: Float[Array, "*batch rows"]
    sse: Float[Array, "*batch"]
    gap: Float[Array, "*batch"]
    nodes: Int[Array, "*batch"]
    status: Int[Array, "*batch"]
    spline: Spline
    clock: Clock
    # The transitions on the spline's axis from 0 to 1, and each episode's place in the alphabet.
    # Both are padded, the second with -1.
    breaks: Float[Array, "*batch padded-1"]
    letters: Int[Array, "*batch padded"]
    max_episodes: int = eqx.field(static=True)

    @property
    def sequence(self) -> Any:
        """The letters as a string, or nested lists of them for a batch. Not inside a transform."""
        return _decode(np.asarray(self.letters))

    @property
    def transitions(self) -> Any:
        """When each episode gives way to the next.

        In a batch whose sequences differ in length, the shorter ones end with NaN.
        """
        xp = jnp if is_traced(self.breaks, self.letters) else np
        real = xp.asarray(self.letters)[..., 1 : self.max_episodes] >= 0
        breaks = xp.where(real, xp.asarray(self.breaks)[..., : self.max_episodes - 1], np.nan)
        alone = xp is np and real.ndim == 1 and not has_failed(self.status)
        return self.clock.restore(breaks[real] if alone else breaks)

    @property
    def knots(self) -> Any:
        """The positions of the knots. In a batch, the last is repeated to fill the array."""
        knots = self.spline.knots
        alone = not is_traced(knots) and knots.ndim == 1
        return self.clock.restore(np.unique(np.asarray(knots)) if alone else knots)

    @property
    def episodes(self) -> list[Episode]:
        """The letter, start and end of each episode of one fit."""
        if self.letters.ndim != 1:
            raise ValueError("This is a batch of fits. Take one with `jax.tree.map` first.")
        edges = [self.knots[0], *self.transitions, self.knots[-1]]
        return [Episode(letter, edges[i], edges[i + 1]) for i, letter in enumerate(self.sequence)]

    @property
    def optimal(self) -> Bool[Array, "*batch"]:
        """Whether it is proven that no other transition times fit better."""
        return self.gap == 0


def _decode(letters: np.ndarray) -> Any:
    if letters.ndim > 1:
        return [_decode(row) for row in letters]
    return "".join(LETTERS[code] for code in letters if code >= 0)


class Parts(NamedTuple):
    """The arrays of a `Fit`. Its static fields are added on the host, and so compile nothing."""

    fitted: Array
    sse: Array
    gap: Array
    nodes: Array
    status: Array
    spline: Spline
    origin_parts: Array
    span: Array
    breaks: Array
    letters: Array

    def as_fit(self, layout: Layout, max_episodes: int) -> Fit:
        return Fit(
            fitted=take_rows(self.fitted, slice(len(self.fitted) - layout.rows, None)),
            sse=self.sse,
            gap=self.gap,
            nodes=self.nodes,
            status=self.status,
            spline=self.spline,
            clock=Clock(self.origin_parts, self.span, layout.kind),
            breaks=self.breaks,
            letters=self.letters,
            max_episodes=max_episodes,
        )


def added_sse(problem: Problem, leaf: Leaf) -> Float[Array, ""]:
    """What the constraints add to the sum of squares, in standard units, without any penalty."""
    move = displacement(problem.quadratic, leaf.state)
    return move @ (problem.summary.gram @ move - 2 * problem.summary.moment)


def search_status(outcome: Outcome) -> Int[Array, ""]:
    """The status of one search, or the worst of several."""
    return worst(
        flag(~outcome.complete, Status.NOT_CONVERGED),
        flag(~outcome.accurate, Status.RIDGE_TOO_SMALL),
    )


def assemble(problem: Problem, shapes: Shape, outcomes: Outcome, index: Any, status: Any) -> Parts:
    """The fit of the sequence at `index`, in the data's units."""
    shape, outcome = jax.tree.map(lambda a: jnp.asarray(a)[index], (shapes, outcomes))
    quadratic, leaf, units = problem.quadratic, outcome.best, problem.units
    move = displacement(quadratic, leaf.state)
    # Adding before differencing would round the small move to the size of the coefficients.
    controls = sum(control_slopes(quadratic.knots, c) for c in (quadratic.coefficients, move))
    spline = as_spline(quadratic.knots, quadratic.coefficients[0] + move[0], jnp.asarray(controls))
    spline = _with_exact_signs(spline, constraints_at(leaf, shape))

    geometry = geometry_of(jax.lax.stop_gradient(quadratic))
    rounding = geometry.rounding + tolerance(move.dtype) * jnp.linalg.norm(leaf.state.shift)
    breaks = transition_times(
        spline, shape, leaf.places, ratio(2 * rounding, geometry.scale)[DIP, :-1]
    )
    scale = units.scaling.scale
    spline = Spline(
        spline.knots,
        units.scaling.restore(spline.values),
        scale * spline.slopes,
        scale * spline.curvatures,
    )
    sse = units.residual**2 * jnp.maximum(problem.summary.sse + added_sse(problem, leaf), 0)
    status = worst(
        problem.status, status, search_status(outcome), non_finite(spline, sse, leaf.cost)
    )
    # A gap too small for the data's units must still not read as proof.
    gap = jnp.maximum(units.residual**2 * outcome.gap, jnp.finfo(sse.dtype).tiny)
    parts = Parts(
        curve_at(spline, problem.rows.times)[0],
        sse,
        jnp.where(outcome.accurate, jnp.where(outcome.gap > 0, gap, 0), jnp.inf),
        outcome.nodes,
        status,
        spline,
        units.origin_parts,
        units.span,
        breaks,
        jnp.where(has_failed(status), -1, jnp.asarray(shape.letters)),
    )
    return void_if_failed(parts)


def _with_exact_signs(spline: Spline, signs: Constraints) -> Spline:
    """Clear the rounding errors of the wrong sign, which a very short interval would magnify."""
    found = jnp.stack([spline.slopes, spline.curvatures])
    wrong = jnp.where(found < 0, signs.non_negative[:DIP], signs.non_positive[:DIP])
    return Spline(spline.knots, spline.values, *jnp.where(wrong, 0, found))


def curve_at(spline: Spline, times: Float[Array, " rows"]) -> list[Float[Array, " rows"]]:
    """The value, slope and curvature, with NaN where the time is not finite."""
    timed = jnp.isfinite(times)
    found = derivatives(spline, jnp.where(timed, times, 0))
    return [jnp.where(timed, values, jnp.nan) for values in found]
