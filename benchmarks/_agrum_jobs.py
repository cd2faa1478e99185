"""pyAgrum's side of the benchmarks. Each job runs in a new process, which must not import JAX."""

import time

import numpy as np
import pandas as pd
import pyagrum

Family = tuple[str, list[str], np.ndarray]


def climb(states: np.ndarray, max_lag: int, threads: int) -> tuple[float, float, list[tuple]]:
    """The seconds to load the lagged table and to search it, and the links found."""
    start, count = time.perf_counter(), states.shape[1]
    lagged = {
        f"{variable}_{lag}": states[max_lag - lag : len(states) - lag, variable]
        for lag in range(max_lag + 1)
        for variable in range(count)
    }
    learner = pyagrum.BNLearner(pd.DataFrame(lagged))
    learner.setNumberOfThreads(threads)
    learner.useGreedyHillClimbing().useScoreBIC().setMaxIndegree(3).useNoPrior()
    for node in range(count, len(lagged)):
        learner.addNoParentNode(node)
    for node in range(count):
        learner.addNoChildrenNode(node)
    learner.allowArcReversals(False).allowArcTriangleDeletions(False)
    loaded = time.perf_counter()
    arcs = learner.learnDAG().arcs()
    searched = time.perf_counter()
    return loaded - start, searched - loaded, [(a % count, b, a // count) for a, b in arcs]


def climb_each(records: list[np.ndarray], max_lag: int, threads: int) -> float:
    """The seconds to load and search all these tables of states."""
    return sum(sum(climb(states, max_lag, threads)[:2]) for states in records)


def build(families: list[Family]) -> pyagrum.BayesNet:
    """The network of these (node, parents, table), which have the parents first."""
    network = pyagrum.BayesNet()
    for node, parents, table in families:
        network.add(node, table.shape[-1])
        # The parent added last varies slowest.
        for parent in reversed(parents):
            network.addArc(parent, node)
        network.cpt(node).fillWith(table.ravel().tolist())
    return network


def sample(families: list[Family], evidence: dict[str, int], count: int) -> tuple[float, int]:
    """The seconds that weighted sampling takes, and how many samples it drew."""
    network = build(families)
    sampler = pyagrum.WeightedSampling(network)
    sampler.setEvidence(evidence)
    sampler.setEpsilon(1e-300)
    sampler.setMinEpsilonRate(1e-300)
    sampler.setMaxTime(1e6)
    sampler.setPeriodSize(count)
    sampler.setMaxIter(count)
    start = time.perf_counter()
    sampler.makeInference()
    return time.perf_counter() - start, sampler.nbrIterations()


def weigh(families: list[Family], evidence: dict[str, int], samples: int) -> float:
    """The seconds that each further sample takes."""
    (short, few), (long, many) = (sample(families, evidence, n) for n in (samples // 10, samples))
    return (long - short) / (many - few)
