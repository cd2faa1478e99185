"""How often each link is found again in resampled data."""

from typing import Any, Unpack

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts._core import as_count, compiled, report, storable, void_if_failed
from jaxts.dbn._climb import climb
from jaxts.dbn._columns import Columns, Name
from jaxts.dbn._jobs import stacked
from jaxts.dbn._network import Link
from jaxts.dbn._problem import Options, Problem, learning_problem
from jaxts.dbn._rules import Rules
from jaxts.dbn._scorer import Scorer
from jaxts.dbn._search import search

MAX_RESAMPLES = 10_000


@storable("dbn.Confidence")
class Confidence(eqx.Module):
    """The share of the resamples that had each link.

    Attributes:
        by_lag: [parent, child, lag]. Lag 0 is never a link.
        any_lag: [parent, child], at whatever lag. A slow parent is often certain here while its
            share by lag is spread over neighbouring lags.
    """

    by_lag: Float[Array, "variables variables lags"]
    any_lag: Float[Array, "variables variables"]
    columns: Columns
    status: Int[Array, ""]

    def of(self, parent: Name, child: Name, lag: int | None = None) -> float:
        """The confidence in one link, at any lag if none is given."""
        pair = self.columns.index(parent), self.columns.index(child)
        if lag is None:
            return float(np.asarray(self.any_lag)[pair])
        lag = as_count(lag, "lag", maximum=self.by_lag.shape[-1] - 1)
        return float(np.asarray(self.by_lag)[pair][lag])

    def links(self, at_least: float = 0.5) -> dict[Link, float]:
        """The links that have this much confidence, the surest first."""
        shares, names = np.asarray(self.by_lag), self.columns.names
        found = sorted(np.argwhere((shares >= at_least) & (shares > 0)), key=lambda i: -shares[*i])
        return {(names[p], names[c], int(lag)): float(shares[p, c, lag]) for p, c, lag in found}


def bootstrap(
    key: PRNGKeyArray,
    series: Any,
    *,
    num_resamples: int = 100,
    block_length: int | None = None,
    progress: bool = True,
    **options: Unpack[Options],
) -> Confidence:
    """Learn the links again on resampled rows, and count how often each comes back.

    Blocks of rows are drawn with replacement, and each row keeps its own past, so no lag is
    broken. Each resample climbs from no links and from those of the whole data, and keeps the
    better, so it costs about two fits.

    Args:
        key: The source of the draws.
        series: As for `fit`.
        num_resamples: How many networks to learn.
        block_length: The rows in a block. By default, the square root of their number.
        progress: As for `fit`.
        **options: Those of `fit`.
    """
    num_resamples = as_count(num_resamples, "num_resamples", maximum=MAX_RESAMPLES)
    block = np.int32(
        0 if block_length is None else as_count(block_length, "block_length", 1, 2**30)
    )
    problem = learning_problem(series, **options)
    found = search(problem.scorer, problem.rules, progress)
    shared = key, problem.scorer, problem.rules, found, block
    return report(_tally(problem, stacked(_relearn, num_resamples, shared, " resamples", progress)))


@compiled
def _relearn(
    key: PRNGKeyArray, scorer: Scorer, rules: Rules, found: Array, block: Array, index: Array
) -> Int[Array, "variables slots"]:
    resample = scorer.on(_resampled(jax.random.fold_in(key, index), scorer.weights, block))

    def learn(child: Array) -> Array:
        def from_start(start: Array) -> tuple[Array, Array]:
            links = climb(resample, rules, child, start)
            return links, rules.objective(resample, child, links)

        links, scores = jax.lax.map(from_start, jnp.stack([rules.required[child], found[child]]))
        return links[jnp.argmax(scores)]

    return jax.lax.map(learn, jnp.arange(len(found), dtype=jnp.int32))


def _resampled(key: PRNGKeyArray, weights: Array, block: Array) -> Int[Array, " rows"]:
    """How often each scored row is drawn in a circular block bootstrap."""
    count = jnp.maximum(jnp.sum(weights, dtype=jnp.int32), 1)
    block = jnp.where(block > 0, block, jnp.sqrt(count.astype(jnp.float32)).astype(jnp.int32))
    draws = jnp.arange(len(weights), dtype=jnp.int32)
    starts = jax.random.randint(key, draws.shape, 0, count, jnp.int32)
    ranks = (starts[draws // block] + draws % block) % count
    drawn = jnp.zeros_like(weights).at[ranks].add((draws < count).astype(jnp.int32))
    return weights * drawn[jnp.cumsum(weights, dtype=jnp.int32) - 1]


@compiled
def _tally(problem: Problem, links: Int[Array, "resamples variables slots"]) -> Confidence:
    count, dtype = links.shape[1], problem.values.dtype
    lags, parents = jnp.divmod(links, count)
    children = jnp.arange(count, dtype=jnp.int32)[None, :, None]
    used = links >= 0
    repeated = jnp.tril((parents[..., None] == parents[..., None, :]) & used[..., None, :], -1)
    by_lag = jnp.zeros((count, count, problem.scorer.max_lag + 1), dtype)
    by_lag = by_lag.at[parents, children, lags + 1].add(used.astype(dtype))
    any_lag = jnp.zeros((count, count), dtype)
    any_lag = any_lag.at[parents, children].add((used & ~repeated.any(axis=-1)).astype(dtype))
    columns = problem.discretiser.columns
    return void_if_failed(
        Confidence(by_lag / len(links), any_lag / len(links), columns, problem.status)
    )
