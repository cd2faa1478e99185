"""Branch and bound over the knot intervals that hold the transitions.

A node is a box of intervals. Its bound keeps the constraints that hold wherever in the box the
transitions lie, and for a box of one point that is the exact fit. A child starts from its parent's
active set, and is set aside as soon as another node has a much lower bound.
"""

import functools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import as_count, choose, compiled_for_one_use, is_traced, member_by_member
from jaxts.trends._alphabet import GROUP, NEVER, Shape
from jaxts.trends._boxes import constraints_of, halve
from jaxts.trends._problem import Quadratic, Summary
from jaxts.trends._projection import (
    ActiveSet,
    Constraints,
    Geometry,
    breach,
    geometry_of,
    project,
    tolerance,
    unconstrained,
)

MAX_NODES = 100_000
# The nodes kept beside those that a descent to a leaf needs.
_SPARE_NODES = 48
_ACCELERATOR_BATCH = 256
# A node is set aside once its bound is this many times the lowest of the others.
_OVERSHOOT = 1.25
_MAX_BREACH = 0.01


class Plan(NamedTuple):
    """How far to search, in units of log likelihood."""

    max_nodes: int
    # Visit every leaf that comes this near the best.
    window: float = 0.0
    # Give up a sequence that, with its price, must fall this far behind an earlier one.
    patience: float = math.inf
    # How much each transition lowers the log prior.
    thrift: float = 0.0


class _Goal(NamedTuple):
    """A plan in costs, which are rises in the sum of squares in standard units."""

    variance: Float[Array, ""]
    max_nodes: Int[Array, ""]
    window: Float[Array, ""]
    patience: Float[Array, ""]


class Leaf(NamedTuple):
    """The exact fit for one choice of intervals. Its `state` has no frame."""

    cost: Float[Array, ""]
    places: Int[Array, " transitions"]
    state: ActiveSet
    feasible: Bool[Array, ""]


class Outcome(NamedTuple):
    # Its cost is inf if the sequence was given up, or needs more knots than there are.
    best: Leaf
    # The most by which a leaf that was not visited could be cheaper.
    gap: Float[Array, ""]
    complete: Bool[Array, ""]
    # False if rounding kept the solver from meeting the best leaf's constraints.
    accurate: Bool[Array, ""]
    nodes: Int[Array, ""]
    # Prior times likelihood, summed over the visited leaves with a transition in each interval.
    mass: Float[Array, "transitions intervals"]


class _Node(NamedTuple):
    # Inf in a slot that is empty.
    bound: Float[Array, ""]
    # The first and last interval for each transition.
    box: Int[Array, "2 transitions"]
    depth: Int[Array, ""]
    solved: Bool[Array, ""]
    state: ActiveSet


class _Progress(NamedTuple):
    pool: _Node
    best: Leaf
    nodes: Int[Array, ""]
    mass: Float[Array, "transitions intervals"]


def search(quadratic: Quadratic, summary: Summary, shapes: Shape, plan: Plan) -> Outcome:
    """The best fit of each sequence along the leading axis. It carries no gradient."""
    plan = plan._replace(max_nodes=as_count(plan.max_nodes, "max_nodes", maximum=2**30))
    lowest = np.array(np.inf, summary.variance.dtype)
    if is_traced(quadratic, summary) or len(shapes.letters) == GROUP:
        return _search_group(quadratic, summary, shapes, plan, lowest)[1]
    groups = []
    for start in range(0, len(shapes.letters), GROUP):
        group = Shape(*(field[start : start + GROUP] for field in shapes))
        lowest, outcomes = _search_group(quadratic, summary, group, plan, np.asarray(lowest))
        groups.append(outcomes)
    return jax.tree.map(lambda *parts: np.concatenate(parts), *groups)


@compiled_for_one_use
def _search_group(
    quadratic: Quadratic, summary: Summary, shapes: Shape, plan: Plan, lowest: Array
) -> tuple[Array, Outcome]:
    """`lowest` is the least cost, with its price, among the sequences so far."""
    # Misfit that the knots cannot resolve must not pass for certainty.
    variance = summary.variance + summary.unresolved / summary.rank
    goal = _Goal(
        variance,
        jnp.asarray(plan.max_nodes, jnp.int32),
        2 * variance * plan.window,
        2 * summary.variance * plan.patience,
    )
    arguments = quadratic, shapes, price_of(shapes, summary, plan.thrift), goal, lowest
    return member_by_member(_search_all, _ACCELERATOR_BATCH)(*jax.lax.stop_gradient(arguments))


