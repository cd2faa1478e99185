"""Watching a stream for dependencies that differ from those of a reference period."""

import dataclasses
import math
from typing import Any, Unpack

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Status,
    StatusError,
    as_count,
    as_number,
    compiled,
    map_in_threads,
    report,
    storable,
)
from jaxts.dbn._changes import Change, describe_change, refuse_tracing
from jaxts.dbn._climb import climb
from jaxts.dbn._network import GaussianNetwork, Network, read_rows
from jaxts.dbn._parameters import estimate
from jaxts.dbn._problem import Options, learning_problem, make_scorer
from jaxts.dbn._rules import Rules
from jaxts.dbn._scorer import join_links, split_links
from jaxts.dbn._search import search

_LEAST_WINDOWS = 4
_MOST_WINDOWS = 32
# The shares of rows that may have stopped following their parents, and the most nats from one row.
_STRAY_SHARES = (0.1, 0.5)
_MOST_SURPRISE = 2.0


@storable("dbn.Monitor")
class Monitor(eqx.Module):
    """A reference `network`, each variable's alarm `limits` in nats, and the stream so far.

    Attributes:
        alarm_runs: For how many checks in a row each variable has now been in alarm.
    """

    network: Network
    rules: Rules
    limits: Float[Array, " variables"]
    recent: Float[Array, "max_lag+window variables"]
    rows_seen: Int[Array, ""]
    every: int = eqx.field(static=True)
    status: Int[Array, ""]
    alarm_runs: Int[Array, " variables"] | None = None

    @property
    def window(self) -> int:
        return len(self.recent) - self.network.max_lag


@dataclasses.dataclass(frozen=True)
class Checks:
    """The checks that fell within some rows of a stream.

    Attributes:
        rows: The last row of each check's window, counted from the start of the stream.
        evidence: In nats, for a change in each variable there.
        alarm: Where that passes the limit.
        parents: The relearnt parents, and `lags` their lags.
        monitor: The monitor as it was before them.
    """

    rows: Int[np.ndarray, " checks"]
    evidence: Float[np.ndarray, "checks variables"]
    alarm: Bool[np.ndarray, "checks variables"]
    parents: Int[np.ndarray, "checks variables slots"]
    lags: Int[np.ndarray, "checks variables slots"]
    monitor: Monitor = dataclasses.field(repr=False)

    @property
    def status(self) -> Int[Array, ""]:
        return self.monitor.status

    def changes(self) -> list[Change]:
        """A change for each check where variables begin a run of alarms.

        Its links are read one window later, when no older row is left in it, or else from the
        latest alarm. Until then the next `watch` gives the change again, with the same `row` and
        better links. A link that is too weak to show in one window counts as lost.
        """
        network, every = self.monitor.network, self.monitor.every
        runs = _alarm_runs(self.monitor, self.alarm)[1:]
        recent = self.alarm & ((runs - 2) * every < self.monitor.window)
        began = self.rows[:, None] - (runs - 1) * every
        columns, before = network.discretiser.columns, (network.parents, network.lags)

        def change(row: int) -> Change:
            own = recent & (began == row)
            latest = np.argmax(runs * own, axis=0), np.arange(own.shape[1])
            after = self.parents[latest], self.lags[latest]
            return describe_change(row, columns, own.any(axis=0), before, after)

        return list(map(change, np.unique(began[recent]).tolist()))


