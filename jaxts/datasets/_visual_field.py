"""Visual fields of eyes with glaucoma, followed over irregular visits."""

from typing import Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import as_count, compiled

Grid = Literal["24-2", "30-2"]

MAX_TESTS = 2**20

_BLIND_SPOT = (15, 3)
_DEFECTS = 3


class VisualFields(NamedTuple):
    """A cohort, with NaN rows in front of the eyes that had fewer visits.

    Attributes:
        fields: The measured sensitivity in dB, from 0 (blind) upwards.
        truth: The sensitivity without measurement noise.
        years: The time of each visit, from the eye's first.
    """

    fields: Float[Array, "eyes visits points"]
    truth: Float[Array, "eyes visits points"]
    years: Float[Array, "eyes visits"]


def field_grid(grid: Grid = "24-2") -> Float[np.ndarray, "points 2"]:
    """The test points of a right eye, in degrees, row by row from the top left.

    "24-2" has 52 points, leaving out the two at the blind spot. "30-2" has all its 76.
    """
    if grid not in ("24-2", "30-2"):
        raise ValueError(f'`grid` must be "24-2" or "30-2", but is {grid!r}.')
    steps = np.arange(-27.0, 28, 6)
    points = np.array([(x, y) for y in steps[::-1] for x in steps])
    x, height = points[:, 0], np.abs(points[:, 1])
    if grid == "30-2":
        return points[np.hypot(x, height) < 29]
    nasal_step = (x == -27) & (height == 3)
    blind = (x == _BLIND_SPOT[0]) & (height == _BLIND_SPOT[1])
    return points[((np.hypot(x, height) < 24) | nasal_step) & ~blind]


def visual_fields(
    key: PRNGKeyArray,
    num_eyes: int,
    *,
    grid: Grid = "24-2",
    min_visits: int = 10,
    max_visits: int = 44,
) -> VisualFields:
    """Simulate eyes tested about every six months, at the points of `field_grid(grid)`.

    Sensitivity falls with eccentricity and age. Each eye has up to three arc-shaped defects that
    stop at the horizontal midline, and some of them deepen steadily. The noise grows from about
    1 dB at healthy points to 5 dB at damaged ones, and each visit shifts the whole field a little.
    The numbers are plausible, not fitted to patients. The cost is linear in the output.
    """
    field_grid(grid)
    max_visits = as_count(max_visits, "max_visits", maximum=MAX_TESTS)
    min_visits = as_count(min_visits, "min_visits", maximum=max_visits)
    num_eyes = as_count(num_eyes, "num_eyes", maximum=MAX_TESTS // max_visits)
    return _simulate(key, min_visits, num_eyes=num_eyes, grid=grid, max_visits=max_visits)


@compiled
def _simulate(
    key: PRNGKeyArray, min_visits: Array, *, num_eyes: int, grid: Grid, max_visits: int
) -> VisualFields:
    x, y = jnp.asarray(field_grid(grid).T, float)
    radius, angle = jnp.hypot(x, y), jnp.arctan2(jnp.abs(y), x)
    blind = (x == _BLIND_SPOT[0]) & (y == -_BLIND_SPOT[1])

    def defect(draws: Float[Array, " 6"]) -> tuple[Array, Array]:
        """Its loss at each point, in dB at the first visit and in dB a year."""
        side, distance, place, length, depth, speed = draws
        across = (radius - 8 - 16 * distance) / 6
        along = (angle - 0.8 - 2.2 * place) / (0.4 + 0.8 * length)
        shape = jnp.where((y > 0) == (side > 0.5), jnp.exp(-(across**2 + along**2) / 2), 0)
        return 22 * depth**2 * shape, 2.5 * jnp.maximum(speed - 0.5, 0) * shape

    def eye(key: PRNGKeyArray) -> VisualFields:
        eye_key, noise_key = jax.random.split(key)
        draws = jax.random.uniform(eye_key, (2 + 6 * _DEFECTS,))
        normal = jax.random.normal(noise_key, (max_visits, 2 + len(x)))
        first = jnp.floor(draws[0] * (max_visits - min_visits + 1).astype(float)).astype(int)
        years = jnp.cumsum(0.5 * jnp.exp(0.3 * normal[:, 0]))
        years = jnp.where(jnp.arange(max_visits) >= first, years - years[first], jnp.nan)

        loss, rate = (a.sum(axis=0) for a in jax.vmap(defect)(draws[2:].reshape(_DEFECTS, 6)))
        start = jnp.where(blind, 0, 32 + 4 * draws[1] - 0.22 * radius - loss)
        truth = jnp.maximum(start[None] - (0.07 + rate[None]) * years[:, None], 0)
        noise = jnp.clip(jnp.exp(2.9 - 0.085 * truth), 1, 5)
        fields = jnp.round(jnp.maximum(truth + 0.6 * normal[:, 1:2] + noise * normal[:, 2:], 0))
        # JAX 0.11 can lose NaN in a maximum.
        absent = jnp.isnan(years)[:, None]
        fields, truth = (jnp.where(absent, jnp.nan, values) for values in (fields, truth))
        return VisualFields(fields, truth, years)

    return jax.vmap(eye)(jax.random.split(key, num_eyes))
