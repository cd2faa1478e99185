"""The kernel nodes: cell | parents ~ N(mean(parents), variance(parents)).

Cells are measured in kernel widths here, so k(u, c) = exp(-|u - c|² / 2).
"""

import dataclasses
from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts._core import storable
from jaxts.kdbn._cells import banded, per_cell
from jaxts.regression import rvm_variance

# The noise may vary 400-fold in variance either way, and cannot overflow.
MAX_LOG_NOISE = 6.0


class Linearisation(NamedTuple):
    """Near some parents u₀, cell ~ N(mean + slope @ (u - u₀), variance)."""

    mean: Float[Array, "*nodes"]
    slope: Float[Array, "*nodes window"]
    variance: Float[Array, "*nodes"]


@storable("kdbn.Node")
class Node(eqx.Module):
    """One cell's distribution given a window of cells. Several stack along a leading axis.

    The mean is an RVM on the first centres. The log of the noise variance is a second expansion
    on the remaining ones, of which there are none if the noise is constant. The fields from
    `weights` to `reach` are those of `regression.RVM`.
    """

    parents: Float[Array, " window"]
    """1 for a parent, 0 for any other cell."""
    centres: Float[Array, "basis+noise_basis window"]
    half_norms: Float[Array, " basis+noise_basis"]
    weights: Float[Array, " basis"]
    bias: Float[Array, ""]
    active: Bool[Array, " basis"]
    uncertainty: Float[Array, "basis+1 basis+1"]
    noise_variance: Float[Array, ""]
    prior_variance: Float[Array, ""]
    reach: Float[Array, ""]
    noise_weights: Float[Array, " noise_basis"]
    noise_bias: Float[Array, ""]

    @property
    def varying_noise(self) -> bool:
        return self.noise_weights.shape[-1] > 0

    def features(self, window: Float[Array, " window"]) -> Float[Array, " features"]:
        # Expanding the square turns a batch of distances into one matrix product.
        return jnp.exp(self.centres @ window - self.parents @ window**2 / 2 - self.half_norms)

    def mean(self, features: Float[Array, " features"]) -> Float[Array, ""]:
        return self.bias + jnp.sum(self.weights * features[: len(self.weights)])

    def log_noise(self, features: Float[Array, " features"]) -> Float[Array, ""]:
        """The log of the factor by which the noise variance here exceeds `noise_variance`."""
        value = self.noise_bias + jnp.sum(self.noise_weights * features[len(self.weights) :])
        return jnp.clip(value, -MAX_LOG_NOISE, MAX_LOG_NOISE)

    def noise(self, features: Float[Array, " features"]) -> Float[Array, ""]:
        """The variance of a past cell."""
        if not self.varying_noise:
            return self.noise_variance
        return self.noise_variance * jnp.exp(self.log_noise(features))

    def variance(self, features: Float[Array, " features"]) -> Float[Array, ""]:
        """The variance of a future cell: noise, and doubt about the weights and the far field."""
        doubt = rvm_variance(self, features[: len(self.weights)]) - self.noise_variance
        return self.noise(features) + doubt

    def slope(self, features: Array, window: Array) -> Float[Array, " window"]:
        """The gradient of the mean."""
        basis = len(self.weights)
        return self._gradient(self.weights * features[:basis], self.centres[:basis], window)

    def curvature(self, features: Array, window: Array) -> Float[Array, " window"]:
        """The diagonal of the mean's Hessian."""
        basis = len(self.weights)
        terms, centres = self.weights * features[:basis], self.centres[:basis]
        level = jnp.sum(terms) * self.parents * (window**2 - 1)
        return terms @ centres**2 - 2 * window * (terms @ centres) + level

    def log_noise_slope(self, features: Array, window: Array) -> Float[Array, " window"]:
        basis = len(self.weights)
        return self._gradient(self.noise_weights * features[basis:], self.centres[basis:], window)

    def linearise(self, window: Float[Array, " window"]) -> Linearisation:
        features = self.features(window)
        return Linearisation(
            self.mean(features), self.slope(features, window), self.noise(features)
        )

    def _gradient(self, terms: Array, centres: Array, window: Array) -> Array:
        return terms @ centres - jnp.sum(terms) * self.parents * window


def conditionals(nodes: Node, window: Float[Array, " window"]) -> tuple[Array, Array]:
    """The mean and noise variance of each of the stacked `nodes`, all on the same window."""

    def moments(node: Node) -> tuple[Array, Array]:
        features = node.features(window)
        return node.mean(features), node.noise(features)

    return jax.vmap(moments)(nodes)


def log_density(nodes: Node, window: Float[Array, " window"]) -> Float[Array, " nodes"]:
    """The log density of each of the window's last cells under its node."""
    mean, variance = conditionals(nodes, window)
    return -((window[-len(mean) :] - mean) ** 2 / variance + jnp.log(2 * jnp.pi * variance)) / 2


def in_one_window(nodes: Node, skip: int = 0) -> Node:
    """Line up consecutive cells' nodes, each on the cells before it, on one common window.

    The window's first `skip` cells, which must be nobody's parents, are left out.
    """
    return dataclasses.replace(
        nodes,
        parents=banded(nodes.parents)[:, skip:],
        centres=jax.vmap(banded, 1, 1)(nodes.centres)[..., skip:],
    )


def _repeated(nodes: Node, cells: int) -> Node:
    """One node per channel, repeated over `cells` cells."""
    return jax.tree.map(lambda leaf: per_cell(leaf, cells), nodes)


@storable("kdbn.Transition")
class Transition(eqx.Module):
    """The nodes that all cells after the first block share, one for each channel.

    Their centres are also kept lined up on a pair of blocks, where a batch needs no gathers.
    """

    nodes: Node
    """Each on the `size` cells before it."""
    parents: Float[Array, "size 2*size"]
    centres: Float[Array, "size features 2*size"]

    def __init__(self, nodes: Node) -> None:
        block = in_one_window(_repeated(nodes, nodes.parents.shape[-1]))
        self.nodes, self.parents, self.centres = nodes, block.parents, block.centres

    def lined_up(self, cells: int) -> Node:
        """The nodes of the first `cells` cells of a block, on the block before and those cells."""
        width = len(self.parents) + cells
        return dataclasses.replace(
            _repeated(self.nodes, cells),
            parents=self.parents[:cells, :width],
            centres=self.centres[:cells, :, :width],
        )
