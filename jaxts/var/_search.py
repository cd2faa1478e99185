"""Settings that the genetic searches share."""

from typing import Any, Literal, get_args

import jax.numpy as jnp
from jaxtyping import Array

from jaxts._core import as_count

Norm = Literal["absolute", "squared"]


def as_norm(norm: Any) -> Norm:
    if norm not in get_args(Norm):
        raise ValueError(f'`norm` must be "absolute" or "squared", but is {norm!r}.')
    return norm


def as_population(population: Any, limit: int) -> int:
    size = as_count(population, "population", 2, limit)
    if size % 2:
        raise ValueError(f"`population` must be even, since members pair off, but is {size}.")
    return size


def loss(errors: Array, norm: Norm) -> Array:
    return jnp.abs(errors) if norm == "absolute" else errors**2
