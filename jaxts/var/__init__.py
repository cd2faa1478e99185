"""Vector autoregressions, above all for series that are short, wide and gappy."""

from jaxts.var._analysis import impulse_response, is_stable, spectral_radius
from jaxts.var._cohort import fit_cohort, stack
from jaxts.var._default import DefaultModel
from jaxts.var._default_fit import fit
from jaxts.var._forecast import forecast, one_step
from jaxts.var._holt_winters import HoltWintersModel, fit_holt_winters
from jaxts.var._least_squares import OrderSelection, fit_least_squares, select_order
from jaxts.var._linear import LinearModel, from_coefficients
from jaxts.var._model import Model
from jaxts.var._noise import fit_noise
from jaxts.var._simulate import Path, simulate
from jaxts.var._space import neighbourhood
from jaxts.var._varga import fit_varga
from jaxts.var._yule_walker import fit_yule_walker

__all__ = [
    "DefaultModel",
    "HoltWintersModel",
    "LinearModel",
    "Model",
    "OrderSelection",
    "Path",
    "fit",
    "fit_cohort",
    "fit_holt_winters",
    "fit_least_squares",
    "fit_noise",
    "fit_varga",
    "fit_yule_walker",
    "forecast",
    "from_coefficients",
    "impulse_response",
    "is_stable",
    "neighbourhood",
    "one_step",
    "select_order",
    "simulate",
    "spectral_radius",
    "stack",
]
