"""The default sensor: a bank of filters, weighted by how well each has predicted late assays."""

import dataclasses
from typing import Any, ClassVar, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import choose, storable
from jaxts.softsensor._calibration import LEAST_VARIANCE, averaging_rate, counted
from jaxts.softsensor._experts import (
    Experts,
    PerExpert,
    PerState,
    absorb,
    forecast,
    start_experts,
)
from jaxts.softsensor._lags import Features, LagWindow, choose_lags, pushed, squashed
from jaxts.softsensor._learner import Estimate, Learner, Row
from jaxts.softsensor._metric import choose_metric
from jaxts.softsensor._nodes import Column, Scalar, Square, exchange
from jaxts.softsensor._training import Built, Training

_NUGGET = 0.01
_TIERS = 3
_SHARPNESS = 8
_SCORE_ASSAYS = 600.0
_SMOOTHING = (0.5, 0.85, 0.98)
_STALEST = 20.0
_LINGERING = 0.9
# The start of a sequence counts as this many rows, over which a disturbance is forgotten.
_ROWS_BETWEEN_SEQUENCES = 200


@storable("softsensor.Centres")
class Centres(eqx.Module):
    """The points that carry the Gaussian process, and W for their kernel matrix.

    Attributes:
        metric: What each feature is multiplied by to give a point.
        offered: The assays so far, modulo the period of the schedule.
        stride: One assay in this many becomes a centre, once all slots are full.
    """

    metric: Features
    points: Float[Array, "centres features"]
    active: Bool[Array, " centres"]
    root: Square
    offered: Int[Array, ""]
    stride: Int[Array, ""]


@storable("softsensor.LastAssay")
class LastAssay(eqx.Module):
    """This sequence's latest assay if one is `known`, averages of the earlier ones, and its row."""

    y: Scalar
    smoothed: Float[Array, " 3"]
    features: Features
    time: Int[Array, ""]
    known: Bool[Array, ""]


@storable("softsensor.BankMemo")
class Memo(eqx.Module):
    """What was known at a row, and what each expert made of it."""

    features: Features
    last: LastAssay
    time: Int[Array, ""]
    doubt: Scalar
    means: PerExpert
    variances: PerExpert


@storable("softsensor.Bank")
class Bank(Learner):
    """The state of `fit`.

    Attributes:
        relevance: Each lag feature's share in the target.
        errors: Each expert's recent mean squared error, on estimates made before the assay came.
        ratios: The recent ratio of its squared error to its own variance.
        interval: The rows per assay in training.
        usual_age: The mean age of the last known assay in training.
        doubt: What imputed inputs, present or recent, add to the variance.
        time, sequence_start, updated: The present, the start of its sequence and the newest
            assay's row, on a clock that jumps between sequences.
    """

    least_outlier: ClassVar[float] = 0.0

    window: LagWindow
    relevance: Features
    centres: Centres
    experts: Experts
    last: LastAssay
    errors: PerExpert
    ratios: PerExpert
    assays: Int[Array, ""]
    interval: Scalar
    usual_age: Scalar
    doubt: Scalar
    time: Int[Array, ""]
    sequence_start: Int[Array, ""]
    updated: Int[Array, ""]

    def observe(self, row: Row) -> tuple[Self, Estimate]:
        first = row.position == 0
        time = self.time + 1 + _ROWS_BETWEEN_SEQUENCES * first.astype(jnp.int32)
        bank = dataclasses.replace(
            self,
            window=pushed(self.window, row.x, first),
            last=choose(first, jax.tree.map(jnp.zeros_like, self.last), self.last),
            doubt=jnp.maximum(row.doubt, _LINGERING * self.doubt),
            time=time,
            # Trailing the present keeps the difference from overflowing.
            sequence_start=time - jnp.minimum(row.position, 2**20),
        )
        memo = Memo(bank.window.features, bank.last, time, bank.doubt, self.errors, self.errors)
        projection = bank.centres.root @ _column(bank.centres, memo.features)
        features, offset, noise, staleness = _design(bank, memo, projection)
        means, variances = forecast(bank.experts, features, time - bank.updated)
        means, variances = means + offset, variances + noise

        weights = jax.nn.softmax(-_SHARPNESS * jnp.log(bank.errors * staleness))
        mean = weights @ means
        variance = weights @ (bank.ratios * variances + (means - mean) ** 2)
        memo = dataclasses.replace(memo, means=means, variances=variances)
        return bank, Estimate(mean, variance + (bank.doubt - row.doubt), memo)

    def learn(self, row: Row, memo: Any, y: Scalar) -> Self:
        centres, direction, projection = _offered(self.centres, memo.features)
        features, offset, noise, _ = _design(self, memo, projection)
        reset = jnp.pad(direction, (features.shape[1] - len(direction), 0))
        rows = memo.time - self.updated
        experts = absorb(self.experts, features, y - offset, noise + memo.doubt, rows, reset)

        squares = (y - memo.means) ** 2 + LEAST_VARIANCE
        memory = jnp.maximum(_SCORE_ASSAYS / jnp.sqrt(self.interval), 30)
        rate = averaging_rate(self.assays + 1, memory, y.dtype)
        # An assay that every expert misses by far says little about which is best.
        # Indexing, since the gradient of `min` is NaN if XLA rounds `squares` two ways.
        tempered = rate * jnp.minimum(1, 16 * jnp.min(self.errors) / squares[jnp.argmin(squares)])
        ratios = jnp.minimum(squares / memo.variances, 16 * self.ratios)
        newest = (rows > 0) & (memo.time - self.sequence_start >= 0)
        return dataclasses.replace(
            self,
            centres=centres,
            experts=experts,
            last=choose(newest, _with_assay(self, memo, y), self.last),
            errors=self.errors + tempered * (squares - self.errors),
            ratios=self.ratios + rate * (ratios - self.ratios),
            assays=counted(self.assays),
            updated=self.updated + jnp.maximum(rows, 0),
        )


