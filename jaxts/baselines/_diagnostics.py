"""Whether Markov chains can be trusted, as a status that works under `jit` and `vmap`."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import Status, flag, worst

Draws = Float[Array, "chains draws quantities"]


def chain_status(
    draws: Draws,
    diverged: Bool[Array, "chains draws"],
    judged: Bool[Array, " quantities"] | None = None,
) -> Int[Array, ""]:
    """The status of the worst of the `judged` quantities, by default of all.

    Pass what will be reported, such as predictions: parameters may wander between equivalent
    modes without harm. Each chain needs at least four draws.

    | Status                | R-hat over | Effective samples under | Divergences over |
    |-----------------------|------------|-------------------------|------------------|
    | SAMPLER_FAILED        | 1.2        | 20                      | 10%              |
    | NOT_CONVERGED         | 1.05       |                         | 1%               |
    | FEW_EFFECTIVE_SAMPLES |            | 100                     |                  |

    A quantity that is not finite, or on which any chain never moves, is a failure too.
    """
    r_hat, effective = split_r_hat(draws), effective_sample_size(draws)
    divergences = jnp.mean(diverged, dtype=draws.dtype)
    moves = jnp.all(jnp.ptp(draws, axis=1) > 0, axis=0)

    def unless(holds: Bool[Array, " quantities"], status: Status) -> Int[Array, ""]:
        # NaN holds no condition, so it fails.
        return flag(~holds if judged is None else ~holds & judged, status)

    return worst(
        unless(
            moves & (r_hat <= 1.2) & (effective >= 20) & (divergences <= 0.1), Status.SAMPLER_FAILED
        ),
        unless((r_hat <= 1.05) & (divergences <= 0.01), Status.NOT_CONVERGED),
        unless(effective >= 100, Status.FEW_EFFECTIVE_SAMPLES),
    )


def split_r_hat(draws: Draws) -> Float[Array, " quantities"]:
    """sqrt(pooled variance / within-chain variance), over the halves of the chains."""
    half = draws.shape[1] // 2
    within, pooled = _variances(jnp.concatenate([draws[:, :half], draws[:, -half:]]))
    return jnp.sqrt(pooled / within)


def effective_sample_size(draws: Draws) -> Float[Array, " quantities"]:
    """All draws / (1 + 2 sum of autocorrelations), by Geyer's initial monotone sequence."""
    chains, length, _ = draws.shape
    spectrum = jnp.fft.rfft(draws - draws.mean(axis=1, keepdims=True), 2 * length, axis=1)
    power = jnp.mean(jnp.abs(spectrum) ** 2, axis=0)
    autocovariance = jnp.fft.irfft(power, axis=0)[: length // 2 * 2] / length
    within, pooled = _variances(draws)
    correlation = (1 - (within[None] - autocovariance) / pooled[None]).at[0].set(1)
    pairs = jax.lax.cummin(jnp.maximum(correlation[::2] + correlation[1::2], 0))
    # Antithetic chains can drive the sum to zero; credit them with at most tenfold.
    return chains * length / jnp.maximum(2 * jnp.sum(pairs, axis=0) - 1, 0.1)


def _variances(draws: Draws) -> tuple[Array, Array]:
    """The variance within chains, and the estimate that includes the variance between them."""
    chains, length, _ = draws.shape
    within = jnp.mean(jnp.var(draws, axis=1, ddof=1), axis=0)
    between = jnp.var(draws.mean(axis=1), axis=0, ddof=int(chains > 1))
    return within, within * (length - 1) / length + between
