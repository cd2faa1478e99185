"""The members of a sweep: every combination of some settings, or a random sample."""

import math
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import PRNGKeyArray

from jaxts._core import Values, as_count, compiled, is_traced, padded_length
from jaxts.selection._batches import as_members, count_members

_MAX_MEMBERS = 100_000_000


class Uniform(NamedTuple):
    """A real setting that is drawn evenly from `low` to `high`."""

    low: float
    high: float


class LogUniform(NamedTuple):
    """A positive setting whose logarithm is drawn evenly, as suits a width or a penalty."""

    low: float
    high: float


def grid(**axes: Any) -> dict[str, Any]:
    """Every combination of the values along each named axis, the last axis changing fastest.

    An axis is a list or array of settings, keys or series. Values are copied for each combination,
    so with many long series, sweep over their positions and index them in the function.
    """
    if not axes:
        raise ValueError("A grid needs at least one axis, such as `width=[0.5, 1, 2]`.")
    axes = {name: as_members(_listed(values), name) for name, values in axes.items()}
    sizes = [count_members(values, name) for name, values in axes.items()]
    if math.prod(sizes) > _MAX_MEMBERS:
        raise ValueError(
            f"A grid of shape {sizes} passes the limit of {_MAX_MEMBERS:,} members. "
            "Draw a sample with `selection.random_grid`."
        )
    positions = np.indices(sizes).reshape(len(sizes), -1)
    return {name: _take(axes[name], rows) for name, rows in zip(axes, positions, strict=True)}


def random_grid(key: PRNGKeyArray, count: int, /, **axes: Any) -> dict[str, Any]:
    """`count` independent draws from each named axis: a `Uniform`, a `LogUniform` or choices."""
    count = as_count(count, "count", maximum=_MAX_MEMBERS)
    shares = _shares(key, axes=len(axes), count=padded_length(count))
    shares = (shares if is_traced(shares) else np.asarray(shares))[:, :count]
    return {name: _draw(share, axes[name], name) for share, name in zip(shares, axes, strict=True)}


@compiled
def _shares(key: PRNGKeyArray, *, axes: int, count: int) -> jax.Array:
    return jax.random.uniform(key, (axes, count))


def _draw(share: Values, axis: Any, name: str) -> Any:
    if not isinstance(axis, Uniform | LogUniform):
        choices = as_members(_listed(axis), name)
        return _take(choices, (share * count_members(choices, name)).astype(int))
    least = 0 if isinstance(axis, LogUniform) else -np.inf
    if not least < axis.low <= axis.high < np.inf:
        raise ValueError(f"`{name}` needs {least} < low <= high < inf, but is {axis}.")
    if isinstance(axis, LogUniform):
        return axis.low * (axis.high / axis.low) ** share
    return axis.low + (axis.high - axis.low) * share


def _listed(axis: Any) -> Any:
    """A tuple of numbers lists values here, where a sweep would read it as a structure."""
    return list(axis) if type(axis) is tuple and all(map(np.isscalar, axis)) else axis


def _take(members: Any, rows: Any) -> Any:
    if is_traced(rows):
        return jax.tree.map(lambda leaf: jax.numpy.asarray(leaf)[rows], members)
    return jax.tree.map(lambda leaf: leaf[np.asarray(rows)], members)
