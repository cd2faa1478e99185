"""Filling a CPU's cores with compiled calls, since one program seldom does."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

from jaxts._core._progress import progress_bar

Item = TypeVar("Item")
Result = TypeVar("Result")

# Each holds the working memory of one call.
_MOST_THREADS = 4


def concurrent_calls() -> int:
    """How many compiled calls are worth running at once."""
    if jax.device_count() > 1 or jax.default_backend() != "cpu":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextlib.contextmanager
def in_threads(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int
) -> Iterator[Iterator[Result]]:
    """The results in order, as they arrive. Leaving early, as on Ctrl-C, cancels the rest."""
    x64 = jax.dtypes.canonicalize_dtype(float) == np.float64

    def run(item: Item) -> Result:
        with jax.enable_x64(x64):  # A new thread does not inherit it.
            return function(item)

    pool = ThreadPoolExecutor(threads)
    # BLAS's own idle threads spin after each factorisation, on the cores that the calls need.
    with _blas(len(sys.modules)).limit(limits=1 if threads > 1 else None):
        try:
            yield pool.map(run, items)
        finally:
            pool.shutdown(cancel_futures=True)


def map_in_threads(
    function: Callable[[Item], Result],
    items: Sequence[Item],
    unit: str = "",
    progress: bool = False,
) -> list[Result]:
    """`function` of each item, fetched to the host. On a CPU, a few cores share the items."""

    def run(item: Item) -> Result:
        return jax.device_get(function(item))

    # The first item compiles, which is no guide to the time that the others will take.
    results = list(map(run, items[:1]))
    if len(items) < 3:
        return results + list(map(run, items[1:]))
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


@functools.lru_cache(maxsize=1)
def _blas(_modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, and only an import can load another."""
    return ThreadpoolController().select(user_api="blas")
