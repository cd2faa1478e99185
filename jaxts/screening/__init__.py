"""Outlier screening: telling measurement errors from real events."""

from jaxts.screening._episodes import Kind
from jaxts.screening._faults import Fault, as_gaps, faults
from jaxts.screening._fit import Model, calibrate, fit
from jaxts.screening._map import Map, Projection, fit_map, project
from jaxts.screening._pca import PcaModel, PcaResult, fit_pca, screen_pca
from jaxts.screening._repeats import Label, RepeatResult, screen_repeats
from jaxts.screening._repeats_fit import RepeatModel, fit_repeats
from jaxts.screening._screen import Result, State, Verdict, screen

__all__ = [
    "Fault",
    "Kind",
    "Label",
    "Map",
    "Model",
    "PcaModel",
    "PcaResult",
    "Projection",
    "RepeatModel",
    "RepeatResult",
    "Result",
    "State",
    "Verdict",
    "as_gaps",
    "calibrate",
    "faults",
    "fit",
    "fit_map",
    "fit_pca",
    "fit_repeats",
    "project",
    "screen",
    "screen_pca",
    "screen_repeats",
]
