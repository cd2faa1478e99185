"""The settings of a classifier. They are arrays, so a sweep over any of them is a `vmap`."""

from typing import Any

import equinox as eqx
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from jaxts._core import (
    Status,
    Values,
    as_count,
    as_number,
    flag,
    is_traced,
    number_status,
    storable,
    worst,
)

MAX_LEAD = 4096
_USUAL_MAX_LEAD = 32
_MAX_WARMUP = 2**31 - 1

# The least and greatest value of each real setting.
_RANGES = {
    "shrinkage": (0, np.inf),
    "smoothing": (0, np.inf),
    "clip": (1, np.inf),
    "half_life": (8, np.inf),
    "eta": (0, np.inf),
    "discount": (0.01, 1),
}
# These may be None, for which a value this large stands.
_OPTIONAL, _UNLIMITED = ("clip", "half_life"), 1e18


@storable("fmdbn.Settings")
class Settings(eqx.Module):
    """`progressive` and `progressive_published` explain these."""

    lead: Int[Array, ""]
    warmup: Int[Array, ""]
    shrinkage: Float[Array, ""]
    smoothing: Float[Array, ""]
    clip: Float[Array, ""]
    half_life: Float[Array, ""]
    eta: Float[Array, ""]
    discount: Float[Array, ""]
    previous_class: Bool[Array, ""]
    own_lags: Bool[Array, ""]
    current_arcs: Bool[Array, ""]
    mixed_arcs: Bool[Array, ""]


def as_settings(dtype: Any, **given: Any) -> Settings:
    """Checked settings. Traced values are judged by `settings_status`."""

    def convert(name: str, value: Any) -> Any:
        if name in _RANGES:
            unlimited = value is None and name in _OPTIONAL
            return as_number(_UNLIMITED if unlimited else value, name, dtype, *_RANGES[name])
        if name in ("lead", "warmup"):
            return _as_whole(value, name, MAX_LEAD if name == "lead" else _MAX_WARMUP)
        return as_switch(value, name)

    return Settings(**{name: convert(name, value) for name, value in given.items()})


def as_max_lead(max_lead: Any, lead: Values) -> int:
    """The static bound on the lead. By default all short leads share one compilation."""
    needed = 1 if is_traced(lead) else max(int(lead), 1)
    if max_lead is None:
        return max(needed, _USUAL_MAX_LEAD)
    return as_count(max_lead, "max_lead", needed, MAX_LEAD)


def as_switch(value: Any, name: str) -> Values:
    """One flag as an array."""
    switch = value if is_traced(value) else np.asarray(value)
    if switch.shape != () or switch.dtype != bool:
        raise ValueError(f"`{name}` must be True or False, but is {value!r}.")
    return switch


def settings_status(settings: Settings, max_lead: int) -> Int[Array, ""]:
    """BAD_SETTING if any is out of range."""
    bad = (settings.lead < 0) | (settings.lead > max_lead) | (settings.warmup < 0)
    reals = (number_status(getattr(settings, name), *bounds) for name, bounds in _RANGES.items())
    return worst(flag(bad, Status.BAD_SETTING), *reals)


def _as_whole(value: Any, name: str, maximum: int) -> Values:
    if not is_traced(value):
        return np.asarray(as_count(value, name, 0, maximum), np.int32)
    if value.shape != () or not jnp.issubdtype(value.dtype, jnp.integer):
        raise ValueError(f"`{name}` must be one whole number, but is {value}.")
    return value.astype(np.int32)
