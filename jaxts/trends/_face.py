"""The constraints that bind at an optimum: its degrees of freedom, and its exact derivative."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts.trends._alphabet import Shape
from jaxts.trends._problem import Quadratic
from jaxts.trends._projection import ActiveSet, dip_stencil, tolerance
from jaxts.trends._search import Leaf, constraints_at
from jaxts.trends._spline import blend, control_slopes


class _Contacts(NamedTuple):
    """The active slots, after merging those that close in on one point where the slope is 0."""

    binding: Bool[Array, " size"]
    touching: Bool[Array, " size"]
    multipliers: Float[Array, " size"]


@jax.custom_jvp
def displacement(quadratic: Quadratic, state: ActiveSet) -> Float[Array, " size"]:
    """How far the constraints move the coefficients."""
    return quadratic.whitening @ state.shift


@displacement.defjvp
def _displacement_jvp(primals: tuple, tangents: tuple) -> tuple[Array, Array]:
    """Differentiate the conditions for an optimum, with the binding constraints held fixed."""
    quadratic, state = primals
    whitening, size = quadratic.whitening, len(state.shift)
    contacts = _contacts(quadratic, state)
    # Scaling the first block keeps the system as well conditioned as the constraints are.
    balance = float(jnp.finfo(whitening.dtype).eps) ** 0.5

    def conditions(unknowns: Array, quadratic: Quadratic) -> Array:
        move, multipliers = whitening @ unknowns[:size], unknowns[size:]
        coefficients = quadratic.coefficients + move
        rows = _constraint_rows(quadratic.knots, coefficients, state, contacts)
        stationary = (balance * quadratic.metric @ move - multipliers @ rows) @ whitening
        held = jnp.where(contacts.binding, jnp.matmul(rows, coefficients), multipliers)
        return jnp.concatenate([stationary, held])

    with jax.default_matmul_precision("highest"):
        solution = jnp.concatenate([state.shift, balance * contacts.multipliers])
        jacobian = jax.jacfwd(conditions)(solution, quadratic)
        _, push = jax.jvp(lambda q: conditions(solution, q), (quadratic,), (tangents[0],))
        return whitening @ state.shift, -whitening @ jnp.linalg.solve(jacobian, push)[:size]


def departures(
    quadratic: Quadratic, shapes: Shape, leaves: Leaf
) -> tuple[Float[Array, "sequences size"], Float[Array, " sequences"]]:
    """Each fit's `displacement`, and the degrees of freedom that its constraints take."""
    exists = jnp.diff(quadratic.knots, prepend=-1) > 0

    def of(shape: Shape, leaf: Leaf) -> tuple[Array, Array]:
        binding = jnp.sum(_contacts(quadratic, leaf.state).binding)
        # Equalities count even if the data happens to meet them.
        signs = constraints_at(leaf, shape)
        flat, straight, _ = signs.non_negative & signs.non_positive & exists[None]
        equalities = jnp.sum(jnp.append(straight, jnp.any(flat)))
        bound = jnp.maximum(binding, equalities).astype(quadratic.knots.dtype)
        return displacement(quadratic, leaf.state), bound

    return jax.vmap(of)(shapes, leaves)


def _windows(values: Array, state: ActiveSet, width: int) -> Array:
    return values[state.first[:, None] + jnp.arange(width, dtype=jnp.int32)[None]]


def _contacts(quadratic: Quadratic, state: ActiveSet) -> _Contacts:
    free = control_slopes(quadratic.knots, quadratic.coefficients)
    controls = free + control_slopes(quadratic.knots, quadratic.whitening @ state.shift)
    before, middle, after = _windows(controls, state, 3).T
    # Where the slope is 0 throughout an interval, it touches at no one point.
    level = tolerance(free.dtype) ** 0.5 * jnp.max(jnp.abs(_windows(free, state, 3)), axis=1)
    turns = ((before - middle) * (after - middle) > 0) & (
        jnp.abs(before + after - 2 * middle) > level
    )
    touching = state.active & (state.stencil[:, 2] != 0) & turns
    same = touching[:, None] & touching[None] & (state.first[:, None] == state.first[None])
    binding = state.active & ~jnp.any(jnp.tril(same, -1), axis=1)
    merged = jnp.sum(jnp.where(same, state.multipliers[None], 0), axis=1)
    multipliers = jnp.where(binding, jnp.where(touching, merged, state.multipliers), 0)
    return _Contacts(binding, touching, multipliers)


def _constraint_rows(
    knots: Array, coefficients: Array, state: ActiveSet, contacts: _Contacts
) -> Float[Array, "size size"]:
    """The binding constraints as rows for the coefficients. A touching point moves with them."""
    near = _windows(control_slopes(knots, coefficients), state, 3)
    before, after = _windows(jnp.pad(blend(knots), (0, 1)), state, 2).T
    # A slope's stencil adds up to its scale, and a curvature's to 0.
    scale = jnp.sum(state.stencil, axis=1, keepdims=True)
    at_knot = jnp.stack([1 - before, before, jnp.zeros_like(before)], axis=1)
    is_slope = (scale != 0) & (state.stencil[:, 2:] == 0)
    stencil = jnp.where(is_slope, scale * at_knot, state.stencil)
    moving = scale * jax.vmap(dip_stencil)(near, before, after)
    stencil = jnp.where(contacts.touching[:, None], moving, stencil)
    operator = control_slopes(knots, jnp.eye(len(coefficients), dtype=knots.dtype))
    rows = jnp.sum(stencil[:, :, None] * _windows(operator, state, 3), axis=1)
    return jnp.where(contacts.binding[:, None], rows, 0)
