"""Stage 1: a Gaussian posterior over the missing cells of one block.

Linearised, each node gives a residual (cell - mean) / std with Jacobian J, and the posterior has
precision J'J. Observed cells get a zero column in J and a 1 on the diagonal, so every pattern of
gaps has the same shapes and one compilation serves them all.
"""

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
_RESTARTS = 3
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

    def fits_badly(self, energy: Float[Array, ""]) -> Bool[Array, ""]:
        """Whether the squared residuals at this energy are far more than chance would leave."""
        squares = 2 * energy - jnp.sum(jnp.log(2 * jnp.pi * self.nodes.noise_variance))
        observed = jnp.sum(~self.missing, dtype=energy.dtype)
        return (squares > 3 * observed + 15) & jnp.any(self.missing)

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
    distance: Array
    """How far the mode still seems: the squared length of `step` in standard deviations."""


def infer_block(
    block: Block,
    guess: Float[Array, " size"],
    exact: bool = False,
    exemplars: Float[Array, "exemplars size"] | None = None,
) -> Posterior:
    """Gauss-Newton steps from `guess` to the mode, then, if `exact`, moment matching around it.

    If that mode explains the observations badly, the search restarts from nearby `exemplars`.
    """
    search = _find_mode(block, guess, exemplars)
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


def _find_mode(block: Block, guess: Array, exemplars: Array | None) -> _Search:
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
        length = jnp.where(better, jnp.minimum(2 * length, 1), length / 3)
        return _Search(point, factor, step, length, -jnp.sum(step * point.gradient))

    def iterate(search: _Search, _: None) -> tuple[_Search, None]:
        far = search.distance >= _CLOSE_ENOUGH
        return compute_if(far, lambda: advance(search.point, search.length), search), None

    def descend(search: _Search) -> _Search:
        return jax.lax.scan(iterate, search, length=_MAX_STEPS)[0]

    def unsettled(search: _Search) -> Bool[Array, ""]:
        return (search.distance >= _CLOSE_ENOUGH) | block.fits_badly(search.point.energy)

    def retry(best: _Search, start: Array) -> tuple[_Search, None]:
        def again() -> _Search:
            one = jnp.ones_like(best.length)
            search = descend(best._replace(point=visit(start), length=one, distance=jnp.inf * one))
            return choose(search.point.energy <= best.point.energy, search, best)

        return compute_if(unsettled(best), again, best), None

    def search_widely(exemplars: Array) -> _Search:
        nearest = jax.lax.top_k(_closeness(exemplars, block.values), _RESTARTS + 1)[1]
        starts = jax.vmap(block.unknowns)(exemplars[nearest[1:]])
        return jax.lax.scan(retry, first, jnp.vstack([first.point.unknowns, starts]))[0]

    # One step is usually enough, so it stays clear of the loops and of the copies that they make.
    first = advance(visit(block.unknowns(guess)), jnp.ones((), guess.dtype))
    if exemplars is None or len(exemplars) <= _RESTARTS:
        return compute_if(first.distance >= _CLOSE_ENOUGH, lambda: descend(first), first)
    return compute_if(unsettled(first), lambda: search_widely(exemplars), first)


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
    closeness = _closeness(exemplars, values)
    # Two plain reductions are several times faster on a CPU than one `argmax`.
    index = jnp.arange(len(exemplars), dtype=values.dtype)
    return exemplars[
        jnp.max(jnp.where(closeness == jnp.max(closeness), index, 0)).astype(jnp.int32)
    ]


def _closeness(exemplars: Array, values: Array) -> Float[Array, " exemplars"]:
    """Minus the squared distance over the observed cells, up to a constant."""
    seen = ~jnp.isnan(values)
    return exemplars @ jnp.where(seen, 2 * values, 0) - exemplars**2 @ seen.astype(values.dtype)
