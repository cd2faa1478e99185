"""What the functions that read a fitted sensor share."""

from collections.abc import Callable
from typing import Any, TypeVar

import jax.numpy as jnp
from jaxtyping import Array

from jaxts._core import (
    Scaling,
    as_named_matrix,
    compiled,
    in_transform,
    pad_back,
    padded_length,
    take_rows,
)
from jaxts.softsensor._arguments import centred_inputs, check_model
from jaxts.softsensor._sensor import Sensor

Kind = TypeVar("Kind")
Result = TypeVar("Result")


def learner_of(model: Sensor, kind: type[Kind], made_by: str) -> Kind:
    check_model(model)
    if not isinstance(model.learner, kind):
        raise ValueError(f"`model` must come from `softsensor.{made_by}`.")
    return model.learner


def at_rows(function: Callable[..., Result], model: Sensor, x: Any, *given: Any) -> Result:
    """`function(scores, *given)`, a result for each row, where `scores` is `x` for the learner.

    They are NaN where an input is missing, and 0 where it is ignored.
    """
    x = centred_inputs(model, as_named_matrix(x, "x", model.names))
    rows = len(x)
    length = rows if in_transform(x) else padded_length(rows, per_octave=4)
    screen = model.screen
    result = _at_rows(pad_back(x, length), screen.scaling, screen.used, given, function=function)
    return take_rows(result, slice(rows))


@compiled
def _at_rows(x: Array, scaling: Scaling, used: Array, given: tuple, *, function: Callable) -> Any:
    return function(jnp.where(used[None], scaling.standardise(x), 0), *given)
