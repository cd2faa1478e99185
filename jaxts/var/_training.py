"""Training the default model: passes that fit its mean, then the fit of its errors."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float

from jaxts._core import (
    Status,
    choose,
    compiled_for_one_use,
    compute_if,
    find_sentinels,
    flag,
    judged,
    masked_mean,
    worst,
)
from jaxts.var import _memory
from jaxts.var._data import Panel, Table, zero_filled
from jaxts.var._default import DefaultModel
from jaxts.var._errors import Noise, fit_errors, sources
from jaxts.var._free import FreeFit, fit_free
from jaxts.var._memory import DEPARTURE, LAST, SIGNALS, Memory
from jaxts.var._shared import fit_shared
from jaxts.var._space import MIXTURES, NEIGHBOURS, Space, fit_peers
from jaxts.var._times import in_typical_steps, typical_step
from jaxts.var._units import in_noise_units

# Fits in all, if there are gaps. Each fills them with the forecasts of the one before.
_PASSES = 3
# A 95% interval says little until about one error is expected to fall outside it.
_MIN_ERRORS = 20


class _Training(NamedTuple):
    """What every pass of the fit sees. Each sequence's `anchors` come from the other sequences."""

    panel: Panel
    elapsed: Float[Array, " rows"]
    anchors: Float[Array, "rows variables"]
    mean: Float[Array, " variables"]
    space: Space
    is_cohort: Bool[Array, ""]


class _Pass(NamedTuple):
    shared: Float[Array, "mixtures signals"]
    free: FreeFit
    memories: Memory
    states: Float[Array, "rows blocks variables"]
    forecasts: Float[Array, "rows variables"]


@compiled_for_one_use
def train(
    table: Table,
    elapsed: Array | None,
    neighbours: Array | None,
    power: Array | None,
    *,
    max_order: int,
) -> DefaultModel:
    """The default model of a checked table. `elapsed` is the time before each row."""
    values, sentinels, doubt = find_sentinels(jnp.asarray(table.values))
    panel, transform = in_noise_units(table._replace(values=values), power, neighbours is not None)
    statuses, spacing, steps = [panel.status, doubt], None, jnp.ones_like(panel.weight)
    if elapsed is not None:
        spacing = typical_step(elapsed)
        steps, backwards = in_typical_steps(elapsed, spacing)
        statuses.append(backwards)
    if neighbours is not None:
        statuses.append(flag(~(neighbours >= 0), Status.BAD_SETTING))

    training = _prepare(panel, steps, neighbours)
    last = _fit_mean(training, max_order)
    errors = jnp.sum(panel.observed & (last.memories.age > 0))
    spread = masked_mean((zero_filled(panel.values) - training.mean[None]) ** 2, panel.observed)
    model = DefaultModel(
        shared=last.shared,
        share=last.free.share,
        bias=last.free.bias,
        weights=last.free.weights,
        errors=_fit_variance(training, last, training.is_cohort | (neighbours is not None)),
        space=training.space,
        anchor=jnp.where(training.is_cohort, training.mean, 0),
        marginal=jnp.stack([training.mean, 1 + jnp.where(panel.seen, spread, jnp.max(spread))]),
        spacing=spacing,
        transform=transform,
        # A logger's sentinel may turn up next in any column.
        sentinels=jnp.stack([jnp.min(sentinels[0]), jnp.max(sentinels[1])])[:, None],
        scaling=panel.scaling,
        status=worst(
            *statuses,
            flag(errors < 1, Status.TOO_FEW_ROWS),
            flag(errors < _MIN_ERRORS, Status.FEW_CALIBRATION_POINTS),
        ),
    )
    return judged(model)


def _prepare(panel: Panel, elapsed: Array, neighbours: Array | None) -> _Training:
    rows, variables = panel.values.shape
    dtype = panel.values.dtype
    mean = masked_mean(panel.values, panel.observed)
    centred = jnp.where(panel.varies[None], panel.values - mean[None], 0)
    own = jnp.stack([zero_filled(centred), panel.observed.astype(dtype)], axis=1)
    own = jax.ops.segment_sum(own, panel.sequence, rows)
    sequences = jnp.sum(jnp.any(own[:, 1] > 0, axis=1), dtype=dtype)
    # A mean that included a sequence's own future would seem to predict it.
    others = (jnp.sum(own, axis=0, keepdims=True) - own)[panel.sequence]
    anchors = mean[None] + others[:, 0] / jnp.maximum(others[:, 1], 1)

    links = jnp.zeros((variables, variables), dtype) if neighbours is None else neighbours
    total = jnp.sum(links, axis=1, keepdims=True)
    peers = fit_peers(centred, jnp.maximum(sequences, 1))
    space = Space(links / jnp.where(total > 0, total, 1), peers, panel.varies)
    is_cohort = sequences > 1
    return _Training(panel, elapsed, jnp.where(is_cohort, anchors, 0), mean, space, is_cohort)


