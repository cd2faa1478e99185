"""`vmap` for batches that are too large, or too long, for one call on one device."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxts._core import as_count, as_positive, in_transform, progress_bar
from jaxts.selection._members import as_members, count_members
from jaxts.selection._program import Member, compile_chunk, trace

Result = TypeVar("Result")

_CPU_MEMORY = 1e9
# On a CPU a batch pays only while its arrays stay in the cache.
_CPU_BATCH_BYTES = 2**20
_CPU_MAX_BATCH = 1024
# A member's working memory, guessed in multiples of its largest array. The compiler checks it.
_ARRAYS_ALIVE = 8
# Enough to show progress and share the work evenly; few enough that dispatch costs nothing.
_CPU_CHUNKS = 16


def sweep(
    function: Callable[..., Result],
    *grid: Any,
    memory: float | None = None,
    batch: int | None = None,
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
        batch: How many members to vectorise at once; 1 is `lax.map`. By default, as many as fit in
            an accelerator's `memory` or in a CPU's cache.
        progress: Whether a sweep that lasts shows a bar.
    """
    grid = as_members(grid, "grid")
    count = count_members(grid, "grid")
    budget = _default_memory() if memory is None else float(as_positive(memory, "memory"))
    member = trace(function, grid)
    batch = _default_batch(member, budget) if batch is None else as_count(batch, "batch")
    leaves = jax.tree.leaves(grid)
    if in_transform(leaves, member.shared):
        results = member.run(batch, member.shared, leaves)
    else:
        results = _in_chunks(member, leaves, count, batch, budget, memory is not None, progress)
    return jax.tree.structure(member.result).unflatten(results)


def _default_memory() -> float:
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit / 2 if limit else _CPU_MEMORY


def _default_batch(member: Member, budget: float) -> int:
    size = max(1, member.largest_array)
    fitting = int(budget / _ARRAYS_ALIVE / size)
    if jax.default_backend() == "cpu":
        fitting = min(fitting, _CPU_BATCH_BYTES // size, _CPU_MAX_BATCH)
    return max(1, fitting)


def _in_chunks(
    member: Member,
    leaves: list[Any],
    count: int,
    batch: int,
    budget: float,
    strict: bool,
    progress: bool,
) -> list[jax.Array]:
    mesh = Mesh(np.array(jax.devices()), ("members",))
    # One CPU program seldom fills the cores, so several chunks run at once.
    threads = min(_cores(), count) if mesh.size == 1 and jax.default_backend() == "cpu" else 1
    shared = [_place(leaf, mesh, PartitionSpec()) for leaf in member.shared]

    def chunk_at(start: int, size: int) -> list[jax.Array]:
        # Repeating the last member fills the last chunk, which spares a second compilation.
        rows = np.minimum(np.arange(start, start + size), count - 1)
        return [_place(leaf, mesh, PartitionSpec("members"), rows) for leaf in leaves]

    while True:
        batch, length = _chunk_shape(member, count, mesh.size, threads, batch, budget)
        size = length * mesh.size
        program = compile_chunk(member, batch, mesh, shared, chunk_at(0, size))
        usage = program.memory_analysis()
        needed = length * member.own_bytes + (usage.temp_size_in_bytes if usage else 0)
        if threads * needed <= budget or batch == 1:
            break
        batch = max(1, min(batch // 2, int(batch * budget / (threads * needed))))
    if needed > budget and strict:
        raise ValueError(
            f"One member needs {needed:,} bytes, past the limit `memory`={budget:,.0f}."
        )
    threads = max(1, min(threads, int(budget / max(1, needed))))

    shapes = jax.tree.leaves(member.result)
    raw_shapes = jax.eval_shape(lambda arrays: list(map(_raw, arrays)), shapes)
    results = [np.empty((count, *raw.shape), raw.dtype) for raw in raw_shapes]
    x64 = jax.dtypes.canonicalize_dtype(float) == np.float64

    def run(start: int) -> int:
        with jax.enable_x64(x64):  # A new thread does not inherit it.
            outputs = program(shared, chunk_at(start, size))
            for result, output in zip(results, outputs, strict=True):
                result[start : start + size] = _gathered(_raw(output))[: count - start]
        return min(size, count - start)

    pool = ThreadPoolExecutor(threads)
    try:
        with progress_bar(count, "member", progress and jax.process_index() == 0) as bar:
            for done in pool.map(run, range(0, count, size)):
                bar.update(done)
    finally:
        pool.shutdown(cancel_futures=True)
    return [_typed(jnp.asarray(raw), shape) for raw, shape in zip(results, shapes, strict=True)]


def _chunk_shape(
    member: Member, count: int, devices: int, threads: int, batch: int, budget: float
) -> tuple[int, int]:
    """The batch and the members per device in a chunk, evened out so that little is padding."""
    share = -(-count // (devices * threads))
    fitting = max(1, int(budget / 2 / threads / max(1, member.own_bytes)))
    batch = min(batch, fitting, share)
    wanted = max(batch, share // _CPU_CHUNKS) if jax.default_backend() == "cpu" else batch
    batches = min(wanted, fitting) // batch
    chunks = -(-share // (batches * batch))
    batch = -(-share // (chunks * batches))
    return batch, batches * batch


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def _place(leaf: Any, mesh: Mesh, spec: PartitionSpec, rows: Any = ...) -> jax.Array:
    """Rows of an array that every process holds, laid out over the mesh."""
    values = np.asarray(_raw(leaf))[rows]
    sharding = NamedSharding(mesh, spec)
    return _typed(jax.make_array_from_callback(values.shape, sharding, values.__getitem__), leaf)


def _gathered(output: jax.Array) -> np.ndarray:
    if output.is_fully_addressable:
        return np.asarray(output)
    from jax.experimental import multihost_utils

    return multihost_utils.process_allgather(output, tiled=True)


def _is_key(leaf: Any) -> bool:
    return jax.dtypes.issubdtype(getattr(leaf, "dtype", float), jax.dtypes.prng_key)


def _raw(leaf: Any) -> Any:
    """Keys as integers, since NumPy cannot hold them."""
    return jax.random.key_data(leaf) if _is_key(leaf) else leaf


def _typed(raw: jax.Array, like: Any) -> jax.Array:
    if not _is_key(like):
        return raw
    return jax.random.wrap_key_data(raw, impl=jax.random.key_impl(jnp.zeros((), like.dtype)))
