"""Logistic corrections to the chain, one class against the rest, under a few Gaussian priors.

They weigh attributes that repeat each other once, where a forest counts each. Newton's method
refits them to the latest examples; older ones live on as a quadratic, so the cost stays constant.
"""

import dataclasses
from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_factor, cho_solve
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import storable
from jaxts.fmdbn._block import BLOCK, Block, Inputs, Memory, current_and_delayed, one_hot
from jaxts.fmdbn._chain import Counts, given, safe_log
from jaxts.fmdbn._running_scale import Rescaling


class Prior(NamedTuple):
    """The variance of the log odds that is due to each group of features."""

    levels: float
    history: float
    previous_class: float
    """Beyond what the chain says."""
    delayed: bool
    """Whether the history is the delayed values, which suit a class that lags, or the changes."""


PRIORS = {
    "strong prior": Prior(0.25, 0.25, 0.25, delayed=False),
    "medium prior": Prior(2, 0.5, 0.25, delayed=False),
    "weak prior": Prior(8, 2, 0.5, delayed=False),
    "delayed values": Prior(2, 2, 0.25, delayed=True),
}

_WINDOW = 256
_FEATURE_LIMIT = 4
_NEWTON_STEPS = 2
_STEP_SIZES = (1.0, 0.3, 0.1, 0.03)
# Damping keeps repeated attributes from making the Hessian singular in float32.
_DAMPING = 1e-5
_SLACK = 1e-3


@storable("fmdbn.Examples")
class Examples(eqx.Module):
    """Standardised levels and changes, previous classes, and one-hot targets times a weight."""

    levels: Float[Array, "attributes rows"]
    changes: Float[Array, "attributes rows"]
    previous: Int[Array, " rows"]
    targets: Float[Array, "classes rows"]


@storable("fmdbn.Logistic")
class Logistic(eqx.Module):
    """The features are, in order, the levels, the history, a constant and the previous class."""

    coefficients: Float[Array, "priors classes features"]
    old_gradient: Float[Array, "priors classes features"]
    old_hessian: Float[Array, "priors classes features features"]
    """The derivatives, at `coefficients`, of the loss on examples that have left the window."""
    window: Examples
    change_squares: Float[Array, " attributes"]
    change_count: Float[Array, " attributes"]


def untrained(attributes: int, classes: int, dtype: np.dtype) -> Logistic:
    def zeros(*shape: int, dtype: np.dtype | type = dtype) -> Array:
        return np.zeros(shape, dtype)  # pyright: ignore[reportReturnType]

    shape = len(PRIORS), classes, 2 * attributes + 1 + classes
    cells, previous = zeros(attributes, _WINDOW), zeros(_WINDOW, dtype=np.int32)
    window = Examples(cells, cells, previous, zeros(classes, _WINDOW))
    hessian, squares = zeros(*shape, shape[-1]), zeros(attributes)
    return Logistic(zeros(*shape), zeros(*shape), hessian, window, squares, squares)


def log_posteriors(
    model: Logistic, inputs: Inputs, prior: Float[Array, "classes rows"], own_lags: Bool[Array, ""]
) -> Float[Array, "priors classes rows"]:
    """The chain's `prior`, corrected by each row's features."""
    features = _features(model, *_levels_and_changes(inputs, own_lags), inputs.previous)
    odds = _log_odds(prior)[None] + model.coefficients @ features
    return jax.nn.log_softmax(jax.nn.log_sigmoid(odds), axis=1)


def refitted(
    model: Logistic,
    block: Block,
    memory: Memory,
    transitions: Counts,
    rescaling: Rescaling,
    own_lags: Bool[Array, ""],
    varying: Float[Array, ""],
) -> Logistic:
    """The model after a block's examples. `varying` attributes share the prior variance."""
    levels, changes = _levels_and_changes(block.examples, own_lags)
    kept, weights = memory.of_past[-1], memory.of_rows[:, -1]
    labelled = jnp.any(block.targets, axis=0)[None]
    shift, ratio = (array[:, None] for array in rescaling[:2])
    examples = Examples(
        (jnp.hstack([model.window.levels, levels]) - shift) / ratio,
        jnp.hstack([model.window.changes, changes]) / ratio,
        jnp.hstack([model.window.previous, block.examples.previous]),
        jnp.hstack([kept * model.window.targets, jnp.where(block.targets, weights[None], 0)]),
    )
    squares = model.change_squares + jnp.sum(changes**2, axis=1, where=labelled)
    paired = jnp.logical_and(*current_and_delayed(block.examples.observed)) & labelled
    count = model.change_count + jnp.sum(paired, axis=1, dtype=kept.dtype)
    model = dataclasses.replace(
        model, change_squares=squares / ratio[:, 0] ** 2, change_count=count
    )

    features = _features(model, examples.levels, examples.changes, examples.previous)
    offsets = _log_odds(given(transitions[..., None], examples.previous))
    length = jnp.sum(block.valid, dtype=jnp.int32)
    leaving = jnp.arange(BLOCK, dtype=jnp.int32) < length
    attributes, classes = len(levels), len(offsets)
    variances = np.array([prior[:3] for prior in PRIORS.values()], kept.dtype)
    precision: Any = np.repeat(1 / variances, [attributes, attributes, 1 + classes], axis=1)
    sharing = jnp.where(np.arange(features.shape[1]) < 2 * attributes, jnp.maximum(varying, 1), 1)

    def refit(
        precision: Array, features: Array, offsets: Array, targets: Array, *state: Array
    ) -> tuple[Array, ...]:
        weights = jnp.sum(examples.targets, axis=0)
        return _newton(precision * sharing, features, offsets, targets, weights, leaving, *state)

    # With two classes, the second problem mirrors the first.
    solved = 1 if classes == 2 else classes
    state = model.coefficients, kept * model.old_gradient, kept * model.old_hessian
    each = jax.vmap(jax.vmap(refit, (None, None, 0, 0, 0, 0, 0)), (0, 0, None, None, 0, 0, 0))
    problems = offsets[:solved], examples.targets[:solved]
    state = each(precision, features, *problems, *(a[:, :solved] for a in state))
    if classes == 2:
        state = (jnp.hstack([a, sign * a]) for a, sign in zip(state, (-1, -1, 1), strict=True))
    window = jax.tree.map(lambda a: jax.lax.dynamic_slice_in_dim(a, length, _WINDOW, -1), examples)
    coefficients, gradient, hessian = state
    return Logistic(coefficients, gradient, hessian, window, model.change_squares, count)


