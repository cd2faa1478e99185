"""The kernel and ridge of the published methods: as given, or chosen on the training rows."""

from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts import regression
from jaxts._core import Status, flag, setting_status, worst
from jaxts.kernels import Gaussian, Kernel
from jaxts.softsensor._data import Data
from jaxts.softsensor._training import Training

Given = TypeVar("Given", bound=Kernel | None)

SAMPLE_ROWS = 200

# Multiples of the width at which a typical pair of rows has k = 1/e.
_WIDTH_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
_RIDGES = np.geomspace(1.2e-3, 1.2, 7)
_FOLDS = 4
_WIDEST = 1e15


def as_kernel(width: Any, kernel: Any, data: Data) -> Kernel | None:
    """The kernel that the user asked for, if any."""
    if width is not None and kernel is not None:
        raise ValueError("Give `width` or `kernel`, not both: `width=w` is `kernel=Gaussian(w)`.")
    kernel = kernel if width is None else Gaussian(width)
    if kernel is not None and not isinstance(kernel, Kernel):
        raise ValueError(f"`kernel` must be one of `jaxts.kernels`, but is {kernel!r}.")
    return None if kernel is None else kernel.checked(len(data.origin), data.origin.dtype)


def least_ridge(budget: int, dtype: Any) -> float:
    """Below this ridge, rounding can change an estimate by more than about 1%.

    Over its stay a node meets `budget` roundings, each magnified by 1 / sqrt(ridge).
    """
    return 0.6 * (float(jnp.finfo(dtype).eps) * budget) ** (2 / 3)


def given_settings(
    training: Training, kernel: Given, ridge: Array | None, budget: int
) -> tuple[Given, Array | None, Int[Array, ""]]:
    """The user's kernel for standardised inputs, their ridge if it is safe, and a status."""
    status = worst(Status.OK, *map(setting_status, jax.tree.leaves(kernel)))
    if ridge is not None:
        least = least_ridge(budget, ridge.dtype)
        status = worst(status, flag(ridge < least, Status.RIDGE_TOO_SMALL))
        ridge = jnp.maximum(ridge, least)

    def standardised(width: Array) -> Array:
        return jnp.where(width > 0, jnp.minimum(width / training.scaling.scale, _WIDEST), 1)

    return jax.tree.map(standardised, kernel), ridge, status


def trial_widths(x: Float[Array, "rows inputs"]) -> Float[Array, "trials inputs"]:
    """Widths to try on standardised inputs."""
    varying = jnp.maximum(jnp.sum(jnp.any(x != 0, axis=0), dtype=x.dtype), 1)
    widths = jnp.sqrt(varying) * jnp.asarray(_WIDTH_FACTORS, x.dtype)
    return jnp.repeat(widths[:, None], x.shape[1], axis=1)


def trial_ridges(ridge: Array | None, budget: int, dtype: Any) -> Float[Array, " trials"]:
    """Ridges to try, the same in any precision: the given one, or those that float32 can bear."""
    if ridge is not None:
        return ridge[None]
    return jnp.asarray(np.maximum(_RIDGES, 2 * least_ridge(budget, np.float32)), dtype)


def best_settings(
    x: Float[Array, "rows inputs"],
    y: Float[Array, " rows"],
    filled: Bool[Array, " rows"],
    widths: Float[Array, "trials inputs"],
    ridge: Array | None,
    budget: int,
) -> tuple[Float[Array, " inputs"], Float[Array, ""]]:
    """The widths and ridge that predict held-out stretches best, or middling ones if none can."""
    ridges = trial_ridges(ridge, budget, x.dtype)
    x, y, *grid = jax.lax.stop_gradient((x, jnp.where(filled, y, jnp.nan), widths, ridges))
    scores = regression.cross_validate_lssvr(
        x, y, widths=grid[0], ridges=grid[1], folds=_FOLDS
    ).scores
    best = jnp.unravel_index(jnp.argmin(jnp.nan_to_num(scores, nan=jnp.inf)), scores.shape)
    failed = jnp.all(jnp.isnan(scores))
    row, column = (jnp.where(failed, n // 2, i) for n, i in zip(scores.shape, best, strict=True))
    return widths[row], ridges[column]


def kernel_and_ridge(
    training: Training, kernel: Kernel | None, ridge: Array | None, budget: int
) -> tuple[Kernel, Float[Array, ""], Int[Array, ""]]:
    """The kernel for standardised inputs, the ridge, and their status."""
    kernel, ridge, status = given_settings(training, kernel, ridge, budget)
    if kernel is not None and ridge is not None:
        return kernel, ridge, status
    x, y, filled = training.sample(SAMPLE_ROWS)
    if kernel is None:
        width, ridge = best_settings(x, y, filled, trial_widths(x), ridge, budget)
        return Gaussian(width), ridge, status
    x, y, fixed = jax.lax.stop_gradient((x, jnp.where(filled, y, jnp.nan), kernel))
    chosen = regression.fit_lssvr(x, y, kernel=fixed).ridge
    return kernel, jnp.fmax(chosen, trial_ridges(None, budget, x.dtype)[0]), status
