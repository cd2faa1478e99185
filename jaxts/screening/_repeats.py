"""Screening repeated tests, after Liu and Cheng: find the outliers, then judge each."""

import enum
from typing import Any, Literal, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    as_number,
    compiled_for_one_use,
    has_failed,
    masked_mean,
    narrow,
    number_status,
    report,
    storable,
    void_if_failed,
    worst,
)
from jaxts.screening._consensus import Change, change, near_medoid, without_outliers
from jaxts.screening._inputs import check_model, query_status
from jaxts.screening._map import locate
from jaxts.screening._normal import inspect, normal_score
from jaxts.screening._repeats_fit import RepeatModel, as_tests, standardised
from jaxts.screening._stream import stream

Strategy = Literal["both", "noise", "real"]

# Shares of a test's squared change: on one side of zero, and in a shift of the whole field.
_ONE_SIDED, _UNIFORM = 0.8, 0.5
# Two changes with this correlation are the same change.
_CONFIRMING = 0.7
# In standard deviations of all the cohort's readings.
_IMPOSSIBLE = 50


class Label(enum.IntEnum):
    """What became of a test. Those from LAPSE on are deleted."""

    MISSING = -1
    STABLE = 0
    GENUINE = 1
    UNEXPLAINED = 2
    LAPSE = 3
    FALSE_POSITIVE = 4
    LEARNING = 5
    FATIGUE = 6
    IMPLAUSIBLE = 7


@storable("screening.RepeatResult")
class RepeatResult(eqx.Module):
    """The findings for each test and subject.

    Attributes:
        label: A `Label`.
        deleted: Whether the test was judged an error.
        score: Its distance from the subject's stable tests, which is above 1 for an outlier.
        position: Its unit on the map, so a subject's tests trace a path; -1 if it is missing.
        average: The mean of the tests that remain; NaN at a location that none of them has.
        retest: Whether under half of the subject's tests, or under two, are stable. Nothing of
            such a subject is deleted.
    """

    label: Int[Array, "subjects repeats"]
    deleted: Bool[Array, "subjects repeats"]
    score: Float[Array, "subjects repeats"]
    position: Int[Array, "subjects repeats 2"]
    average: Float[Array, "subjects locations"]
    retest: Bool[Array, " subjects"]
    status: Int[Array, ""]


def screen_repeats(
    model: RepeatModel, tests: Any, *, strategy: Strategy = "both", radius: Any = 1.5
) -> RepeatResult:
    """Delete the tests that are measurement errors, keep real changes, and average what remains.

    What is measured is assumed to be more stable than the noise. The tests near the middle of a
    subject's path on the map are the first stable set. It loses its worst test until the rest
    agree, and whatever then disagrees with it is an outlier. The cost is linear in subjects.

    Args:
        model: From `fit_repeats`.
        tests: (subjects, repeats, locations), with repeats in time order. It is never changed.
        strategy: How an outlier is judged. "noise" deletes it if it looks like a known error, and
            so keeps novel errors. "real" deletes it unless it looks like a genuine pattern, and so
            loses novel events. "both" deletes a known error unless the change is seen twice, or
            may still last and is likelier to be real.
        radius: How near the middle of the path is near, in grid steps.
    """
    check_model(model, RepeatModel, "fit_repeats")
    if strategy not in get_args(Strategy):
        raise ValueError(f"`strategy` must be one of {get_args(Strategy)}, not {strategy!r}.")
    values = narrow(as_tests(tests), "tests", model.inflation.dtype)
    if values.shape[2:] != model.genuine.mean.shape:
        raise ValueError(
            f"`tests` must have the model's {model.genuine.mean.shape[-1]} locations, "
            f"but has {values.shape[2]}."
        )
    radius = as_number(radius, "radius", values.dtype)
    status = query_status(model.status, values)
    if not isinstance(radius, np.ndarray):
        status = worst(status, number_status(radius))
    setup = model, np.int32(get_args(Strategy).index(strategy)), radius, status
    _, found = stream(_screen_block, setup, None, (values,))
    return report(RepeatResult(**found, status=jnp.asarray(status)))


@compiled_for_one_use
def _screen_block(
    setup: tuple[RepeatModel, Array, Array, Array], _: None, tests: Array
) -> tuple[None, dict[str, Array]]:
    model, strategy, radius, status = setup
    tests = _without_sentinels(model, tests)
    values, observed = standardised(model.scaling, tests)
    taken = jnp.any(observed, axis=2) & ~has_failed(status)
    position = locate(model.map, jax.lax.collapse(tests, 0, 2))[0].reshape(*taken.shape, 2)
    core = near_medoid(position, taken, radius)
    core = without_outliers(values, observed, core, model.noise, model.limits)
    found = change(values, observed, core)
    score = jnp.where(taken, model.limits.excess(found.score(model.noise), core), 0)
    stable = taken & (score <= 1)
    count = jnp.sum(stable, axis=1)
    retest = (count < 2) | (2 * count < jnp.sum(taken, axis=1))

    label = _judge(model, tests, jax.lax.stop_gradient(found), taken, stable)[strategy]
    label = jnp.where(retest[:, None], np.int8(Label.UNEXPLAINED), label)
    label = jnp.where(stable, np.int8(Label.STABLE), label)
    label = jnp.where(taken, label, np.int8(Label.MISSING))
    deleted = label >= np.int8(Label.LAPSE)
    kept = observed & ~deleted[..., None]
    average = jnp.where(jnp.any(kept, axis=1), masked_mean(tests, kept, axis=1), jnp.nan)
    result = {"label": label, "deleted": deleted, "score": score, "position": position}
    return None, void_if_failed(result | {"average": average, "retest": retest}, status)