def fit_monitor(
    series: Any,
    *,
    window: int = 500,
    every: int | None = None,
    false_alarm: float = 0.001,
    progress: bool = True,
    **options: Unpack[Options],
) -> Monitor:
    """Learn a reference network from normal rows, and the limits at which `watch` gives an alarm.

    A check weighs two rivals against the reference: each child's parents relearnt on the latest
    window, and its values straying from their parents since some row in it. The evidence is at most
    a log Bayes factor, so it passes ln(e variables / rate) in at most that share of checks if the
    reference is true. As it seldom is quite true, a limit is raised to
    mean + deviation ln(variables / rate) of the evidence on the reference's own windows.

    Args:
        series: Normal rows, at least four windows of them.
        window: The rows in a check. A longer one sees weaker changes, and names links better.
        every: The rows between checks; a quarter of the window by default.
        false_alarm: The most that the share of checks with an alarm may be, while nothing
            changes.
        progress: As for `fit`.
        **options: Those of `fit`.
    """
    window = as_count(window, "window", 16)
    every = window // 4 if every is None else as_count(every, "every")
    refuse_tracing("fit_monitor", series, false_alarm, options)
    rate = float(as_number(false_alarm, "false_alarm", high=0.5))
    problem = learning_problem(series, **options)
    lag = problem.scorer.max_lag
    counted = lag + np.flatnonzero(np.asarray(problem.scorer.weights))
    if len(counted) < _LEAST_WINDOWS * window:
        raise StatusError(
            Status.TOO_FEW_ROWS,
            f"`series` has {len(counted)} rows with all their lags, but the limits need "
            f"{_LEAST_WINDOWS} windows of {window}. Give more rows or a shorter `window`.",
        )
    network = report(estimate(problem, search(problem.scorer, problem.rules, progress)))
    values, position = np.asarray(problem.values), np.asarray(problem.position)
    count = min(_MOST_WINDOWS, 2 * len(counted) // window - 1)
    stops = 1 + counted[np.linspace(window - 1, len(counted) - 1, count).astype(int)]
    spans = [slice(stop - window - lag, stop) for stop in stops]

    def evidence_in(span: slice) -> Array:
        return _check(network, problem.rules, values[span], position[span])[0]

    evidence = np.stack(map_in_threads(evidence_in, spans, " windows", progress))
    rarity = math.log(values.shape[1] / rate)
    usual = np.mean(evidence, axis=0) + rarity * np.std(evidence, axis=0, ddof=1)
    limits = np.maximum(usual, rarity + 1).astype(values.dtype)
    recent = np.full((lag + window, values.shape[1]), np.nan, values.dtype)
    limits, recent, rows_seen = jax.device_put((limits, recent, np.int32(0)))
    return Monitor(network, problem.rules, limits, recent, rows_seen, every, network.status)


def watch(monitor: Monitor, rows: Any, *, progress: bool = True) -> tuple[Monitor, Checks]:
    """Take in the next rows: the monitor for those after them, and the checks that fell due.

    A stream in pieces gives the same checks as one pass. Each costs a fit to one window. The
    reference stays as it is, so alarms last for as long as a change does.
    """
    if not isinstance(monitor, Monitor):
        raise ValueError(f"`monitor` must come from `dbn.fit_monitor`, not be a {type(monitor)}.")
    refuse_tracing("watch", monitor, rows)
    values = read_rows(monitor.network, rows, "rows")
    seen, span = int(monitor.rows_seen), len(monitor.recent)
    joined = np.concatenate([monitor.recent, values])
    stops = np.arange(monitor.every - seen % monitor.every, len(values) + 1, monitor.every)
    evidence = np.zeros((len(stops), values.shape[1]), values.dtype)
    parents, lags = np.zeros((2, len(stops), *monitor.network.parents.shape), np.int32)
    position = np.arange(span, dtype=np.int32)

    def check(stop: int) -> tuple[Array, ...]:
        return _check(monitor.network, monitor.rules, joined[stop : stop + span], position)

    for index, found in enumerate(map_in_threads(check, stops.tolist(), " checks", progress)):
        evidence[index], parents[index], lags[index] = found
    alarm = evidence > np.asarray(monitor.limits)
    stream = {
        "recent": joined[-span:],
        "rows_seen": np.int32(seen + len(values)),
        "alarm_runs": _alarm_runs(monitor, alarm)[-1],
    }
    checks = report(Checks(seen + stops - 1, evidence, alarm, parents, lags, monitor))
    return dataclasses.replace(monitor, **jax.device_put(stream)), checks


def _alarm_runs(monitor: Monitor, alarm: np.ndarray) -> Int[np.ndarray, "checks+1 variables"]:
    """`Monitor.alarm_runs` before these checks, and after each."""
    runs = np.zeros((len(alarm) + 1, alarm.shape[1]), np.int32)
    runs[0] = 0 if monitor.alarm_runs is None else monitor.alarm_runs
    for check, raised in enumerate(alarm):
        runs[check + 1] = raised * (runs[check] + 1)
    return runs


@compiled
def _check(network: Network, rules: Rules, values: Array, position: Array) -> tuple[Array, ...]:
    """Each child's evidence of a change in this window, and its relearnt parents and lags."""
    scaling = network.scaling if isinstance(network, GaussianNetwork) else None
    scorer = make_scorer(values, position, network.discretiser, scaling, rules)
    terms = network.log_terms(values, position)[network.max_lag :]
    strayed = _evidence_of_straying(network.log_marginals(values)[network.max_lag :] - terms)
    if scaling is not None:
        terms += jnp.log(scaling.scale)[None]
    reference = join_links(network.parents, network.lags, len(network.parents))

    def relearn(child: Array) -> tuple[Array, Array]:
        rows = (scorer.weights > 0) & ~jnp.isnan(terms[:, child])
        own = scorer.on(rows.astype(jnp.int32))
        # The required links go first, where the climb expects them.
        optional = jnp.all(reference[child][:, None] != rules.required[child][None], axis=1)
        links = climb(
            own, rules, child, reference[child][jnp.argsort(optional | (reference[child] < 0))]
        )
        return rules.objective(own, child, links) - jnp.sum(terms[:, child], where=rows), links

    evidence, links = jax.lax.map(relearn, jnp.arange(len(reference), dtype=jnp.int32))
    return jnp.logaddexp(evidence, strayed) - math.log(2), *split_links(links)


def _evidence_of_straying(log_ratios: Float[Array, "rows variables"]) -> Float[Array, " variables"]:
    """That from some row on, a share of the values ignore their parents.

    Relearning needs most of a window to pay for its parameters. This has none, so it is quick to
    see a lost link, but blind to a gained one. `log_ratios` is for ignoring them in each row.
    """
    steps = jnp.stack(
        [jnp.logaddexp(math.log(1 - s), math.log(s) + log_ratios) for s in _STRAY_SHARES]
    )
    steps = jnp.where(jnp.isnan(steps), 0, jnp.minimum(steps, _MOST_SURPRISE))
    since = jax.lax.collapse(jax.lax.cumsum(steps, axis=1, reverse=True), 0, 2)
    # Halving it allows for the bursts of surprises that a binned, slow variable gives.
    return (jnp.asarray(jax.nn.logsumexp(since, axis=0)) - math.log(len(since))) / 2
