"""The KDBN's first block as a NumPyro model, and two ways to draw its missing cells."""

from typing import Any

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
from jax.scipy.stats import norm
from jaxtyping import Array, Bool, Float, PRNGKeyArray
from numpyro.infer.util import potential_energy

from jaxts.baselines._chains import run_chain
from jaxts.kdbn._network import KernelNetwork
from jaxts.kdbn._nodes import Node, log_density
from jaxts.kdbn._stage_one import nearest_exemplar

CHAINS = 4
_TREE_DEPTH = 8


def block_model(
    nodes: Node, values: Float[Array, " size"], start: Float[Array, " size"] | None = None
) -> None:
    """The joint distribution of a block whose `values` are NaN where missing.

    The site "cells" is the completed block. Without `start`, the site "latent" is each node's
    noise, so drawing it from its prior and weighing by the site "evidence" is likelihood
    weighting. With `start`, it is each cell's offset from there, which suits NUTS far better.
    """
    missing = jnp.isnan(values)
    prior = dist.Normal(jnp.zeros_like(values))
    if start is None:
        noise: Any = numpyro.sample("latent", prior.to_event(1))
        cells, evidence = _forward(nodes, values, noise)
    else:
        # The entries of observed cells are unused, and the prior only keeps them from wandering.
        offset: Any = numpyro.sample("latent", prior.mask(~missing).to_event(1))
        moved = start + jnp.sqrt(nodes.noise_variance) * jnp.asarray(offset)
        cells = jnp.where(missing, moved, values)
        evidence = jnp.sum(log_density(nodes, cells))
    numpyro.deterministic("cells", cells)
    numpyro.factor("evidence", evidence)


def _forward(nodes: Node, values: Array, noise: Array) -> tuple[Array, Array]:
    """Draw each missing cell from its node, and sum the log densities of the observed ones."""

    def step(cells: Array, inputs: tuple[Node, Array, Array, Array]) -> tuple[Array, Array]:
        node, index, value, draw = inputs
        features = node.features(cells)
        mean, std = node.mean(features), jnp.sqrt(node.noise(features))
        cell = jnp.where(jnp.isnan(value), mean + std * draw, value)
        density = norm.logpdf(cell, mean, std)
        return cells.at[index].set(cell), jnp.where(jnp.isnan(value), 0, density)

    inputs = nodes, jnp.arange(len(values)), values, noise
    cells, densities = jax.lax.scan(step, jnp.zeros_like(values), inputs)
    return cells, jnp.sum(densities)


def _sites(latent: Array, *arguments: Any) -> Any:
    model = numpyro.handlers.substitute(block_model, {"latent": latent})
    return numpyro.handlers.trace(model).get_trace(*arguments)


def weighted_draws(
    nodes: Node, values: Float[Array, " size"], noise: Float[Array, "draws size"]
) -> tuple[Float[Array, "draws size"], Float[Array, " draws"]]:
    """The block and its log weight for each row of standard normal `noise`."""

    def draw(latent: Array) -> tuple[Array, Array]:
        sites = _sites(latent, nodes, values)
        return sites["cells"]["value"], sites["evidence"]["fn"].log_factor

    return jax.vmap(draw)(noise)


def nuts_draws(
    key: PRNGKeyArray, network: KernelNetwork, values: Float[Array, " size"], draws: int
) -> tuple[Float[Array, "chains draws size"], Bool[Array, "chains draws"]]:
    """Chains that start from different training blocks, and where they diverged."""

    def chain(key: PRNGKeyArray, exemplars: Array) -> tuple[Array, Array]:
        arguments = network.initial, values, nearest_exemplar(exemplars, values)
        latents, diverged = run_chain(
            key,
            lambda latents: potential_energy(block_model, arguments, {}, latents),
            {"latent": jnp.zeros_like(values)},
            draws,
            max_tree_depth=_TREE_DEPTH,
            dense_mass=True,
        )
        return jax.vmap(lambda z: _sites(z, *arguments)["cells"]["value"])(
            latents["latent"]
        ), diverged

    count = len(network.exemplars) // CHAINS
    groups = network.exemplars[: count * CHAINS].reshape(count, CHAINS, -1)
    return jax.vmap(chain, (0, 1))(jax.random.split(key, CHAINS), groups)
