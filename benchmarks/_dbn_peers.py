"""Planted networks, the score of a found one, and PCMCI set up for the work of `dbn.fit`."""

from collections.abc import Collection
from typing import Any

import jax
import numpy as np

from benchmarks.harness import require
from jaxts import datasets, dbn

Link = tuple[int, int, int]


def f1(found: Collection[Any], true: Collection[Any]) -> float:
    """Of the links between different variables, with exact lags."""
    found, true = ({link for link in links if link[0] != link[1]} for links in (found, true))
    return 2 * len(found & true) / (len(found) + len(true))


def planted(lag: int, length: int, seed: int = 0) -> tuple[dbn.DiscreteNetwork, np.ndarray]:
    network = datasets.planted_network(jax.random.key(seed), max_lag=lag)
    return network, np.asarray(dbn.simulate(jax.random.key(1000 + seed), network, length).states)


def pcmci_links(states: np.ndarray, max_lag: int, children: int) -> list[Link]:
    """PCMCI with partial correlation, its quickest test, for links into the first `children`."""
    data = require("tigramite.data_processing").DataFrame(states.astype(float))
    test = require("tigramite.independence_tests.parcorr").ParCorr()
    count = states.shape[1]
    level = 0.05 / (count * max_lag)
    links = {(parent, -lag): "-?>" for parent in range(count) for lag in range(1, max_lag + 1)}
    wanted = {child: dict(links) if child < children else {} for child in range(count)}
    result = (
        require("tigramite.pcmci")
        .PCMCI(data, test)
        .run_pcmci(
            link_assumptions=wanted, tau_min=1, tau_max=max_lag, pc_alpha=level, alpha_level=level
        )
    )
    return [(int(p), int(c), int(lag)) for p, c, lag in np.argwhere(result["graph"] == "-->")]
