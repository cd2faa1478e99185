"""The pool of classifiers: what it knows, how it predicts a block, and what it learns from one.

The published pool holds the latest structures. The default holds the chain alone, the logistic
regressions, and the learned and the empty structure, each with its evidence tempered in four ways.
"""

import dataclasses
import math
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import choose, compute_if, storable
from jaxts.fmdbn import _chain, _logistic
from jaxts.fmdbn._block import BLOCK, START, Block, Memory, current_and_delayed, memory, muted
from jaxts.fmdbn._evidence import factors_of
from jaxts.fmdbn._families import (
    TERMS,
    Sums,
    all_families,
    families_of,
    rescaled,
    sums_of_all,
    terms_of,
    variables_of,
)
from jaxts.fmdbn._running_scale import Rescaling, RunningScale, absorbed, no_scale
from jaxts.fmdbn._search import Search, best_by_bic, best_move, move_gains
from jaxts.fmdbn._sentinels import sentinel_evidence
from jaxts.fmdbn._settings import Settings
from jaxts.fmdbn._structure import Structure

POWERS = (1.0, 0.4, 0.15, 0.05)
DEFAULT_MEMBERS = (
    "Markov chain",
    *(f"logistic, {name}" for name in _logistic.PRIORS),
    *(f"{name}, power {power:g}" for name in ("network", "naive Bayes") for power in POWERS),
)
# The chain and the logistic regressions come first. Each starts with as much weight as all the
# tempered networks together.
_LEADING, _TEMPERED = 1 + len(_logistic.PRIORS), 2 * len(POWERS)


@storable("fmdbn.Pool")
class Pool(eqx.Module):
    """Everything learned so far. Padding an axis of classes with zeros adds an unseen class."""

    rows: Int[Array, ""]
    scale: RunningScale
    counts: _chain.Counts
    structures: Structure
    sums: Sums
    scores: Float[Array, " members"]
    beliefs: Float[Array, "members classes max_lead"]
    """Each member's latest predictions, which wait for their targets."""
    logistic: _logistic.Logistic | None
    """None in the published pool."""
    search: Search | None
    """None if the structure was given."""


class Design(NamedTuple):
    """What fixes a pool's shapes, besides its attributes and classes."""

    published: bool
    structures: int
    searches: bool
    evolves: bool
    max_lead: int


def empty_pool(design: Design, structure: Structure, classes: int, dtype: Any) -> Pool:
    """A pool that has seen nothing, in NumPy."""

    def zeros(*shape: int) -> Any:
        return np.zeros(shape, dtype)

    attributes = len(structure.parent)
    table = 2, attributes, 1 + 2 * attributes
    record = zeros(*table) if design.published and design.evolves else None
    # The default's second structure stays empty.
    filled = (np.arange(design.structures) == 0)[:, None] | design.published
    scores: Any = zeros(design.structures)
    if not design.published:
        scores = np.repeat([0, -math.log(_TEMPERED)], [_LEADING, _TEMPERED]).astype(dtype)
    return Pool(
        rows=np.zeros((), np.int32),  # pyright: ignore[reportArgumentType]
        scale=no_scale(attributes, dtype),
        counts=zeros(classes - START, classes),
        structures=jax.tree.map(lambda array: filled * array[None], structure),
        sums=zeros(TERMS, classes, design.structures, attributes),
        scores=scores,
        beliefs=zeros(len(scores), classes, design.max_lead),
        logistic=None if design.published else _logistic.untrained(attributes, classes, dtype),
        search=Search(zeros(TERMS, classes, *table), record) if design.searches else None,
    )


