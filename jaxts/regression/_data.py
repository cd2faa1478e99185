"""From the user's x and y to centred, masked rows, the same way for every regressor."""

from typing import Any, NamedTuple

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Scaling,
    Status,
    Values,
    as_matrix,
    as_number,
    as_vector,
    check_aligned,
    check_resolution,
    column_range,
    data_status,
    fit_scaling,
    flag,
    is_traced,
    narrow,
    pad_front,
    padded_length,
    setting_status,
    storable,
    worst,
)
from jaxts.kernels import Gaussian, Kernel

MIN_ROWS = 2
NEED_ROWS = f"A regression needs {MIN_ROWS} rows in which `y` and all of `x` are observed."
# As a share of the target's variance. It keeps noise-free fits well conditioned.
MIN_NOISE = 1e-6
# The widths tried when none is given, as multiples of `Table.typical_width`.
_WIDTH_FACTORS = (0.125, 0.25, 0.5, 1.0, 2.0, 4.0)


class Limit(NamedTuple):
    """The most rows that a method takes, and what to do about more."""

    rows: int
    advice: str


class RawTable(eqx.Module):
    """Checked and padded data, ready for compiled code. `shift` has been taken off `x`."""

    x: Values
    y: Values
    weight: Values
    shift: Values


@storable("TrainingSummary")
class Summary(eqx.Module):
    """What a model must remember of its training data to read new inputs.

    An input that was never observed is not `used`; one that never varied has a `spread` of 0.
    """

    origin: Float[Array, " inputs"]
    spread: Float[Array, " inputs"]
    used: Bool[Array, " inputs"]
    target: Scaling


class Table(eqx.Module):
    """Centred inputs and a standardised target, with zeros in the rows that are not observed.

    `weight` is each row's share of the total precision: it sums to 1. `mean_weight` is the
    mean of the weights as the user gave them.
    """

    x: Float[Array, "rows inputs"]
    y: Float[Array, " rows"]
    weight: Float[Array, " rows"]
    mean_weight: Float[Array, ""]
    summary: Summary
    status: Int[Array, ""]

    @property
    def observed(self) -> Bool[Array, " rows"]:
        return self.weight > 0

    @property
    def count(self) -> Float[Array, ""]:
        """The number of observed rows, but never too few to compute with."""
        return jnp.maximum(jnp.sum(self.observed, dtype=self.y.dtype), MIN_ROWS)

    @property
    def typical_width(self) -> Float[Array, " inputs"]:
        """Widths under which inputs count equally and a typical pair of rows has k = 1/e."""
        spread, origin = self.summary.spread, self.summary.origin
        varying = jnp.maximum(jnp.sum(spread > 0, dtype=spread.dtype), 1)
        return jnp.where(spread > 0, spread * jnp.sqrt(varying), jnp.maximum(jnp.abs(origin), 1))

    @property
    def trial_widths(self) -> Float[Array, "widths inputs"]:
        """The widths to choose from when none is given."""
        return jnp.asarray(_WIDTH_FACTORS, self.x.dtype)[:, None] * self.typical_width[None]


def as_table(x: Any, y: Any, sample_weight: Any = None, limit: Limit | None = None) -> RawTable:
    """Check the arguments. Concrete inputs are centred before they are narrowed."""
    check_aligned(x, "x", y, "y", shifts=True)
    check_aligned(y, "y", sample_weight, "sample_weight", shifts=True)
    check_aligned(x, "x", sample_weight, "sample_weight", shifts=True)
    x, y = as_matrix(x, "x"), as_vector(y, "y")
    if len(x) != len(y):
        raise ValueError(f"`x` has {len(x)} rows, but `y` has {len(y)}. Give one target per row.")
    if limit is not None and len(x) > limit.rows:
        raise ValueError(f"`x` has {len(x):,} rows; the limit is {limit.rows:,}. {limit.advice}")
    if x.shape[1] == 0:
        raise ValueError("`x` has no columns. Give at least one input.")
    dtype = jax.dtypes.canonicalize_dtype(np.result_type(x.dtype, y.dtype))
    weight = _as_weight(sample_weight, len(y), dtype)
    shift = np.zeros(x.shape[1], dtype)
    if isinstance(x, np.ndarray) and len(x):
        # The value nearest zero in each column's range, rounded so that the model can hold it.
        rounded = np.asarray(narrow(x, "x", dtype))
        shift = np.nan_to_num(np.clip(shift, *column_range(rounded)))
        x = x - shift[None]
    check_resolution(x, "x", dtype)
    check_resolution(y, "y", dtype)
    columns = narrow(x, "x", dtype), narrow(y, "y", dtype), weight
    rows = max(len(y), MIN_ROWS) if is_traced(columns) else padded_length(len(y), per_octave=4)
    x, y, weight = (pad_front(column, rows) for column in columns)
    return RawTable(x, y, weight, shift)


