from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np

from jaxts import trends
from jaxts._core import has_failed
from tests.contract.row import Row, Setting
from tests.trends.support import autoregression, wave

T, Y, _ = wave()
# These take the path for correlated noise.
DRIFTING = {"t": T, "y": wave(noise=0)[1] + autoregression(0.9, 0.3, len(T))[T.argsort().argsort()]}
CANDIDATES = ["CDAB", "BCDAB", "ULU"]
COMMON = {
    "train": {"t": T, "y": Y},
    "query": {"t_new": np.linspace(1, 9, 7)},
    "time_series": False,
    "causal": True,
    "waived": {
        "test_a_constant_is_predicted": "Its times are constant too; see test_diagnosis.py."
    },
}


class Scores(NamedTuple):
    values: Any
    status: Any


def scored(name, fit, scores, **fields):
    """A row that repeats `scores(model)` for each time, and has the status of the curve there."""

    def predict(key, model, t_new):
        curve = trends.evaluate(model.fit, t_new)
        voids = jnp.where(has_failed(curve.status), curve.value, 0)
        return Scores(scores(model)[:, None] + voids[None], curve.status)

    fields |= {"values_of": lambda result: result.values, "unitless": True, "variant": True}
    return Row(name, fit, predict, **COMMON | fields)


def values_or_zero(curve):
    """A missing time has no value. Only a failure stays NaN."""
    return jnp.where(jnp.isnan(curve.value) & ~has_failed(curve.status), 0, curve.value)[None]


def verdict(diagnosis):
    return jnp.append(diagnosis.probabilities, diagnosis.p_value)


ROWS = [
    Row(
        "trends.fit",
        # The data falls where this must rise, so that slopes bind between the knots.
        fit=lambda key, t, y: trends.fit(t, y, "CBCB"),
        predict=lambda key, model, **query: trends.evaluate(model, *query.values()),
        **COMMON,
        values_of=values_or_zero,
        oversized=lambda: trends.fit(T, Y, "BC", knots=257),
    ),
    scored(
        "trends.posterior",
        lambda key, t, y: trends.posterior(t, y, "ULU"),
        lambda posterior: posterior.probabilities.ravel(),
        train=DRIFTING,
        # The probabilities come from the search, which has no gradient.
        smooth_in=(),
    ),
    scored(
        "trends.diagnose",
        lambda key, t, y, false_alarm: trends.diagnose(t, y, CANDIDATES, false_alarm=false_alarm),
        verdict,
        train=DRIFTING,
        settings={"false_alarm": Setting(0.01)},
    ),
    scored(
        "trends.diagnose_published",
        lambda key, t, y, noise: trends.diagnose_published(t, y, CANDIDATES, noise=noise),
        verdict,
        settings={"noise": Setting(0.1, power=1)},
    ),
    scored(
        "trends.discover",
        lambda key, t, y: trends.discover(t, y, alphabet="UL", max_episodes=3),
        verdict,
    ),
]
