"""Qualitative trend analysis: shape-constrained splines, their episodes, and fault diagnosis."""

from jaxts.trends._alphabet import PRIMITIVES, Primitive
from jaxts.trends._diagnosis import Diagnosis, diagnose, diagnose_published, discover
from jaxts.trends._fit import Curve, evaluate, fit
from jaxts.trends._posterior import Posterior, posterior
from jaxts.trends._results import Episode, Fit

__all__ = [
    "PRIMITIVES",
    "Curve",
    "Diagnosis",
    "Episode",
    "Fit",
    "Posterior",
    "Primitive",
    "diagnose",
    "diagnose_published",
    "discover",
    "evaluate",
    "fit",
    "posterior",
]
