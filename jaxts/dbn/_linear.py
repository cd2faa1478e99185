"""Running a linear-Gaussian network forwards, in standardised units."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from jaxts._core import compute_if
from jaxts.dbn._network import GaussianNetwork

# The latest gaps of a history are inferred exactly. Older ones share as many more sources of noise.
_EXACT_GAPS = 192


def predict(model: GaussianNetwork, ring: Array, time: Array) -> Float[Array, "variables columns"]:
    """Σ weight parent, for each column of a ring that holds time t at t modulo its length."""
    parents = ring[(time - model.lags) % len(ring), jnp.maximum(model.parents, 0)]
    return jnp.sum(model.weights[..., None] * parents, axis=1, where=model.parents[..., None] >= 0)


def propagate(
    model: GaussianNetwork,
    shocks: Float[Array, "steps variables columns"],
    past: Float[Array, "max_lag variables columns"] | None = None,
) -> Float[Array, "steps variables columns"]:
    """x[t] = Σ weight parent + shocks[t], after `past` or from rest."""
    if past is None:
        past = jnp.zeros((model.max_lag, *shocks.shape[1:]), shocks.dtype)

    def step(ring: Array, given: tuple[Array, Array]) -> tuple[Array, Array]:
        time, shock = given
        row = predict(model, ring, time) + shock
        return ring.at[time % len(ring)].set(row), row

    return jax.lax.scan(step, past, (jnp.arange(len(shocks), dtype=jnp.int32), shocks))[1]


def impulse_responses(model: GaussianNetwork, steps: int) -> Float[Array, "steps variables shocks"]:
    """How each variable follows one standard deviation of each variable's noise."""
    return propagate(model, jnp.pad(jnp.diag(model.noise)[None], ((0, steps - 1), (0, 0), (0, 0))))


def drift(model: GaussianNetwork, steps: int, columns: int) -> Array:
    """Shocks that add the bias to the first column."""
    first = jnp.pad(model.bias[:, None], ((0, 0), (0, columns - 1)))
    return jnp.broadcast_to(first, (steps, *first.shape))


def last_window(
    model: GaussianNetwork, history: Float[Array, "rows variables"]
) -> Float[Array, "max_lag variables columns"]:
    """The last rows given the whole history: their mean, then a square root of their covariance.

    Each gap brings one source of noise, and each later reading says something about those before
    it. A gap among the first `max_lag` rows has the variable's overall mean and spread.
    """
    exact = min(_EXACT_GAPS, history.size)
    sources = min(2 * exact, history.size)
    latest = history[-model.max_lag :, :, None]
    known = jnp.pad(jnp.where(jnp.isnan(latest), 0, latest), ((0, 0), (0, 0), (0, sources)))
    gappy = jnp.any(jnp.isnan(latest))
    return compute_if(gappy, lambda: _through_gaps(model, history, exact, sources), known)


def _through_gaps(model: GaussianNetwork, history: Array, exact: int, sources: int) -> Array:
    lag, dtype = model.max_lag, history.dtype
    gaps = jnp.isnan(history)
    age = jnp.cumsum(gaps.ravel()[::-1], dtype=jnp.int32)[::-1].reshape(gaps.shape) - 1
    source = jnp.where(age < sources, age, exact + age % exact)
    # Gaps that share a source take signs that cancel on average.
    sign = jax.random.rademacher(jax.random.key(0), gaps.shape, jnp.int32).astype(dtype)
    cells = gaps, jnp.where(gaps, 0, history), source, sign
    mean_column = jax.nn.one_hot(0, 1 + sources, dtype=dtype)[None]

    def fill(expected: Array, spread: Array, gap: Array, value: Array, *noise: Array) -> Array:
        fresh = (
            jax.nn.one_hot(1 + noise[0], 1 + sources, dtype=dtype) * (spread * noise[1])[:, None]
        )
        return jnp.where(gap[:, None], expected + fresh, value[:, None] * mean_column)

    def step(ring: Array, given: tuple[Array, ...]) -> tuple[Array, Array]:
        time, *row = given
        expected = predict(model, ring, time) + model.bias[:, None] * mean_column
        filled = fill(expected, model.noise, *row)
        errors = jnp.where(row[0][:, None], 0, filled - expected) / model.noise[:, None]
        return ring.at[time % lag].set(filled), errors[:, : 1 + exact]

    ring = jax.vmap(lambda *row: fill(0 * mean_column, jnp.ones_like(model.noise), *row))(
        *(part[:lag] for part in cells)
    )
    times = jnp.arange(len(history) - lag, dtype=jnp.int32)
    ring, errors = jax.lax.scan(step, ring, (times, *(part[lag:] for part in cells)))
    window = jnp.roll(ring, -len(times), axis=0)

    # Least squares on the errors, with a standard normal prior on the sources.
    errors = jnp.roll(errors.reshape(-1, 1 + exact), -1, axis=1)
    upper = jnp.linalg.qr(jnp.concatenate([errors, jnp.eye(1 + exact, dtype=dtype)]), mode="r")
    loading = window[..., 1 : 1 + exact].reshape(-1, exact)
    root = jax.scipy.linalg.solve_triangular(upper[:-1, :-1], loading.T, trans="T").T
    root = root.reshape(lag, -1, exact)
    mean = window[..., :1] - root @ upper[:-1, -1:]
    return jnp.concatenate([mean, root, window[..., 1 + exact :]], axis=-1)
