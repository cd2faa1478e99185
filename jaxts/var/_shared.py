"""The few coefficients that every variable shares, with their shrinkage set by the evidence."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxts.var._memory import DRIFT, SIGNALS
from jaxts.var._space import OWN

# Prior standard deviations of a coefficient, over which the fit averages.
_PRIOR_SCALES = (0.01, 0.03, 0.1, 0.3, 1.0)
# The coefficient of a variable's own drift sets how fast its level moves. At -1/2 the forecast is
# the running mean and at 1/2 the recent level, and neither should need strong evidence.
_DRIFT_SCALE = 0.5
_TINY = 1e-12


def fit_shared(
    terms: Float[Array, "rows mixtures signals variables"],
    target: Float[Array, "rows variables"],
    weight: Float[Array, "rows variables"],
) -> Float[Array, "mixtures signals"]:
    """Regress `target` on `terms`, with every weighted cell as one observation."""
    rows, variables = target.shape
    data = jnp.concatenate([terms.reshape(rows, -1, variables), target[:, None]], axis=1)
    data = _decorrelated(data, weight)

    # Noisy variables count for less, but a variance from a few rows is trusted only halfway.
    squares = jnp.sum(weight * data[:, -1] ** 2, axis=0)
    count = jnp.maximum(jnp.sum(weight), 1)
    variance = squares / jnp.maximum(jnp.sum(weight, axis=0), 1) + jnp.sum(squares) / count
    precision = weight / (variance[None] + _TINY)
    moments = jnp.einsum("tiv,tjv->ij", data * precision[:, None], data)
    gram, cross, total = moments[:-1, :-1], moments[:-1, -1], moments[-1, -1] + _TINY

    def posterior(scales: Array) -> tuple[Array, Array]:
        # Some terms can coincide, so the ridge must outweigh the rounding of their products.
        ridge = total / count / scales**2 + 1e-5 * jnp.diag(gram)
        factor = jnp.linalg.cholesky(gram + jnp.diag(ridge))
        explained = solve_triangular(factor, cross, lower=True)
        left = jnp.maximum(1 - explained @ explained / total, 1e-5)
        evidence = -count / 2 * jnp.log(left) - jnp.sum(jnp.log(jnp.diag(factor) / jnp.sqrt(ridge)))
        return solve_triangular(factor.T, explained), evidence

    scales = np.repeat(np.array(_PRIOR_SCALES)[:, None], len(gram), axis=1)
    scales[:, OWN * SIGNALS + DRIFT] = np.maximum(_PRIOR_SCALES, _DRIFT_SCALE)
    coefficients, evidence = jax.vmap(posterior)(jnp.asarray(scales, target.dtype))
    return (jax.nn.softmax(evidence) @ coefficients).reshape(terms.shape[1:3])


def _decorrelated(
    data: Float[Array, "rows columns variables"], weight: Float[Array, "rows variables"]
) -> Float[Array, "rows columns variables"]:
    """Discount each row's mean, as generalised least squares does for a random row effect.

    A bad day moves every variable at once, and would otherwise count as that many observations.
    """
    used = (weight > 0).astype(data.dtype)
    counts = jnp.maximum(jnp.sum(used, axis=1), 1)
    means = jnp.sum(data * used[:, None], axis=2) / counts[:, None]
    between = jnp.sum(weight * means[:, -1:] ** 2)
    within = jnp.sum(weight * (data[:, -1] - means[:, -1:]) ** 2)
    size = jnp.sum(weight) / (jnp.sum(weight / counts[:, None]) + _TINY)
    ratio = (within + _TINY) / (jnp.maximum(size - 1, 1) * between + _TINY)
    kept = jnp.sqrt(jnp.clip(ratio, 1 / jnp.maximum(size, 1), 1))
    return data - (1 - kept) * means[:, :, None]
