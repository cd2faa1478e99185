"""Fitting the linear network, and using it to fill the gaps in training windows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import Gaussian, compute_if, condition, masked_mean
from jaxts.kdbn._cells import allowed_parents, per_cell
from jaxts.kdbn._data import Training
from jaxts.kdbn._linear import LinearNetwork, from_nodes
from jaxts.kdbn._windows import Windows, cut_windows
from jaxts.regression import fit_linear

_FILL_ROUNDS = 10
_MIN_NOISE_STD = 1e-5
# In standard errors.
_CHANCE_ERRORS = 2.9


def _fit_network(windows: Windows, order: Int[Array, ""], channels: int) -> LinearNetwork:
    """Ridge regressions on `order` lags that shrink towards a random walk, older lags the most."""
    size = windows.cells.shape[1] - channels
    lag = jnp.ceil(jnp.arange(size, 0, -1, dtype=windows.cells.dtype) / channels)

    def fit_node(channel: Array) -> tuple[Array, Array, Array]:
        parents, cell = windows.regression(channel, size)
        allowed = allowed_parents(channel, order * channels, size, channels)
        # Another sensor may well act after a dead time, so its prior decays more slowly.
        is_own = jnp.arange(size) % channels == 0
        prior_scale = jnp.where(is_own, lag**-2, 1 / lag)
        change = cell - parents[:, -channels]
        # Left in, a steady trend would look like an offset that swamps the signal.
        trend = masked_mean(change, ~jnp.isnan(change))
        model = fit_linear(
            jnp.where(allowed[None], parents, 0), change - trend, prior_scale=prior_scale
        )
        noise_std = jnp.maximum(jnp.sqrt(model.noise_variance), _MIN_NOISE_STD)
        standard_error = noise_std / jnp.sqrt(
            jnp.maximum(jnp.sum(~jnp.isnan(change), dtype=lag.dtype), 1)
        )

        def could_be_chance(estimate: Array) -> Array:
            return jax.nn.sigmoid(_CHANCE_ERRORS**2 - (estimate / standard_error) ** 2)

        # A pull towards the mean that could be chance is dropped, as in a Dickey-Fuller test, and
        # then so is such a trend. Kept, either would mislead a random walk far ahead.
        pull = jnp.sum(jnp.where(is_own, model.coefficients, 0))
        walks = could_be_chance(pull)
        intercept = model.intercept + trend + walks * pull * model.origin[-channels]
        intercept *= 1 - walks * could_be_chance(intercept)
        return model.coefficients.at[-channels].add(1 - walks * pull), intercept, noise_std

    nodes = jax.vmap(fit_node)(jnp.arange(channels, dtype=jnp.int32))
    return from_nodes(*nodes, start=_typical_block(windows, size))


def _typical_block(windows: Windows, size: int) -> Gaussian:
    """The Gaussian with the mean and covariance of the blocks in the training data."""
    blocks, used = windows.cells[:, -size:], windows.used[:, None]
    mean = masked_mean(blocks, used)
    count = jnp.maximum(jnp.sum(used, dtype=blocks.dtype), 1)
    deviations = jnp.where(used, blocks - mean[None], 0) / jnp.sqrt(count)
    jitter = 10 * _MIN_NOISE_STD * jnp.eye(size, dtype=blocks.dtype)
    return Gaussian(mean, jnp.hstack([deviations.T, jitter])).compact()


def training_windows(
    data: Training, order: Array, max_order: int, limit: int
) -> tuple[Windows, Int[Array, " windows"]]:
    """Up to `limit` windows with `order` rows of past and their gaps drawn, and their last rows."""
    windows, last = cut_windows(data, order, max_order, limit)
    return fill_and_fit(data, windows, order, windows.used[None][:0])[0], last


def fill_and_fit(
    data: Training, windows: Windows, order: Int[Array, ""], subsets: Bool[Array, "subsets windows"]
) -> tuple[Windows, LinearNetwork]:
    """The windows with their gaps drawn, and a linear network fitted to each subset of them.

    Stochastic EM alternately fits the network and draws each window's gaps from it. Draws, unlike
    means, leave the noise level and the coefficients unbiased. The subsets are further rounds of
    the same loop, so that the fit is compiled once.
    """
    channels, noise = data.table.shape[1], windows.noise()
    has_gaps = windows.has_gaps((order + 1) * channels)

    def redraw(network: LinearNetwork) -> Array:
        prior = _typical_window(network, channels)

        def draw(window: tuple[Array, Array]) -> Array:
            posterior = condition(prior, window[0]).posterior
            return posterior.mean + posterior.root @ window[1]

        return jax.lax.map(draw, (windows.with_gaps, noise), batch_size=min(256, len(noise)))

    def step(cells: Array, plan: tuple[Array, Array]) -> tuple[Array, LinearNetwork]:
        used, filling = plan

        def fit() -> tuple[Array, LinearNetwork]:
            network = _fit_network(windows._replace(cells=cells, used=used), order, channels)
            return compute_if(filling, lambda: redraw(network), cells), network

        return compute_if(has_gaps | ~filling, fit, (cells, blank))

    # From straight lines alone, sparse data would look smooth and EM would never learn otherwise.
    jolts = per_cell(jax.vmap(_roughness, 1)(data.table), noise.shape[1])[None] * noise[:, ::-1]
    rough = windows.cells + jnp.where(windows.observed | ~has_gaps, 0, jolts)
    square = jnp.zeros((noise.shape[1] - channels,) * 2, noise.dtype)
    blank = LinearNetwork(square, Gaussian(square[0], square), Gaussian(square[0], square))
    used = jnp.vstack([jnp.tile(windows.used, (_FILL_ROUNDS, 1)), subsets])
    cells, networks = jax.lax.scan(step, rough, (used, jnp.arange(len(used)) < _FILL_ROUNDS))
    return windows._replace(cells=cells), jax.tree.map(lambda a: a[_FILL_ROUNDS:], networks)


def _typical_window(network: LinearNetwork, channels: int) -> Gaussian:
    """The network's distribution of one block and the row after it."""
    block = network.advance(network.start)
    after = network.advance(block)
    size = len(block.mean)
    mean = jnp.concatenate([block.mean, after.mean[:channels]])
    root = jnp.vstack([jnp.pad(block.root, ((0, 0), (0, size))), after.root[:channels]])
    return Gaussian(mean, root).compact()


def _roughness(values: Float[Array, " rows"]) -> Float[Array, ""]:
    """The mean size of the jumps between successive observations."""
    rows = jnp.arange(len(values), dtype=jnp.int32)
    latest = values[jax.lax.cummax(jnp.where(jnp.isnan(values), 0, rows))]
    jumped = ~jnp.isnan(values[1:] + latest[:-1])
    return masked_mean(jnp.abs(jnp.diff(jnp.where(jnp.isnan(latest), 0, latest))), jumped)
