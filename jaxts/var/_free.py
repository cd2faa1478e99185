"""Unrestricted lag matrices, used as far as they predict rows that they were not fitted to.

A candidate is a ridge VAR of some order and penalty, shrunk towards one of three forecasts: the
shared model's, the last value, or the mean. Each is fitted to the first rows and scored on the
next, at four origins. The result is their average, weighted by those scores.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax.scipy.linalg import solve_triangular
from jaxtyping import Array, Float

from jaxts._core import safe_sqrt

_SHARED, _LAST, _MEAN = range(3)
_PENALTIES = (1e-2, 1.0, 8.0, 64.0, 512.0, 1e9)
# Shares of the total weight. They are uneven so that rounding never decides a row's fold.
_ORIGINS = (0.40003, 0.55003, 0.70003, 0.85003)


class FreeFit(NamedTuple):
    """forecast = `share` x the shared forecast + `bias` + Σ `weights`[i] lag[i].

    `optimism` is the factor by which squared errors on new rows exceed those on the fitted rows.
    """

    share: Float[Array, " variables"]
    bias: Float[Array, " variables"]
    weights: Float[Array, "lags variables variables"]
    optimism: Float[Array, " variables"]


class _Moments(NamedTuple):
    """Weighted sums over some rows. The regressors start with a constant."""

    gram: Float[Array, "regressors regressors"]
    cross: Float[Array, "regressors targets"]
    squares: Float[Array, " targets"]


def fit_free(
    lags: Float[Array, "rows lags variables"],
    shared: Float[Array, "rows variables"],
    values: Float[Array, "rows variables"],
    weight: Float[Array, " rows"],
) -> FreeFit:
    rows, order, variables = lags.shape
    count = jnp.maximum(jnp.sum(weight), 1)
    # One lag and then differences span the same space, and are far less collinear.
    raw = jnp.concatenate([lags[:, :1], -jnp.diff(lags, axis=1)], axis=1).reshape(rows, -1)
    centre = weight @ raw / count
    spread = safe_sqrt(weight @ (raw - centre[None]) ** 2 / count)
    per_unit = jnp.where(spread > 1e-4, 1 / jnp.maximum(spread, 1e-4), 0)
    regressors = jnp.column_stack([jnp.ones_like(weight), (raw - centre[None]) * per_unit[None]])
    targets = jnp.concatenate([values - shared, values - lags[:, 0], values], axis=1)

    progress = (jnp.cumsum(weight) - weight / 2) / count
    fold = jnp.sum(progress[:, None] > jnp.asarray(_ORIGINS, weight.dtype)[None], axis=1)
    member = jax.nn.one_hot(fold, len(_ORIGINS) + 1, dtype=weight.dtype, axis=0) * weight[None]
    weighted = member[:, None] * regressors.T[None]
    folds = _Moments(weighted @ regressors, weighted @ targets, member @ targets**2)
    so_far = jax.tree.map(lambda sums: jnp.cumsum(sums, axis=0), folds)
    fits = jax.vmap(lambda moments: _candidates(moments, order, variables))(so_far)
    following = jax.tree.map(lambda sums: sums[1:], folds)
    errors = jnp.sum(jax.vmap(_squared_errors)(fits[:-1], following), axis=0)

    held_out = jnp.sum(member[1:], axis=0)
    errors = errors.reshape(*errors.shape[:2], 3, variables)
    odds = _candidate_weights(errors, count, jnp.sum(held_out))
    final = fits[-1].reshape(*fits.shape[1:-1], 3, variables)
    solution = jnp.sum(odds[:, :, None] * final, axis=(0, 1, 3))
    shares = jnp.sum(odds, axis=(0, 1))

    fitted = shares[_SHARED][None] * shared + shares[_LAST][None] * lags[:, 0]
    in_sample = held_out @ (values - fitted - regressors @ solution) ** 2
    optimism = (jnp.sum(odds * errors, axis=(0, 1, 2)) + 1e-3) / (in_sample + 1e-3)
    slopes = solution[1:] * per_unit[:, None]
    weights = _undifferenced(slopes.reshape(order, variables, variables).mT)
    return FreeFit(
        share=shares[_SHARED],
        bias=solution[0] - centre @ slopes,
        weights=weights.at[0].add(jnp.diag(shares[_LAST])),
        optimism=jnp.maximum(optimism, 1),
    )


def _candidates(
    moments: _Moments, order: int, variables: int
) -> Float[Array, "penalties orders regressors targets"]:
    """Every candidate's coefficients. One Cholesky factor serves all the nested orders."""
    gram, cross, _ = moments
    dtype = gram.dtype
    count = jnp.maximum(gram[0, 0], 1e-6)
    centre, level = gram[0, 1:] / count, cross[0] / count
    centred = gram[1:, 1:] - count * jnp.outer(centre, centre)
    lag = jnp.repeat(jnp.arange(1, order + 1, dtype=dtype), variables)
    nested = lag[None] <= jnp.arange(1, order + 1, dtype=dtype)[:, None]
    rounding = 8 * (len(lag) + 4) * float(jnp.finfo(dtype).eps) * jnp.diag(gram)[1:]
    towards_mean = jnp.arange(len(level)) >= _MEAN * variables

    def solve(penalty: Array) -> Array:
        factor = jnp.linalg.cholesky(centred + jnp.diag(penalty * lag + rounding))
        inverse = solve_triangular(factor, jnp.eye(len(lag), dtype=dtype), lower=True)
        rotated = inverse @ (cross[1:] - count * jnp.outer(centre, level))
        slopes = jnp.einsum("ji,ojt->oit", inverse, jnp.where(nested[..., None], rotated[None], 0))
        intercept = jnp.where(towards_mean, 1, count / (count + penalty)) * level
        intercept = intercept[None] - jnp.einsum("i,oit->ot", centre, slopes)
        return jnp.concatenate([intercept[:, None], slopes], axis=1)

    return jax.vmap(solve)(jnp.asarray(_PENALTIES, dtype))


