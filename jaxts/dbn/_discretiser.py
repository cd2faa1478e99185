"""Between values in engineering units and numbered states."""

from collections.abc import Mapping
from typing import Any, get_args

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Status,
    Values,
    array_module,
    as_count,
    as_floats,
    check_resolution,
    compiled,
    compiled_for_one_use,
    data_status,
    find_sentinels,
    flag,
    is_traced,
    narrow,
    pad_front,
    padded_length,
    report,
    storable,
    take_rows,
    void_if_failed,
    without_sentinels,
    worst,
)
from jaxts.dbn._bins import Binning, bin_edges, rank
from jaxts.dbn._columns import (
    DEFAULT_STATES,
    MAX_STATES,
    Columns,
    Label,
    check_order,
    learn_columns,
    listed,
    read_table,
    variables_of,
    wide_table,
)

_TYPICAL_VALUES = 32
_SHORT_TABLE = 2048

STRAY_STATES = "Under `jit` and `vmap`, integers must lie from -1 to `num_states` - 1."


@storable("dbn.Discretiser")
class Discretiser(eqx.Module):
    """The states of each variable.

    Attributes:
        edges: A value's state is the number of edges at or below it. Unused edges are inf.
        typical: Evenly spaced quantiles of the training values in each state. A numeric label
            stands for itself, and a text label for the number of its state.
        columns: The variables' `names`, and the `labels` of those that came as states.
        sentinels: Each variable's least and greatest wild value in training, which are gaps in all
            later data.
    """

    edges: Float[Array, "variables cuts"]
    typical: Float[Array, "variables states quantiles"]
    columns: Columns
    status: Int[Array, ""]
    sentinels: Float[Array, "2 variables"] | None = None

    @property
    def num_states(self) -> Int[Array, " variables"]:
        """How many states each variable has. Tied edges merge, so a dead sensor has one."""
        xp = array_module(self.edges)
        return 1 + xp.sum(xp.asarray(self.edges) < np.inf, axis=-1, dtype=np.int32)

    @property
    def width(self) -> int:
        """The length of an axis of states."""
        return self.typical.shape[-2]

    def states(self, rows: Any) -> Int[Array, "rows variables"]:
        """The state of each value, and -1 where it is missing or a label unseen in training."""
        check_order(self.columns, rows, "rows")
        values = self.read(rows, "rows")
        states = to_states(self.edges, padded(values))
        return take_rows(states, slice(len(states) - len(values), None))

    def read(self, data: Any, name: str, sequence: Values | None = None) -> Values:
        """`data` as floats in the order of the variables, with labels as their states' numbers."""
        values = read_table(self.columns, data, name, self.edges.dtype, sequence)
        return without_sentinels(values, self.sentinels)

    def is_far_outside(self, values: Float[Array, "rows variables"]) -> Bool[Array, "..."]:
        """Where a binned value lies beyond the `typical` ones by more than their whole range."""
        top = jnp.take_along_axis(self.typical[..., -1], self.num_states[:, None] - 1, axis=1).T
        bottom = self.typical[None, :, 0, 0]
        binned = np.array([[labels is None for labels in self.columns.labels]])
        return ((values - top > top - bottom) | (bottom - values > top - bottom)) & binned

    def labels(self, variable: int) -> tuple[Label, ...]:
        """What the states of the variable at this position are called. Bins go by number."""
        count = self.width if is_traced(self.edges) else int(self.num_states[variable])
        return (self.columns.labels[variable] or tuple(range(count)))[:count]

    def state_number(self, variable: int, label: Any) -> int:
        """The inverse of `labels`."""
        labels = self.labels(variable)
        if np.ndim(label) or np.asarray(label).item() not in labels:
            title = self.columns.title(variable)
            raise ValueError(f"{title} has no state {label!r}. Its states are {listed(labels)}.")
        return labels.index(np.asarray(label).item())

    def describe(self, variable: int, state: int) -> tuple[Label, tuple[float, float] | None]:
        """A state's label and, if it is a bin, its ends."""
        ends = [-np.inf, *np.asarray(self.edges)[variable].tolist(), np.inf]
        binned = self.columns.labels[variable] is None
        return self.labels(variable)[state], (ends[state], ends[state + 1]) if binned else None


