import subprocess
import sys

PROGRAM = """
import sys, jax
settings = dict(jax.config.values)
import jaxts
assert all(hasattr(jaxts, name) for name in jaxts.__all__ if name != "frames")
assert not {"numpyro", "matplotlib", "pandas", "optax"} & set(sys.modules)
assert jaxts.frames.to_grid
assert settings.items() <= jax.config.values.items()
"""


def test_importing_loads_no_optional_library_and_changes_no_setting():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)


def test_loading_registers_every_class_that_can_be_saved():
    program = (
        "import contextlib, jaxts; from jaxts._core import STORABLE_CLASSES as classes\n"
        "with contextlib.suppress(Exception): jaxts.storage._tree._module('Unknown', {}, b'')\n"
        "known = set(classes); from jaxts import *; assert known == set(classes)"
    )
    subprocess.run([sys.executable, "-c", program], check=True)
