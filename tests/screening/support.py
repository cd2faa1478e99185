"""One plant of twelve sensors, in the shapes that the example compiles too."""

import functools

import jax
import numpy as np

from jaxts import screening

CHANNELS = 12
MIX = np.random.default_rng(0).normal(size=(3, CHANNELS))
MIX /= np.linalg.norm(MIX, axis=0)


def plant(rows, seed):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(rows, 3)) @ MIX + 0.2 * rng.normal(size=(rows, CHANNELS))


NORMAL = plant(1000, 1)


@functools.cache
def fitted():
    return screening.fit(NORMAL)


def screen(series, model=None, **options):
    return jax.device_get(screening.screen(model or fitted(), series, **options))
