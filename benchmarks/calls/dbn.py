"""Dynamic Bayesian networks.

The data has 8 variables, each with 3 parents at lags up to 20, and 3 states unless it is
continuous. pyAgrum searches and samples in a process of its own, at the better of 1 and 2 threads.
It only loads the lagged tables and climbs, once for each network that we learn: it fits no
parameters, has no drift guard, and tests for no change. Each of its samples counts as an effective
one, with no warm-up. Matching pursuit takes three parents for each child, with no score. The NumPy
versions check nothing and allow no gaps, and that of `fit_evolved` only scores as many parent sets.
Our `simulate` starts with 2,248 unseen rows, and the Python loop with 200. The continuous
`forecast` also looks for sentinels and unstable loops.
"""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks import _dbn_numpy as lean
from benchmarks._agrum_process import in_new_process, jobs, new_process, unrolled
from benchmarks.calls.case import Case, Floor, Peer
from benchmarks.harness import require
from jaxts import dbn

VARIABLES, LAG, HORIZON, WINDOW, RESAMPLES, SETS = 8, 20, 24, 200, 4, 500
POPULATION, GENERATIONS = 16, 20
ROWS = (400, 3000)
SHAPE: dict[str, Any] = {"max_lag": LAG, "num_states": 3}
SEARCH: dict[str, Any] = SHAPE | {"progress": False}
key = jax.random.key


def random_families(count: int, seed: int) -> dict[int, tuple[list[tuple[int, int]], np.ndarray]]:
    """Each child has its own last state and two other variables as its parents."""
    rng = np.random.default_rng(seed)

    def family(child: int) -> tuple[list[tuple[int, int]], np.ndarray]:
        others = (child + 1 + rng.choice(count - 1, 2, replace=False)) % count
        parents = [
            (child, 1),
            *zip(others.tolist(), rng.integers(1, LAG + 1, 2).tolist(), strict=True),
        ]
        return parents, rng.dirichlet([0.4] * 3, (3, 3, 3))

    return {child: family(child) for child in range(count)}


@functools.cache
def network(seed: int = 7) -> dbn.DiscreteNetwork:
    return dataclasses.replace(dbn.from_tables(random_families(VARIABLES, seed)), max_lag=LAG)


def random_weights(count: int, seed: int) -> dict[tuple[int, int, int], float]:
    families = random_families(count, seed).items()
    return {(p, child, lag): 0.3 for child, (parents, _) in families for p, lag in parents}


LINKS = list(random_weights(VARIABLES, 7))


@functools.cache
def linear_network() -> dbn.GaussianNetwork:
    return dbn.from_coefficients(random_weights(VARIABLES, 7), dict.fromkeys(range(VARIABLES), 1))


@functools.cache
def long_run(continuous: bool) -> np.ndarray:
    path = dbn.simulate(key(7), linear_network() if continuous else network(), 40_000)
    return np.asarray(path.values if continuous else path.states)


def states(rows: int, seed: int) -> tuple[np.ndarray]:
    return (long_run(False)[500 * seed :][:rows],)


def values(rows: int, seed: int) -> tuple[np.ndarray]:
    return (long_run(True)[500 * seed :][:rows],)


def keyed(rows: int, seed: int) -> tuple[Any, ...]:
    return key(seed), *states(rows, seed)


def given(model: Callable[[], Any], data: Callable[..., tuple[Any, ...]] = states) -> Any:
    return lambda rows, seed: (model(), *data(rows, seed))


@functools.cache
def library() -> dbn.Library:
    return dbn.from_networks({seed: network(seed) for seed in (7, 8, 9)})


def fit_monitor(series: Any) -> dbn.Monitor:
    return dbn.fit_monitor(series, window=WINDOW, every=WINDOW, **SEARCH)


@functools.cache
def monitor() -> dbn.Monitor:
    return fit_monitor(long_run(False)[-ROWS[1] :])


@functools.cache
def parent_sets(count: int) -> list[list[tuple[int, int]]]:
    lags = np.random.default_rng(0).integers(1, LAG + 1, (count, 3)).tolist()
    return [list(enumerate(own)) for own in lags]


@functools.cache
def agrum_threads() -> int:
    records = list(states(ROWS[1], 0))
    return min((1, 2), key=lambda n: in_new_process(jobs().climb_each, records, LAG, n))


def in_own_process(job: Callable[..., Any], *arguments: Any) -> Callable[[], Any]:
    """The process has started and imported pyAgrum before the timing, and ends with the call."""
    process = new_process()
    process.submit(jobs().climb_each, [], LAG, 1).result()
    return lambda: process.submit(job, *arguments).result()


def agrum(records: Callable[[np.ndarray], list[np.ndarray]], largest: float = np.inf) -> Peer:
    """Its climb on each of the `records` that it cuts from the series."""

    def prepare(*arguments: Any) -> Callable[[], Any]:
        return in_own_process(jobs().climb_each, records(arguments[-1]), LAG, agrum_threads())

    return Peer("pyAgrum", prepare, largest)