def _newton(
    precision: Float[Array, " features"],
    features: Float[Array, "features examples"],
    offsets: Float[Array, " examples"],
    successes: Float[Array, " examples"],
    weights: Float[Array, " examples"],
    leaving: Bool[Array, " rows"],
    coefficients: Float[Array, " features"],
    old_gradient: Float[Array, " features"],
    old_hessian: Float[Array, "features features"],
) -> tuple[Array, Array, Array]:
    """Refit one binary regression, and add the first examples, if `leaving`, to the quadratic."""

    def derivatives(odds: Array, successes: Array, weights: Array) -> tuple[Array, Array]:
        rows, chance = features[:, : len(odds)], jax.nn.sigmoid(odds)
        curvature = weights * chance * (1 - chance)
        return rows @ (weights * chance - successes), (rows * curvature[None]) @ rows.T

    def step(carry: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        coefficients, old_gradient = carry
        odds = offsets + coefficients @ features
        gradient, hessian = derivatives(odds, successes, weights)
        slope = old_gradient + precision * coefficients
        hessian += old_hessian
        hessian += jnp.diag(precision + _DAMPING * jnp.diagonal(hessian))
        direction = -cho_solve(cho_factor(hessian, lower=True), gradient + slope)
        old_change, odds_change = old_hessian @ direction, direction @ features

        def rise(size: Array) -> Array:
            softplus = jax.nn.softplus(odds + size * odds_change) - jax.nn.softplus(odds)
            quadratic = direction @ (slope + size * (old_change + precision * direction) / 2)
            return weights @ softplus + size * (quadratic - successes @ odds_change)

        sizes = jnp.array(_STEP_SIZES, odds.dtype)
        size = jnp.max(jnp.where(jax.vmap(rise)(sizes) < _SLACK, sizes, 0))
        return (coefficients + size * direction, old_gradient + size * old_change), None

    start = coefficients, old_gradient
    (coefficients, old_gradient), _ = jax.lax.scan(step, start, length=_NEWTON_STEPS)
    gradient, hessian = derivatives(
        offsets[:BLOCK] + coefficients @ features[:, :BLOCK],
        jnp.where(leaving, successes[:BLOCK], 0),
        jnp.where(leaving, weights[:BLOCK], 0),
    )
    return coefficients, old_gradient + gradient, old_hessian + hessian


def _levels_and_changes(inputs: Inputs, own_lags: Bool[Array, ""]) -> tuple[Array, Array]:
    current, delayed = current_and_delayed(inputs.cells)
    paired = jnp.logical_and(*current_and_delayed(inputs.observed)) & own_lags
    return current, jnp.where(paired, current - delayed, 0)


def _features(
    model: Logistic, levels: Array, changes: Array, previous: Array
) -> Float[Array, "priors features rows"]:
    usual = jnp.sqrt(model.change_squares / jnp.maximum(model.change_count, 1) + 1e-12)
    classes = one_hot(previous, 0, model.coefficients.shape[1]).astype(levels.dtype)

    def with_history(history: Array) -> Array:
        features = jnp.vstack([levels, history, jnp.ones_like(levels[0]), classes])
        return jnp.clip(features, -_FEATURE_LIMIT, _FEATURE_LIMIT)

    delayed = np.array([prior.delayed for prior in PRIORS.values()])[:, None, None]
    return jnp.where(
        delayed, with_history(levels - changes)[None], with_history(changes / usual[:, None])[None]
    )


def _log_odds(probabilities: Float[Array, "classes rows"]) -> Float[Array, "classes rows"]:
    # Summing the others keeps the digits that 1 - p would lose.
    others = 1 - jnp.eye(len(probabilities), dtype=probabilities.dtype)
    return safe_log(probabilities) - safe_log(others @ probabilities)
