"""From the user's series and sensors to one table of rows by channels, the series last."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Names,
    Scaling,
    Values,
    as_matrix,
    as_named_matrix,
    as_sequence_id,
    as_series,
    as_vector,
    check_aligned,
    check_resolution,
    check_time_index,
    data_status,
    find_sentinels,
    fit_scaling,
    is_traced,
    narrow,
    pad_front,
    padded_length,
    position_in_sequence,
    worst,
)

MAX_INPUTS = 15
MAX_HORIZON = 10_000
# Dividing by this makes a sensor that never varied in training read as zero ever after.
_DEAD_SENSOR_SCALE = 1e30


class Training(NamedTuple):
    """Standardised training data."""

    table: Float[Array, "rows channels"]
    sequence: Int[Array, " rows"]
    position: Int[Array, " rows"]
    """Rows since the sequence's first observation, or -1 where the series is missing."""
    scaling: Scaling
    sentinels: Float[Array, "2 channels"]
    status: Int[Array, ""]

    def has_past(self, rows: Int[Array, ""] | int) -> Bool[Array, " rows"]:
        """The observations that come at least `rows` rows into their sequence."""
        return self.position >= rows


def as_sensors(
    inputs: Any, name: str, dtype: Any, sequence: Values | None = None, names: Names = None
) -> Values:
    check_time_index(inputs, name, sequence)
    return narrow(as_named_matrix(inputs, name, names), name, dtype)


def join(sensors: Values, series: Values, name: str) -> Values:
    if len(sensors) != len(series):
        raise ValueError(
            f"`inputs` has {len(sensors)} rows, but `{name}` has {len(series)}. "
            "Give one row of inputs per value, with NaN where they are missing."
        )
    stack = jnp.column_stack if is_traced(sensors, series) else np.column_stack
    return stack([sensors, series])


def as_training(series: Any, inputs: Any, sequence_id: Any) -> tuple[Values, Values]:
    """The checked table and its sequence numbers, padded to a standard length if concrete."""
    values = as_vector(series, "series")
    sequence = as_sequence_id(sequence_id, len(values))
    if not is_traced(sequence):
        check_time_index(series, "series", sequence)
    target = as_series(values, "series")
    check_resolution(values, "series")
    table = target[:, None]
    if inputs is not None:
        table = join(as_sensors(inputs, "inputs", target.dtype, sequence), target, "series")
        check_aligned(inputs, "inputs", series, "series")
        check_resolution(as_matrix(inputs, "inputs"), "inputs", target.dtype)
    if table.shape[1] > MAX_INPUTS + 1:
        raise ValueError(
            f"`inputs` has {table.shape[1] - 1} columns, but the limit is {MAX_INPUTS}. "
            "Keep the sensors that matter most."
        )
    rows = max(len(table), 64) if is_traced(table) else _standard_length(len(table))
    return pad_front(table, rows), pad_front(sequence, rows, fill=0)


def _standard_length(rows: int) -> int:
    # Compiling a fit takes longer than running it, so small series share very few lengths.
    return next((size for size in (256, 1024, 2048) if rows <= size), padded_length(rows))


def standardise(table: Values, sequence: Values) -> Training:
    (table, sentinels, doubt), sequence = find_sentinels(jnp.asarray(table)), jnp.asarray(sequence)
    scaling = fit_scaling(table)
    standard = scaling.standardise(table)
    is_input = jnp.arange(table.shape[1]) < table.shape[1] - 1
    dead = is_input & ~jnp.any(jnp.abs(standard) > 0, axis=0)
    observed = ~jnp.isnan(standard[:, -1])
    return Training(
        table=jnp.where(dead[None], 0, standard),
        sequence=sequence,
        position=jnp.where(observed, position_in_sequence(observed, sequence), -1),
        scaling=Scaling(scaling.offset, jnp.where(dead, _DEAD_SENSOR_SCALE, scaling.scale)),
        sentinels=sentinels,
        status=worst(data_status(table), doubt),
    )


def of_series(scaling: Scaling) -> Scaling:
    """The scaling of the series alone."""
    return jax.tree.map(lambda per_channel: per_channel[-1], scaling)
