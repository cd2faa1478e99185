"""The training data that the baselines share: standardised, with the rows worth learning from."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray

from jaxts._core import (
    Scaling,
    Status,
    Values,
    as_count,
    as_sequence_id,
    as_series,
    as_vector,
    check_resolution,
    data_status,
    find_sentinels,
    fit_scaling,
    flag,
    pad_front,
    padded_length,
    position_in_sequence,
    worst,
)

_MIN_EXAMPLES = 8
_MAX_ORDER = 1024


class Training(NamedTuple):
    """A standardised series, and the rows that are targets of one-step examples."""

    scaling: Scaling
    sentinels: Float[Array, " 2"]
    values: Float[Array, " rows"]
    sequence: Int[Array, " rows"]
    position: Int[Array, " rows"]
    is_target: Bool[Array, " rows"]
    status: Int[Array, ""]


def as_order(order: Any) -> int:
    """The length of a window."""
    return as_count(order, "order", maximum=_MAX_ORDER)


def as_training_series(series: Any, sequence_id: Any) -> tuple[Values, Values]:
    """The checked series and its sequence numbers, padded to a standard length."""
    raw = as_vector(series, "series")
    sequence = as_sequence_id(sequence_id, len(raw))
    values = as_series(series, "series", sequence=sequence)
    check_resolution(raw, "series")
    length = padded_length(len(values), per_octave=4)
    return pad_front(values, length), pad_front(sequence, length, fill=0)


def rows_needed(order: int) -> str:
    """What to add to the message of TOO_FEW_ROWS."""
    return (
        f"With order {order}, `series` needs {_MIN_EXAMPLES} values that follow a mostly observed "
        f"window in their own sequence, so at least {order + _MIN_EXAMPLES} rows."
    )


def prepare(series: Float[Array, " rows"], sequence: Int[Array, " rows"], order: int) -> Training:
    """A target needs half of the window before it, including the last value.

    Interpolating the window's gaps then uses nothing from the target onwards.
    """
    table, sentinels, doubt = find_sentinels(series[:, None])
    series = table[:, 0]
    scaling = fit_scaling(series)
    values = scaling.standardise(series)
    observed = ~jnp.isnan(values)
    position = position_in_sequence(observed, sequence)
    seen = jnp.roll(jnp.cumsum(observed, dtype=jnp.int32), 1).at[0].set(0)
    seen_in_window = seen - jnp.roll(seen, order)
    usable = observed & jnp.roll(observed, 1) & (position >= order) & (2 * seen_in_window >= order)
    too_few = flag(jnp.sum(usable) < _MIN_EXAMPLES, Status.TOO_FEW_ROWS)
    status = worst(data_status(series), doubt, too_few)
    return Training(scaling, sentinels[:, 0], values, sequence, position, usable, status)


def normal(key: PRNGKeyArray, shape: tuple[int, ...], dtype: Any) -> Array:
    """Standard normal draws that are the same in every precision."""
    return jax.random.normal(key, shape, jnp.float32).astype(dtype)
