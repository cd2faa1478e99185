"""`vmap` for batches that are too large, or too long, for one call on one device."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import jax
import numpy as np

from jaxts._core import (
    as_count,
    as_number,
    concurrent_calls,
    in_threads,
    in_transform,
    progress_bar,
)
from jaxts.selection._batches import as_members, count_members
from jaxts.selection._devices import (
    default_memory,
    gathered,
    replicated,
    run_chunk,
    scattered,
)
from jaxts.selection._member import Program, largest_array, trace

Result = TypeVar("Result")

# On a CPU a batch pays only while its arrays stay in the cache.
_CPU_BATCH_BYTES = 2**20
_CPU_MAX_BATCH = 4096
# A member's working memory, guessed in multiples of its largest array. The compiler checks it.
_ARRAYS_ALIVE = 8
# Enough to show progress and share the work evenly; few enough that dispatch costs nothing.
_CPU_CHUNKS = 16
_VECTOR = 16


class _Plan(NamedTuple):
    """A compiled chunk, its number of members, and how many chunks run at once."""

    executable: Any
    size: int
    threads: int


def sweep(
    function: Callable[..., Result],
    *grid: Any,
    memory: float | None = None,
    batch_size: int | None = None,
    progress: bool = True,
) -> Result:
    """`jax.vmap(function)(*grid)`, in chunks that fit in memory, on all cores, devices and hosts.

    A member that fails gets its status and NaN results, and the rest go on. With
    `jax.distributed`, every process makes the same call and receives the whole result. Under a
    transform the batches run in one `lax.map` on one device.

    Args:
        function: Takes one member of each argument, and returns arrays in any structure.
        *grid: Settings, keys or series along axis 0, alone or in tuples and dictionaries, as
            `selection.grid` and `selection.random_grid` make them.
        memory: The bytes that each device may use, beside the grid and the results. By default
            1 GB on a CPU, and half of an accelerator's memory.
        batch_size: How many members to vectorise at once; 1 is `lax.map`. By default, as many as
            fit in an accelerator's `memory` or in a CPU's cache.
        progress: Whether a sweep that lasts shows a bar.
    """
    grid = as_members(grid, "grid")
    count = count_members(grid, "grid")
    budget = default_memory() if memory is None else float(as_number(memory, "memory"))
    member, leaves = trace(function, grid)
    program = member.program
    batch = _default_batch(program, budget) if batch_size is None else batch_size
    batch = as_count(batch, "batch_size")
    if in_transform(leaves, member.shared):
        return member.rebuilt(program.run(batch, member.shared, leaves))

    shared = list(map(replicated, member.shared))
    leaves = [np.asarray(leaf, jax.dtypes.canonicalize_dtype(leaf.dtype)) for leaf in leaves]
    plan = _plan(program, shared, leaves, batch, budget, strict=memory is not None)
    results = [np.empty((count, *out.aval.shape), out.aval.dtype) for out in program.jaxpr.outvars]

    def run(start: int) -> int:
        outputs = plan.executable(shared, _chunk(leaves, start, plan.size))
        for result, output in zip(results, outputs, strict=True):
            result[start : start + plan.size] = gathered(output)[: count - start]
        return min(plan.size, count - start)

    with (
        progress_bar(count, "member", progress and jax.process_index() == 0) as bar,
        in_threads(run, range(0, count, plan.size), plan.threads) as chunks,
    ):
        for done in chunks:
            bar.update(done)
    return member.rebuilt(jax.device_put(results))


def _default_batch(program: Program, budget: float) -> int:
    size = largest_array(program)
    fitting = int(budget / _ARRAYS_ALIVE / size)
    if jax.default_backend() == "cpu":
        fitting = min(fitting, _CPU_BATCH_BYTES // size, _CPU_MAX_BATCH)
    return max(1, fitting)


def _plan(
    program: Program, shared: list[Any], leaves: list[Any], batch: int, budget: float, strict: bool
) -> _Plan:
    """Compile a chunk, shrinking the batch until the compiler says that it fits."""
    count, devices = len(leaves[0]), jax.device_count()
    threads = min(concurrent_calls(), count)
    share = -(-count // (devices * threads))
    longest = max(1, int(budget / 2 / threads / program.own_bytes))
    while True:
        batch, length = _chunk_shape(share, batch, longest)
        chunk = _chunk(leaves, 0, length * devices)
        executable = run_chunk.lower(program, batch, shared, chunk).compile()
        usage = executable.memory_analysis()
        needed = length * program.own_bytes + (usage.temp_size_in_bytes if usage else 0)
        if threads * needed <= budget or batch == 1:
            break
        batch = max(1, min(batch // 2, int(batch * budget / (threads * needed))))
    if strict and needed > budget:
        raise ValueError(
            f"One member needs {needed:,} bytes, past the limit `memory`={budget:,.0f}."
        )
    return _Plan(executable, length * devices, max(1, min(threads, int(budget / needed))))


def _chunk_shape(share: int, batch: int, longest: int) -> tuple[int, int]:
    """The batch and the chunk's length for one device's `share`, so that little is padding."""
    batch = min(batch, longest, share)
    wanted = max(batch, share // _CPU_CHUNKS) if jax.default_backend() == "cpu" else batch
    batches = min(wanted, longest) // batch
    chunks = -(-share // (batches * batch))
    even = -(-share // (chunks * batches))
    # Whole vectors are faster than a batch with a remainder.
    batch = even if even < _VECTOR else min(batch, -(-even // _VECTOR) * _VECTOR)
    return batch, batches * batch


def _chunk(leaves: list[np.ndarray], start: int, size: int) -> list[Any]:
    # Repeating the last member fills the last chunk, which spares a second compilation.
    rows = slice(start, start + size)
    if start + size > len(leaves[0]):
        rows = np.minimum(np.arange(start, start + size), len(leaves[0]) - 1)
    return [scattered(leaf[rows]) for leaf in leaves]
