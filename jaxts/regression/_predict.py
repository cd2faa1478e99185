"""One `predict` for every regressor."""

import abc
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts._core import (
    Names,
    NormalPrediction,
    Status,
    Values,
    as_named_matrix,
    compiled,
    data_status,
    flag,
    is_traced,
    judged,
    narrow,
    pad_front,
    padded_length,
    report,
    safe_sqrt,
    take_rows,
    unnamed,
    worst,
)
from jaxts.regression._data import Summary

# Queries go through in blocks, which bounds the kernel matrix that is held at once.
_BLOCK_ROWS = 4096


class Regressor(eqx.Module):
    """A fitted regression, for `predict`. Its values are in the data's own units."""

    noise_variance: eqx.AbstractVar[Float[Array, ""]]
    summary: eqx.AbstractVar[Summary]
    status: eqx.AbstractVar[Int[Array, ""]]
    names: eqx.AbstractVar[Names]

    @property
    def origin(self) -> Float[Array, " inputs"]:
        """The mean of the training inputs, from which the model measures all inputs."""
        return self.summary.origin

    @abc.abstractmethod
    def moments(
        self, x: Float[Array, "rows inputs"]
    ) -> tuple[Float[Array, " rows"], Float[Array, " rows"]]:
        """The predictive mean and variance, for complete inputs measured from `origin`."""


def predict(model: Regressor, x: Any) -> NormalPrediction:
    """The predictive distribution of the target, noise included, at each row of `x`.

    A row with a missing input gets the mean and variance of the training targets. A frame's
    columns are matched to the model's by name.
    """
    if not isinstance(model, Regressor):
        raise ValueError(f"`model` must be a fitted regression, but is a {type(model).__name__}.")
    if model.origin.ndim != 1:
        raise ValueError("`model` is a batch of models. Predict under `jax.vmap`.")
    x, dtype = as_named_matrix(x, "x", model.names), model.origin.dtype
    model = unnamed(model)
    rows, inputs = len(x), len(model.origin)
    if x.shape[1] != inputs:
        raise ValueError(
            f"`x` must have shape (rows, {inputs}) as in training, but has {x.shape}. "
            "For one row, pass `x[None]`."
        )
    if is_traced(model, x):
        return _predict(model, narrow(x, "x", dtype), centred=False)
    # Subtracting first keeps float64 inputs with a large offset apart.
    x = narrow(x - np.asarray(model.origin)[None], "x", dtype)
    padded = _predict(model, pad_front(x, padded_length(rows, 8, per_octave=2)), centred=True)
    return report(take_rows(padded, slice(len(padded.mean) - rows, None)))


@compiled
def _predict(model: Regressor, x: Values, *, centred: bool) -> NormalPrediction:
    x, summary = jnp.asarray(x), model.summary
    status = worst(model.status, flag(jnp.isinf(x), Status.INFINITE_INPUT))
    if not centred:
        # Narrowing came first, so the training range must stand out from its own offset.
        ends = jnp.stack([summary.origin - 2 * summary.spread, summary.origin + 2 * summary.spread])
        collapsed = (summary.spread > 0) & (ends[0] == ends[1])
        status = worst(status, data_status(ends), flag(collapsed, Status.LOST_PRECISION))
        x = x - summary.origin[None]
    known = jnp.isfinite(x) & summary.used[None]
    complete = jnp.all(known | ~summary.used[None], axis=1)
    mean, variance = _in_blocks(model, jnp.where(known, x, 0))
    mean = jnp.where(complete, mean, summary.target.offset)
    marginal = jnp.maximum(summary.target.scale**2, model.noise_variance)
    std = safe_sqrt(jnp.where(complete, variance, marginal))
    return judged(NormalPrediction(mean, std, status))


def _in_blocks(model: Regressor, x: Float[Array, "rows inputs"]) -> tuple[Array, Array]:
    if len(x) <= _BLOCK_ROWS:
        return model.moments(x)
    blocks = jnp.pad(x, ((0, -len(x) % _BLOCK_ROWS), (0, 0))).reshape(-1, _BLOCK_ROWS, x.shape[1])
    mean, variance = jax.lax.map(lambda block: model.moments(block), blocks)
    return mean.ravel()[: len(x)], variance.ravel()[: len(x)]
