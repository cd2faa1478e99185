"""The classes that a model file may hold, under names that outlive any refactoring."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)

STORABLE_CLASSES: dict[str, type] = {}


def storable(name: str) -> Callable[[Class], Class]:
    """Let `jaxts.save` write this module class. Its name and fields become part of the format."""

    def register(cls: Class) -> Class:
        if STORABLE_CLASSES.get(name, cls).__module__ != cls.__module__:
            raise ValueError(f"{name!r} already names {STORABLE_CLASSES[name]} in model files.")
        STORABLE_CLASSES[name] = cls
        return cls

    return register
