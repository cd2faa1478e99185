import numpy as np
import pandas as pd
import pytest

from jaxts import datasets, dbn
from tests.dbn.support import KEY, LAG, NAMES, ROWS, SHAPE, VARIABLES, WEIGHTS, linear


@pytest.fixture(scope="session")
def planted():
    return datasets.planted_network(KEY, VARIABLES, max_lag=LAG)


@pytest.fixture(scope="session")
def states(planted):
    return np.asarray(dbn.simulate(KEY, planted, ROWS).states)


@pytest.fixture(scope="session")
def learnt(states):
    return dbn.fit(states, **SHAPE)


@pytest.fixture(scope="session")
def frame():
    return pd.DataFrame(100 + linear(WEIGHTS) * [1, 10, 0.1, 1], columns=NAMES)


@pytest.fixture(scope="session")
def binned(frame):
    return dbn.fit(frame, max_lag=LAG)


@pytest.fixture(scope="session")
def gaussian(frame):
    return dbn.fit(frame, max_lag=LAG, continuous=True)
