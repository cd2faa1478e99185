"""Simulating a few standard lengths, so that a new length seldom compiles."""

from collections.abc import Callable
from typing import Any, TypeVar

from jaxts._core import as_count, is_traced, padded_length, take_rows

Result = TypeVar("Result")


def simulated_rows(
    simulate: Callable[..., Result], *arguments: Any, length: int, **settings: Any
) -> Result:
    """`simulate(*arguments, length=length, **settings)`, cut from a longer run.

    The rows are the same as long as time is the first axis of every random draw.
    """
    length = as_count(length, "length")
    padded = standard_length(length, arguments)
    result = simulate(*arguments, length=padded, **settings)
    return result if padded == length else take_rows(result, slice(length))


def standard_length(length: int, arguments: Any) -> int:
    # A transform compiles for each length anyway.
    return length if is_traced(arguments) else padded_length(length, 256, per_octave=4)
