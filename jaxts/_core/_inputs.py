"""From whatever the user holds to checked arrays.

Concrete data stays in NumPy, where checks and padding are cheap and compile nothing. Traced
data passes through, and its values are judged by `data_status` inside the compiled code.
"""

import decimal
import numbers
import re
from typing import Any, NoReturn

import jax
import jax.core
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Int

from jaxts._core._scaling import masked_range
from jaxts._core._status import Status, StatusError, flag, worst
from jaxts._core._time_index import check_time_index, time_column
from jaxts._core._transforms import is_traced

Values = np.ndarray | Array

# The least range of values, in rounding steps. Rounding then stays near 1% of the spread.
_MIN_SPAN_IN_EPSILONS = 128
_ROWS_AT_ONCE = 64
_NUMERAL = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*")


def as_floats(data: Any, name: str) -> Values:
    """`data` as floats of at least 32 bits, NaN where missing. Concrete float64 is not narrowed."""
    if type(data) is np.ndarray and data.dtype in (np.float32, np.float64):
        return data
    if type(data) is float:
        return np.array(data)
    if isinstance(data, jax.core.Tracer) or (isinstance(data, list | tuple) and is_traced(data)):
        values = jnp.asarray(data)
    else:
        values = _to_numpy(data, name)
    if jnp.issubdtype(values.dtype, jnp.floating):
        return values.astype(np.float32) if values.dtype.itemsize < 4 else values
    if values.dtype.kind in "biu":
        return values.astype(float)
    raise ValueError(f"`{name}` must hold real numbers, but its type is {values.dtype}.")


def _to_numpy(data: Any, name: str) -> np.ndarray:
    if isinstance(data, np.ma.MaskedArray):
        return np.where(np.ma.getmaskarray(data), np.nan, as_floats(data.data, name))
    if column := time_column(data, name):
        data = data.drop(column)
    try:
        # pandas' own conversion is twenty times as fast as NumPy's of the same object.
        values = data.to_numpy() if hasattr(data, "iloc") else np.asarray(data)
    except ValueError as error:
        raise ValueError(
            f"`{name}` has rows of unequal length. Pad them with NaN, or concatenate them."
        ) from error
    if values.dtype.kind not in "OUST":
        return values
    # Going back to `data` keeps the numbers of a mixed list from turning into text.
    cells = np.asarray(data, dtype=object)
    floats = [_to_float(cell) for cell in cells.flat]
    if None in floats:
        _refuse_cell(cells, [i for i, value in enumerate(floats) if value is None], data, name)
    return np.array(floats).reshape(cells.shape)


def _to_float(cell: Any) -> float | None:
    if isinstance(cell, float | numbers.Real | decimal.Decimal | np.bool_):
        return float(cell)
    return np.nan if cell is None or type(cell).__name__ == "NAType" else None


def _refuse_cell(cells: np.ndarray, unreadable: list[int], data: Any, name: str) -> NoReturn:
    # One word turns a file's whole column into text, and that word is the one to name.
    words = (i for i in unreadable if not _NUMERAL.fullmatch(str(cells.flat[i])))
    position = np.unravel_index(next(words, unreadable[0]), cells.shape)
    cell = cells[position]
    kind = "text" if isinstance(cell, str | bytes) else type(cell).__name__
    where = f" in row {position[0]}" if position else ""
    if len(position) == 2 and hasattr(data, "columns"):
        where += f" of column {data.columns[position[1]]!r}"
    raise ValueError(
        f"`{name}` must hold numbers, but has {kind}{where}: {cell!r:.60}. "
        "Convert it to numbers, with NaN for missing values."
    )


