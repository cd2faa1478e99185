"""The default fit, and the checks of its arguments."""

from typing import Any

import numpy as np

from jaxts._core import (
    Values,
    as_count,
    as_matrix,
    as_number,
    check_aligned,
    column_names,
    is_traced,
    pad_front,
    report,
    with_names,
)
from jaxts.var._data import as_table
from jaxts.var._default import DefaultModel
from jaxts.var._space import as_neighbours
from jaxts.var._times import as_row_times, elapsed_since_previous
from jaxts.var._training import train
from jaxts.var._units import MAX_POWER

# The most variables times lags, and the most values.
_MAX_LAGGED = 512
_MAX_VALUES = 2**22


def fit(
    series: Any,
    *,
    times: Any = None,
    neighbours: Any = None,
    power: Any = None,
    half_life: Any = None,
    max_order: int | None = None,
    sequence_id: Any = None,
) -> DefaultModel:
    """Fit the forecaster that suits the data, from 2 rows of 76 variables to thousands of 3.

    Each variable starts from its own smoothed level. Twenty coefficients, shared by all variables
    and shrunk by the evidence, correct it for drift, trend and the other variables. Full lag
    matrices come in only as far as they predict later rows, so a long series gets about least
    squares. The variance follows each variable's recent errors, and the tails are fitted. The
    cost is O(rows (variables lags)² + (variables lags)³), three times over if there are gaps.

        model = var.fit(series)
        lower, upper = var.forecast(model, series, 4).interval(0.95)

    Args:
        series: Rows in time order, (rows, variables), NaN where missing.
        times: When each row was taken, as numbers or dates, if the spacing is irregular.
        neighbours: Weights, (variables, variables), if the variables are one quantity at several
            places. See `neighbourhood`.
        power: Model a Box-Cox transform of positive data: 0 is the logarithm and 1/2 the square
            root. Forecasts come back in the data's units.
        half_life: Halve a row's weight for every so many rows of age, to follow relationships
            that change over time.
        max_order: The most lags; by default 64 / variables, kept from 1 to 8.
        sequence_id: A label per row, if the rows are a cohort of series end to end. See
            `fit_cohort`.
    """
    table = as_table(series, sequence_id, half_life, evenly_spaced=times is None)
    values = table.values
    variables = values.shape[1]
    if variables > _MAX_LAGGED or values.size > _MAX_VALUES:
        raise ValueError(
            f"`series` may have at most {_MAX_LAGGED} variables and about {_MAX_VALUES} values. "
            "Fit on the latest rows, or use `fit_least_squares`."
        )
    if max_order is None:
        max_order = min(max(64 // variables, 1), 8)
    limit = min(_MAX_LAGGED // variables, 8 * _MAX_VALUES // values.size)
    max_order = as_count(max_order, "max_order", maximum=limit)

    elapsed = None
    if times is not None:
        check_aligned(series, "series", times, "times")
        rows = len(as_matrix(series, "series"))
        own = slice(len(values) - rows, None)
        stamps = as_row_times(times, "times", rows)
        elapsed = elapsed_since_previous(stamps, "times", values[own], table.sequence[own])
        elapsed = pad_front(elapsed, len(values))
    if neighbours is not None:
        neighbours = as_neighbours(neighbours, variables, values.dtype)
    if power is not None:
        power = _as_power(power, values)
    model = train(table, elapsed, neighbours, power, max_order=max_order)
    model = with_names(model, column_names(series, "series"))
    return report(
        model,
        TOO_FEW_ROWS="A fit needs a variable with values in at least 2 rows of one series.",
    )


def _as_power(power: Any, values: Values) -> Values:
    power = as_number(power, "power", values.dtype, 0, MAX_POWER)
    if not is_traced(power, values) and np.any((values < 0) | (values == 0) & (power == 0)):
        raise ValueError(
            f"`power` needs a positive `series`, or zeros if it is above 0, but there is a value "
            f"of {np.nanmin(values)}. Add a constant first."
        )
    return power
