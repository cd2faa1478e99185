"""The DBN's peers, each set up for the same work as `dbn.fit` or `dbn.explain`."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.harness import require
from jaxts import dbn

Link = tuple[int, int, int]


def f1(found: Collection[Any], true: Collection[Any]) -> float:
    """Of the links between different variables, with exact lags."""
    found, true = ({link for link in links if link[0] != link[1]} for links in (found, true))
    return 2 * len(found & true) / (len(found) + len(true))


def agrum_learner(states: np.ndarray, max_lag: int) -> Any:
    """Greedy hill climbing with BIC and at most 3 parents, from lagged columns to present ones."""
    count = states.shape[1]
    lagged = {
        f"{variable}_{lag}": states[max_lag - lag : len(states) - lag, variable]
        for lag in range(max_lag + 1)
        for variable in range(count)
    }
    learner = require("pyagrum").BNLearner(pd.DataFrame(lagged))
    learner.useGreedyHillClimbing().useScoreBIC().useNoPrior().setMaxIndegree(3)
    learner.allowArcReversals(False).allowArcTriangleDeletions(False)
    for node in range(len(lagged)):
        (learner.addNoChildrenNode if node < count else learner.addNoParentNode)(node)
    return learner


def agrum_links(learner: Any, count: int, threads: int = 1) -> list[Link]:
    learner.setNumberOfThreads(threads)
    return [(tail % count, head, tail // count) for tail, head in learner.learnDAG().arcs()]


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


def agrum_unrolled(model: dbn.DiscreteNetwork, depth: int, start: np.ndarray) -> Any:
    """Nodes `variable_lag` to lag `depth`. One whose parents are older has the chances `start`."""
    network, width = require("pyagrum").BayesNet(), model.discretiser.width
    links = model.links()
    for lag in range(depth, -1, -1):
        for child in model.names:
            node = f"{child}_{lag}"
            network.add(node, width)
            parents = [(p, lag + step) for p, c, step in links if c == child]
            table = start[model.names.index(child)]
            if all(age <= depth for _, age in parents):
                table = model.table(child)
                # The parent added last varies slowest.
                for parent, age in reversed(parents):
                    network.addArc(f"{parent}_{age}", node)
            network.cpt(node).fillWith(np.ravel(table).tolist())
    return network


def agrum_weighting(network: Any, evidence: dict[str, int], samples: int) -> Any:
    sampler = require("pyagrum").WeightedSampling(network)
    sampler.setEvidence(evidence)
    sampler.setEpsilon(1e-300)
    sampler.setMinEpsilonRate(1e-300)
    sampler.setMaxTime(1e6)
    sampler.setPeriodSize(samples)
    sampler.setMaxIter(samples)
    sampler.makeInference()
    return sampler
