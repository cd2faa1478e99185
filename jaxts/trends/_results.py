"""A fitted curve with its episodes."""

from typing import Any, NamedTuple

import equinox as eqx
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import array_module, has_failed, is_traced, storable
from jaxts.trends._alphabet import LETTERS
from jaxts.trends._spline import Spline
from jaxts.trends._time import Clock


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
        xp = array_module(self.breaks, self.letters)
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
