"""Running one search for each child, resample or window, with a progress bar."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import jax
import numpy as np

from jaxts._core import concurrent_calls, in_threads, in_transform, member_by_member, progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each holds the counts of one sweep.
_MOST_THREADS = 4


def each(
    function: Callable[[Item], Result], items: Sequence[Item], unit: str, progress: bool
) -> list[Result]:
    """`function` of each item, fetched to the host. On a CPU, each core takes its own items."""

    def run(item: Item) -> Result:
        return jax.device_get(function(item))

    # The first item compiles, which is no guide to the time that the others will take.
    results = list(map(run, items[:1]))
    threads = min(concurrent_calls(), _MOST_THREADS)
    with (
        progress_bar(len(items), unit, progress) as bar,
        in_threads(run, items[1:], threads) as rest,
    ):
        bar.update(len(results))
        for result in rest:
            results.append(result)
            bar.update()
    return results


def stacked(
    function: Callable[..., Any], count: int, shared: Any, unit: str, progress: bool
) -> Any:
    """`function(*shared, i)` stacked over i. Taking few at a time bounds the memory.

    A batch is taken member by member too, since searches differ in length.
    """
    indices = np.arange(count, dtype=np.int32)
    if not in_transform(shared):
        return np.stack(each(lambda i: function(*shared, i), list(indices), unit, progress))
    loop = member_by_member(lambda own: jax.lax.map(lambda i: function(*own, i), indices))
    return loop(jax.lax.stop_gradient(shared))
