"""A sweep's settings and results as one table."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import narwhals as nw
import numpy as np
import pandas as pd

from jaxts._core import Prediction, Status, is_key
from jaxts.frames._native import Library, to_library
from jaxts.frames._result_columns import member_names

_MAX_VALUES = 64


def from_sweep(grid: Any, result: Any, *, library: Literal["pandas", "polars"] = "pandas") -> Any:
    """One row for each member of `result = jaxts.sweep(function, grid)`, its settings first.

    Columns take the names of dictionary keys and fields, joined by points where they nest. A status
    is given by name. An array gets a column per element, such as `mean[0]`. Keys, and series in
    `grid`, are left out. `library` may also be "polars".
    """
    if library not in ("pandas", "polars"):
        raise ValueError(f'`library` must be "pandas" or "polars", but is {library!r}.')
    settings = {name: values for name, values in _arrays(grid, "", "setting") if values.ndim == 1}
    columns = dict(settings)
    for name, values in _arrays(result, "", "result"):
        if values.ndim == 0 or values[:1].size > _MAX_VALUES:
            raise ValueError(
                f"`result` has {name!r} of shape {values.shape}, but a table takes from 1 to "
                f"{_MAX_VALUES} values of it per member. Return a summary from the function."
            )
        name = f"result.{name}" if name in settings else name
        for position in np.ndindex(values.shape[1:]):
            cells = values[:, *position]
            if name.rpartition(".")[2].endswith("status") and cells.dtype.kind == "i":
                cells = member_names(cells, Status)
            columns[f"{name}{list(position) or ''}"] = cells
    if len(lengths := {len(cells) for cells in columns.values()}) > 1:
        raise ValueError(
            f"`grid` and `result` differ in their number of members: {sorted(lengths)}."
        )
    return to_library(pd.DataFrame(columns), Library(nw.Implementation.from_backend(library)))


def _arrays(node: Any, path: str, unnamed: str) -> Iterator[tuple[str, np.ndarray]]:
    """Arrays with their names, in the order written. `jax.tree` would sort a dictionary."""
    if isinstance(node, Prediction):
        children = {"mean": node.mean, "std": node.std, "status": node.status}
    elif isinstance(node, Mapping):
        children = node
    elif dataclasses.is_dataclass(node):
        fields = [field for field in dataclasses.fields(node) if not field.metadata.get("static")]
        children = {field.name: getattr(node, field.name) for field in fields}
    elif isinstance(node, tuple):
        numbered = range(len(node)) if path else (f"{unnamed}.{i}" for i in range(len(node)))
        children = dict(zip(getattr(node, "_fields", numbered), node, strict=True))
    else:
        if node is not None and not is_key(node):
            yield path or unnamed, np.asarray(node)
        return
    for name, child in children.items():
        yield from _arrays(child, f"{path}.{name}" if path else str(name), unnamed)
