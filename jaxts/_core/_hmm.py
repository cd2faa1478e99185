"""The forward filter of a hidden Markov chain.

It works with logarithms, so a state that the data has all but ruled out can still come back.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


def chain_step(
    log_prior: Float[Array, " states"],
    log_likelihood: Float[Array, " states"],
    log_transition: Float[Array, "states states"],
) -> tuple[Float[Array, " states"], Float[Array, " states"]]:
    """Weigh one row's evidence: the next row's log prior, and this row's log posterior.

    `log_transition[i, j]` is for a move from i to j. Any entry may be -inf, as long as one state
    stays possible. A row without evidence has equal likelihoods.
    """
    # A large common term would round the prior away.
    relative = log_likelihood - jax.lax.stop_gradient(jnp.max(log_likelihood))
    log_posterior = jax.nn.log_softmax(log_prior + relative)
    moves = log_posterior[:, None] + log_transition
    # The sum over an unreachable state's moves would have a NaN gradient.
    reachable = jnp.any(moves > -jnp.inf, axis=0)
    total = jax.nn.logsumexp(jnp.where(reachable[None], moves, 0), axis=0)
    return jnp.where(reachable, total, -jnp.inf), log_posterior


def filter_chain(
    log_prior: Float[Array, " states"],
    log_likelihoods: Float[Array, "rows states"],
    log_transition: Float[Array, "states states"],
) -> tuple[Float[Array, " states"], Float[Array, "rows states"]]:
    """`chain_step` over rows: the log prior of the row after the last, and each log posterior."""
    return jax.lax.scan(
        lambda prior, row: chain_step(prior, row, log_transition), log_prior, log_likelihoods
    )
