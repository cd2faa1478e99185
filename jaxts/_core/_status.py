"""One way to fail: a status code on every result, raised or warned about on a plain call."""

import dataclasses
import enum
import functools
import warnings
from typing import Any, TypeVar

import equinox as eqx
import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, ArrayLike, Int

Result = TypeVar("Result")

_FIRST_FAILURE = 100


class Status(enum.IntEnum):
    """What became of a computation. Results carry it as an integer array, one per batch member.

    Codes 1 to 99 mark a usable but doubtful result, which keeps its values. Codes from 100 mark
    a failure, whose values are NaN. Saved models hold these numbers, so they never change.
    """

    OK = 0
    NOT_CONVERGED = 10
    RIDGE_TOO_SMALL = 20
    OUTSIDE_TRAINING_RANGE = 30
    FEW_CALIBRATION_POINTS = 40
    FEW_EFFECTIVE_SAMPLES = 50
    WILD_VALUES = 60
    SOLVE_FAILED = 100
    SAMPLER_FAILED = 105
    TOO_FEW_ROWS = 110
    LOST_PRECISION = 120
    BAD_SETTING = 130
    INFINITE_INPUT = 140

    @property
    def failed(self) -> bool:
        """Whether a result with this status is NaN."""
        return self >= _FIRST_FAILURE

    @property
    def message(self) -> str:
        """The cause and the remedy."""
        return _MESSAGES[self]


_MESSAGES = {
    Status.OK: "No problem was found.",
    Status.NOT_CONVERGED: "The iteration had not converged when its budget ran out. Give it more.",
    Status.RIDGE_TOO_SMALL: (
        "A ridge is too small for this precision, so its result may be inaccurate. "
        "Use a larger ridge, or float64."
    ),
    Status.OUTSIDE_TRAINING_RANGE: (
        "The input lies far outside the training data, where this model knows nothing. "
        "Refit on recent data, or use a model that follows drift, such as `kdbn.fit`."
    ),
    Status.FEW_CALIBRATION_POINTS: (
        "There are too few observations to calibrate the intervals, so their coverage is "
        "uncertain. Fit on more data or for a shorter horizon."
    ),
    Status.FEW_EFFECTIVE_SAMPLES: (
        "The sampler has few effective samples, so its intervals are rough. Draw more samples."
    ),
    Status.WILD_VALUES: (
        "The data has values far from all the others, like a sentinel of -9999, which were taken "
        "as gaps. Replace them with NaN, in training data and histories alike."
    ),
    Status.SOLVE_FAILED: (
        "The computation gave non-finite values. Look for extreme values in the data and "
        "settings, or use float64."
    ),
    Status.SAMPLER_FAILED: (
        "The sampler collapsed or did not converge, so it has no interval to give. "
        "Draw more samples."
    ),
    Status.TOO_FEW_ROWS: "There are too few observed rows.",
    Status.LOST_PRECISION: (
        "The data varies too little beside its offset for this precision to hold it. "
        "Subtract the offset first, or work in float64 (`jax.enable_x64`)."
    ),
    Status.BAD_SETTING: "A setting is out of range: widths and penalties must be finite, positive.",
    Status.INFINITE_INPUT: "The data contains inf. Replace it with NaN to mark it as missing.",
}


class StatusError(ValueError):
    """A plain call failed. `status` says how."""

    def __init__(self, status: Status, detail: str = "") -> None:
        super().__init__(status, detail)
        self.status = status

    def __str__(self) -> str:
        return f"{self.status.message} {self.args[1]}".strip()


class StatusWarning(UserWarning):
    """A plain call gave a usable but doubtful result."""


def flag(condition: ArrayLike, status: Status) -> Int[Array, ""]:
    """`status` if `condition` holds anywhere, else OK."""
    return jnp.where(jnp.any(condition), np.int32(status), np.int32(Status.OK))


def worst(*statuses: ArrayLike) -> Int[Array, ""]:
    """The gravest of the statuses. Causes outrank the failed solves that follow from them."""
    return functools.reduce(jnp.maximum, [jnp.max(jnp.asarray(s, jnp.int32)) for s in statuses])


def has_failed(status: ArrayLike) -> Array:
    """Whether each status is a failure."""
    return jnp.asarray(status) >= _FIRST_FAILURE


def non_finite(*trees: Any) -> Int[Array, ""]:
    """SOLVE_FAILED if any floating-point leaf holds NaN or inf."""
    leaves = [leaf for leaf in jax.tree.leaves(trees) if eqx.is_inexact_array(leaf)]
    return worst(*(flag(~jnp.isfinite(leaf), Status.SOLVE_FAILED) for leaf in leaves))


def void_if_failed(result: Result, status: ArrayLike | None = None) -> Result:
    """Turn a failed result's values into NaN. `status` defaults to the result's own."""
    failed = has_failed(getattr(result, "status") if status is None else status)  # noqa: B009

    def void(leaf: Any) -> Any:
        return jnp.where(failed, jnp.nan, leaf) if eqx.is_inexact_array(leaf) else leaf

    return jax.tree.map(void, result)


def judged(result: Result, *statuses: ArrayLike) -> Result:
    """A module with its final status, and NaN values if that is a failure."""
    module: Any = result
    status = worst(module.status, non_finite(module), *statuses)
    return void_if_failed(dataclasses.replace(module, status=status))


def report(result: Result, **details: str) -> Result:
    """Raise or warn about `result.status` on a plain call; do nothing under a transform.

    Keywords named after a status add to its message: `report(model, TOO_FEW_ROWS="Need 12.")`.
    """
    code = getattr(result, "status")  # noqa: B009
    if isinstance(code, jax.core.Tracer):
        return result
    codes = np.asarray(code)
    if not np.count_nonzero(codes):
        return result
    status = Status(int(codes.max()))
    detail = details.get(status.name, "")
    if status.failed:
        raise StatusError(status, detail)
    warnings.warn(f"{status.message} {detail}".strip(), StatusWarning, stacklevel=3)
    return result
