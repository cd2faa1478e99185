"""Least-squares SVR on a fixed number of key nodes, any of which can be replaced in O(nodes²).

With H the kernel matrix plus the ridge, the state is a square root W of its inverse: W H W' = I.
Removing a node projects one direction out of W, and the new node then takes that direction, so
both together are one rank-one update. A node's rounding errors leave with it. Updating the
inverse itself loses twice as many digits, and a Cholesky factor needs slower triangular solves.
"""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import choose, storable
from jaxts.kernels import Gaussian, Kernel

Column = Float[Array, " nodes"]
Square = Float[Array, "nodes nodes"]
Scalar = Float[Array, ""]


@storable("softsensor.KeyNodes")
class KeyNodes(eqx.Module):
    """The samples that a model keeps. An empty slot is a row of the identity in H.

    Attributes:
        values: Each node's target, then its unpenalised regressors, of which the last is 1.
        slack: What each node adds to the ridge, because its inputs were imputed.
        born: The time of each node's row.
        root: W.
        whitened: W times each row of `values`.
    """

    points: Float[Array, "nodes coordinates"]
    values: Float[Array, "columns nodes"]
    slack: Column
    born: Int[Array, " nodes"]
    active: Bool[Array, " nodes"]
    root: Square
    whitened: Float[Array, "columns nodes"]


class Node(NamedTuple):
    point: Float[Array, " coordinates"]
    values: Float[Array, " columns"]
    slack: Scalar
    born: Int[Array, ""]


class Exchange(NamedTuple):
    """The new W, the unit `direction` that changed hands, and the new node's whitened column."""

    root: Square
    direction: Column
    projection: Column
    pivot: Scalar


class Solution(NamedTuple):
    """f(x) = bias + (W k(x)) . residual. `amplitude` is the variance of the equivalent GP."""

    bias: Scalar
    residual: Column
    ones: Column
    bias_precision: Scalar
    amplitude: Scalar
    determined: Bool[Array, ""]


def no_nodes(budget: int, coordinates: int, dtype: Any, columns: int = 2) -> KeyNodes:
    values = jnp.zeros((columns, budget), dtype)
    return KeyNodes(
        points=jnp.zeros((budget, coordinates), dtype),
        values=values,
        slack=jnp.zeros(budget, dtype),
        born=jnp.zeros(budget, jnp.int32),
        active=jnp.zeros(budget, bool),
        root=jnp.eye(budget, dtype=dtype),
        whitened=values,
    )


def kernel_column(kernel: Kernel, x: Array, points: Array) -> tuple[Column, Scalar]:
    """k(x, point) for each point, and k(x, x)."""
    if isinstance(kernel, Gaussian):
        # The general route, built for large matrices, would take as long as the whole update.
        apart = (points - x[None]) * (1 / kernel.width).reshape(1, -1)
        return jnp.exp(-jnp.sum(apart**2, axis=1) / 2), jnp.ones((), x.dtype)
    values = kernel.level + kernel.excess(jnp.concatenate([points, x[None]]), x[None])[:, 0]
    return values[:-1], values[-1]


def kernel_matrix(kernel: Kernel, points: Array) -> Square:
    return kernel.level + kernel.excess(points, points)


def exchange(root: Square, slot: Array, column: Column, own: Scalar, ridge: Any) -> Exchange:
    """Give `slot` of H the entries `column`, with `own + ridge` on the diagonal."""
    here = _is_slot(slot, len(root)).astype(root.dtype)
    # Slicing would make XLA copy W before it updates it.
    direction = root @ here
    direction *= jax.lax.rsqrt(direction @ direction)
    projection = root @ column
    projection -= direction * (direction @ projection)
    # Only rounding makes this negative, and a firmer pivot then keeps the error from growing.
    novelty = own - projection @ projection
    pivot = jnp.sqrt(jnp.maximum(novelty, -8 * novelty) + ridge)
    change = here / pivot - (projection / pivot + direction) @ root
    return Exchange(root + direction[:, None] * change[None], direction, projection, pivot)


