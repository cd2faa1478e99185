"""Kernel matrices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.calls.case import Case, Peer
from benchmarks.harness import require
from jaxts import kernels


def rows_of_inputs(rows: int, seed: int) -> tuple[np.ndarray]:
    return (np.random.default_rng(seed).normal(size=(rows, 10)).astype(np.float32),)


def case(kernel: kernels.Kernel, theirs: Callable[[], Callable[[np.ndarray], Any]]) -> Case:
    def prepare(x: np.ndarray) -> Callable[[], Any]:
        function = theirs()
        return lambda: function(x)

    name, peer = f"kernels.{type(kernel).__name__}", Peer("scikit-learn", prepare)
    return Case(name, "{} rows of 10 inputs", (50, 300), rows_of_inputs, lambda x: kernel(x), peer)


CASES = [
    case(kernels.Gaussian(5**0.5), lambda: require("sklearn.metrics.pairwise").rbf_kernel),
    case(
        kernels.Matern(3.0), lambda: require("sklearn.gaussian_process.kernels").Matern(3, nu=2.5)
    ),
    case(kernels.Linear(), lambda: require("sklearn.metrics.pairwise").linear_kernel),
]