def fit_discretiser(
    series: Any,
    num_states: int | None = None,
    *,
    binning: Binning = "frequency",
    limits: Any = None,
) -> Discretiser:
    """Choose the states of each variable. The fits call this; use it to share states among them.

    Floats are binned. Text, and integers with at most 8 distinct values, are states already; -1
    marks a missing one. Sentinels such as -9999 are taken as gaps, with a warning, except in
    columns that have `limits`. The cost is one sort of each binned column.

    Args:
        series: (rows, variables), an array or a pandas or Polars frame.
        num_states: The number of bins, 3 by default. If it is given, integer columns that lie from
            0 to `num_states` - 1 have all those states, seen or not.
        binning: "frequency" for equally filled bins, "width" for equally wide ones, or "kmeans".
        limits: Given edges: {variable: increasing values}, or one list for all. A value on an edge
            belongs to the state above.
    """
    return report(
        learn_states(series, None, num_states, binning, limits)[0],
        BAD_SETTING=STRAY_STATES,
        TOO_FEW_ROWS="`series` needs at least 2.",
    )


def standard_length(rows: int) -> int:
    """Short tables share few lengths, since compiling costs them far more than spare rows do."""
    return padded_length(rows, 128, per_octave=1 if rows <= _SHORT_TABLE else 4)


def padded(values: Values) -> Values:
    return pad_front(values, standard_length(len(values)))


@compiled
def to_states(edges: Array, values: Float[Array, "rows variables"]) -> Int[Array, "rows variables"]:
    states = jnp.sum(values[None] >= edges.T[:, None], axis=0, dtype=jnp.int32)
    return jnp.where(jnp.isfinite(values), states, -1)


def learn_states(
    series: Any,
    sequence: Values | None,
    num_states: int | None,
    binning: Binning,
    limits: Any,
    measured: bool = False,
) -> tuple[Discretiser, Values]:
    """A discretiser, and the padded table without sentinels. `measured` bins integers too."""
    if binning not in get_args(Binning):
        raise ValueError(f"`binning` must be one of {get_args(Binning)}, not {binning!r}.")
    if num_states is not None:
        num_states = as_count(num_states, "num_states", 2, MAX_STATES)

    variables = variables_of(series, "series")
    given = _given_edges(variables, limits)
    columns = variables if measured else learn_columns(series, "series", num_states, given)
    wide = wide_table(columns, series, "series", sequence)
    values = padded(narrow(wide, "series"))
    if all(columns.labels) and len(wide) > 1 and not is_traced(values):
        return of_labels(columns, values.dtype), values
    for index, (name, labels) in enumerate(zip(columns.names, columns.labels, strict=True)):
        if labels is None:
            check_resolution(wide[:, index], f"series[{name!r}]")
        else:
            given[index] = np.arange(len(labels) - 1) + 0.5
    learnt = np.array([index not in given for index in range(len(columns.names))])
    bins = (num_states or DEFAULT_STATES) if learnt.any() else 0
    cuts = max(1, bins - 1, *map(len, given.values()))
    fixed = np.full((len(learnt), cuts), np.inf, values.dtype)
    for index, edges in given.items():
        fixed[index, : len(edges)] = edges
    status = np.int32(Status.OK)
    if is_traced(values) and columns.labels[0] is not None:
        fixed, status = _traced_states(series, fixed, trim=num_states is None)
    sentinels = None
    if bins:
        values, sentinels, status = tamed(values, learnt, status)
    labelled = columns.label_values(cuts + 1, values.dtype)
    ordered = _ordered(values) if None in columns.labels else None
    edges, typical, status = _fit(
        values, ordered, fixed, learnt, labelled, status, bins=bins, binning=binning
    )
    return Discretiser(edges, typical, columns, status, sentinels), values


@compiled_for_one_use
def tamed(values: Array, chosen: Bool[Array, " variables"], status: Array) -> tuple[Array, ...]:
    """`find_sentinels` in the `chosen` columns, with `status` added to its own."""
    tame, sentinels, wild = find_sentinels(jnp.where(chosen[None], values, jnp.nan))
    return jnp.where(chosen[None], tame, values), sentinels, worst(status, wild)


