"""Least squares under sign constraints, by the dual active-set method of Goldfarb and Idnani.

In whitened coordinates the task is the shortest `shift` of the unconstrained spline that meets the
constraints. Each step takes in the worst violated one, so |shift|² only grows and is a lower bound
throughout. A slope's least value between two knots has a closed form, so that is found too and no
cone solver is needed. A step updates one matrix in O(size²), without a factorisation.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts.trends._problem import Quadratic
from jaxts.trends._spline import blend, control_slopes, ratio

# The kinds of constraint: at knot k, at knot k, and inside interval k.
SLOPE, CURVATURE, DIP = range(3)

_STEPS_PER_COEFFICIENT = 40


class Geometry(NamedTuple):
    """The control slopes are `slopes + response @ shift`. Constraint k reads k, k + 1 and k + 2."""

    slopes: Float[Array, " size"]
    response: Float[Array, "size size"]
    blend: Float[Array, " knots+1"]
    # One over the most that a unit shift can change each constraint; 0 where a knot only pads.
    scale: Float[Array, "3 knots"]
    # The rounding error that `slopes` brings to each scaled constraint.
    rounding: Float[Array, "3 knots"]


class Constraints(NamedTuple):
    non_negative: Bool[Array, "3 knots"]
    non_positive: Bool[Array, "3 knots"]


class ActiveSet(NamedTuple):
    """The constraints that hold with equality, one in each active slot.

    The rows of `frame` in the free slots are an orthonormal basis of the shifts that keep them so.
    The row in an active slot is the shortest shift that raises its constraint by 1 and no other.
    """

    shift: Float[Array, " size"]
    frame: Float[Array, "size size"]
    active: Bool[Array, " size"]
    multipliers: Float[Array, " size"]
    # A slot's constraint is `stencil` times the three control slopes from `first`.
    first: Int[Array, " size"]
    stencil: Float[Array, "size 3"]


class _Violation(NamedTuple):
    constraint: Int[Array, ""]
    first: Int[Array, ""]
    stencil: Float[Array, " 3"]
    amount: Float[Array, ""]
    beyond_rounding: Bool[Array, ""]


class _Run(NamedTuple):
    state: ActiveSet
    violation: _Violation
    rounding: Float[Array, "3 knots"]
    steps: Int[Array, ""]


class _Entry(NamedTuple):
    """A constraint on its way in: its row in the frame's coordinates, and the steps on offer."""

    state: ActiveSet
    coordinates: Float[Array, " size"]
    amount: Float[Array, ""]
    multiplier: Float[Array, ""]
    # The squared length of the row's part that the active constraints do not span.
    novelty: Float[Array, ""]
    # The step at which each active constraint's multiplier reaches 0.
    limits: Float[Array, " size"]


def tolerance(dtype: jnp.dtype) -> float:
    """The relative violation that counts as rounding."""
    return max(8 * float(jnp.finfo(dtype).eps), 1e-13)


def geometry_of(quadratic: Quadratic) -> Geometry:
    knots = quadratic.knots
    slopes = control_slopes(knots, quadratic.coefficients)
    response = control_slopes(knots, quadratic.whitening)

    def near(sizes: Array) -> Array:
        pairs = sizes[:-2] + sizes[1:-1]
        return jnp.stack([pairs, pairs, pairs + sizes[2:]])

    is_interval = jnp.diff(knots, append=knots[-1:]) > 0
    is_knot = jnp.pad(is_interval[:-1], (1, 0), constant_values=True)
    exists = jnp.stack([is_knot, is_knot, is_interval])
    scale = jnp.where(exists, ratio(1.0, near(jnp.linalg.norm(response, axis=1))), 0)
    rounding = tolerance(knots.dtype) * scale * near(jnp.abs(slopes))
    return Geometry(slopes, response, jnp.pad(blend(knots), (0, 1)), scale, rounding)


def unconstrained(geometry: Geometry) -> ActiveSet:
    size, dtype = len(geometry.slopes), geometry.slopes.dtype
    return ActiveSet(
        shift=jnp.zeros(size, dtype),
        frame=jnp.eye(size, dtype=dtype),
        active=jnp.zeros(size, bool),
        multipliers=jnp.zeros(size, dtype),
        first=jnp.zeros(size, jnp.int32),
        stencil=jnp.zeros((size, 3), dtype),
    )


