"""Alarm limits, from normal rows that the Gaussian was not fitted on."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import Status, flag, masked_mean, safe_sqrt, storable, worst
from jaxts.screening._blocks import map_blocks, map_columns, scan_blocks
from jaxts.screening._channels import Cells, Survey
from jaxts.screening._memory import moving_averages, run_lengths
from jaxts.screening._normal import Normal, inspect, normal_score
from jaxts.screening._training import quantile

_FEW_EFFECTIVE_ROWS = 20

FEW_ROWS = (
    "Here they are alarm limits. These need at least 1 / `false_alarm` normal rows, over a run "
    "in which the slow channels have been up and down many times. `model.slack` shows any "
    "channels whose limits were widened because they wandered."
)


@storable("screening.Limits")
class Limits(eqx.Module):
    """When to raise an alarm.

    Attributes:
        inflation: The mean of distance / freedom on unseen normal rows. In theory it is 1.
        spread: The scale of each channel's scores on those rows, which is at least 1.
        row: The limit of a row's distance, as a normal score.
        cell: The limit of a cell's score, divided by its `spread`.
        lasting_row: The limit of the moving average of the rows' normal scores.
        lasting_cell: The same for a channel's squared scores less 1.
        run: The most equal readings in a row that are not called stuck.
        window: The length of the moving averages.
    """

    inflation: Float[Array, ""]
    spread: Float[Array, " channels"]
    row: Float[Array, ""]
    cell: Float[Array, ""]
    lasting_row: Float[Array, ""]
    lasting_cell: Float[Array, " channels"]
    run: Int[Array, " channels"]
    window: Float[Array, ""]


class Evidence(NamedTuple):
    """The parts of an `Inspection` that limits are set on. Scores are 0 where not observed."""

    score: Float[Array, "rows channels"]
    distance: Float[Array, " rows"]
    freedom: Float[Array, " rows"]
    observed: Bool[Array, "rows channels"]


def gather_evidence(normal: Normal, cells: Cells, wanted: Bool[Array, " rows"]) -> Evidence:
    found = inspect(normal, *cells, wanted)
    score = jnp.where(cells.observed, found.score, 0)
    return Evidence(score, found.distance, found.freedom, cells.observed)


def capped_row(score: Array, limit: Array) -> Array:
    """A row's part in the moving average. The cap keeps one outlier from making a lasting alarm."""
    return jnp.clip(score, -limit, limit)


def capped_cell(score: Array, limit: Array) -> Array:
    """The same for a cell. Its mean is zero on normal rows."""
    return jnp.minimum(score**2, limit**2) - 1