def build_bank(training: Training, max_lag: int, budget: int) -> Built:
    window, relevance, sample = choose_lags(training, max_lag)
    dtype, features = training.x.dtype, len(relevance.linear)
    overall = (relevance.linear + relevance.curved) / 2
    usual_age = training.delay + (training.interval - 1) / 2
    experts = start_experts(relevance, budget, training.interval, _pace(usual_age))
    zero, start = jnp.zeros((), dtype), jnp.zeros((), jnp.int32)
    centres = Centres(
        metric=choose_metric(sample, overall, present=window.spans == 0),
        points=jnp.zeros((budget, features), dtype),
        active=jnp.zeros(budget, bool),
        root=jnp.eye(budget, dtype=dtype),
        offered=start,
        stride=jnp.maximum(jnp.round(3.1 / jnp.sqrt(training.interval)), 1).astype(jnp.int32),
    )
    last = LastAssay(zero, jnp.zeros(3, dtype), jnp.zeros(features, dtype), start, start > 0)
    bank = Bank(
        window=window,
        relevance=overall,
        centres=centres,
        experts=experts,
        last=last,
        errors=jnp.ones_like(experts.noise),
        ratios=jnp.ones_like(experts.noise),
        assays=start,
        interval=training.interval,
        usual_age=usual_age,
        doubt=zero,
        time=start,
        sequence_start=start,
        updated=start,
    )
    inputs = training.x.shape[1]
    return Built(
        bank, sensitivity=jax.ops.segment_sum(overall, window.inputs, inputs) + 0.01 / inputs
    )


def _pace(usual_age: Scalar) -> Scalar:
    """How much longer than usual the short time constants must be to span the gaps."""
    return jnp.maximum(usual_age / 30, 1)


def _design(
    bank: Bank, memo: Memo, projection: Column
) -> tuple[PerState, PerExpert, PerExpert, PerExpert]:
    """Each expert's features, offset and noise, and how overdue the assay that it leans on is."""
    experts, last, usual = bank.experts, memo.last, bank.usual_age
    age = jnp.where(last.known, (memo.time - last.time).astype(usual.dtype), 2 * _STALEST * usual)
    overdue = jnp.clip(age / (2 * usual), 1, _STALEST)
    quick, slower, slowest = last.smoothed
    lateness = (age - usual) / (age + usual)
    of_assays = [
        last.y,
        2 * last.y * lateness,
        4 * (last.y - quick),
        2 * (last.y - slower),
        slowest,
    ]
    shared = jnp.concatenate(
        [squashed(jnp.stack(of_assays), 8) / overdue, jnp.ones(2, usual.dtype), projection]
    )
    lagged = memo.features[None] - jnp.where(experts.on_changes[:, None], last.features[None], 0)
    features = jnp.hstack([lagged, jnp.broadcast_to(shared, (len(lagged), len(shared)))])
    staleness = jnp.where(experts.reads_assays, overdue, 1)
    beyond_centres = experts.loading[:, -1] ** 2 * jnp.maximum(1 - projection @ projection, 0)
    offset = jnp.where(experts.on_changes, last.y, 0)
    return features, offset, experts.noise * staleness + beyond_centres, staleness


def _with_assay(bank: Bank, memo: Memo, y: Scalar) -> LastAssay:
    last = bank.last
    gap = jnp.abs(memo.time - last.time).astype(y.dtype) / _pace(bank.usual_age)
    kept = jnp.where(last.known, jnp.exp(gap * jnp.log(jnp.asarray(_SMOOTHING, y.dtype))), 0)
    return LastAssay(y, y + kept * (last.smoothed - y), memo.features, memo.time, jnp.asarray(True))


def _column(centres: Centres, features: Features) -> Column:
    distances = jnp.sum((centres.points - (centres.metric * features)[None]) ** 2, axis=1)
    return jnp.where(centres.active, jnp.exp(-distances / 2), 0)


def _offered(centres: Centres, features: Features) -> tuple[Centres, Column, Column]:
    """The centres after an assay, the direction that changed hands if any, and the new W k.

    Three queues turn over at different speeds, so the centres cover the last hundred assays and
    the last thousand. A schedule that ignores the data has no near ties for rounding to break.
    """
    budget, full = len(centres.active), jnp.all(centres.active)
    tick, phase = jnp.divmod(centres.offered, centres.stride)
    tier = (tick % 4 == 3).astype(jnp.int32) + (tick % 16 == 15).astype(jnp.int32)
    turn = jnp.stack([tick - tick // 4, tick // 4 - tick // 16, tick // 16])[tier]
    queued = tier + _TIERS * (turn % ((budget - tier + _TIERS - 1) // _TIERS))
    slot = jnp.where(full, queued, jnp.sum(centres.active, dtype=jnp.int32))
    admit = ~full | (phase == 0)

    column = _column(centres, features)
    root, direction, projection, pivot = exchange(
        centres.root, slot, column, jnp.ones((), column.dtype), _NUGGET
    )
    admitted = dataclasses.replace(
        centres,
        points=centres.points.at[slot].set(centres.metric * features),
        active=centres.active.at[slot].set(True),
        root=root,
    )
    projection += direction * (pivot - _NUGGET / pivot)
    return (
        dataclasses.replace(
            choose(admit, admitted, centres), offered=(centres.offered + 1) % 2**30
        ),
        jnp.where(admit, direction, 0),
        jnp.where(admit, projection, centres.root @ column),
    )
