"""Many series of the same variables: stacked for `vmap`, or pooled in one default model."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from jaxts._core import (
    Values,
    array_module,
    as_floats,
    as_named_matrix,
    check_time_index,
    column_names,
    is_traced,
    narrow,
    with_names,
)
from jaxts.var._default import DefaultModel
from jaxts.var._default_fit import fit
from jaxts.var._times import as_row_times


def stack(series: Iterable[Any]) -> np.ndarray:
    """Series of unequal length as one array for `jax.vmap`, with NaN rows in front of the short.

    Missing rows in front change no result. Frames take the first one's order of columns. It also
    stacks vectors, such as numeric times.
    """
    given = _members(series)
    names = column_names(given[0], "series") if given else None
    members = [
        as_floats(member, "series") if names is None else as_named_matrix(member, "series", names)
        for member in given
    ]
    shapes = {member.shape[1:] if member.ndim else None for member in members}
    if len(shapes) != 1 or None in shapes:
        raise ValueError("`series` must hold one or more arrays that have the same columns.")
    rows, dtype = max(map(len, members)), np.result_type(*{member.dtype for member in members})
    stacked = np.full((len(members), rows, *members[0].shape[1:]), np.nan, dtype)
    for place, member in zip(stacked, members, strict=True):
        place[rows - len(member) :] = member
    return stacked


def fit_cohort(
    cohort: Iterable[Any], *, times: Iterable[Any] | None = None, **options: Any
) -> DefaultModel:
    """Fit one default model to many series of the same variables, such as a clinic's patients.

    Pooling learns what no short series can: how far to trust a first few rows, which variables
    move together, and how the noise depends on the level. The model then forecasts any such
    series from its own history, whether or not it was in the cohort.

    Args:
        cohort: Series of any lengths in a list, a dictionary or a pandas `groupby`, or an array
            (series, rows, variables) padded with NaN.
        times: The times of each series' rows, in the same order, if the spacing is irregular.
        **options: As for `fit`.
    """
    if _is_array(cohort):
        names, (rows, lengths) = None, _rows_of_array(cohort)
    else:
        given = _members(cohort)
        names = column_names(given[0], "cohort") if given else None
        members = [as_named_matrix(member, "cohort", names) for member in given]
        if len({member.shape[1] for member in members}) != 1:
            raise ValueError("`cohort` must hold one or more series, all with the same variables.")
        for member in given if times is None else ():
            check_time_index(member, "cohort")
        rows, lengths = _joined(members), [len(member) for member in members]
    narrow(rows, "cohort")  # Only to refuse inf by this name: `fit` judges the unrounded values.
    if times is not None:
        # Iterating over a JAX array would compile.
        stamps = _members(np.asarray(times) if _is_array(times) and not is_traced(times) else times)
        if len(stamps) != len(lengths):
            raise ValueError(f"`times` has {len(stamps)} series, but `cohort` has {len(lengths)}.")
        times = _joined([as_row_times(t, "times", n) for t, n in zip(stamps, lengths, strict=True)])
    labels = np.repeat(np.arange(len(lengths)), lengths)
    return with_names(fit(rows, times=times, sequence_id=labels, **options), names)


def _is_array(data: Any) -> bool:
    return hasattr(data, "shape") and not hasattr(data, "ngroups")


def _members(cohort: Any) -> list[Any]:
    """The series of a list, a dictionary, or a pandas `groupby`."""
    if hasattr(cohort, "ngroups"):
        return [member for _, member in cohort]
    return list(cohort.values() if isinstance(cohort, Mapping) else cohort)


def _rows_of_array(cohort: Any) -> tuple[Values, list[int]]:
    if len(cohort.shape) != 3 or not cohort.shape[0]:
        raise ValueError(
            "`cohort` must be a list of series, or have shape (series, rows, variables). "
            "For series end to end, use `var.fit(series, sequence_id=...)`."
        )
    members, rows, variables = cohort.shape
    return as_floats(cohort, "cohort").reshape(members * rows, variables), [rows] * members


def _joined(arrays: list[Values]) -> Values:
    return array_module(arrays).concatenate(arrays)
