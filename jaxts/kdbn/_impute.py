"""Filling the gaps of a series, from either kind of model."""

import dataclasses
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Int

from jaxts._core import (
    LocationScalePrediction,
    Values,
    as_sequence_id,
    as_vector,
    compiled,
    in_transform,
    own_rows,
    pad_front,
    padded_length,
    report,
    void_if_failed,
    without_sentinels,
    worst,
)
from jaxts.kdbn._model import Method, Model
from jaxts.kdbn._questions import Approximation, as_table, finished, is_exact, standardised

_SHORTEST_PADDED = 256


def impute(
    model: Model,
    series: Any,
    *,
    inputs: Any = None,
    sequence_id: Any = None,
    stage_one: Approximation = "linearised",
) -> LocationScalePrediction:
    """The distribution of every value of `series`, given the observations on both sides of it.

    Observed values come back as they are, with a standard deviation of zero. The cost is linear
    in the length. With `sequence_id`, a label per row, no sequence informs another. The other
    keywords are those of `forecast`.
    """
    sequence = as_sequence_id(sequence_id, len(as_vector(series, "series")))
    if not isinstance(sequence, np.ndarray):
        raise ValueError(
            "`sequence_id` fixes a shape, so it must be static under `jit` and `vmap`."
        )
    table = as_table(model, series, inputs, "series", sequence)
    if len(table) == 0:
        raise ValueError("`series` is empty, so there is nothing to impute.")
    method = Method(is_exact(stage_one, "stage_one"))
    impute_each = _in_one_program if in_transform(table, model) else _call_by_call
    return report(impute_each(model.pruned, table, np.bincount(sequence), method))


def _call_by_call(
    model: Model, table: Values, lengths: Int[np.ndarray, " sequences"], method: Method
) -> LocationScalePrediction:
    """Each sequence at a standard length, cut and joined on the host, where nothing compiles."""
    parts = [
        _impute(model, pad_front(rows, padded_length(len(rows), _SHORTEST_PADDED)), method=method)
        for rows in np.split(table, np.cumsum(lengths)[:-1])
    ]

    def join(*leaves: np.ndarray) -> np.ndarray:
        if leaves[0].ndim == 0:  # The statuses.
            return np.max(leaves)
        return np.concatenate([leaf[-n:] for leaf, n in zip(leaves, lengths, strict=True)])

    return jax.device_put(jax.tree.map(join, *jax.device_get(parts)))


def _in_one_program(
    model: Model, table: Values, lengths: Int[np.ndarray, " sequences"], method: Method
) -> LocationScalePrediction:
    """A loop over the sequences, each padded to the longest."""
    if len(lengths) == 1:
        return _impute(model, table, method=method)
    real = own_rows(lengths)
    stacked = jnp.full((*real.shape, table.shape[1]), jnp.nan, table.dtype).at[real].set(table)
    parts = jax.lax.map(functools.partial(_impute, model, method=method), stacked)
    joined = jax.tree.map(lambda leaf: leaf[real] if leaf.ndim == 2 else leaf, parts)
    return void_if_failed(dataclasses.replace(joined, status=worst(parts.status)))


@compiled
def _impute(model: Model, table: Values, *, method: Method) -> LocationScalePrediction:
    (standard,), status = standardised(model, table)
    prediction = finished(model, model.impute_table(standard, method), status)
    known = without_sentinels(jnp.asarray(table), model.sentinels)[:, -1]
    return void_if_failed(prediction.with_known(known))