def _fit_mean(training: _Training, max_order: int) -> _Pass:
    panel = training.panel
    # Jitted so that it is traced once, for its shapes and for the loop.
    one_pass = jax.jit(lambda fills: _fit_once(training, fills, max_order))

    def repeat(last: _Pass, first: Array) -> tuple[_Pass, None]:
        gaps = ~panel.observed & panel.varies[None] & (last.memories.age > 0)
        fills = jnp.where(first, jnp.nan, last.forecasts)
        return compute_if(first | jnp.any(gaps), lambda: one_pass(fills), last), None

    shapes = jax.eval_shape(one_pass, panel.values)
    nothing = jax.tree.map(lambda leaf: jnp.zeros(leaf.shape, leaf.dtype), shapes)
    return jax.lax.scan(repeat, nothing, jnp.arange(_PASSES) == 0)[0]


def _fit_once(training: _Training, fills: Array, max_order: int) -> _Pass:
    """Fit both parts of the mean, with the gaps set to `fills` or, where that is NaN, the level."""
    panel = training.panel
    memories, states, values = _replay(training, fills, max_order)
    started = memories.age > 0
    terms = jax.vmap(_memory.terms, (None, 0, 0, 0, 0))(
        training.space, training.anchors, memories, states, training.elapsed
    )
    # One series has no usual level to depart from, other than that of the neighbours.
    needs_cohort = np.outer(np.arange(MIXTURES) != NEIGHBOURS, np.arange(SIGNALS) == DEPARTURE)
    terms = jnp.where((needs_cohort & ~training.is_cohort)[None, ..., None], 0, terms)

    levels = jax.vmap(_memory.level)(states)
    weight = _cell_weights(panel, memories)
    shared = fit_shared(terms, values - levels, weight)
    forecasts = levels + jnp.sum(shared[None, ..., None] * terms, axis=(1, 2))

    # A variable's first value has nothing to be predicted from, so it is made to teach nothing.
    values = jnp.where(started, values, forecasts)
    informative = jnp.sum(weight, axis=1) / jnp.maximum(
        jnp.sum(panel.varies, dtype=weight.dtype), 1
    )
    lags = states[:, LAST:]
    free = fit_free(lags, forecasts, values, informative)
    linked = panel.varies[:, None] & panel.varies[None]
    free = free._replace(
        share=jnp.where(panel.varies, free.share, 1),
        bias=jnp.where(panel.varies, free.bias, 0),
        weights=jnp.where(linked[None], free.weights, 0),
    )
    lagged = free.bias[None] + jnp.einsum("loi,tli->to", free.weights, lags)
    return _Pass(shared, free, memories, states, free.share[None] * forecasts + lagged)


def _replay(training: _Training, fills: Array, max_order: int) -> tuple[Memory, Array, Array]:
    """The memory and the state before each row, and the rows with their gaps filled."""
    panel = training.panel
    memory, state = _memory.blank(len(training.mean), max_order, fills.dtype)
    fresh = memory, state + training.mean[None]

    def advance(
        known: tuple[Memory, Array], inputs: tuple[Array, ...]
    ) -> tuple[tuple[Memory, Array], tuple]:
        row, fill, elapsed, restart = inputs
        memory, state = choose(restart, fresh, known)
        guess = choose(jnp.isnan(fill) | (memory.age == 0), _memory.level(state), fill)
        filled = choose(jnp.isnan(row), guess, row)
        after = (
            _memory.remember(memory, state, row, elapsed),
            _memory.absorb(memory, state, filled, elapsed),
        )
        return after, (memory, state, filled)

    restart = panel.sequence != jnp.roll(panel.sequence, 1)
    return jax.lax.scan(advance, fresh, (panel.values, fills, training.elapsed, restart))[1]


def _cell_weights(panel: Panel, memories: Memory) -> Float[Array, "rows variables"]:
    scored = panel.observed & (memories.age > 0) & panel.varies[None]
    return jnp.where(scored, panel.weight[:, None], 0)


def _fit_variance(training: _Training, last: _Pass, by_level: Bool[Array, ""]) -> Noise:
    panel = training.panel
    weight = _cell_weights(panel, last.memories)
    errors = jnp.where(weight > 0, zero_filled(panel.values) - last.forecasts, 0)
    # The filter adds the doubt that a gap leaves, so the errors after one count for little here.
    weight *= jnp.where(jnp.roll(panel.observed, 1, axis=0), 1, 0.1).astype(weight.dtype)
    known = jax.vmap(sources, (None, 0, 0, 0, 0))(
        training.space, training.anchors, last.memories, last.states, training.elapsed
    )
    errors *= jnp.sqrt(last.free.optimism)[None]
    return fit_errors(errors, last.memories.inflation, known, weight, by_level)
