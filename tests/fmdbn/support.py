"""One shape of data for all these tests, so that they share compilations."""

import functools

import jax
import numpy as np

from jaxts import datasets

ROWS, ATTRIBUTES, CLASSES = 240, 4, 3


@functools.cache
def planted():
    key = jax.random.key(0)
    return jax.device_get(datasets.switching_network(key, 2040, ATTRIBUTES, CLASSES))


def example():
    return planted().x[:ROWS].copy(), planted().labels[:ROWS].copy()


def with_gaps():
    x, labels = example()
    rng = np.random.default_rng(0)
    x[rng.random(x.shape) < 0.1] = np.nan
    labels[rng.random(ROWS) < 0.2] = -1
    return x, labels
