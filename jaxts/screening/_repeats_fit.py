"""Learning from a cohort's repeated tests how noisy a test is, and what genuine ones look like."""

import math
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.special import ndtri
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Scaling,
    Status,
    Values,
    as_floats,
    check_resolution,
    compiled_for_one_use,
    fit_scaling,
    flag,
    judged,
    masked_mean,
    narrow,
    pad_front,
    padded_length,
    report,
    storable,
)
from jaxts.screening._blocks import padded
from jaxts.screening._channels import MIN_ROWS, Channels
from jaxts.screening._consensus import (
    NoiseCurve,
    OutlierLimits,
    change,
    fit_noise_curve,
    fit_outlier_limits,
)
from jaxts.screening._inputs import MAX_CHANNELS, as_false_alarm, false_alarm_status, query_status
from jaxts.screening._limits import gather_evidence
from jaxts.screening._map import STEPS, Map, as_shape, train_map
from jaxts.screening._normal import Normal, normal_score
from jaxts.screening._training import held_out, quantile, train

MAX_REPEATS = 256
MAX_FITTED_TESTS = 2**15

# A test is trusted for fitting within this multiple of its subject's usual squared deviation.
_TRUSTED = 2.5
_SMOOTH_MAP = 0.5


@storable("screening.RepeatModel")
class RepeatModel(eqx.Module):
    """What a cohort's repeated tests are like.

    Attributes:
        map: A map of the trusted tests.
        scaling: The one scale of all locations, in which `noise` is given.
        limits: The scores beyond which a test is an outlier.
        genuine: The real-measurement model: a Gaussian over the trusted tests, disease included.
        inflation: The mean of distance / freedom under it, on subjects that it has not seen.
        genuine_limit: The normal score of the distance beyond which a test is implausible.
    """

    map: Map
    scaling: Scaling
    noise: NoiseCurve
    limits: OutlierLimits
    channels: Channels
    genuine: Normal
    inflation: Float[Array, ""]
    genuine_limit: Float[Array, ""]
    status: Int[Array, ""]


def fit_repeats(
    tests: Any, *, false_alarm: Any = 0.02, shape: tuple[int, int] = (8, 8)
) -> RepeatModel:
    """Fit a map, the test-retest noise and the genuine patterns, for `screen_repeats`.

    The tests need not be clean, so they may be the very ones to be screened. Those far from their
    subject's median are left out. Of over 32,768 tests, evenly spaced subjects are used.

    Args:
        tests: (subjects, repeats, locations), binary or continuous, NaN where missing. All
            locations measure one quantity, and higher is better.
        false_alarm: The share of sound tests that would be outliers if the noise were Gaussian.
        shape: The map's height and width.
    """
    shape, values = as_shape(shape), as_tests(tests)
    check_resolution(values.reshape(-1, values.shape[2]), "tests")
    values = narrow(values, "tests")
    status = query_status(np.int32(Status.OK), values)
    values = values[:: max(1, math.ceil(len(values) * values.shape[1] / MAX_FITTED_TESTS))]
    model = _fit(
        pad_front(values, padded_length(len(values), minimum=32)),
        as_false_alarm(false_alarm, values.dtype),
        status,
        shape=shape,
    )
    return report(model, TOO_FEW_ROWS=f"`tests` needs {MIN_ROWS} tests that have a repeat.")


def as_tests(tests: Any) -> Values:
    values = as_floats(tests, "tests")
    if values.ndim != 3 or 0 in values.shape[1:]:
        raise ValueError(
            f"`tests` must have shape (subjects, repeats, locations), but has {values.shape}. "
            "For one subject, pass `tests[None]`. Pad unequal numbers of repeats with NaN."
        )
    if values.shape[1] > MAX_REPEATS or values.shape[2] > MAX_CHANNELS:
        raise ValueError(
            f"`tests` may have at most {MAX_REPEATS} repeats of {MAX_CHANNELS:,} locations, "
            f"but has shape {values.shape}."
        )
    return values


def standardised(scaling: Scaling, tests: Array) -> tuple[Array, Array]:
    """The values, 0 where missing and too small to overflow, and which are observed."""
    observed = jnp.isfinite(tests)
    return jnp.clip(jnp.where(observed, scaling.standardise(tests), 0), -1e3, 1e3), observed


@compiled_for_one_use
def _fit(tests: Array, false_alarm: Array, status: Array, *, shape: tuple[int, int]) -> RepeatModel:
    trusted = _near_median(jax.lax.stop_gradient(tests))
    rows = jax.lax.collapse(jnp.where(trusted[..., None], tests, jnp.nan), 0, 2)
    rows = jnp.asarray(padded(rows))
    # Contiguous folds keep a subject's tests together.
    training = train(rows)
    tame = training.survey.tamed(rows)
    scaling, tests = fit_scaling(tame.ravel()), tame[-trusted.size :].reshape(tests.shape)
    found = change(*standardised(scaling, tests), trusted)
    noise = fit_noise_curve(found, trusted)
    compared = trusted & jnp.any(found.comparable, axis=2)

    present = training.present
    _, distance, freedom, _ = held_out(training, training.without_fold, gather_evidence)
    inflation = jnp.maximum(masked_mean(distance / jnp.maximum(freedom, 1), present), 1e-3)
    scores = normal_score(distance / inflation, freedom)

    wide, narrowest = jnp.asarray([max(shape) / 2, _SMOOTH_MAP], tests.dtype)
    model = RepeatModel(
        map=train_map(rows, training.survey, wide, narrowest, None, shape=shape, steps=STEPS),
        scaling=scaling,
        noise=noise,
        limits=fit_outlier_limits(found.score(noise), compared, false_alarm),
        channels=training.survey.channels,
        genuine=training.normal,
        inflation=inflation,
        genuine_limit=jnp.maximum(quantile(scores, present, 1 - false_alarm), -ndtri(false_alarm)),
        status=training.status,
    )
    too_few = flag(jnp.sum(compared) < MIN_ROWS, Status.TOO_FEW_ROWS)
    return judged(model, status, too_few, false_alarm_status(false_alarm))


def _near_median(
    tests: Float[Array, "subjects repeats locations"],
) -> Bool[Array, "subjects repeats"]:
    observed = jnp.isfinite(tests)
    taken = jnp.any(observed, axis=2)
    offsets = tests - jnp.nanmedian(tests, axis=1, keepdims=True)
    squares = jnp.where(taken, masked_mean(offsets**2, observed, axis=2), jnp.nan)
    usual = jnp.nanmedian(squares, axis=1, keepdims=True)
    # A subject's own may be zero, as with binary tests, or be spoilt by many errors.
    cohort = jnp.nanmedian(usual)
    cohort = jnp.where(cohort > 0, cohort, jnp.nanmean(squares))
    return squares <= _TRUSTED * jnp.clip(usual, cohort, 2 * cohort)
