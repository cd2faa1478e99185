"""Stage 1: a Gaussian posterior over the missing cells of one block.

Linearised, each node gives a residual (cell - mean) / std with Jacobian J, and the posterior has
precision J'J. Observed cells get a zero column in J and a 1 on the diagonal, so every pattern of
gaps has the same shapes and one compilation serves them all.
"""

from collections.abc import Callable
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve, solve_triangular
from jaxtyping import Array, Bool, Float

from jaxts._core import Gaussian, choose, compute_if
from jaxts.kdbn._moments import expected_linearisation
from jaxts.kdbn._nodes import Linearisation, Node, log_density
from jaxts.kdbn._smoothing import Link

_MAX_STEPS = 12
_EXACT_STEPS = 4
# Squared lengths of the next step, in posterior standard deviations.
_CLOSE_ENOUGH = 1.0
_TOO_FAR_PER_CELL = 2.0


class Block(NamedTuple):
    """The unknowns of a block: the noise of the previous block, if there is one, then its cells."""

    nodes: Node
    values: Float[Array, " size"]
    """NaN where missing."""
    previous: Gaussian | None = None

    @property
    def missing(self) -> Bool[Array, " size"]:
        return jnp.isnan(self.values)

    def window(self, unknowns: Array) -> Float[Array, " window"]:
        """The cells that the nodes see."""
        cells = jnp.where(self.missing, unknowns[-len(self.values) :], self.values)
        if self.previous is None:
            return cells
        noise = unknowns[: -len(self.values)]
        return jnp.concatenate([self.previous.mean + self.previous.root @ noise, cells])

    def unknowns(self, guess: Float[Array, " size"]) -> Array:
        return guess if self.previous is None else jnp.pad(guess, (len(self.previous.mean), 0))

    def energy(self, unknowns: Array) -> Float[Array, ""]:
        """The negative log posterior, up to a constant."""
        prior = jnp.sum(unknowns[: -len(self.values)] ** 2) / 2
        return prior - jnp.sum(log_density(self.nodes, self.window(unknowns)))

    def jacobian(self, lines: Linearisation) -> Float[Array, "size unknowns"]:
        size, width = lines.slope.shape
        own = jnp.eye(size, width, width - size, dtype=lines.slope.dtype)
        by_cell = (own - lines.slope) * jax.lax.rsqrt(lines.variance)[:, None]
        on_block = jnp.where(self.missing[None], by_cell[:, -size:], 0)
        if self.previous is None:
            return on_block
        return jnp.hstack([by_cell[:, :-size] @ self.previous.root, on_block])

    def precision_factor(self, jacobian: Array) -> Float[Array, "unknowns unknowns"]:
        earlier = jacobian.shape[1] - len(self.values)
        unit = jnp.pad(~self.missing, (earlier, 0), constant_values=True).astype(jacobian.dtype)
        # The relative jitter keeps a long run of missing cells from breaking the factorisation.
        jitter = 8 * jnp.finfo(jacobian.dtype).eps * jnp.sum(jacobian**2, axis=0)
        precision = jacobian.T @ jacobian + jnp.diag(unit + jitter)
        return jax.lax.linalg.cholesky(precision, symmetrize_input=False)


class Posterior(NamedTuple):
    belief: Gaussian
    link: Link | None
    """To the previous block, if there is one."""
    converged: Bool[Array, ""]


class _Point(NamedTuple):
    unknowns: Array
    energy: Array
    gradient: Array


class _Search(NamedTuple):
    point: _Point
    factor: Array
    """Of the precision at the point where the last step began."""
    step: Array
    length: Array
    """The share of its next step that the search will try."""

    @property
    def distance(self) -> Array:
        """How far the mode still seems: the squared length of `step` in standard deviations."""
        return -jnp.sum(self.step * self.point.gradient)


