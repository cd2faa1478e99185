"""A Hammerstein model as it runs: its lags, its choice of key nodes, and its restarts."""

import dataclasses
from typing import Any, Self

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import choose, storable
from jaxts.softsensor._calibration import averaging_rate, counted
from jaxts.softsensor._hammerstein_model import (
    CentredKernel,
    column_of,
    eliminate,
    gram_of,
    one_step,
)
from jaxts.softsensor._learner import Estimate, Learner, Row
from jaxts.softsensor._loops import seldom, when
from jaxts.softsensor._nodes import KeyNodes, Node, Scalar, project, refactor, replace

_NOISE_ROWS, _ALARM_RATE, _ALARM_LEVEL, _LARGEST_SQUARE = 100.0, 0.05, 9.0, 25.0
# An alarm takes eight rows, of which the first still have lags from the old plant.
_KEPT_AT_RESTART = 3
# Keeps an unstable estimate of the dynamics finite through a long gap.
_LARGEST_SCORE = 1e4


@storable("softsensor.Past")
class Past(eqx.Module):
    """The latest inputs and outputs, newest first. A missing output is replaced by its estimate.

    Attributes:
        covariance: That of the errors in `y`.
        u_run, y_run: For how many rows in a row each has been measured.
    """

    u: Float[Array, "lags inputs+1"]
    y: Float[Array, " output_lags"]
    covariance: Float[Array, "output_lags output_lags"]
    u_run: Int[Array, ""]
    y_run: Int[Array, ""]


@storable("softsensor.Hammerstein")
class Hammerstein(Learner):
    """The state of `fit_hammerstein`.

    Attributes:
        usual: The usual squared one-step error over its spread, which is large at a rare input.
        alarm: The recent value of that ratio, as a multiple of `usual`.
        age: The samples offered since the last restart.
        admitted: The nodes taken in since the last factorisation.
        restarts: How often the model has been re-initialised.
    """

    kernel: CentredKernel
    ridge: Scalar
    threshold: Scalar
    nodes: KeyNodes
    past: Past
    usual: Scalar
    alarm: Scalar
    age: Int[Array, ""]
    admitted: Int[Array, ""]
    restarts: Int[Array, ""]

    @property
    def lags(self) -> int:
        return len(self.past.u)

    def observe(self, row: Row) -> tuple[Self, Estimate]:
        past = choose(
            row.position == 0, no_past(self.kernel, self.lags, len(self.past.y)), self.past
        )
        u = jnp.concatenate([self.kernel.located(row.x[None]), past.u[:-1]])
        column, own = column_of(u.ravel(), self.nodes.points, self.lags)
        fit, regressors = eliminate(self.nodes), jnp.append(past.y, jnp.ones_like(past.y[:1]))
        mean, spread = one_step(fit, project(self.nodes, column), own, regressors, self.ridge)
        mean = jnp.clip(mean, -_LARGEST_SCORE, _LARGEST_SCORE)
        variance = jnp.where(fit.determined, fit.amplitude * spread, 1)

        order = len(past.y)
        companion = jnp.vstack([fit.coefficients[None, :-1], jnp.eye(order, dtype=u.dtype)])[:-1]
        covariance = companion @ past.covariance @ companion.T
        variance = jnp.minimum(
            variance + jnp.maximum(jnp.sum(covariance[:1, :1]), 0), _LARGEST_SCORE
        )
        covariance = covariance.at[:1, :1].set(variance + row.doubt)
        u_run = jnp.where(row.doubt > 0, 0, counted(past.u_run))
        after = Past(
            u=u,
            y=jnp.append(mean, past.y)[:-1],
            covariance=jnp.clip(covariance, -_LARGEST_SCORE, _LARGEST_SCORE),
            u_run=u_run,
            y_run=jnp.zeros_like(past.y_run),
        )
        memo = mean, spread, regressors, past.y_run
        return dataclasses.replace(self, past=after), Estimate(mean, variance, memo)

    def learn(self, row: Row, memo: Any, y: Scalar) -> Self:
        (mean, spread, regressors, y_run), past = memo, self.past
        # The output also corrects the estimates that stand in for missing ones.
        gain = past.covariance[:, :1] / (past.covariance[:1, :1] + 1e-30)
        known = dataclasses.replace(
            past,
            y=(past.y + jnp.sum(gain, axis=1) * (y - mean)).at[:1].set(y),
            covariance=past.covariance - gain @ past.covariance[:1],
            y_run=counted(y_run),
        )
        model = dataclasses.replace(self, past=known)
        complete = (past.u_run >= self.lags) & (y_run >= len(past.y))
        node = Node(past.u.ravel(), jnp.append(y, regressors), jnp.zeros_like(y), row.time)
        return when(complete, _offered, model, node, (y - mean) ** 2, spread)

    def maintained(self) -> Self:
        due = (self.alarm > _ALARM_LEVEL) | (self.admitted >= len(self.nodes.active))
        return seldom(due, _refactored, self)


