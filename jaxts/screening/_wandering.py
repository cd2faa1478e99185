"""Channels whose level the training run was too short to learn, such as a casing that warms up."""

import dataclasses

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts._core import masked_mean
from jaxts.screening._limits import Limits
from jaxts.screening._normal import Normal
from jaxts.screening._training import Moments, Training, fit_normals

# The share of a channel's held-out squared error that is a shift of the whole fold. Between these
# two the channel goes from steady to wandering.
_STEADY, _WANDERING = 0.25, 0.45
# Over n independent rows, chance alone seldom makes that share more than this over n.
_CHANCE = 12
# A random walk's squared error grows about this much in twice the length of the training run.
_GROWTH = 10


def with_slack(training: Training) -> tuple[Training, Float[Array, " channels"]]:
    """The Gaussians with more variance in the wandering channels, and how much each one got.

    Only what the other channels cannot predict counts, so sensors that follow one slow quantity
    together go on checking each other as closely as before.
    """
    moments, varies = training.moments, training.survey.channels.varies
    shifts, squares = (
        jnp.sum(a, axis=0) for a in jax.vmap(_errors)(training.without_fold, moments)
    )
    rows = jnp.maximum(jnp.sum(moments.rows), 1)
    share = shifts / jnp.maximum(squares, 1e-12) - _CHANCE / rows
    wandering = jnp.clip((share - _STEADY) / (_WANDERING - _STEADY), 0, 1)
    slack = jnp.where(varies, _GROWTH * wandering * squares / rows, 0)
    normal, without_fold = fit_normals(moments, training.ridge + slack, varies)
    return training._replace(normal=normal, without_fold=without_fold), slack


def with_reserve(limits: Limits, normal: Normal, slack: Float[Array, " channels"]) -> Limits:
    """The limits with room for the wandering that is yet to come.

    The rows that set them hardly used the slack, so their distances were smaller than later ones.
    """
    reserved = jnp.minimum(slack * jnp.diag(normal.precision), _GROWTH / (1 + _GROWTH))
    used = 1 - masked_mean(reserved, normal.varies)
    return dataclasses.replace(limits, inflation=limits.inflation / used)


def _errors(normal: Normal, fold: Moments) -> tuple[Array, Array]:
    """Each channel's sum of squared errors over a fold: the part due to their mean, and all."""
    weights = normal.precision / jnp.diag(normal.precision)[:, None]
    total = weights @ (fold.first - fold.rows * normal.mean)
    squares = jnp.sum((weights @ fold.scatter_about(normal.mean)) * weights, axis=1)
    return total**2 / jnp.maximum(fold.rows, 1), squares
