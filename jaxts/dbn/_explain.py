"""Explaining observations by stochastic simulation of the unrolled network."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, PRNGKeyArray

from jaxts._core import Status, as_count, compiled, flag, non_finite, report, void_if_failed, worst
from jaxts.dbn._conditioning import of_weights
from jaxts.dbn._evidence import Known, Readings, as_known
from jaxts.dbn._explanation import Explanation
from jaxts.dbn._network import DiscreteNetwork, GaussianNetwork, Network, check_network
from jaxts.dbn._posterior import Budget
from jaxts.dbn._steady import settling_steps
from jaxts.dbn._weighting import PATHS, of_tables

_MAX_BYTES = 2**31


def explain(
    key: PRNGKeyArray,
    model: Network,
    *,
    states: Readings | None = None,
    values: Readings | None = None,
    depth: int | None = None,
    effective_samples: int = 15_000,
    max_samples: int = 2**20,
    warm_up: int | None = None,
) -> Explanation:
    """P(every variable at every earlier step | evidence), for a network that has long been running.

    A discrete network is sampled forwards with the evidence held fixed and weighted by its
    probability. A continuous one is conditioned exactly on `values`, and samples only for `states`.
    If its loops would swing wider than the training data did, they are first damped until they do
    not. The cost is O(samples variables (warm_up + depth)).

        why = dbn.explain(key, model, values={("Top Temperature", 0): 131.0})
        print(why)

    Args:
        key: The source of the draws.
        model: Any network.
        states: {(variable, lag): state}. Lag 0 is now. A variable is a name or a position, and a
            state is a label or the number of a bin.
        values: {(variable, lag): value} in the data's units. A discrete network bins it.
            Here and in `states`, NaN or None is a gap, which says nothing. So is a value that was
            a sentinel in training.
        depth: The oldest lag to explain. By default, 2 `max_lag` before the oldest evidence.
        effective_samples: Draw until the weighted samples are worth this many. The standard
            errors are then about 0.5 / √effective_samples at most, so by default an error of 0.02
            is five of them.
        max_samples: Stop after so many paths all the same, with a warning.
        warm_up: The steps before the oldest lag. By default, as many as the network takes to forget
            its start, which keeps slowly switching variables right.
    """
    check_network(model)
    known, num_values = as_known(model, states, values)
    oldest = int(known.lags.max())
    depth = oldest + 2 * model.max_lag if depth is None else as_count(depth, "depth", oldest)
    warm_up = None if warm_up is None else as_count(warm_up, "warm_up", 0, 2**24)
    _check_size(model, len(known.lags), depth, warm_up)
    wanted = np.asarray(as_count(effective_samples, "effective_samples"), known.values.dtype)
    most = np.int32(as_count(max_samples, "max_samples", maximum=2**30))
    budget = Budget(wanted, most)
    why = _explain(
        key,
        model,
        known,
        budget,
        depth=depth,
        warm_up=warm_up,
        num_values=num_values if isinstance(model, GaussianNetwork) else 0,
    )
    return report(
        why,
        SAMPLER_FAILED="The evidence is impossible under this network, or too rare to sample.",
        FEW_EFFECTIVE_SAMPLES="The evidence is rare: raise `max_samples`, or give less of it.",
        NOT_CONVERGED=(
            "A variable behind the evidence hardly ever changes, so the result leans on how often "
            "each state occurred in training. Set `warm_up` to accept that, or to run longer."
        ),
        SOLVE_FAILED="An unstable network overflows in the long run. Set a short `warm_up`.",
    )


def _check_size(model: Network, nodes: int, depth: int, warm_up: int | None) -> None:
    count = len(model.names)
    size = 2 * (depth + 1) * count * PATHS
    if isinstance(model, GaussianNetwork):
        steps = settling_steps(model) if warm_up is None else warm_up
        size = 4 * (steps + depth) * count * max(count, nodes)
    if size > _MAX_BYTES:
        raise ValueError(
            f"Explaining {count} variables to lag {depth} passes the limit of "
            f"{_MAX_BYTES // 2**30} GB of samples. Lower `depth` or `warm_up`."
        )


@compiled
def _explain(
    key: PRNGKeyArray,
    model: Network,
    known: Known,
    budget: Budget,
    *,
    depth: int,
    warm_up: int | None,
    num_values: int,
) -> Explanation:
    discretiser = model.discretiser
    binned = jnp.sum(known.values[:, None] >= discretiser.edges[known.variables], 1, jnp.int32)
    states = jnp.where(jnp.isnan(known.values), known.states, binned)
    observed = jnp.full((depth + 1, len(model.parents)), -1, jnp.int32)
    observed = observed.at[known.lags, known.variables].set(states)
    behind = _behind(model, known)
    if isinstance(model, GaussianNetwork):
        found = of_weights(
            key, model, known._replace(states=states), num_values, depth, budget, warm_up
        )
    else:
        assert isinstance(model, DiscreteNetwork)
        found = of_tables(key, model, observed, behind, budget, warm_up)

    stray = states >= discretiser.num_states[known.variables]
    status = worst(
        model.status,
        flag(jnp.isinf(known.values), Status.INFINITE_INPUT),
        flag(stray, Status.BAD_SETTING),
        jnp.where(
            non_finite(found.prior) > 0,
            np.int32(Status.SOLVE_FAILED),
            flag(~(found.effective_samples > 0), Status.SAMPLER_FAILED),
        ),
        non_finite(found.probabilities, found.mean),
        flag(found.effective_samples < budget.effective_samples, Status.FEW_EFFECTIVE_SAMPLES),
        flag(found.unsettled & behind, Status.NOT_CONVERGED),
    )
    found = void_if_failed(found, status)
    readings = jnp.full(observed.shape, jnp.nan, known.values.dtype)
    return Explanation(
        posterior=found.probabilities,
        prior=jnp.broadcast_to(found.prior, found.probabilities.shape),
        standard_error=found.standard_error,
        mean=found.mean,
        std=found.std,
        divergence=found.divergence,
        evidence=observed,
        readings=readings.at[known.lags, known.variables].set(known.values),
        effective_samples=found.effective_samples,
        num_samples=found.num_samples,
        warm_up=found.warm_up,
        parents=model.parents,
        lags=model.lags,
        discretiser=discretiser,
        status=status,
    )


def _behind(model: Network, known: Known) -> Bool[Array, " variables"]:
    """The variables of the evidence and their ancestors."""

    def widen(_: Array, reached: Array) -> Array:
        return reached.at[model.parents].max(reached[:, None] & (model.parents >= 0))

    start = jnp.zeros(len(model.parents), bool).at[known.variables].set(True)
    return jax.lax.fori_loop(0, len(start), widen, start)
