"""Patterns of missing values."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, PRNGKeyArray

from jaxts._core import (
    as_count,
    as_floats,
    as_number,
    check_resolution,
    compiled,
    narrow,
    pad_back,
    take_rows,
)
from jaxts.datasets._lengths import standard_length


def hide_scattered(
    key: PRNGKeyArray, series: Any, fraction: Any
) -> Float[Array, "rows *variables"]:
    """`series` with each value made NaN, independently, with probability `fraction`.

    With one key, a larger `fraction` hides everything that a smaller one does.
    """
    return _hidden(key, series, fraction, 1)


def hide_blocks(
    key: PRNGKeyArray, series: Any, fraction: Any, block_length: int
) -> Float[Array, "rows *variables"]:
    """`series` with outages of `block_length` rows, which hide the share `fraction` on average.

    Time is cut into blocks from a random offset, and each is hidden with probability `fraction`,
    so every row is equally likely to be lost. Outages may touch, or be cut short by an end of the
    series. Each column has its own.
    """
    return _hidden(key, series, fraction, as_count(block_length, "block_length"))


def _hidden(key: PRNGKeyArray, series: Any, fraction: Any, block_length: int) -> Array:
    values, share = as_floats(series, "series"), as_number(fraction, "fraction", low=0, high=1)
    if values.ndim == 0:
        raise ValueError("`series` must have one row per time step, but is a single number.")
    check_resolution(values, "series")
    rows = len(values)
    padded = pad_back(narrow(values, "series"), standard_length(rows, (key, values, share)))
    hidden = _hide(key, padded, share, block_length=block_length)
    return hidden if len(padded) == rows else take_rows(hidden, slice(rows))


@compiled
def _hide(
    key: PRNGKeyArray,
    series: Float[Array, "rows *variables"],
    fraction: Float[Array, ""],
    *,
    block_length: int,
) -> Float[Array, "rows *variables"]:
    offset_key, block_key = jax.random.split(key)
    rows, *variables = series.shape
    if block_length == 1:
        draws = jax.random.uniform(block_key, series.shape, fraction.dtype)
        return jnp.where(draws < fraction, jnp.nan, series)
    offset = jax.random.randint(offset_key, (1, *variables), 0, block_length, jnp.int32)
    block = (jax.lax.broadcasted_iota(jnp.int32, series.shape, 0) + offset) // block_length
    draws = jax.random.uniform(block_key, (rows // block_length + 2, *variables), fraction.dtype)
    return jnp.where(jnp.take_along_axis(draws, block, axis=0) < fraction, jnp.nan, series)
