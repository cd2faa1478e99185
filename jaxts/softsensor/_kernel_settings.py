"""The kernel and ridge of the published methods: as given, or chosen on the training rows."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from jaxts import regression
from jaxts._core import Status, flag, setting_status, worst
from jaxts.kernels import Gaussian, Kernel
from jaxts.softsensor._training import Data, Training

# Multiples of the width at which a typical pair of rows has k = 1/e.
_WIDTH_FACTORS = (0.25, 0.5, 1.0, 2.0, 4.0)
_RIDGES = np.geomspace(2e-3, 2, 7)
_SAMPLE_ROWS = 200
_FOLDS = 4


def as_kernel(width: Any, kernel: Any, data: Data) -> Kernel | None:
    """The kernel that the user asked for, if any."""
    if width is not None and kernel is not None:
        raise ValueError("Give `width` or `kernel`, not both: `width=w` is `kernel=Gaussian(w)`.")
    kernel = kernel if width is None else Gaussian(width)
    if kernel is not None and not isinstance(kernel, Kernel):
        raise ValueError(f"`kernel` must be one of `jaxts.kernels`, but is {kernel!r}.")
    return None if kernel is None else kernel.checked(len(data.origin), data.origin.dtype)


def least_ridge(budget: int, dtype: Any) -> float:
    """Below this ridge, rounding can change an estimate by more than about 1%."""
    return 16 * float(jnp.finfo(dtype).eps) * budget


def kernel_and_ridge(
    training: Training, kernel: Kernel | None, ridge: Array | None, budget: int
) -> tuple[Kernel, Float[Array, ""], Int[Array, ""]]:
    """The kernel for standardised inputs, with a width for each, the ridge, and their status."""
    dtype, inputs = training.x.dtype, training.x.shape[1]
    status = worst(Status.OK, *map(setting_status, jax.tree.leaves(kernel)))
    floor = max(_RIDGES[0].item(), least_ridge(budget, np.float32))
    if ridge is not None:
        status = worst(status, flag(ridge < least_ridge(budget, dtype), Status.RIDGE_TOO_SMALL))
    if kernel is not None:
        scale = training.scaling.scale
        kernel = jax.tree.map(lambda w: jnp.where(w > 0, jnp.minimum(w / scale, 1e15), 1), kernel)
    if kernel is not None and ridge is not None:
        return kernel, ridge, status

    x, y, filled = jax.lax.stop_gradient(training.sample(_SAMPLE_ROWS))
    y = jnp.where(filled, y, jnp.nan)
    if kernel is not None:
        chosen = regression.fit_lssvr(x, y, kernel=jax.lax.stop_gradient(kernel)).ridge
        return kernel, jnp.fmax(chosen, floor), status
    typical = jnp.sqrt(jnp.maximum(jnp.sum(jnp.any(x != 0, axis=0), dtype=dtype), 1))
    widths = typical * jnp.asarray(_WIDTH_FACTORS, dtype)
    ridges = jnp.asarray(_RIDGES, dtype) if ridge is None else jax.lax.stop_gradient(ridge)[None]
    best = regression.cross_validate_lssvr(x, y, widths=widths, ridges=ridges, folds=_FOLDS).best
    width = jnp.where(jnp.isnan(best["width"]), typical, best["width"])
    ridge = jnp.fmax(best["ridge"], floor) if ridge is None else ridge
    return Gaussian(jnp.full(inputs, width)), ridge, status
