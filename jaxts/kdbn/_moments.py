"""A node's exact moments when its parents are Gaussian.

For parents N(m, S), and a = c - m for each centre c,

    E k = det(I + S)^(-1/2) exp(-a'(I + S)⁻¹a / 2),    E ∇k = E k (I + S)⁻¹ a,

and the product of two kernels is a narrower kernel at their midpoint. The line with the expected
value and slope is the best linear summary of the node. What it misses goes into the variance.
"""

import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float

from jaxts.kdbn._nodes import MAX_LOG_NOISE, Linearisation, Node

_MAX_LOG_RATIO = 50.0


def expected_linearisation(
    node: Node,
    mean: Float[Array, " window"],
    covariance: Float[Array, "window window"],
    future: bool = False,
) -> Linearisation:
    """The node's best linear summary over parents N(mean, covariance)."""
    spread = node.parents[:, None] * covariance * node.parents[None]
    offsets = node.centres - (node.parents * mean)[None]
    log_det, shrink = _shrinkage(spread)
    pulled = offsets - offsets @ shrink
    features = jnp.exp(-(log_det + jnp.sum(offsets * pulled, axis=1)) / 2)

    # log(E[k k'] / E k E k'), from small terms only: large weights would magnify any cancellation.
    pair_log_det, pair_shrink = _shrinkage(2 * spread)
    cross = offsets @ pair_shrink @ offsets.T / 2
    own = (jnp.diag(cross) - jnp.sum((offsets @ shrink) * offsets, axis=1)) / 2
    log_ratio = log_det - pair_log_det / 2 + own[:, None] + own[None] + cross
    scatter = jnp.outer(features, features) * jnp.expm1(jnp.minimum(log_ratio, _MAX_LOG_RATIO))

    basis = len(node.weights)
    of_mean, of_noise = scatter[:basis, :basis], scatter[basis:, basis:]
    slope = (node.weights * features[:basis]) @ pulled[:basis]
    missed = node.weights @ of_mean @ node.weights - slope @ spread @ slope
    if future:
        missed += jnp.sum((node.uncertainty[:, 1:] @ of_mean) * node.uncertainty[:, 1:])
    extra_noise = noise_excess(node, features, node.noise_weights @ of_noise @ node.noise_weights)
    variance = node.variance(features) if future else node.noise(features)
    variance += jnp.maximum(missed, 0) + extra_noise
    return Linearisation(node.mean(features), slope, variance)


def noise_excess(node: Node, features: Array, log_noise_variance: Array) -> Float[Array, ""]:
    """What uncertain parents add to the expected noise variance, taken to be log-normal."""
    inflation = jnp.expm1(jnp.clip(log_noise_variance / 2, 0, MAX_LOG_NOISE / 2))
    return node.noise(features) * inflation


def _shrinkage(spread: Float[Array, "window window"]) -> tuple[Array, Array]:
    """log det(I + S) and (I + S)⁻¹ S."""
    factor = jnp.linalg.cholesky(jnp.eye(len(spread), dtype=spread.dtype) + spread)
    return 2 * jnp.sum(jnp.log(jnp.diag(factor))), cho_solve((factor, True), spread)