def windows(series: np.ndarray) -> list[np.ndarray]:
    stops = range(WINDOW, len(series) + 1, WINDOW)
    return [series[max(0, stop - WINDOW - LAG) : stop] for stop in stops]


def agrum_sampling(key: Any, model: dbn.DiscreteNetwork, samples: int) -> Callable[[], Any]:
    return in_own_process(jobs().sample, unrolled(model, LAG), {"1_0": 1}, samples)


def agrum_building(families: dict[int, Any]) -> Callable[[], Any]:
    earlier = {f"{p}_{lag}" for parents, _ in families.values() for p, lag in parents}
    nodes = [(node, [], np.full(3, 1 / 3)) for node in earlier]
    nodes += [(f"{c}_0", [f"{p}_{lag}" for p, lag in own], t) for c, (own, t) in families.items()]
    return functools.partial(jobs().build, nodes)


def matching_pursuit(series: np.ndarray) -> Callable[[], Any]:
    pursuit = require("sklearn.linear_model").OrthogonalMatchingPursuit

    def fit() -> Any:
        lagged = sliding_window_view(series[:-1], LAG, axis=0).reshape(len(series) - LAG, -1)
        return pursuit(n_nonzero_coefs=3, precompute=True).fit(lagged, series[LAG:])

    return fit


def sklearn_bins(series: np.ndarray) -> Callable[[], Any]:
    bins = require("sklearn.preprocessing").KBinsDiscretizer
    return lambda: bins(3, encode="ordinal", subsample=None).fit(series)


def numpy_tables(series: np.ndarray) -> Callable[[], Any]:
    return functools.partial(lean.tables, series, lean.families(network()), LAG)


def numpy_scores(count: int) -> Peer:
    return Peer(
        "NumPy", lambda *given: functools.partial(lean.k2, given[-1], 3, parent_sets(count), LAG)
    )


def numpy_terms(model: Any, series: np.ndarray) -> Callable[[], np.ndarray]:
    logs = np.log(np.asarray(model.tables)).reshape(VARIABLES, -1)
    return functools.partial(lean.log_terms, series, lean.families(model), logs, LAG)


def hmmlearn_filter(library: dbn.Library, series: np.ndarray) -> Callable[[], Any]:
    terms = [numpy_terms(model, series) for model in library.networks]

    class Chain(require("hmmlearn.base").BaseHMM):
        def _compute_log_likelihood(self, rows: np.ndarray) -> np.ndarray:
            return np.stack([own().sum(axis=0) for own in terms], axis=1).astype(float)

    chain = Chain(len(terms), implementation="scaling")
    chain.startprob_, chain.transmat_ = np.full(3, 1 / 3), 0.0005 + 0.9985 * np.eye(3)
    return lambda: chain.score(series[LAG:])


def numpy_forecast(model: dbn.DiscreteNetwork, history: np.ndarray) -> Callable[[], Any]:
    def forecast() -> list[np.ndarray]:
        paths = lean.sample(model, history[-LAG:], HORIZON, 4096)
        return [np.count_nonzero(paths == state, axis=-1) / 4096 for state in range(2)]

    return forecast


def statsmodels_forecast(model: dbn.GaussianNetwork, history: np.ndarray) -> Callable[[], Any]:
    coefficients = np.zeros((LAG, VARIABLES, VARIABLES))
    for (parent, child, lag), weight in model.coefficients().items():
        coefficients[lag - 1, child, parent] = weight
    process = require("statsmodels.tsa.vector_ar.var_model")

    def forecast() -> tuple[np.ndarray, np.ndarray]:
        responses = process.ma_rep(coefficients, HORIZON - 1)
        mean = process.forecast(history[-LAG:], coefficients, None, HORIZON)
        return mean, process.forecast_cov(responses, np.eye(VARIABLES), HORIZON)

    return forecast


def python_simulation(key: Any, model: dbn.DiscreteNetwork, length: int) -> Callable[[], Any]:
    return functools.partial(lean.one_path, model, 10 * LAG + length)


def sized(name: str, work: str, call: Callable[..., Any], sizes: Any, peer: Peer) -> Case:
    """A case whose size is a static setting of a call on a key and the network."""

    def arguments(size: int, seed: int) -> tuple[Any, ...]:
        return key(seed), network(), Static(size)

    def prepare(key: Any, model: Any, size: Static) -> Callable[[], Any]:
        return peer.prepare(key, model, size.value)

    rival = dataclasses.replace(peer, prepare=prepare)
    return Case(name, work, sizes, arguments, call, rival, takes_frames=False)


@jax.tree_util.register_static
@dataclasses.dataclass(frozen=True)
class Static:
    value: int


ON_THE_HOST: dict[str, Any] = {"traceable": False, "takes_frames": False}

