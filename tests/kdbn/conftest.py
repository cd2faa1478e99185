"""Fitted models are shared, and so are array shapes: compiling is what these tests cost."""

import jax
import numpy as np
import pytest

from jaxts import datasets, kdbn


@pytest.fixture(scope="session")
def mackey_glass():
    return np.asarray(datasets.mackey_glass(jax.random.key(0), 3000))


@pytest.fixture(scope="session")
def published(mackey_glass):
    return kdbn.fit_published(mackey_glass[:600], order=12, width=0.8)


@pytest.fixture(scope="session")
def default(mackey_glass):
    return kdbn.fit(mackey_glass[:1000])
