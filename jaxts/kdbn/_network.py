"""The kernel network, and inference over a history of any length."""

from typing import NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from jaxts._core import Gaussian, compute_if, storable
from jaxts.kdbn._cells import per_cell, series_cells, within_memory
from jaxts.kdbn._nodes import Node, Transition
from jaxts.kdbn._smoothing import Link, no_link, smooth
from jaxts.kdbn._stage_one import Block, infer_block, nearest_exemplar
from jaxts.kdbn._stage_two import mean_path, propagate

# A linearised variance this many times the series' own has stopped meaning anything.
_TRUSTED_VARIANCE = 2.0
# Noise that varies can by itself exceed the series' variance in places.
_TRUSTED_VARYING = 8.0
# As a share of the training range.
_RANGE_MARGIN = 0.25


@storable("kdbn.KernelNetwork")
class KernelNetwork(eqx.Module):
    """A node for each cell of the first block, and one per channel for all later cells."""

    initial: Node
    """Lined up on the first block."""
    transition: Transition
    exemplars: Float[Array, "exemplars size"]
    """Blocks of the training data, from which stage 1 starts."""
    marginal_variance: Float[Array, " channels"]
    limits: Float[Array, "2 channels"]
    """The lowest and highest training values."""

    @property
    def shared(self) -> Node:
        return self.transition.nodes

    @property
    def size(self) -> int:
        return self.exemplars.shape[-1]

    @property
    def channels(self) -> int:
        return self.marginal_variance.shape[-1]

    @property
    def order(self) -> int:
        return self.size // self.channels

    @property
    def trusted_variance(self) -> Float[Array, ""]:
        """The largest variance of the series that inference is believed at."""
        factor = _TRUSTED_VARYING if self.shared.varying_noise else _TRUSTED_VARIANCE
        return factor * self.marginal_variance[-1]

    def overshoot(self, cells: Float[Array, "*blocks size"]) -> Float[Array, ""]:
        """How far the observed cells leave the training range: 1 is too far to trust a kernel."""
        rows = cells.reshape(-1, self.channels)
        low, high = self.limits[:1], self.limits[1:]
        rows = jnp.where(jnp.isnan(rows), low, rows)
        beyond = jnp.maximum(jnp.maximum(low - rows, rows - high), 0)
        margin = _RANGE_MARGIN * (high - low) + jnp.sqrt(self.marginal_variance)[None] / 100
        return jnp.max(beyond / margin)

    def prior(self) -> Gaussian:
        """The belief about a block when nothing is known."""
        std = jnp.sqrt(per_cell(self.marginal_variance, self.size))
        return Gaussian(jnp.zeros_like(std), jnp.diag(std))


class Filtered(NamedTuple):
    """What a history says about its last block."""

    belief: Gaussian
    informed: Bool[Array, ""]
    """False if nothing was observed, or so long ago that the belief is no better than the prior."""
    converged: Bool[Array, ""]


def filter_history(
    network: KernelNetwork, blocks: Float[Array, "blocks size"], exact: bool = False
) -> Filtered:
    """Stage 1, block after block."""
    if len(blocks) == 1:
        return first_block(network, blocks[0], exact)
    relevant = within_memory(blocks, network.order)
    return _scan_blocks(network, blocks, relevant, exact, keep=False)[0]


def smooth_history(
    network: KernelNetwork, blocks: Float[Array, "blocks size"], exact: bool = False
) -> tuple[Float[Array, " rows"], Float[Array, " rows"], Bool[Array, ""]]:
    """The series' mean and variance given all the blocks, and whether stage 1 converged."""
    states, links = _scan_blocks(network, blocks, jnp.ones(len(blocks), bool), exact, keep=True)[1]
    moments = smooth(states.belief, links)
    mean, variance = (series_cells(moment.ravel(), network.channels) for moment in moments)
    return *_towards_prior(network, mean, variance, variance), states.converged.all()


def predict(
    network: KernelNetwork, state: Filtered, future: Float[Array, " cells"], exact: bool = False
) -> tuple[Float[Array, " horizon"], Float[Array, " horizon"]]:
    """Stage 2 for the series itself. It fades to the prior as the variance outgrows the prior's."""
    moments = propagate(network.transition, state.belief, future, exact)
    mean, variance = (series_cells(moment, network.channels) for moment in moments)
    return _towards_prior(network, mean, variance, jax.lax.cummax(variance), state.informed)


def _towards_prior(
    network: KernelNetwork, mean: Array, variance: Array, peak: Array, informed: Array | bool = True
) -> tuple[Array, Array]:
    limit = network.trusted_variance
    trust = jnp.where(informed, limit / jnp.maximum(peak, limit), 0)
    prior = (1 - trust) * network.marginal_variance[-1]
    return trust * mean, trust * jnp.minimum(variance, limit) + prior


def first_block(
    network: KernelNetwork, values: Array, exact: bool = False, restarts: bool = True
) -> Filtered:
    """Stage 1 on a block with nothing known before it."""
    guess = nearest_exemplar(network.exemplars, values)
    others = network.exemplars if restarts else None
    posterior = infer_block(Block(network.initial, values), guess, exact, others)
    informed = jnp.any(~jnp.isnan(values))
    return Filtered(posterior.belief, informed, posterior.converged | ~informed)


def _next_block(
    network: KernelNetwork, nodes: Node, previous: Gaussian, values: Array, exact: bool
) -> tuple[Filtered, Link | None]:
    block = Block(nodes, values, previous)
    guesses = jnp.stack(
        [
            mean_path(network.shared, previous.mean, values),
            nearest_exemplar(network.exemplars, values),
        ]
    )
    energies = jax.vmap(lambda guess: block.energy(block.unknowns(guess)))(guesses)
    seen = jnp.any(~jnp.isnan(values))
    posterior = infer_block(
        block, guesses[jnp.where(seen, jnp.argmin(energies), 0)], exact, network.exemplars
    )
    variance = jnp.mean(series_cells(posterior.belief.variance, network.channels))
    informed = seen | (variance < network.trusted_variance)
    return Filtered(posterior.belief, informed, posterior.converged | ~seen), posterior.link


def _scan_blocks(
    network: KernelNetwork, blocks: Array, relevant: Array, exact: bool, keep: bool
) -> tuple[Filtered, tuple[Filtered, Link]]:
    later_nodes = network.transition.lined_up(network.size)
    nothing = Filtered(network.prior(), jnp.array(False), jnp.array(True)), no_link(network.prior())

    def step(state: Filtered, inputs: tuple[Array, Array]) -> tuple:
        values, relevant = inputs
        # The initial nodes take over again whenever an outage has erased what came before.
        restart = relevant & ~state.informed & jnp.any(~jnp.isnan(values))
        result = compute_if(
            restart, lambda: (first_block(network, values, exact), nothing[1]), nothing
        )
        result = compute_if(
            state.informed,
            lambda: _next_block(network, later_nodes, state.belief, values, exact),
            result,
        )
        return result[0], result if keep else None

    return jax.lax.scan(step, nothing[0], (blocks, relevant))