CASES = [
    Case("dbn.fit", "{} rows", ROWS, states, lambda x: dbn.fit(x, **SEARCH), agrum(lambda x: [x])),
    Case(
        "dbn.fit(continuous=True)",
        "{} rows",
        ROWS,
        values,
        lambda x: dbn.fit(x, continuous=True, **SEARCH),
        Peer("scikit-learn's matching pursuit", matching_pursuit),
    ),
    Case(
        "dbn.fit_evolved",
        f"{{}} rows, {GENERATIONS} generations of {POPULATION}, no polish",
        ROWS,
        keyed,
        lambda key, x: dbn.fit_evolved(
            key, x, population=POPULATION, generations=GENERATIONS, polish=False, **SEARCH
        ),
        numpy_scores(VARIABLES * POPULATION * GENERATIONS),
    ),
    Case(
        "dbn.bootstrap",
        f"{{}} rows, {RESAMPLES} resamples",
        ROWS,
        keyed,
        lambda key, x: dbn.bootstrap(key, x, num_resamples=RESAMPLES, **SEARCH),
        agrum(lambda x: [x] * RESAMPLES, ROWS[1]),
    ),
    Case(
        "dbn.fit_parameters",
        "{} rows",
        ROWS,
        states,
        lambda x: dbn.fit_parameters(x, LINKS, **SHAPE),
        Peer("NumPy", numpy_tables),
    ),
    Case(
        "dbn.score",
        f"{{}} rows, {SETS} sets",
        ROWS,
        states,
        lambda x: dbn.score(x, 3, parent_sets(SETS), **SHAPE),
        numpy_scores(SETS),
    ),
    Case(
        "dbn.fit_discretiser",
        "{} rows",
        ROWS,
        values,
        dbn.fit_discretiser,
        Peer("scikit-learn", sklearn_bins),
    ),
    sized(
        "dbn.explain",
        f"{{}} effective samples, to lag {LAG}",
        lambda key, model, size: dbn.explain(
            key, model, states={(1, 0): 1}, depth=LAG, effective_samples=size.value
        ),
        (1000, 15_000),
        Peer("pyAgrum", agrum_sampling, 1000),
    ),
    Case(
        "dbn.forecast",
        f"{HORIZON} steps after {{}} rows",
        ROWS,
        given(network),
        lambda model, x: dbn.forecast(model, x, HORIZON),
        Peer("NumPy", numpy_forecast),
    ),
    Case(
        "dbn.forecast(continuous)",
        f"{HORIZON} steps after {{}} rows",
        ROWS,
        given(linear_network, values),
        lambda model, x: dbn.forecast(model, x, HORIZON),
        Peer("statsmodels", statsmodels_forecast),
    ),
    sized(
        "dbn.simulate",
        "{} rows",
        lambda key, model, size: dbn.simulate(key, model, size.value),
        ROWS,
        Peer("Python", python_simulation),
    ),
    Case(
        "dbn.log_likelihood",
        "{} rows",
        ROWS,
        given(network),
        dbn.log_likelihood,
        Peer("NumPy", numpy_terms),
    ),
    Case(
        "dbn.fit_library",
        "{} rows, 2 operating states",
        ROWS,
        states,
        lambda x: dbn.fit_library(x, np.arange(len(x)) < len(x) // 2, **SEARCH),
        agrum(lambda x: np.array_split(x, 2), ROWS[1]),
    ),
    Case(
        "dbn.classify",
        "{} rows, 3 operating states",
        ROWS,
        given(library),
        dbn.classify,
        Peer("NumPy and hmmlearn", hmmlearn_filter),
    ),
    Case(
        "dbn.fit_monitor",
        f"{{}} rows, windows of {WINDOW}",
        (900, ROWS[1]),
        states,
        fit_monitor,
        agrum(lambda x: [x, *windows(x)[:32]], ROWS[1]),
        traceable=False,
    ),
    Case(
        "dbn.watch",
        f"{{}} rows, a check every {WINDOW}",
        (WINDOW, 1000),
        given(monitor),
        lambda model, x: dbn.watch(model, x, progress=False),
        agrum(windows, 1000),
        traceable=False,
    ),
    Case(
        "dbn.find_changes",
        "{} unchanged rows",
        (450, ROWS[1]),
        keyed,
        lambda key, x: dbn.find_changes(key, x, **SEARCH),
        agrum(lambda x: [x], ROWS[1]),
        traceable=False,
    ),
    Case(
        "dbn.from_tables",
        "{} variables",
        (4, 20),
        lambda count, seed: (random_families(count, seed),),
        dbn.from_tables,
        Peer("pyAgrum", agrum_building),
        **ON_THE_HOST,
    ),
    Case(
        "dbn.from_coefficients",
        "{} variables",
        (4, 10),
        lambda count, seed: (random_weights(count, seed), dict.fromkeys(range(count), 1)),
        dbn.from_coefficients,
        Floor("8 n² min(8192, 2²⁴ / n²)", lambda n: 8 * n**2 * min(8192, 2**24 // n**2)),
        **ON_THE_HOST,
    ),
    Case(
        "dbn.from_networks",
        "{} networks",
        (2, 6),
        lambda count, seed: (dict.fromkeys(range(count), network()),),
        dbn.from_networks,
        Floor("n comparisons of 16 edges", lambda n: 16 * n),
        **ON_THE_HOST,
    ),
]
