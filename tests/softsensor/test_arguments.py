"""Bad arguments are named."""

import dataclasses

import numpy as np
import pytest

from jaxts import softsensor
from tests.softsensor.support import ROWS, SETTINGS, TRAIN, problem

pytestmark = pytest.mark.xdist_group("softsensor.fit_recursive")

X, Y = problem()
INFINITE = np.where(np.arange(ROWS) == 5, np.inf, Y)
LAGS = {"output_lags": 2, "input_lags": 1}


@pytest.mark.parametrize(
    ("fit", "keywords", "message"),
    [
        ("fit", {"x": X[:-1]}, "`x` has 129 rows"),
        ("fit", {"y": INFINITE}, "`y` has inf in row 5"),
        ("fit", {"y": X}, "`y`"),
        ("fit", {"delay": -1}, "`delay`"),
        ("fit", {"delay": 2.5}, "`delay`"),
        ("fit", {"delay": [1, 2]}, "`delay`"),
        ("fit", {"delay": np.full(ROWS, np.nan)}, "`delay`"),
        ("fit", {"delay": 9, "max_delay": 8}, "`max_delay`"),
        ("fit", {"delay": 10**6}, "at most"),
        ("fit", {"max_lag": 10**6}, "`max_lag`"),
        ("fit", {"sequence_id": np.arange(ROWS) % 2}, "`sequence_id`"),
        ("fit_recursive", {"budget": 10**5}, "`budget`"),
        ("fit_recursive", {"width": [1, 2]}, "`width`"),
        ("fit_recursive", {"ridge": 0}, "`ridge`"),
        ("fit_recursive", {"half_life": np.nan}, "`half_life`"),
        ("fit_recursive", {"evict": "newest"}, "`evict`"),
        ("fit_recursive", {"kernel": "rbf"}, "`kernel`"),
        ("fit_locally_weighted", {"distance_share": 2}, "`distance_share`"),
        ("fit_time_weighted", {"window": 10**4}, "window"),
        ("fit_multimode", {"mode": [0, 1]}, "`mode`"),
        ("fit_multimode", {"mode": [None] * ROWS}, "`mode`"),
        ("fit_multimode", {"mode": Y}, "at most 16"),
        ("fit_multimode", {"mode": np.full(ROWS, 5), "num_modes": 2}, "`mode`"),
        ("fit_adaptive_local", {"num_components": 4}, "`num_components`"),
        ("fit_hammerstein", LAGS | {"output_lags": 0}, "`output_lags`"),
    ],
)
def test_a_bad_argument_of_a_fit_is_named(fit, keywords, message):
    with pytest.raises(ValueError, match=message):
        getattr(softsensor, fit)(**{"x": X, "y": Y} | keywords)


@pytest.fixture(scope="module")
def model():
    fitted = softsensor.fit_recursive(X[:TRAIN], Y[:TRAIN], **SETTINGS)
    return dataclasses.replace(fitted, time=np.int32(0))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: softsensor.run(X, X), "`model`"),
        (lambda m: softsensor.run(m, X[:, :2]), "3 inputs"),
        (lambda m: softsensor.update(m, X[0] + np.inf), "`x` has inf"),
        (lambda m: softsensor.update(m, X[0], np.inf), "`y` has inf"),
        (lambda m: softsensor.run(m, X, Y, delay=5), "`max_delay`"),
        (lambda m: softsensor.update(m, X), "one row"),
        (lambda m: softsensor.learn(m, Y), "one assay"),
        (lambda m: softsensor.learn(m, 1.0), "only 0 rows"),
        (softsensor.linear_part, "fit_hammerstein"),
        (softsensor.lag_relevance, "softsensor.fit"),
    ],
)
def test_a_bad_argument_of_a_stream_is_named(model, call, message):
    with pytest.raises(ValueError, match=message):
        call(model)