def _ordered(values: Values) -> Values:
    """Each column sorted, with NaN last. On a CPU, NumPy does that many times faster than XLA."""
    if is_traced(values):
        return jnp.sort(jax.lax.stop_gradient(values).T, stable=False)
    return np.sort(np.ascontiguousarray(np.asarray(values).T))


def of_labels(columns: Columns, dtype: Any) -> Discretiser:
    """The discretiser of variables that all come as states."""
    counts = np.array([len(labels or ()) for labels in columns.labels])
    cuts = np.arange(max(1, counts.max() - 1))
    edges = np.where(cuts < counts[:, None] - 1, cuts + 0.5, np.inf).astype(dtype)
    typical = np.repeat(columns.label_values(len(cuts) + 1, dtype)[..., None], _TYPICAL_VALUES, -1)
    edges, typical, status = jax.device_put((edges, typical, np.int32(Status.OK)))
    return Discretiser(edges, typical, columns, status)


def _traced_states(series: Any, edges: Values, trim: bool) -> tuple[Array, Array]:
    """The edges that a plain call would give traced integers, and a status for strays."""
    states = jnp.asarray(series).astype(jnp.int32).reshape(-1, len(edges))
    strays = jnp.any((states < -1) | (states > edges.shape[1]))
    highest = jnp.max(states, axis=0, initial=0).astype(edges.dtype)[:, None]
    return jnp.where(trim & (edges > highest), jnp.inf, edges), flag(strays, Status.BAD_SETTING)


def _given_edges(columns: Columns, limits: Any) -> dict[int, np.ndarray]:
    given = {}
    if limits is not None and not isinstance(limits, Mapping):
        limits = dict.fromkeys(columns.names, limits)
    for variable, values in (limits or {}).items():
        edges = np.atleast_1d(as_floats(values, "limits"))
        usable = edges.ndim == 1 and 0 < len(edges) < MAX_STATES and np.isfinite(edges).all()
        if not usable or np.any(np.diff(edges) <= 0):
            raise ValueError(
                f"`limits` must be 1 to {MAX_STATES - 1} finite, increasing values, but those of "
                f"{variable!r} are {values}."
            )
        given[columns.index(variable)] = edges
    return given


@compiled_for_one_use
def _fit(
    values: Array,
    ordered: Array | None,
    edges: Array,
    learnt: Bool[Array, " variables"],
    labelled: Array,
    status: Array,
    *,
    bins: int,
    binning: Binning,
) -> tuple[Array, Array, Array]:
    """The `edges` with those to be `learnt` filled in, the typical values, and a status."""
    typical = jnp.repeat(labelled[..., None], _TYPICAL_VALUES, axis=-1)
    if ordered is not None:
        ordered = jnp.where(jnp.isfinite(ordered), ordered, jnp.inf)
        if bins:
            found = jax.vmap(lambda column: bin_edges(column, bins, binning))(ordered)
            spare = (0, 0), (0, edges.shape[1] - bins + 1)
            edges = jnp.where(
                learnt[:, None], jnp.pad(found, spare, constant_values=jnp.inf), edges
            )
        typical = jnp.where(jnp.isnan(typical), jax.vmap(_typical)(ordered, edges), typical)
    empty = flag(jnp.sum(jnp.any(~jnp.isnan(values), axis=1)) < 2, Status.TOO_FEW_ROWS)
    status = worst(status, data_status(values), empty)
    return *void_if_failed((edges, typical), status), status


def _typical(ordered: Array, edges: Array) -> Float[Array, "states quantiles"]:
    lower = jnp.pad(edges, (1, 0), constant_values=-jnp.inf)
    upper = jnp.pad(edges, (0, 1), constant_values=jnp.inf)
    first = rank(ordered, lower)[:, None]
    size = rank(ordered, upper)[:, None] - first
    odd = 2 * jnp.arange(_TYPICAL_VALUES, dtype=jnp.int32)[None] + 1
    found = ordered[first + odd * size // (2 * _TYPICAL_VALUES)]
    # An empty state is stood for by its lower edge or, if it is the first, by what lies just below.
    nearest = jnp.where(jnp.isfinite(lower), lower, jnp.nextafter(upper, -jnp.inf))
    nearest = jnp.where(jnp.isfinite(lower) | jnp.isfinite(upper), nearest, 0)
    return jnp.where(size > 0, found, nearest[:, None])
