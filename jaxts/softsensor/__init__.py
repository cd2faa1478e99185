"""Soft sensors: estimates of a quantity that is assayed late and seldom, learned online."""

from jaxts.softsensor._default import fit, lag_relevance
from jaxts.softsensor._recursive import fit_recursive
from jaxts.softsensor._sensor import Sensor
from jaxts.softsensor._stream import learn, run, update

__all__ = ["Sensor", "fit", "fit_recursive", "lag_relevance", "learn", "run", "update"]