def _offered(model: Hammerstein, node: Node, square: Scalar, spread: Scalar) -> Hammerstein:
    nodes, usual = model.nodes, model.usual + 1e-10
    is_key = ~jnp.all(nodes.active) | (square >= model.threshold**2 * usual * model.ridge)
    ratio = square / (spread * usual)
    alarm = model.alarm + _ALARM_RATE * (jnp.minimum(ratio, _LARGEST_SQUARE) - model.alarm)
    # A model that has only begun to learn has no usual error to compare with.
    settled = model.age >= min(len(nodes.active), 10 * len(node.values))
    ratio = jnp.where(settled, jnp.minimum(ratio, _ALARM_LEVEL), ratio)
    model = dataclasses.replace(
        model,
        usual=usual * (1 + averaging_rate(model.age, _NOISE_ROWS, usual.dtype) * (ratio - 1)),
        alarm=jnp.where(settled, alarm, 1),
        age=counted(model.age),
    )
    return when(is_key, _admitted, model, node)


def _admitted(model: Hammerstein, node: Node) -> Hammerstein:
    nodes = model.nodes
    slot = jnp.argmax(jnp.where(nodes.active, node.born - nodes.born, 2**31 - 1))
    nodes = replace(
        nodes, slot, node, *column_of(node.point, nodes.points, model.lags), model.ridge
    )
    return dataclasses.replace(model, nodes=nodes, admitted=model.admitted + 1)


def _refactored(model: Hammerstein) -> Hammerstein:
    """The model free of rounding errors, and of all but its latest nodes if the alarm has gone."""
    nodes, restart = model.nodes, model.alarm > _ALARM_LEVEL
    since = jnp.where(nodes.active, nodes.born - nodes.born[jnp.argmax(nodes.active)], -(2**31))
    latest, _ = jax.lax.top_k(since, _KEPT_AT_RESTART)
    active = nodes.active & (~restart | (since >= latest[-1]))
    nodes = dataclasses.replace(
        nodes, active=active, values=jnp.where(active[None], nodes.values, 0)
    )
    return dataclasses.replace(
        model,
        nodes=refactor(nodes, gram_of(nodes.points, model.lags), model.ridge),
        alarm=jnp.where(restart, 1, model.alarm),
        age=jnp.where(restart, 0, model.age),
        admitted=jnp.zeros_like(model.admitted),
        restarts=counted(model.restarts, restart),
    )


def no_past(kernel: CentredKernel, lags: int, order: int) -> Past:
    dtype, start = kernel.width.dtype, jnp.zeros((), jnp.int32)
    u = kernel.located(jnp.zeros((lags, len(kernel.width)), dtype))
    return Past(u, jnp.zeros(order, dtype), jnp.eye(order, dtype=dtype), start, start)
