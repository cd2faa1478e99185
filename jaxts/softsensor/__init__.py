"""Soft sensors: estimates of a quantity that is assayed late and seldom, learned online."""

from jaxts.softsensor._adaptive_local import fit_adaptive_local
from jaxts.softsensor._default import fit, lag_relevance
from jaxts.softsensor._hammerstein import fit_hammerstein
from jaxts.softsensor._hammerstein_blocks import LinearPart, linear_part, static_map
from jaxts.softsensor._locally_weighted import fit_locally_weighted
from jaxts.softsensor._multimode import fit_multimode, mode_probabilities
from jaxts.softsensor._recursive import fit_recursive
from jaxts.softsensor._sensor import Sensor
from jaxts.softsensor._stream import learn, run, update
from jaxts.softsensor._time_weighted import fit_time_weighted

__all__ = [
    "LinearPart",
    "Sensor",
    "fit",
    "fit_adaptive_local",
    "fit_hammerstein",
    "fit_locally_weighted",
    "fit_multimode",
    "fit_recursive",
    "fit_time_weighted",
    "lag_relevance",
    "learn",
    "linear_part",
    "mode_probabilities",
    "run",
    "static_map",
    "update",
]
