"""The perceptron as a NumPyro model, and two ways to draw from its posterior."""

from typing import Any, NamedTuple, cast

import jax
import jax.numpy as jnp
import numpyro
import numpyro.distributions as dist
import optax
from jaxtyping import Array, Bool, Float, Int, PRNGKeyArray
from numpyro.infer import SVI, TraceMeanField_ELBO
from numpyro.infer.util import potential_energy

from jaxts._core import Status, flag, masked_mean, spread_rows, worst
from jaxts.baselines._chains import run_chain
from jaxts.baselines._diagnostics import chain_status
from jaxts.baselines._network import Network

_NUM_DRAWS = 200
_NOISE_FLOOR = 0.01
_BATCH = 128
_LEARNING_RATE = 0.02
_CHAINS = 4
_TREE_DEPTH = 7
_JUDGED_WINDOWS = 32

# The weights of a network, each with a standard normal prior.
Latents = dict[str, Array]


class Examples(NamedTuple):
    """One-step examples, which fill the first slots."""

    windows: Float[Array, "slots order"]
    targets: Float[Array, " slots"]
    filled: Bool[Array, " slots"]


def _shapes(order: int, hidden: int) -> dict[str, tuple[int, ...]]:
    return {"W": (order, hidden), "b": (hidden,), "v": (hidden,), "a": (order,), "c": (), "s": ()}


def _network(latents: Latents, prior_scale: Float[Array, ""]) -> Network:
    order, hidden = latents["W"].shape
    return Network(
        hidden_weights=prior_scale * latents["W"] / order**0.5,
        hidden_bias=latents["b"],
        output_weights=latents["v"] / hidden**0.5,
        linear_weights=latents["a"] / order**0.5,
        intercept=latents["c"],
        noise=_NOISE_FLOOR + jnp.exp(latents["s"] - 1),
    )


def _model(examples: Examples, prior_scale: Array, hidden: int, weight: Any = 1.0) -> None:
    latents: dict[str, Any] = {
        name: numpyro.sample(name, dist.Normal(jnp.zeros(shape)).to_event(len(shape)))
        for name, shape in _shapes(examples.windows.shape[1], hidden).items()
    }
    network = _network(latents, prior_scale)
    likelihood = dist.Normal(jax.vmap(network.predict)(examples.windows), network.noise)
    with numpyro.handlers.scale(scale=weight):
        numpyro.sample("x", likelihood.mask(examples.filled).to_event(1), obs=examples.targets)


def _initial_latents(key: PRNGKeyArray, order: int, hidden: int) -> Latents:
    shapes = _shapes(order, hidden)
    keys = dict(zip(shapes, jax.random.split(key, len(shapes)), strict=True))
    return {name: 0.3 * jax.random.normal(keys[name], shape) for name, shape in shapes.items()}


def _predictions(networks: Network, windows: Float[Array, "windows order"]) -> Array:
    return jax.vmap(lambda network: jax.vmap(network.predict)(windows))(networks)


def sample_by_svi(
    key: PRNGKeyArray, examples: Examples, prior_scale: Array, hidden: int, steps: int
) -> tuple[Network, Int[Array, ""]]:
    """Draws from the independent normals that maximise the evidence lower bound, and a status."""
    start_key, fit_key, batch_key, draw_key = jax.random.split(key, 4)
    start = _initial_latents(start_key, examples.windows.shape[1], hidden)

    def guide(*_: Any) -> Latents:
        latents: dict[str, Any] = {}
        for name, value in start.items():
            mean: Any = numpyro.param(f"{name}_mean", value)
            log_std: Any = numpyro.param(f"{name}_log_std", jnp.full_like(value, -4))
            normal = dist.Normal(mean, jnp.exp(log_std))
            latents[name] = numpyro.sample(name, normal.to_event(value.ndim))
        return latents

    count = jnp.maximum(jnp.sum(examples.filled), 1)

    def minibatch_model(rows: Int[Array, " batch"]) -> None:
        _model(Examples(*(a[rows] for a in examples)), prior_scale, hidden, count / _BATCH)

    optimiser = optax.adam(optax.cosine_decay_schedule(_LEARNING_RATE, steps))
    svi = SVI(minibatch_model, guide, optimiser, TraceMeanField_ELBO())
    batches = jax.random.randint(batch_key, (steps, _BATCH), 0, count)
    state, _ = jax.lax.scan(svi.update, svi.init(fit_key, batches[0]), batches)
    fitted = numpyro.handlers.substitute(guide, svi.get_params(state))

    def draw(key: PRNGKeyArray) -> Network:
        with numpyro.handlers.seed(rng_seed=key):
            return _network(cast(Latents, fitted()), prior_scale)

    networks = jax.vmap(draw)(jax.random.split(draw_key, _NUM_DRAWS))
    return networks, _svi_status(networks, examples)


def _svi_status(networks: Network, examples: Examples) -> Int[Array, ""]:
    """At the optimum the noise level equals the draws' error on the training data."""
    some = jax.tree.map(lambda leaf: leaf[:16], networks)
    squares = jnp.mean((_predictions(some, examples.windows) - examples.targets[None]) ** 2, axis=0)
    error = jnp.maximum(jnp.sqrt(masked_mean(squares, examples.filled)), _NOISE_FLOOR)
    ratio = error / jnp.mean(networks.noise)
    return worst(
        flag(~(ratio < 1.5), Status.SAMPLER_FAILED),
        flag(jnp.abs(jnp.log(ratio)) > 0.25, Status.NOT_CONVERGED),
    )


def sample_by_nuts(
    key: PRNGKeyArray, examples: Examples, prior_scale: Array, hidden: int, steps: int
) -> tuple[Network, Int[Array, ""]]:
    """Draws from chains that start apart, thinned evenly, and a status."""

    def potential(latents: Latents) -> Any:
        return potential_energy(_model, (examples, prior_scale, hidden), {}, latents)

    def chain(key: PRNGKeyArray) -> tuple[Network, Bool[Array, " draws"]]:
        start_key, chain_key = jax.random.split(key)
        start = _initial_latents(start_key, examples.windows.shape[1], hidden)
        latents, diverged = run_chain(
            chain_key, potential, start, steps, max_tree_depth=_TREE_DEPTH
        )
        return jax.vmap(_network, (0, None))(latents, prior_scale), diverged

    chains, diverged = jax.lax.map(chain, jax.random.split(key, _CHAINS))
    networks = jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), chains)
    rows, _ = spread_rows(examples.filled, _JUDGED_WINDOWS)
    reported = jnp.column_stack([_predictions(networks, examples.windows[rows]), networks.noise])
    status = chain_status(reported.reshape(_CHAINS, steps, -1), diverged)
    stride = max(1, _CHAINS * steps // _NUM_DRAWS)
    return jax.tree.map(lambda leaf: leaf[::stride], networks), status
