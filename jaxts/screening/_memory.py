"""What screening remembers from row to row: runs of equal readings, and moving averages."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int


def run_lengths(
    last: Float[Array, " channels"],
    run: Int[Array, " channels"],
    rows: Float[Array, "rows channels"],
    starts: Bool[Array, " rows"],
) -> tuple[tuple[Array, Array], Int[Array, "rows channels"]]:
    """How many equal readings end at each cell. A gap neither ends a run nor lengthens it."""

    def step(carry: tuple[Array, Array], row: tuple[Array, Array]) -> tuple[Any, Array]:
        (last, run), (values, start) = carry, row
        missing = jnp.isnan(values)
        run = jnp.where(~start & (missing | (values == last)), run, 0) + (~missing).astype(
            run.dtype
        )
        return (jnp.where(missing, last, values), run), run

    return jax.lax.scan(step, (last, run), (jax.lax.stop_gradient(rows), starts))


def moving_averages(
    average: Float[Array, " signals"],
    values: Float[Array, "rows signals"],
    counted: Bool[Array, "rows signals"],
    starts: Bool[Array, " rows"],
    window: Float[Array, ""],
    ceiling: Float[Array, " signals"] | float = jnp.inf,
) -> tuple[Array, Float[Array, "rows signals"]]:
    """Exponential averages with the mean age of a trailing window. They restart from zero."""
    gain = jnp.where(counted, 2 / (window + 1), 0)

    def step(average: Array, row: tuple[Array, Array]) -> tuple[Array, Array]:
        average = jnp.minimum(row[0] * average + row[1], ceiling)
        return average, average

    kept = jnp.where(starts[:, None], 0, 1 - gain)
    return jax.lax.scan(step, average, (kept, gain * values))
