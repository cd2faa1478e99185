"""Good first chromosomes for VARGA, from methods that need no search."""

import jax
import jax.numpy as jnp
from jax.scipy.linalg import cho_solve
from jaxtyping import Array, Float

from jaxts.var._chromosome import Chromosome, encode
from jaxts.var._data import Panel, zero_filled
from jaxts.var._filter import steady_cholesky
from jaxts.var._fitness import Problem
from jaxts.var._search import Norm
from jaxts.var._yule_walker import autocovariances, whittle

# Per row. The last is so large that it gives the mean.
_RIDGES = (0.02, 0.2, 1.0, 1e9)
_DESCENT_STEPS = 50


def seeds(panel: Panel, problem: Problem, max_order: int, norm: Norm) -> Chromosome:
    """Ridge fits of order 1, the last value, Yule-Walker at each order, and a convex descent."""
    variables, dtype = len(panel.varies), problem.lags.dtype
    lags = jnp.where(jnp.any(problem.weight > 0, axis=0)[None], problem.lags, 0)
    first, identity = lags[:variables], jnp.eye(variables, dtype=dtype)

    def ridge_fit(ridge: Array) -> Array:
        factor = steady_cholesky(first @ first.T + ridge * identity)
        return cho_solve((factor, True), first @ problem.targets.T).T

    ridges = jnp.array(_RIDGES, dtype) * jnp.sum(panel.weight)
    one_lag = jnp.concatenate([jax.vmap(ridge_fit)(ridges), identity[None]])
    weights = [
        jnp.pad(one_lag[:, :, None], ((0, 0), (0, 0), (0, max_order - 1), (0, 0))),
        jnp.swapaxes(whittle(autocovariances(panel, max_order))[0][1:], 1, 2),
        _descend(problem._replace(lags=lags), norm).reshape(1, variables, max_order, variables),
    ]
    orders = jnp.array([1] * len(one_lag) + [*range(1, max_order + 1), max_order], jnp.int32)
    return Chromosome(encode(zero_filled(jnp.concatenate(weights)) / problem.bound), orders)


def _descend(problem: Problem, norm: Norm) -> Float[Array, "variables regressors"]:
    """Approach the least error within the bound, which at a fixed order is a convex problem.

    ADMM alternates a ridge fit, always with the same matrix, with shrinking the errors and
    clipping the coefficients.
    """
    lags, targets, bound = problem.lags, problem.targets, problem.bound
    identity = jnp.eye(len(lags), dtype=lags.dtype)
    inverse = cho_solve((steady_cholesky(lags @ lags.T + identity), True), identity)

    def step(state: tuple[Array, ...], _: None) -> tuple[tuple[Array, ...], None]:
        errors, error_debt, clipped, clip_debt = state
        free = ((targets - errors + error_debt) @ lags.T + clipped - clip_debt) @ inverse
        wanted = targets - free @ lags + error_debt
        charged = jnp.clip(wanted, -0.5, 0.5) if norm == "absolute" else wanted / 2
        error_debt = jnp.where(problem.weight > 0, charged, 0)
        clipped = jnp.clip(free + clip_debt, -bound, bound)
        return (wanted - error_debt, error_debt, clipped, clip_debt + free - clipped), None

    errors, weights = jnp.zeros_like(targets), jnp.zeros((len(targets), len(lags)), lags.dtype)
    return jax.lax.scan(step, (errors, errors, weights, weights), length=_DESCENT_STEPS)[0][2]