def replace(
    nodes: KeyNodes, slot: Array, node: Node, column: Column, own: Scalar, ridge: Scalar
) -> KeyNodes:
    """Put `node` in `slot`. `column` and `own` are its kernel with the nodes and with itself."""
    root, direction, projection, pivot = exchange(
        nodes.root, slot, nodes.active.astype(column.dtype) * column, own, ridge + node.slack
    )
    change = node.values / pivot - nodes.whitened @ (projection / pivot + direction)
    here = _is_slot(slot, len(root))
    return KeyNodes(
        points=jnp.where(here[:, None], node.point[None], nodes.points),
        values=jnp.where(here[None], node.values[:, None], nodes.values),
        slack=jnp.where(here, node.slack, nodes.slack),
        born=jnp.where(here, node.born, nodes.born),
        active=nodes.active | here,
        root=root,
        whitened=nodes.whitened + change[:, None] * direction[None],
    )


def cholesky(nodes: KeyNodes, gram: Square, ridge: Array) -> Square:
    """The lower Cholesky factor of H."""
    pairs = nodes.active[:, None] & nodes.active[None]
    diagonal = jnp.where(nodes.active, ridge + nodes.slack, 1)
    return jnp.linalg.cholesky(jnp.where(pairs, gram, 0) + jnp.diag(diagonal))


def refactor(nodes: KeyNodes, gram: Square, ridge: Array) -> KeyNodes:
    """Compute W afresh, in O(nodes³). If rounding has made H indefinite, the old W stays."""
    identity = jnp.eye(len(gram), dtype=gram.dtype)
    root = solve_triangular(cholesky(nodes, gram, ridge), identity, lower=True)
    fresh = eqx.tree_at(lambda n: (n.root, n.whitened), nodes, (root, nodes.values @ root.T))
    return choose(jnp.all(jnp.isfinite(root)), fresh, nodes)


def solve(nodes: KeyNodes) -> Solution:
    """Eliminate the bias."""
    targets, ones = nodes.whitened
    count = nodes.values[-1] @ nodes.values[-1]
    precision = ones @ ones + (count == 0).astype(ones.dtype)
    bias = ones @ targets / precision
    residual = targets - bias * ones
    amplitude = residual @ residual / jnp.maximum(count - 1, 1)
    return Solution(bias, residual, ones, precision, amplitude, determined=count > 2)


def moments(
    solution: Solution, projection: Column, own: Scalar, ridge: Scalar
) -> tuple[Array, Array]:
    """The mean and variance of an assay, at the point whose whitened column is `projection`."""
    of_bias = (1 - solution.ones @ projection) ** 2 / solution.bias_precision
    spread = jnp.maximum(own - projection @ projection, 0) + of_bias + ridge
    mean = solution.bias + projection @ solution.residual
    return mean, jnp.where(solution.determined, solution.amplitude * spread, 1)


def project(nodes: KeyNodes, column: Column) -> Column:
    return nodes.root @ (nodes.active.astype(column.dtype) * column)


def leave_one_out(nodes: KeyNodes) -> Column:
    """The error at each node of the model without it; 0 for an empty slot."""
    solution = solve(nodes)
    centred = without_bias(solution, nodes.root)
    return (solution.residual @ nodes.root) / jnp.maximum(jnp.sum(centred**2, axis=0), 1e-12)


def without_bias(solution: Solution, columns: Array) -> Array:
    """Columns of W less their part along W 1. Their products are the bordered inverse's."""
    along = solution.ones @ columns / solution.bias_precision
    return columns - solution.ones[:, None] * along[None]


def _is_slot(slot: Array, budget: int) -> Bool[Array, " nodes"]:
    return jnp.arange(budget, dtype=slot.dtype) == slot