def _without_sentinels(model: RepeatModel, tests: Array) -> Array:
    """One odd location does not make a test an outlier, but a sentinel would spoil the average."""
    far = jnp.abs(tests - model.scaling.offset) > _IMPOSSIBLE * model.scaling.scale
    return jnp.where(far & jnp.any(model.channels.varies), jnp.nan, tests)


def _judge(
    model: RepeatModel, tests: Array, found: Change, taken: Array, stable: Array
) -> Int[Array, "strategies subjects repeats"]:
    """The label that each test gets if it is an outlier, under each `Strategy`."""
    error = _known_error(found, found.squares(model.noise), taken)
    plausible, log_odds = _real_measurement(model, tests, found, taken & ~stable)
    so_far = jnp.cumsum(stable, axis=1)
    passed = (so_far > 0) & (so_far < so_far[:, -1:])
    real = _confirmed(found, taken & ~stable) | (~passed & (log_odds > 0))
    kept = jnp.where(plausible, np.int8(Label.GENUINE), np.int8(Label.UNEXPLAINED))
    labels = {
        "both": jnp.where(real | (error == np.int8(Label.UNEXPLAINED)), kept, error),
        "noise": error,
        "real": jnp.where(plausible, np.int8(Label.GENUINE), np.int8(Label.IMPLAUSIBLE)),
    }
    return jnp.stack([labels[strategy] for strategy in get_args(Strategy)])


def _known_error(found: Change, squares: Array, taken: Array) -> Int[Array, "subjects repeats"]:
    """The noise model: inattention lowers some locations, and eagerness raises some.

    A whole field is lower in a first test, before the task is learnt, and in late, tired ones.
    """
    total = jnp.sum(squares, axis=2)
    losses = jnp.sum(squares, axis=2, where=found.step < 0)
    shift, size = (masked_mean(a, found.comparable, axis=2) for a in (found.step, found.step**2))
    uniform = shift**2 > _UNIFORM * size
    turn = jnp.cumsum(taken, axis=1)
    lowered = jnp.where(uniform & (turn == 1), np.int8(Label.LEARNING), np.int8(Label.LAPSE))
    lowered = jnp.where(uniform & (3 * turn > 2 * turn[:, -1:]), np.int8(Label.FATIGUE), lowered)
    label = jnp.where(losses > _ONE_SIDED * total, lowered, np.int8(Label.UNEXPLAINED))
    return jnp.where(total - losses > _ONE_SIDED * total, np.int8(Label.FALSE_POSITIVE), label)


def _real_measurement(
    model: RepeatModel, tests: Array, found: Change, outlier: Array
) -> tuple[Bool[Array, "subjects repeats"], Float[Array, "subjects repeats"]]:
    """Whether a test is like genuine ones, and the log odds that its change is real.

    A real change has the covariance of genuine patterns. An error strikes locations independently,
    around a common shift. Each has the size that fits best.
    """
    normal, channels = model.genuine, model.channels
    cells = channels.read(jax.lax.collapse(tests, 0, 2))
    comparable = jax.lax.collapse(found.comparable, 0, 2) & channels.varies[None]
    step = jnp.where(comparable, jax.lax.collapse(found.step, 0, 2), 0)
    unit = jnp.where(channels.varies, channels.scaling.scale / model.scaling.scale, 1)[None]
    seen = inspect(
        normal,
        jnp.concatenate([cells.values, normal.mean[None] + step / unit]),
        jnp.concatenate([cells.observed, comparable]),
        jnp.tile(outlier.ravel(), 2),
    )
    whole = jax.tree.map(lambda a: a[: len(step)], seen)
    changed = jax.tree.map(lambda a: a[len(step) :], seen)
    plausible = normal_score(whole.distance / model.inflation, whole.freedom) <= model.genuine_limit

    pivots = jnp.diag(jnp.linalg.cholesky(normal.precision))
    log_det = changed.log_det - 2 * jnp.sum(jnp.log(pivots), where=channels.varies)
    log_det += 2 * jnp.sum(jnp.where(comparable, jnp.log(unit), 0), axis=1)
    shift = masked_mean(step, comparable, axis=1)[:, None]
    scatter = jnp.sum((step - shift) ** 2, axis=1, where=comparable)
    fit = changed.freedom * jnp.log((scatter + 1e-12) / (changed.distance + 1e-12))
    # The shift is one more parameter, at the price that BIC asks.
    log_odds = (fit - log_det + jnp.log(jnp.maximum(changed.freedom, 1))) / 2
    return plausible.reshape(outlier.shape), log_odds.reshape(outlier.shape)


def _confirmed(found: Change, outlier: Array) -> Bool[Array, "subjects repeats"]:
    """Whether another outlier of the subject has changed in the same places."""
    shift = masked_mean(found.step, found.comparable, axis=2)[..., None]
    pattern = jnp.where(found.comparable, found.step - shift, 0)
    pattern /= jnp.sqrt(jnp.sum(pattern**2, axis=2, keepdims=True) + 1e-12)
    other = outlier[:, None] & ~jnp.eye(outlier.shape[1], dtype=bool)[None]
    return jnp.any(other & (pattern @ pattern.mT > _CONFIRMING), axis=2)
