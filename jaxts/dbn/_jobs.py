"""Running one search for each child, resample or window, with a progress bar."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np

from jaxts._core import in_transform, map_in_threads, member_by_member


def stacked(
    function: Callable[..., Any], count: int, shared: Any, unit: str, progress: bool
) -> Any:
    """`function(*shared, i)` stacked over i. Taking few at a time bounds the memory.

    A batch is taken member by member too, since searches differ in length.
    """
    indices = np.arange(count, dtype=np.int32)
    if not in_transform(shared):
        return np.stack(
            map_in_threads(lambda i: function(*shared, i), list(indices), unit, progress)
        )
    loop = member_by_member(lambda own: jax.lax.map(lambda i: function(*own, i), indices))
    return loop(jax.lax.stop_gradient(shared))