def classify(
    pool: Pool, block: Block, settings: Settings
) -> tuple[Float[Array, "classes rows"], Pool]:
    """Predict a block, updating the counts, sums and scores at every row."""
    dtype, forgetting = pool.scores.dtype, _forgetting(block, settings)
    counts = forgetting.running(pool.counts, _chain.count_terms(block).astype(dtype))
    terms = terms_of(variables_of(families_of(pool.structures), block.examples))
    sums = forgetting.running_by_class(pool.sums, terms, block.targets)
    beliefs = _beliefs(pool, block, counts, sums, settings)

    probabilities, scores = _averaged(beliefs, pool.scores, block, settings)
    length, max_lead = jnp.sum(block.valid, dtype=jnp.int32), pool.beliefs.shape[-1]
    return probabilities, dataclasses.replace(
        pool,
        rows=pool.rows + length,
        counts=counts[..., -1],
        sums=sums[..., -1],
        scores=scores,
        beliefs=jax.lax.dynamic_slice_in_dim(beliefs, length, max_lead, axis=-1),
    )


def evolve(
    before: Pool, pool: Pool, scale: RunningScale, block: Block, settings: Settings, design: Design
) -> Pool:
    """Close a block that took `before` to `pool`: adjust the scale, regressions and structures."""
    values, observed = (current_and_delayed(array)[0] for array in block.queries[:2])
    scale, rescaling = absorbed(before.scale, scale, values, observed & block.valid[None])
    sums = rescaled(pool.sums, families_of(pool.structures), rescaling)
    pool = dataclasses.replace(pool, scale=scale, sums=sums)
    forgetting = _forgetting(block, settings)
    if pool.logistic is not None:
        transitions = _chain.transitions(pool.counts, settings.smoothing)
        varying = jnp.sum(scale.varies, dtype=sums.dtype)
        logistic = _logistic.refitted(
            pool.logistic, block, forgetting, transitions, rescaling, settings.own_lags, varying
        )
        # Each member keeps 1 / rows of the leader's weight, so that it can come back.
        scores = jnp.maximum(pool.scores, -jnp.log(pool.rows.astype(sums.dtype)))
        pool = dataclasses.replace(pool, logistic=logistic, scores=scores)
    if pool.search is None:
        return pool
    initial = before.rows < jnp.maximum(settings.warmup, 1)

    def restructured() -> Pool:
        search = _searched(before, block, forgetting, rescaling, settings)
        return _restructured(dataclasses.replace(pool, search=search), initial, settings, design)

    return restructured() if design.evolves else compute_if(initial, restructured, pool)


def _forgetting(block: Block, settings: Settings) -> Memory:
    return memory(block.targets, math.log(2) / settings.half_life)


def _beliefs(
    pool: Pool, block: Block, counts: _chain.Counts, sums: Sums, settings: Settings
) -> Float[Array, "members classes max_lead+rows"]:
    """The members' earlier predictions, followed by those for this block."""
    usable, logistic = pool.scale.varies, pool.logistic
    transitions = _chain.transitions(counts, settings.smoothing)
    factors = factors_of(
        pool.structures, sums, block.queries, usable, block.valid, settings.shrinkage
    )
    logs = factors.gaussian() if logistic is None else factors.heavy_tailed()
    # Terms that the classes share would round the others away.
    shared = jax.lax.stop_gradient(jnp.max(logs, axis=0, keepdims=True))
    # A family with fewer parents loses fewer examples to their gaps.
    marks = sentinel_evidence(block.sentinels, jnp.sum(counts, axis=0), jnp.max(sums[0], axis=1))
    evidence = jnp.sum(logs - shared, axis=2).swapaxes(0, 1) + marks[None]
    if logistic is not None:
        tempered = evidence[:, None] * np.array(POWERS, evidence.dtype)[None, :, None, None]
        evidence = jnp.pad(jax.lax.collapse(tempered, 0, 2), ((_LEADING, 0), (0, 0), (0, 0)))

    def log_priors(previous: Int[Array, " rows"]) -> Float[Array, "members classes rows"]:
        prior = _chain.given(transitions, previous)
        logs = jnp.broadcast_to(_chain.safe_log(prior)[None], evidence.shape)
        if logistic is None:
            return logs
        inputs = muted(block.queries, usable)._replace(previous=previous)
        corrected = _logistic.log_posteriors(logistic, inputs, prior, settings.own_lags)
        return jnp.concatenate([logs[:1], corrected, logs[_LEADING:]])

    direct = jax.nn.softmax(log_priors(block.queries.previous) + evidence, axis=1)
    beliefs = jnp.concatenate([pool.beliefs, direct], axis=-1)

    def filtered() -> Array:
        each = jnp.tile(jnp.arange(len(block.targets), dtype=jnp.int32)[:, None], (1, BLOCK))
        return _chain.filter_beliefs(beliefs, jax.vmap(log_priors, 0, 1)(each), evidence, block)

    return compute_if(jnp.any(block.filtered), filtered, beliefs)


