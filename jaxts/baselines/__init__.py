"""The KDBN's rivals. NumPyro is imported only when a fit needs it."""

from jaxts.baselines._esn import EchoStateEnsemble, fit_esn
from jaxts.baselines._forecast import forecast
from jaxts.baselines._kdbn_samplers import likelihood_weighting, nuts
from jaxts.baselines._mixture import SampledPrediction
from jaxts.baselines._mlp import BayesianMLP, fit_mlp
from jaxts.baselines._nearest import NearestNeighbours, fit_nearest, impute_nearest

__all__ = [
    "BayesianMLP",
    "EchoStateEnsemble",
    "NearestNeighbours",
    "SampledPrediction",
    "fit_esn",
    "fit_mlp",
    "fit_nearest",
    "forecast",
    "impute_nearest",
    "likelihood_weighting",
    "nuts",
]
