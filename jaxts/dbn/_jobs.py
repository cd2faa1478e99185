"""Running one search for each child, resample or window, with a progress bar."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import numpy as np
from jax.custom_batching import sequential_vmap

from jaxts._core import in_transform, progress_bar
from jaxts.selection._devices import concurrent_chunks

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each holds the counts of one sweep.
_MOST_THREADS = 4


def each(
    function: Callable[[Item], Result], items: Sequence[Item], unit: str, progress: bool
) -> list[Result]:
    """`function` of each item, fetched to the host. On a CPU, each core takes its own items."""
    x64 = jax.dtypes.canonicalize_dtype(float) == np.float64

    def run(item: Item) -> Result:
        with jax.enable_x64(x64):  # A new thread does not inherit it.
            return jax.device_get(function(item))

    # The first item compiles, which is no guide to the time that the others will take.
    results = [jax.device_get(function(item)) for item in items[:1]]
    pool = ThreadPoolExecutor(min(concurrent_chunks(), _MOST_THREADS))
    try:
        with progress_bar(len(items), unit, progress) as bar:
            bar.update(len(results))
            for result in pool.map(run, items[1:]):
                results.append(result)
                bar.update()
    finally:
        pool.shutdown(cancel_futures=True)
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
    loop = sequential_vmap(lambda own: jax.lax.map(lambda i: function(*own, i), indices))
    return loop(jax.lax.stop_gradient(shared))