def infer_block(block: Block, guess: Float[Array, " size"], exact: bool = False) -> Posterior:
    """Gauss-Newton steps from `guess` to the mode, then, if `exact`, moment matching around it."""
    search = _find_mode(block, block.unknowns(guess))
    arrived = search.distance < _CLOSE_ENOUGH
    unknowns, factor = search.point.unknowns + jnp.where(arrived, search.step, 0), search.factor
    if exact:
        unknowns, factor = _match_moments(block, unknowns, factor)
    size, root = len(guess), _root(factor)
    belief = Gaussian(
        block.window(unknowns)[-size:], jnp.where(block.missing[:, None], root[-size:, -size:], 0)
    )
    own, shared = root[:-size, :-size], root[:-size, -size:]
    link = None if block.previous is None else Link(unknowns[:-size], shared, own @ own.T)
    allowance = _CLOSE_ENOUGH + _TOO_FAR_PER_CELL * jnp.sum(block.missing, dtype=guess.dtype)
    return Posterior(belief, link, search.distance < allowance)


def _find_mode(block: Block, start: Array) -> _Search:
    def visit(unknowns: Array) -> _Point:
        return _Point(unknowns, *jax.value_and_grad(block.energy)(unknowns))

    def advance(point: _Point, length: Array) -> _Search:
        lines = jax.vmap(Node.linearise, (0, None))(block.nodes, block.window(point.unknowns))
        factor = block.precision_factor(block.jacobian(lines))
        trial = visit(point.unknowns - length * cho_solve((factor, True), point.gradient))
        better = trial.energy <= point.energy
        point = choose(better, trial, point)
        # If the old factor finds little left to do, the nodes were all but linear over the step.
        step = -cho_solve((factor, True), point.gradient)
        return _Search(
            point, factor, step, jnp.where(better, jnp.minimum(2 * length, 1), length / 3)
        )

    def while_far(search: _Search, go_on: Callable[[], _Search]) -> _Search:
        return compute_if(search.distance >= _CLOSE_ENOUGH, go_on, search)

    def iterate(search: _Search, _: None) -> tuple[_Search, None]:
        return while_far(search, lambda: advance(search.point, search.length)), None

    # One step is usually enough, so it stays clear of the loop and of the copies that loops make.
    first = advance(visit(start), jnp.ones((), start.dtype))
    return while_far(first, lambda: jax.lax.scan(iterate, first, length=_MAX_STEPS - 1)[0])


def _match_moments(block: Block, unknowns: Array, factor: Array) -> tuple[Array, Array]:
    """Linearise each node over the whole posterior instead of at its mode, and solve again."""
    size = len(block.values)

    def update(state: tuple[Array, Array], _: None) -> tuple[tuple[Array, Array], None]:
        unknowns, factor = state
        window, to_window = jax.linearize(block.window, unknowns)
        root = jax.vmap(to_window, 1, 1)(_root(factor))
        expect = jax.vmap(expected_linearisation, (0, None, None))
        lines = expect(block.nodes, window, root @ root.T)
        jacobian = block.jacobian(lines)
        residuals = (window[-size:] - lines.mean) * jax.lax.rsqrt(lines.variance)
        gradient = residuals @ jacobian + unknowns.at[-size:].set(0)
        factor = block.precision_factor(jacobian)
        return (unknowns - cho_solve((factor, True), gradient), factor), None

    return jax.lax.scan(update, (unknowns, factor), length=_EXACT_STEPS)[0]


def _root(factor: Array) -> Array:
    """The upper-triangular covariance root that goes with a precision's Cholesky factor."""
    return solve_triangular(factor, jnp.eye(len(factor), dtype=factor.dtype), lower=True).T


def nearest_exemplar(
    exemplars: Float[Array, "exemplars size"], values: Float[Array, " size"]
) -> Float[Array, " size"]:
    """The training block closest to the observed cells: a start in the right basin."""
    observed = ~jnp.isnan(values)
    closeness = exemplars @ jnp.where(observed, 2 * values, 0) - exemplars**2 @ observed.astype(
        values.dtype
    )
    # Two plain reductions are several times faster on a CPU than one `argmax`.
    index = jnp.arange(len(exemplars), dtype=values.dtype)
    return exemplars[
        jnp.max(jnp.where(closeness == jnp.max(closeness), index, 0)).astype(jnp.int32)
    ]