def _averaged(
    beliefs: Float[Array, "members classes max_lead+rows"],
    scores: Float[Array, " members"],
    block: Block,
    settings: Settings,
) -> tuple[Float[Array, "classes rows"], Float[Array, " members"]]:
    """Each row's mean belief, weighted by the members' scores up to it, and the last scores."""
    if len(scores) == 1:
        return beliefs[0, :, -BLOCK:], scores
    max_lead = beliefs.shape[-1] - BLOCK
    due = jax.lax.dynamic_slice_in_dim(beliefs, max_lead - block.gap, BLOCK, axis=-1)
    earned = jnp.sum(_chain.safe_log(due), axis=1, where=block.targets[None])
    scores = memory(block.targets, -jnp.log(settings.discount)).running(scores, earned)
    weights = jax.nn.softmax(settings.eta * scores, axis=0)
    mean = jnp.sum(weights[:, None] * beliefs[..., max_lead:], axis=0)
    # The gradient of `max` is NaN if the compiler rounds two copies of its argument differently.
    last = scores[:, -1]
    return mean, last - last[jnp.argmax(last)]


def _searched(
    before: Pool, block: Block, forgetting: Memory, rescaling: Rescaling, settings: Settings
) -> Search:
    """Judge the moves on the block's examples, then add those to every family's sums."""
    assert before.search is not None
    sums, record, kept = before.search.sums, before.search.record, forgetting.of_past[-1]
    if record is not None:
        transitions = _chain.transitions(before.counts, settings.smoothing)[..., None]
        log_prior = _chain.safe_log(_chain.given(transitions, block.examples.previous))
        usable = before.scale.varies
        gains = move_gains(sums, _newest(before), block, log_prior, usable, settings.shrinkage)
        record = jax.lax.stop_gradient(kept) * record + gains
    weights = jnp.where(block.targets, forgetting.of_rows[None, :, -1], 0)
    sums = kept * sums + sums_of_all(block.examples, weights)
    return Search(rescaled(sums, all_families(sums.shape[3]), rescaling), record)


def _restructured(pool: Pool, initial: Bool[Array, ""], settings: Settings, design: Design) -> Pool:
    search = pool.search
    assert search is not None

    def by_bic() -> Structure:
        best = best_by_bic(search.sums, settings)
        replaced = (np.arange(design.structures) == 0)[:, None] | design.published
        return jax.tree.map(lambda a, old: jnp.where(replaced, a[None], old), best, pool.structures)

    structures = by_bic() if search.record is None else compute_if(initial, by_bic, pool.structures)
    pool = dataclasses.replace(pool, structures=structures)
    if search.record is not None:
        improves, moved, record = best_move(search.record, _newest(pool), settings)
        # The newcomer starts with the score and the predictions of the structure that it came from.
        pushed = dataclasses.replace(
            pool,
            structures=jax.tree.map(_push, moved, structures),
            scores=_push(pool.scores[0], pool.scores),
            beliefs=_push(pool.beliefs[0], pool.beliefs),
            search=Search(search.sums, record),
        )
        pool = choose(improves & (pool.rows >= settings.warmup), pushed, pool)
    own_lag, child, parent = families_of(pool.structures)
    sums = search.sums[:, :, own_lag.astype(jnp.int32), child - 1, parent]
    return dataclasses.replace(pool, sums=sums)


def _newest(pool: Pool) -> Structure:
    return jax.tree.map(lambda array: array[0], pool.structures)


def _push(newest: Array, stack: Array) -> Array:
    return jnp.concatenate([newest[None], stack[:-1]])
