"""Running one chunk of a sweep on every device of every host."""

import functools
import os
from typing import Any

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from jaxts.selection._member import Program, as_numbers, is_key

_SPLIT = PartitionSpec("members")
_CPU_MEMORY = 1e9


def default_memory() -> float:
    limit = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit")
    return limit / 2 if limit else _CPU_MEMORY


def concurrent_chunks() -> int:
    """One program seldom fills a CPU's cores, so there each core gets a chunk of its own."""
    if jax.device_count() > 1 or jax.default_backend() != "cpu":
        return 1
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@functools.partial(jax.jit, static_argnums=(0, 1))
def run_chunk(program: Program, batch: int, shared: list[Any], chunk: list[Any]) -> list[Any]:
    run = functools.partial(program.run, batch)
    if jax.device_count() > 1:
        # Sharding a plain `vmap` would make every loop wait for all devices at each step.
        specs = (PartitionSpec(), _SPLIT)
        run = jax.shard_map(run, mesh=_mesh(), in_specs=specs, out_specs=_SPLIT, check_vma=False)
    return run(shared, chunk)


def replicated(leaf: Any) -> jax.Array:
    """A copy on every device of an array that every process holds."""
    if jax.device_count() == 1:
        return jax.device_put(leaf)
    copies = _laid_out(np.asarray(as_numbers(leaf)), PartitionSpec())
    return (
        jax.random.wrap_key_data(copies, impl=jax.random.key_impl(leaf)) if is_key(leaf) else copies
    )


def scattered(rows: np.ndarray) -> Any:
    """Rows that every process holds, split among the devices."""
    return rows if jax.device_count() == 1 else _laid_out(rows, _SPLIT)


def gathered(output: jax.Array) -> np.ndarray:
    if output.is_fully_addressable:
        return np.asarray(output)
    from jax.experimental import multihost_utils

    return multihost_utils.process_allgather(output, tiled=True)


def _mesh() -> Mesh:
    return Mesh(np.array(jax.devices()), ("members",))


def _laid_out(values: np.ndarray, spec: PartitionSpec) -> jax.Array:
    sharding = NamedSharding(_mesh(), spec)
    return jax.make_array_from_callback(
        values.shape, sharding, lambda part: np.asarray(values[part])
    )