def fit_limits(
    evidence: Evidence,
    present: Bool[Array, " rows"],
    starts: Bool[Array, " rows"],
    run: Int[Array, " channels"],
    false_alarm: Float[Array, ""],
    window: Float[Array, ""],
) -> tuple[Limits, Int[Array, ""]]:
    """The limits and their status.

    Each is the largest of a quantile, a fit to two moments, and its value in theory. A short run
    seldom reaches the quantile, and real tails are heavier than theory's.
    """
    # Rows and cells each have a sudden alarm, and with a window a lasting one. All share the rate.
    rate, observed = jnp.where(window > 1, false_alarm / 4, false_alarm / 2), evidence.observed
    readings, spread, correlation = map_columns(_describe, evidence.score, observed)
    cell_rate = rate / jnp.maximum(jnp.sum(readings > 0, dtype=rate.dtype), 1)

    def limit(values: Array, theory: Array) -> Array:
        mean = masked_mean(values, present)
        fitted = mean - ndtri(rate) * safe_sqrt(masked_mean((values - mean) ** 2, present))
        return jnp.maximum(jnp.maximum(quantile(values, present, 1 - rate), fitted), theory)

    total = jnp.sum(evidence.distance, where=present)
    inflation = jnp.maximum(total / jnp.maximum(jnp.sum(evidence.freedom), 1), 1e-3)
    row_scores = normal_score(evidence.distance / inflation, evidence.freedom)
    cell_scores = map_blocks(lambda z: jnp.max(jnp.abs(z) / spread[None], axis=1), evidence.score)
    theories = -ndtri(jnp.stack([rate, cell_rate / 2]))
    row, cell = jax.vmap(limit)(jnp.stack([row_scores, cell_scores]), theories)

    # An average of squares is about chi-square, with less freedom the slower the channel is.
    memory = correlation**2
    overlap = memory * (window - 1) / (window + 1)
    variance = 2 / 9 * (1 + overlap) / (window * (1 - overlap))
    chi_square = (1 - variance - ndtri(cell_rate) * jnp.sqrt(variance)) ** 3
    lasting_cell = jnp.maximum(chi_square - 1, 1)

    def average(carry: Array, block: tuple[Array, ...]) -> tuple[Array, Array]:
        row_scores, scores, observed, starts = block
        cells = capped_cell(scores / spread[None], cell) / lasting_cell[None]
        values = jnp.column_stack([capped_row(row_scores, row), cells])
        counted = jnp.column_stack([jnp.any(observed, axis=1), observed])
        carry, averages = moving_averages(carry, values, counted, starts, window)
        return carry, jnp.column_stack([averages[:, 0], jnp.max(averages[:, 1:], axis=1)])

    start = jnp.zeros(1 + len(spread), spread.dtype)
    _, averages = scan_blocks(average, start, (row_scores, evidence.score, observed, starts))
    # The rows' mean score is itself an average, of the training rows.
    mean_error = jnp.sqrt(1 / window + 1 / jnp.maximum(jnp.sum(present, dtype=rate.dtype), 1))
    theories = jnp.stack([row * mean_error, jnp.ones_like(window)])
    lasting_row, factor = jax.vmap(limit)(averages.T, theories)

    # A slow channel has shown few independent values, so it gets the margin of Student's t.
    effective = jnp.maximum(readings * (1 - memory) / (1 + memory), 2)
    spread *= 1 + (cell**2 + 1) / (4 * effective)
    limits = Limits(inflation, spread, row, cell, lasting_row, factor * lasting_cell, run, window)
    wanders = masked_mean(1 / effective, readings > 0) > 1 / _FEW_EFFECTIVE_ROWS
    doubt = flag(wanders, Status.FEW_CALIBRATION_POINTS)
    return limits, worst(doubt, calibration_status(present, false_alarm))


def _describe(scores: Float[Array, " rows"], observed: Array) -> tuple[Array, Array, Array]:
    """One channel's number of readings, the spread of its scores, and their autocorrelation."""
    readings = jnp.sum(observed, dtype=scores.dtype)
    # By the fourth moment, so that one channel's heavy tails raise its own limit and no other.
    spread = jnp.maximum(masked_mean(scores**4, observed) / 3, 1) ** 0.25
    steps = masked_mean(jnp.diff(scores) ** 2, observed[1:] & observed[:-1])
    squares = jnp.maximum(masked_mean(scores**2, observed), 1e-12)
    # Without neighbouring readings, or with a constant, there is no sign of any.
    measured = jnp.where(steps > 0, 1 - steps / (2 * squares), 0)
    unbiased = measured + (1 + 3 * measured) / jnp.maximum(readings, 1)
    return readings, spread, jnp.clip(unbiased, 0, 0.9999)


def run_limit(
    found: Survey, rows: Float[Array, "rows channels"], starts: Bool[Array, " rows"]
) -> Int[Array, " channels"]:
    """Over twice the longest normal run of equal readings, since analysers hold theirs."""

    def longest(carry: tuple[Any, Array], block: tuple[Array, Array]) -> tuple[Any, None]:
        ((last, run), most), (rows, starts) = carry, block
        memory, runs = run_lengths(last, run, found.tamed(rows), starts)
        return (memory, jnp.maximum(most, jnp.max(runs, axis=0))), None

    none = jnp.zeros(rows.shape[1], jnp.int32)
    (_, run), _ = scan_blocks(longest, ((none.astype(rows.dtype), none), none), (rows, starts))
    return 2 * run + 2


def few_rows(rows: int, channels: int) -> str:
    """`FEW_ROWS`, for a training table of this shape."""
    turned = f" Here {rows} rows have {channels} channels: transpose them if time runs across."
    return FEW_ROWS + turned if rows < channels else FEW_ROWS


def calibration_status(present: Bool[Array, " rows"], false_alarm: Array) -> Int[Array, ""]:
    """FEW_CALIBRATION_POINTS unless the rows are enough to expect one false alarm."""
    expected = (jnp.sum(present, dtype=false_alarm.dtype) + 0.5) * false_alarm
    return flag(expected < 1, Status.FEW_CALIBRATION_POINTS)
