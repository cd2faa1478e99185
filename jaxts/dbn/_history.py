"""From a history, gaps and all, to the start of a forecast or a simulation."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int, PRNGKeyArray

from jaxts._core import (
    Status,
    Values,
    flag,
    is_traced,
    pad_front,
    worst,
)
from jaxts.dbn._columns import check_order
from jaxts.dbn._discretiser import to_states
from jaxts.dbn._network import Network, check_network, read_rows
from jaxts.dbn._paths import Paths, Sampler, resample, start_paths

FAILURES = {
    "SAMPLER_FAILED": "The history is impossible under the network's tables.",
    "SOLVE_FAILED": "An unstable network overflows in the long run.",
}


def recent_rows(model: Network, history: Any) -> Values:
    """The rows that still matter, padded to one length."""
    check_network(model)
    check_order(model.discretiser.columns, history, "history")
    length = 2 * model.max_lag + 128
    return pad_front(read_rows(model, history, "history")[-length:], length)


def is_whole(model: Network, rows: Values) -> bool:
    """Whether the last `max_lag` rows are known to have no gap, which spares compiling a filter."""
    return not is_traced(rows) and not np.isnan(rows[-model.max_lag :]).any()


def after_history(
    key: PRNGKeyArray, sampler: Sampler, rows: Array, count: int, whole: bool
) -> tuple[Paths, Int[Array, ""]]:
    """Equally weighted paths that agree with the history."""
    start_key, filter_key, last_key = jax.random.split(key, 3)
    model, lag = sampler.model, sampler.model.max_lag
    known = to_states(model.discretiser.edges, rows)
    first = jnp.int32(len(known) - lag) if whole else _last_whole_window(known, lag)
    window = jax.lax.dynamic_slice_in_dim(known, first, lag)[..., None].astype(jnp.int8)
    paths = start_paths(start_key, model, lag, count)
    paths = paths._replace(ring=jnp.where(window >= 0, window, paths.ring))
    if whole:
        return paths, model.status_with(rows)
    weighted = sampler.run_through(filter_key, paths, known, first + lag)
    impossible = flag(~jnp.any(weighted.log_weights > -jnp.inf), Status.SAMPLER_FAILED)
    return resample(last_key, weighted).paths, worst(model.status_with(rows), impossible)


def _last_whole_window(known: Int[Array, "rows variables"], length: int) -> Int[Array, ""]:
    """Where it starts, or 0. Nothing before it matters."""
    gaps = jnp.cumsum(jnp.pad(jnp.any(known < 0, axis=1), (1, 0)), dtype=jnp.int32)
    starts = jnp.arange(len(known) - length + 1, dtype=jnp.int32)
    return jnp.max(jnp.where(gaps[length:] == gaps[:-length], starts, 0))