def _as_weight(sample_weight: Any, rows: int, dtype: Any) -> Values:
    if sample_weight is None:
        return np.ones(rows, dtype)
    weight = as_vector(sample_weight, "sample_weight")
    if len(weight) != rows:
        raise ValueError(f"`sample_weight` must have {rows} rows, but has {len(weight)}.")
    if isinstance(weight, np.ndarray) and np.any(weight < 0):
        raise ValueError("`sample_weight` must not be negative. Use 0 to leave a row out.")
    return narrow(weight, "sample_weight", dtype)


def prepare(raw: RawTable) -> Table:
    """Mask, centre and judge the data, inside compiled code."""
    x, y, weight, shift = (jnp.asarray(a) for a in (raw.x, raw.y, raw.weight, raw.shift))
    wanted = jnp.isfinite(y) & jnp.isfinite(weight) & (weight > 0)
    used = jnp.any(jnp.isfinite(x) & wanted[:, None], axis=0)
    observed = wanted & jnp.all(jnp.isfinite(x) | ~used[None], axis=1)
    count = jnp.sum(observed, dtype=y.dtype)
    # Treating the target as one more column halves the code to compile.
    columns = jnp.column_stack([x, y])
    status = worst(
        data_status(columns),
        flag((weight < 0) | jnp.isinf(weight), Status.BAD_SETTING),
        flag(count < MIN_ROWS, Status.TOO_FEW_ROWS),
    )

    cells = observed[:, None] & jnp.isfinite(columns)
    scaling = fit_scaling(jnp.where(cells, columns, jnp.nan))
    origin, target = shift + scaling.offset[:-1], Scaling(scaling.offset[-1], scaling.scale[-1])
    # `origin` has been rounded, and predictions will subtract the rounded value.
    centred = jnp.where(cells, columns - jnp.append(origin - shift, target.offset)[None], 0)
    varies = jnp.any(cells & (columns != scaling.offset[None]), axis=0)
    weight = jnp.where(observed, weight, 0)
    total = jnp.where(count > 0, jnp.sum(weight), 1)
    return Table(
        x=centred[:, :-1],
        y=centred[:, -1] / target.scale,
        weight=weight / total,
        mean_weight=total / jnp.maximum(count, 1),
        summary=Summary(origin, jnp.where(varies, scaling.scale, 0)[:-1], used, target),
        status=status,
    )


def as_kernel(width: Any, kernel: Any, raw: RawTable) -> Kernel | None:
    """The kernel that the user asked for, if any."""
    if width is not None and kernel is not None:
        raise ValueError("Give `width` or `kernel`, not both: `width=w` is `kernel=Gaussian(w)`.")
    if width is not None:
        kernel = Gaussian(width)
    if kernel is None:
        return None
    if not isinstance(kernel, Kernel):
        raise ValueError(f"`kernel` must be one of `jaxts.kernels`, but is {kernel!r}.")
    return kernel.checked(raw.x.shape[1], raw.x.dtype)


def as_ridge(ridge: Any, raw: RawTable) -> Values | None:
    """The ridge that the user asked for, if any."""
    return None if ridge is None else as_number(ridge, "ridge", raw.x.dtype)


def vetted(settings: Any) -> tuple[Any, Int[Array, ""]]:
    """A pytree of positive settings with bad values replaced by 1, and their status."""
    usable = jax.tree.map(lambda s: jnp.where(jnp.isfinite(s) & (s > 0), s, 1), settings)
    return usable, worst(Status.OK, *map(setting_status, jax.tree.leaves(settings)))
