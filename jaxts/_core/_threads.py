"""Filling a CPU's cores with compiled calls, since one program seldom does."""

import contextlib
import functools
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import jax
import numpy as np
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Result = TypeVar("Result")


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


@functools.lru_cache(maxsize=1)
def _blas(_modules: int) -> ThreadpoolController:
    """Finding the libraries takes milliseconds, and only an import can load another."""
    return ThreadpoolController().select(user_api="blas")
