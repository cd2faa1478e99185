"""Random paths, from any of the models."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int, PRNGKeyArray

from jaxts._core import (
    Values,
    as_count,
    compiled,
    is_traced,
    non_finite,
    report,
    safe_sqrt,
    take_rows,
    unnamed,
    void_if_failed,
    worst,
)
from jaxts.var._data import MAX_CELLS, standard_length
from jaxts.var._filter import run_filter, steady_cholesky
from jaxts.var._history import (
    FAILURES,
    as_history,
    check_model,
    extended,
    in_model_units,
    relevant_part,
    screened,
)
from jaxts.var._model import Model, State


class Path(NamedTuple):
    """One simulated future."""

    values: Float[Array, "length variables"]
    status: Int[Array, ""]


def simulate(
    key: PRNGKeyArray, model: Model, length: int, *, history: Any = None, times: Any = None
) -> Path:
    """One path of `length` typical steps with Gaussian noise. Use `jax.vmap` over keys for more.

    It continues `history`, whose gaps are drawn too. Without one it starts from the training mean,
    or from zero for a model of `from_coefficients`.
    """
    check_model(model)
    if history is None and times is not None:
        raise ValueError("`times` says when each row of `history` was taken, but there is none.")
    past = None
    if history is not None:
        values = relevant_part(model, as_history(model, history, times))
        values, elapsed = extended(model, values, 0, times, None)
        past = screened(model, values), elapsed
    length = as_count(length, "length", maximum=MAX_CELLS // model.num_variables)
    rows = length if is_traced(key, model.status, past) else standard_length(length)
    path = _simulate(key, unnamed(model), past, np.int32(length), rows=rows)
    return report(take_rows(path, slice(length)), **FAILURES)


@compiled
def _simulate(
    key: PRNGKeyArray, model: Model, past: tuple[Values, Values] | None, length: Array, *, rows: int
) -> Path:
    state_key, noise_key = jax.random.split(key)
    start, status = (
        (model.start(), model.status) if past is None else _after(state_key, model, *past)
    )
    one = jnp.ones((), model.scaling.scale.dtype)

    def advance(known: tuple[Any, State], normal: Array) -> tuple[tuple[Any, State], Array]:
        mean, variance = model.predict(*known, one), model.noise_variance(*known, one)
        row = mean + jnp.sqrt(variance) * normal
        # A drawn row is no evidence of how well the model forecasts.
        reviewed = model.review(*known, jnp.full_like(row, jnp.nan), mean, variance)
        return (model.remember(reviewed, known[1], row, one), model.absorb(*known, row, one)), row

    normals = jax.random.normal(noise_key, (rows, model.num_variables), one.dtype)
    normals @= steady_cholesky(model.noise_correlation()).T
    values = model.restore(jax.lax.scan(advance, start, normals)[1])
    # An unstable model may overflow in the padding alone.
    wanted = jnp.arange(rows, dtype=length.dtype)[:, None] < length
    return void_if_failed(Path(values, worst(status, non_finite(jnp.where(wanted, values, 0)))))


def _after(
    key: PRNGKeyArray, model: Model, rows: Values, elapsed: Values
) -> tuple[tuple[Any, State], Int[Array, ""]]:
    """The memory after a history and one draw of the state, and their status."""
    values, steps, status = in_model_units(model, rows, elapsed)
    belief, _, _ = run_filter(model, values, steps, jnp.zeros(len(rows), bool))
    variances, axes = jnp.linalg.eigh(jax.lax.stop_gradient(belief.covariance))
    shift = axes @ (safe_sqrt(variances) * jax.random.normal(key, axes.shape[:1], axes.dtype))
    return (belief.memory, belief.state + shift.reshape(belief.state.shape)), status