def narrow(values: Values, name: str, dtype: Any = None) -> Values:
    """Cast to `dtype`, by default the nearest that JAX has enabled, refusing concrete inf."""
    dtype = jax.dtypes.canonicalize_dtype(values.dtype if dtype is None else dtype)
    if not isinstance(values, np.ndarray):
        return values.astype(dtype)
    with np.errstate(over="ignore"):
        narrowed = values.astype(dtype, copy=False)
    if np.count_nonzero(infinite := np.isinf(narrowed)):
        position = np.argwhere(np.atleast_1d(infinite))[0]
        value = np.atleast_1d(values)[tuple(position)]
        overflow = "" if np.isinf(value) else f", which is inf in {dtype}"
        detail = f"`{name}` has {value} in row {position[0]}{overflow}."
        raise StatusError(Status.INFINITE_INPUT, detail)
    return narrowed


def column_range(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The least and greatest value along axis 0, which must not be empty. NaN is skipped."""

    def extreme(better: np.ufunc) -> np.ndarray:
        if values.ndim != 2 or len(values) < 4 * _ROWS_AT_ONCE or not values.flags.c_contiguous:
            return better.reduce(values)
        # NumPy pays for each row, so short rows are laid end to end.
        whole = len(values) - len(values) % _ROWS_AT_ONCE
        few = better.reduce(values[:whole].reshape(whole // _ROWS_AT_ONCE, -1))
        return better.reduce(np.concatenate([few.reshape(_ROWS_AT_ONCE, -1), values[whole:]]))

    return extreme(np.fmin), extreme(np.fmax)


def check_resolution(values: Values, name: str, dtype: Any = None) -> None:
    """Refuse concrete data whose variation `narrow` would round away."""
    dtype = jax.dtypes.canonicalize_dtype(values.dtype if dtype is None else dtype)
    if not isinstance(values, np.ndarray) or values.size == 0:
        return
    low, high = column_range(values)
    with np.errstate(invalid="ignore", over="ignore"):
        span, size = high - low, np.maximum(np.abs(low), np.abs(high))
    # A span of a few of the data's own epsilons is arithmetic noise on a constant.
    varies = span > 4 * np.finfo(values.dtype).eps * size
    if np.any(varies & (span < _MIN_SPAN_IN_EPSILONS * np.finfo(dtype).eps * size)):
        raise StatusError(Status.LOST_PRECISION, f"This is so for `{name}` in {dtype}.")


def as_vector(data: Any, name: str) -> Values:
    """`data` as one float per row, from a vector or a single column."""
    values = as_floats(data, name)
    if values.ndim == 2 and values.shape[1] == 1:
        return values[:, 0]
    if values.ndim != 1:
        raise ValueError(
            f"`{name}` must have shape (rows,), but has {values.shape}. "
            "Pass one column, and use `jax.vmap` for a batch."
        )
    return values


def as_matrix(data: Any, name: str) -> Values:
    """`data` as floats of shape (rows, variables). A vector is one variable."""
    values = as_floats(data, name)
    if values.ndim not in (1, 2):
        raise ValueError(
            f"`{name}` must have shape (rows, variables), but has {values.shape}. "
            "Use `jax.vmap` for a batch."
        )
    return values[:, None] if values.ndim == 1 else values


def as_series(data: Any, name: str, dtype: Any = None, sequence: Values | None = None) -> Values:
    """`data` as an evenly spaced series, ready for compiled code."""
    values = as_vector(data, name)
    check_time_index(data, name, sequence)
    return narrow(values, name, dtype)


def refuse_signs(count: str) -> NoReturn:
    """For -1, 0 and 1, which may be two classes with gaps or else signs. `count` says which."""
    raise ValueError(
        "The values -1, 0 and 1 may be three classes, or two with -1 for a gap. If -1 is a gap, "
        f"pass `{count}=2`. If it is a class, add 1 to them all."
    )


def data_status(values: Array) -> Int[Array, ""]:
    """The traced twin of the checks in `narrow` and `check_resolution`, column by column."""
    low, high = masked_range(values, jnp.isfinite(values))
    step = jnp.finfo(values.dtype).eps * jnp.maximum(jnp.abs(low), jnp.abs(high))
    coarse = (high > low) & (high - low < _MIN_SPAN_IN_EPSILONS * step)
    return worst(
        flag(jnp.isinf(values), Status.INFINITE_INPUT), flag(coarse, Status.LOST_PRECISION)
    )
