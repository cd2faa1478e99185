import subprocess
import sys

PROGRAM = """
import sys, jax
settings = dict(jax.config.values)
import jaxts
assert not {"numpyro", "matplotlib", "pandas", "optax"} & set(sys.modules)
assert all(hasattr(jaxts, name) for name in jaxts.__all__)
assert settings.items() <= jax.config.values.items()
"""


def test_importing_loads_no_optional_library_and_changes_no_setting():
    subprocess.run([sys.executable, "-c", PROGRAM], check=True)