def price_of(shapes: Shape, summary: Summary, thrift: float) -> Float[Array, " sequences"]:
    """The fall in the sum of squares that would justify each sequence's complexity."""
    charge = jnp.log(jnp.maximum(summary.observed, 1)) + 2 * thrift
    per_transition = summary.variance * charge + summary.unresolved
    return per_transition * shapes.complexity.astype(per_transition.dtype) / 2


def _search_all(
    quadratic: Quadratic, shapes: Shape, prices: Array, goal: _Goal, lowest: Array
) -> tuple[Array, Outcome]:
    geometry = geometry_of(quadratic)
    widths = jnp.diff(quadratic.knots)

    transitions = shapes.earliest.shape[1]
    box = jnp.zeros((2, transitions), jnp.int32)
    infinite = jnp.array(jnp.inf, widths.dtype)
    empty = _Node(infinite, box, jnp.int32(0), jnp.array(False), unconstrained(geometry))
    capacity = _SPARE_NODES + transitions * _levels(widths)
    # The sequences share one pool, since filling it costs as much as a small search.
    pool = jax.tree.map(lambda a: jnp.broadcast_to(a, (capacity, *a.shape)), empty)

    def one(carry: tuple[Array, _Node], sequence: tuple[Shape, Array]) -> tuple[Any, Outcome]:
        (lowest, pool), (shape, price) = carry, sequence
        ceiling = lowest + goal.patience - price
        outcome, pool = _search_one(geometry, widths, shape, goal, ceiling, pool)
        return (jnp.minimum(lowest, outcome.best.cost + price), pool), outcome

    (lowest, _), outcomes = jax.lax.scan(one, (lowest, pool), (shapes, prices))
    return lowest, outcomes


def _levels(widths: Float[Array, " intervals"]) -> int:
    """How many halvings pin one transition down."""
    return (len(widths) - 1).bit_length()


