"""Fitting the linear network, and using it to fill the gaps in training windows."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import Gaussian, compute_if, condition, masked_mean, spread_rows
from jaxts.kdbn._cells import allowed_parents, per_cell
from jaxts.kdbn._data import Training
from jaxts.kdbn._linear import LinearNetwork, from_nodes
from jaxts.kdbn._windows import Windows, cut_windows
from jaxts.regression import fit_linear

_FILL_ROUNDS = 10
_MIN_NOISE_STD = 1e-5
# In standard errors.
_CHANCE_ERRORS = 2.9


def fit_linear_network(windows: Windows, order: Int[Array, ""], channels: int) -> LinearNetwork:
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


def _fill_gaps(
    windows: Windows, order: Int[Array, ""], roughness: Float[Array, " channels"]
) -> Windows:
    """Stochastic EM: alternately fit the linear network and draw each window's gaps from it.

    Draws, unlike means, leave the noise level and the coefficients unbiased.
    """

    def refill(windows: Windows, _: None) -> tuple[Windows, None]:
        prior = _typical_window(fit_linear_network(windows, order, channels), channels)

        def draw(window: tuple[Array, Array]) -> Array:
            posterior = condition(prior, window[0]).posterior
            return posterior.mean + posterior.root @ window[1]

        cells = jax.lax.map(draw, (windows.with_gaps, noise), batch_size=min(256, len(noise)))
        return windows._replace(cells=cells), None

    # From straight lines alone, sparse data would look smooth and EM would never learn otherwise.
    noise, channels = windows.noise(), len(roughness)
    jolts = jnp.where(
        windows.observed, 0, per_cell(roughness, noise.shape[1])[None] * noise[:, ::-1]
    )
    rough = windows._replace(cells=windows.cells + jolts)
    return compute_if(
        windows.has_gaps((order + 1) * channels),
        lambda: jax.lax.scan(refill, rough, length=_FILL_ROUNDS)[0],
        windows,
    )


def _typical_window(network: LinearNetwork, channels: int) -> Gaussian:
    """The network's distribution of one block and the row after it."""
    block = network.advance(network.start)
    after = network.advance(block)
    size = len(block.mean)
    mean = jnp.concatenate([block.mean, after.mean[:channels]])
    root = jnp.vstack([jnp.pad(block.root, ((0, 0), (0, size))), after.root[:channels]])
    return Gaussian(mean, root).compact()


def training_windows(
    data: Training, order: Array, max_order: int, limit: int
) -> tuple[Windows, Int[Array, " windows"]]:
    """Up to `limit` windows with `order` rows of past and their gaps drawn, and their last rows."""
    last, used = spread_rows(data.has_past(order), limit)
    windows = cut_windows(data.table, data.sequence, last, used, max_order)
    return _fill_gaps(windows, order, jax.vmap(_roughness, 1)(data.table)), last


def _roughness(values: Float[Array, " rows"]) -> Float[Array, ""]:
    """The mean size of the jumps between successive observations."""
    rows, real = spread_rows(~jnp.isnan(values), len(values))
    jumps = jnp.diff(jnp.where(real, values[rows], 0))
    return masked_mean(jnp.abs(jumps), real[1:])