def project(
    geometry: Geometry, constraints: Constraints, state: ActiveSet, limit: Float[Array, ""]
) -> tuple[ActiveSet, Bool[Array, ""], Bool[Array, ""]]:
    """Go on from `state` until the constraints hold or |shift|² passes `limit`.

    `state` may come from any looser problem. Returns the new state, whether it is final, and
    whether the constraints hold. A final state can break them if the steps ran out.
    """
    max_steps = _STEPS_PER_COEFFICIENT * len(state.shift)

    def unfinished(run: _Run) -> Array:
        return run.violation.beyond_rounding & (run.steps < max_steps)

    def step(run: _Run) -> _Run:
        state, independent = _take_in(geometry, run.state, run.violation)
        # Constraints are homogeneous, so one that the active ones span can fail only by rounding.
        index = jnp.arange(run.rounding.size, dtype=jnp.int32).reshape(run.rounding.shape)
        excused = ~independent & (index == run.violation.constraint)
        rounding = jnp.where(excused, 4 * run.violation.amount, run.rounding)
        violation = _worst_violation(geometry, constraints, state.shift, rounding)
        return _Run(state, violation, rounding, run.steps + 1)

    violation = _worst_violation(geometry, constraints, state.shift, geometry.rounding)
    run = jax.lax.while_loop(
        lambda run: unfinished(run) & (jnp.sum(run.state.shift**2) <= limit),
        step,
        _Run(state, violation, geometry.rounding, jnp.int32(0)),
    )
    state = run.state
    # Each step lets the active constraints drift by a rounding error.
    drift = _active_values(state, geometry.slopes + geometry.response @ state.shift)
    state = state._replace(shift=state.shift - drift @ state.frame)
    return state, ~unfinished(run), ~run.violation.beyond_rounding


def breach(geometry: Geometry, constraints: Constraints, shift: Array) -> Float[Array, ""]:
    """How far the slope strays from the constraints, beside the size of the curve and the shift."""
    controls = geometry.slopes + geometry.response @ shift
    values = _values(geometry, controls)
    broken = jnp.where(values < 0, constraints.non_negative, constraints.non_positive)
    slope, curvature, dip = jnp.where(broken & (geometry.scale > 0), jnp.abs(values), 0)
    size = 1 + jnp.max(jnp.abs(controls)) + jnp.linalg.norm(shift)
    return (jnp.max(slope + dip) + jnp.sum(curvature)) / size


def _values(geometry: Geometry, controls: Float[Array, " size"]) -> Float[Array, "3 knots"]:
    middle = controls[1:-1]
    # Across interval k the slope is the Bézier parabola of middle + (early, 0, late).
    early = (1 - geometry.blend[:-1]) * (controls[:-2] - middle)
    late = geometry.blend[1:] * (controls[2:] - middle)
    dip = jnp.where(early * late > 0, middle + early * late / (early + late), 0)
    return jnp.stack([middle + early, middle - controls[:-2], dip])


def _active_values(state: ActiveSet, controls: Float[Array, " size"]) -> Float[Array, " size"]:
    terms = (state.stencil[:, i] * controls[state.first + i] for i in range(3))
    return jnp.where(state.active, sum(terms), 0)


def dip_stencil(controls: Array, before: Array, after: Array) -> Float[Array, " 3"]:
    """The stencil of the slope where it turns, in an interval whose knots have these blends."""
    early = (1 - before) * (controls[0] - controls[1])
    late = after * (controls[2] - controls[1])
    place = ratio(early, early + late)
    start, end = (1 - place) ** 2 * (1 - before), place**2 * after
    return jnp.stack([start, 1 - start - end, end])


def _worst_violation(
    geometry: Geometry, constraints: Constraints, shift: Array, rounding: Array
) -> _Violation:
    controls = geometry.slopes + geometry.response @ shift
    values = geometry.scale * _values(geometry, controls)
    broken = jnp.where(values < 0, constraints.non_negative, constraints.non_positive)
    excess = jnp.where(broken, jnp.abs(values) - rounding, 0).ravel()
    worst = jax.lax.argmax(excess, 0, jnp.int32)
    kind, first = jnp.divmod(worst, values.shape[1])

    near = jax.lax.dynamic_slice_in_dim(controls, first, 3)
    before, after = jax.lax.dynamic_slice_in_dim(geometry.blend, first, 2)
    zero, one = jnp.zeros_like(before), jnp.ones_like(before)
    at_knot = jnp.where(
        kind == SLOPE, jnp.stack([1 - before, before, zero]), jnp.stack([-one, one, zero])
    )
    stencil = jnp.where(kind == DIP, dip_stencil(near, before, after), at_knot)
    value = values.ravel()[worst]
    return _Violation(
        worst,
        first,
        -jnp.sign(value) * geometry.scale.ravel()[worst] * stencil,
        jnp.abs(value),
        excess[worst] > tolerance(shift.dtype) / 4 * jnp.linalg.norm(shift),
    )


