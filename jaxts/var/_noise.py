"""The noise model, which any other has to beat."""

from typing import Any

import jax.numpy as jnp

from jaxts._core import column_names, compiled, report, with_names
from jaxts.var._data import NEED_ROWS, Table, as_table, standardise
from jaxts.var._linear import LinearModel, assemble, scatter_of


def fit_noise(series: Any, *, differenced: bool = False, sequence_id: Any = None) -> LinearModel:
    """The noise model, VAR(0): forecast the mean or, if `differenced`, the last value.

    Any other model has to beat both to be of use. The cost is O(rows variables²).
    """
    model = _fit(as_table(series, sequence_id), differenced=bool(differenced))
    model = with_names(model, column_names(series, "series"))
    return report(model, TOO_FEW_ROWS=NEED_ROWS)


@compiled
def _fit(table: Table, *, differenced: bool) -> LinearModel:
    panel = standardise(table)
    before = panel.lags(panel.values, 1)[:, 0] if differenced else 0
    scatter, rows = scatter_of(panel.values - before)
    weights = jnp.eye(len(scatter), dtype=scatter.dtype)[None] * float(differenced)
    freedom = rows if differenced else rows - 1
    return assemble(panel, weights, jnp.asarray(int(differenced)), scatter, freedom)
