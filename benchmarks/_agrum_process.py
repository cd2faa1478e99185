"""Running pyAgrum in a process of its own. Beside JAX its search takes several times as long."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from types import ModuleType
from typing import Any

import numpy as np

from benchmarks.harness import require
from jaxts import dbn


def jobs() -> ModuleType:
    require("pyagrum")
    from benchmarks import _agrum_jobs

    return _agrum_jobs


def new_process() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))


def in_new_process(job: Any, *arguments: Any) -> Any:
    with new_process() as process:
        return process.submit(job, *arguments).result()


def unrolled(model: dbn.DiscreteNetwork, depth: int) -> list[tuple[str, list[str], np.ndarray]]:
    """Nodes `variable_lag` to lag `depth`. Those whose parents would be older have none."""
    families, links = [], model.links()
    for lag in range(depth, -1, -1):
        for child in model.names:
            parents = [(parent, lag + step) for parent, c, step in links if c == child]
            if any(age > depth for _, age in parents):
                families.append((f"{child}_{lag}", [], np.asarray(model.frequencies)[child]))
            else:
                names = [f"{parent}_{age}" for parent, age in parents]
                families.append((f"{child}_{lag}", names, model.table(child)))
    return families
