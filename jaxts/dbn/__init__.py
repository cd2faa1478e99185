"""Dynamic Bayesian networks with long lags: learning, explanation and operating states."""

from jaxts.dbn._bootstrap import Confidence, bootstrap
from jaxts.dbn._changes import Change, find_changes
from jaxts.dbn._discretiser import Discretiser, fit_discretiser
from jaxts.dbn._evolved import fit_evolved
from jaxts.dbn._explain import explain
from jaxts.dbn._explanation import Cause, Explanation
from jaxts.dbn._fit import fit, fit_parameters, score
from jaxts.dbn._forecast import forecast
from jaxts.dbn._known import from_coefficients, from_tables
from jaxts.dbn._library import Classification, Library, classify, fit_library, from_networks
from jaxts.dbn._likelihood import log_likelihood
from jaxts.dbn._monitor import Checks, Monitor, fit_monitor, watch
from jaxts.dbn._network import DiscreteNetwork, GaussianNetwork, Network
from jaxts.dbn._prediction import StatePrediction
from jaxts.dbn._simulate import simulate

__all__ = [
    "Cause",
    "Change",
    "Checks",
    "Classification",
    "Confidence",
    "DiscreteNetwork",
    "Discretiser",
    "Explanation",
    "GaussianNetwork",
    "Library",
    "Monitor",
    "Network",
    "StatePrediction",
    "bootstrap",
    "classify",
    "explain",
    "find_changes",
    "fit",
    "fit_discretiser",
    "fit_evolved",
    "fit_library",
    "fit_monitor",
    "fit_parameters",
    "forecast",
    "from_coefficients",
    "from_networks",
    "from_tables",
    "log_likelihood",
    "score",
    "simulate",
    "watch",
]