def _search_one(
    geometry: Geometry, widths: Array, shape: Shape, goal: _Goal, ceiling: Array, pool: _Node
) -> tuple[Outcome, _Node]:
    dtype = widths.dtype
    intervals = jnp.sum(widths > 0, dtype=jnp.int32)
    real = shape.earliest < NEVER
    capacity = len(pool.bound)
    # Past this many open nodes the search goes depth first, so the pool cannot overflow.
    crowd = capacity - 1 - _levels(widths) * jnp.sum(real, dtype=jnp.int32)

    def slack(cost: Array) -> Array:
        return 4 * tolerance(dtype) * (cost + goal.variance)

    def cutoff_of(best: Leaf) -> Array:
        found = jnp.isfinite(best.cost)
        return jnp.where(found, best.cost + goal.window - slack(best.cost), ceiling)

    def unfinished(progress: _Progress) -> Array:
        cutoff = cutoff_of(progress.best)
        # However small the budget, there must be a fit to return.
        may_go_on = (progress.nodes < goal.max_nodes) | jnp.isinf(cutoff)
        return may_go_on & (jnp.min(progress.pool.bound) < cutoff)

    def visit(progress: _Progress) -> _Progress:
        pool, cutoff = progress.pool, cutoff_of(progress.best)
        is_open = pool.bound < cutoff
        dive = (jnp.sum(is_open, dtype=jnp.int32) >= crowd) | (progress.nodes >= goal.max_nodes)
        deepest = jnp.max(jnp.where(is_open, pool.depth, 0))
        eligible = is_open & (~dive | (pool.depth == deepest))
        # Ties go to the deeper node, or a plateau would be searched to its last leaf.
        priority = pool.bound - slack(pool.bound) * pool.depth.astype(dtype)
        index = jax.lax.argmin(jnp.where(eligible, priority, jnp.inf), 0, jnp.int32)
        node = _entry(pool, index)

        # A solved node is halved. One half waits in its slot, and the other takes an empty one.
        early, late = halve(node.box, shape)
        box = jnp.where(node.solved, early, node.box)
        depth = node.depth + node.solved.astype(jnp.int32)
        slot = jnp.where(node.solved, jax.lax.argmax(pool.bound, 0, jnp.int32), index)
        slots = jnp.arange(capacity, dtype=jnp.int32)
        rival = jnp.min(jnp.where(slots == slot, jnp.inf, pool.bound))
        pause = jnp.where(dive, jnp.inf, _OVERSHOOT * (rival + 4 * goal.variance))
        state, solved, feasible = project(
            geometry,
            constraints_of(box, shape, len(widths) + 1),
            node.state,
            jnp.minimum(cutoff, pause),
        )
        cost = jnp.sum(state.shift**2)

        is_leaf = solved & jnp.all(box[0] == box[1])
        leaf = Leaf(cost, box[0], state._replace(frame=None), feasible)
        best = choose(
            is_leaf & (cost < jnp.minimum(progress.best.cost, ceiling)), leaf, progress.best
        )
        mass = jax.lax.cond(
            is_leaf & (goal.window > 0),
            lambda: _weigh(progress, leaf, best.cost, widths, goal.variance),
            lambda: progress.mass,
        )
        waiting = slots == index
        pool = pool._replace(
            box=jnp.where(waiting[:, None, None], late[None], pool.box),
            depth=jnp.where(waiting, depth, pool.depth),
            solved=pool.solved & ~waiting,
        )
        pruned = ~solved & (cutoff <= pause)
        bound = jnp.where(is_leaf | pruned | ~jnp.isfinite(cost), jnp.inf, cost)
        pool = _with_entry(pool, slot, _Node(bound, box, depth, solved, state))
        return _Progress(pool, best, progress.nodes + 2 * node.solved.astype(jnp.int32), mass)

    start = unconstrained(geometry)
    infinite, zero = jnp.array(jnp.inf, dtype), jnp.zeros((), dtype)
    box = jnp.stack([shape.earliest, jnp.where(real, intervals - shape.margin, NEVER)])
    possible = intervals >= shape.intervals_needed
    root = _Node(jnp.where(possible, zero, infinite), box, jnp.int32(0), jnp.array(False), start)
    progress = _Progress(
        _with_entry(pool._replace(bound=jnp.full_like(pool.bound, jnp.inf)), jnp.int32(0), root),
        Leaf(infinite, box[0], start._replace(frame=None), jnp.array(True)),
        jnp.int32(1),
        jnp.zeros((len(real), len(widths)), dtype),
    )
    pool, best, nodes, mass = jax.lax.while_loop(unfinished, visit, progress)
    lowest = jnp.min(pool.bound)
    complete = ~(lowest < cutoff_of(best))
    gap = jnp.where(complete, 0, jnp.maximum(jnp.minimum(best.cost, ceiling) - lowest, 0))
    strayed = breach(geometry, constraints_at(best, shape), best.state.shift) > _MAX_BREACH
    accurate = jnp.isinf(best.cost) | (best.feasible & ~strayed)
    return Outcome(best, gap, complete, accurate, nodes, mass), pool


def _entry(pool: _Node, index: Int[Array, ""]) -> _Node:
    read = functools.partial(
        jax.lax.dynamic_index_in_dim, keepdims=False, allow_negative_indices=False
    )
    return jax.tree.map(lambda a: read(a, index), pool)


def _with_entry(pool: _Node, index: Int[Array, ""], node: _Node) -> _Node:
    write = functools.partial(jax.lax.dynamic_update_index_in_dim, allow_negative_indices=False)
    return jax.tree.map(lambda a, new: write(a, new, index, 0), pool, node)


def constraints_at(leaf: Leaf, shape: Shape) -> Constraints:
    return constraints_of(jnp.stack([leaf.places, leaf.places]), shape, len(leaf.state.shift) - 2)


def _weigh(progress: _Progress, leaf: Leaf, lowest: Array, widths: Array, variance: Array) -> Array:
    """Add a leaf to the masses, which are relative to the likelihood of the best leaf so far."""
    holds = leaf.places[:, None] == jnp.arange(len(widths), dtype=jnp.int32)[None]
    relative = widths / jnp.mean(widths, where=widths > 0)
    # An inner episode is as likely to be short as long: its prior goes as one over its length.
    middles = (jnp.cumsum(relative) - relative / 2)[leaf.places]
    lengths = jnp.where(leaf.places[1:] < NEVER, jnp.maximum(jnp.diff(middles), 0.5), 1)
    prior = jnp.prod(jnp.where(holds, relative[None], 1)) / jnp.prod(lengths)
    weight = prior * jnp.exp((lowest - leaf.cost) / (2 * variance))
    fading = jnp.exp((lowest - progress.best.cost) / (2 * variance))
    return fading * progress.mass + jnp.where(holds, weight, 0)