def _take_in(
    geometry: Geometry, state: ActiveSet, violation: _Violation
) -> tuple[ActiveSet, Bool[Array, ""]]:
    """Shift until the violated constraint holds, releasing those that stop pushing.

    Nothing moves if the active constraints span it, which the second result tells.
    """
    near = jax.lax.dynamic_slice_in_dim(geometry.response, violation.first, 3)
    row = jnp.sum(violation.stencil[:, None] * near, axis=0)

    def entry_at(state: ActiveSet, amount: Array, multiplier: Array) -> _Entry:
        coordinates = state.frame @ row
        novelty = jnp.sum(jnp.where(state.active, 0, coordinates) ** 2)
        blocks = state.active & (coordinates > 0)
        limits = jnp.where(blocks, jnp.maximum(state.multipliers, 0) / coordinates, jnp.inf)
        return _Entry(state, coordinates, amount, multiplier, novelty, limits)

    def release_one(entry: _Entry) -> _Entry:
        slot = jax.lax.argmin(entry.limits, 0, jnp.int32)
        length = entry.limits[slot]
        state, _ = _advance(entry, length)
        amount = entry.amount - length * entry.novelty
        return entry_at(_release(geometry, state, slot), amount, entry.multiplier + length)

    entry = entry_at(state, violation.amount, jnp.zeros_like(violation.amount))
    noise = (8 * float(jnp.finfo(row.dtype).eps)) ** 2 * (1 + jnp.sum(entry.coordinates**2))
    independent = entry.novelty > noise
    entry = entry._replace(amount=jnp.where(independent, entry.amount, 0))
    entry = jax.lax.while_loop(
        lambda entry: jnp.min(entry.limits) * entry.novelty < entry.amount, release_one, entry
    )
    return _admit(entry, violation, independent), independent


def _advance(entry: _Entry, length: Array) -> tuple[ActiveSet, Float[Array, " size"]]:
    state = entry.state
    direction = jnp.where(state.active, 0, entry.coordinates) @ state.frame
    multipliers = state.multipliers - length * entry.coordinates
    shift = state.shift + length * direction
    return state._replace(shift=shift, multipliers=multipliers), direction


def _admit(entry: _Entry, violation: _Violation, wanted: Bool[Array, ""]) -> ActiveSet:
    """Take the full step, and reflect the free rows so that only one of them sees the new row."""
    inverse = jnp.where(wanted, 1 / entry.novelty, 0)
    length = entry.amount * inverse
    state, direction = _advance(entry, length)
    free = jnp.where(state.active, 0, entry.coordinates)
    slot = jax.lax.argmin(state.active.astype(jnp.int32), 0, jnp.int32)
    chosen = (jnp.arange(len(free), dtype=jnp.int32) == slot) & wanted
    norm = jnp.copysign(jnp.sqrt(entry.novelty), free[slot])
    mirror = (direction + norm * state.frame[slot]) / (entry.novelty + norm * free[slot])
    change = jnp.where(state.active[:, None], inverse * direction[None], mirror[None])
    frame = state.frame - jnp.where(wanted, entry.coordinates[:, None] * change, 0)
    return ActiveSet(
        shift=state.shift,
        frame=jnp.where(chosen[:, None], inverse * direction[None], frame),
        active=state.active | chosen,
        multipliers=jnp.where(chosen, entry.multiplier + length, state.multipliers),
        first=jnp.where(chosen, violation.first, state.first),
        stencil=jnp.where(chosen[:, None], violation.stencil[None], state.stencil),
    )


def _release(geometry: Geometry, state: ActiveSet, slot: Int[Array, ""]) -> ActiveSet:
    """Free a slot. Its row becomes a free direction, and the active rows lose their part in it."""
    chosen = jnp.arange(len(state.active), dtype=jnp.int32) == slot
    row = state.frame[slot]
    # One refinement against the constraints themselves keeps rounding from compounding.
    raised = _active_values(state, geometry.response @ row)
    error = jnp.where(state.active, raised - chosen.astype(row.dtype), state.frame @ row)
    row -= error @ state.frame
    row /= jnp.linalg.norm(row)
    frame = (
        state.frame - jnp.where(state.active, jnp.matmul(state.frame, row), 0)[:, None] * row[None]
    )
    return state._replace(
        frame=jnp.where(chosen[:, None], row[None], frame), active=state.active & ~chosen
    )
