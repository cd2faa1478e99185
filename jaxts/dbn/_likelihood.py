"""How probable a network finds each value."""

from typing import Any, NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from jaxts._core import (
    as_sequence_id,
    compiled,
    pad_front,
    report,
    take_rows,
    void_if_failed,
)
from jaxts.dbn._columns import check_order
from jaxts.dbn._discretiser import padded
from jaxts.dbn._network import Network, read_rows
from jaxts.dbn._problem import count_rows, positions


class Likelihood(NamedTuple):
    """ln P(value | parents) of each value, NaN where its family has a gap, and their total."""

    total: Float[Array, ""]
    terms: Float[Array, "rows variables"]
    status: Int[Array, ""]


def log_likelihood(model: Network, series: Any, *, sequence_id: Any = None) -> Likelihood:
    """The log probability, or density, of each value given its parents.

    Values whose parents are missing or lie before the start of their sequence are left out of the
    `total`. To compare networks, sum the `terms` that all of them have.
    """
    rows = count_rows(series)
    sequence = as_sequence_id(sequence_id, rows)
    values = padded(read_rows(model, series, "series", sequence))
    check_order(model.discretiser.columns, series, "series")
    result = _log_likelihood(model, values, pad_front(sequence, len(values), 0))
    return report(take_rows(result, slice(len(values) - rows, None)))


@compiled
def _log_likelihood(model: Network, values: Array, sequence: Array) -> Likelihood:
    terms = model.log_terms(values, positions(values, sequence))
    return void_if_failed(Likelihood(jnp.nansum(terms), terms, model.status_with(values)))