def _squared_errors(
    fits: Float[Array, "penalties orders regressors targets"], rows: _Moments
) -> Float[Array, "penalties orders targets"]:
    pull = jnp.einsum("ij,pojt->poit", rows.gram, fits) - 2 * rows.cross[None, None]
    squares = rows.squares[None, None]
    # The difference cannot be trusted below the rounding of its terms.
    return jnp.maximum(squares + jnp.sum(fits * pull, axis=2), 4e-6 * squares)


def _candidate_weights(
    errors: Float[Array, "penalties orders 3 variables"], rows: Array, held_out: Array
) -> Float[Array, "penalties orders 3 variables"]:
    """Posterior weights from the held-out likelihood, tempered by a half."""
    penalties, orders, _, variables = errors.shape
    dtype = errors.dtype
    # Two imagined rows keep a variable that happened to sit still from deciding for the rest.
    baseline = jnp.min(errors, axis=(0, 1, 2)) / jnp.maximum(held_out, 1)
    own = jnp.log(errors + (2 * baseline + 0.02 * jnp.mean(baseline) + 1e-6)[None, None, None])
    # A variable has its own say once it has many rows; until then, it goes with the others.
    say = rows / (rows + 100)
    pooled = jnp.mean(own, axis=3, keepdims=True)
    deviance = held_out * (say * own + (min(variables, 4) - say) * pooled)

    # Below ten rows for each coefficient of an equation, the prior favours the shared model alone.
    scarcity = 2 * jnp.log(10 * (variables + 1) / rows)
    untouched = (jnp.arange(penalties) == penalties - 1).astype(dtype)
    on_shared = scarcity + untouched * jnp.maximum(scarcity, 0)
    prior = on_shared[:, None, None] * jax.nn.one_hot(_SHARED, 3, dtype=dtype)[None, None]
    prior -= jnp.log(jnp.arange(1, orders + 1, dtype=dtype))[None, :, None]
    return jax.nn.softmax(prior[..., None] - deviance / 4, axis=(0, 1, 2))


def _undifferenced(slopes: Float[Array, "lags variables variables"]) -> Array:
    """Coefficients of lags, from those of the first lag and the successive differences."""
    as_older = jnp.concatenate([slopes[:1], -slopes[1:]])
    return as_older + jnp.concatenate([slopes[1:], jnp.zeros_like(slopes[:1])])
