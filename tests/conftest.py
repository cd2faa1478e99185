import gc
import os
from pathlib import Path

import hypothesis
import jax
import pytest

# Compilation is most of the suite's time. The older emitters, which JAX 0.11 lacks, take a third
# as long. Set XLA_FLAGS to an empty string to compile as users do.
_OLDER_EMITTERS = " --xla_cpu_use_fusion_emitters=false" if jax.__version_info__ < (0, 10) else ""
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=0" + _OLDER_EMITTERS)

# JAX_ENABLE_COMPILATION_CACHE=false gives a cold run.
_CACHE = os.environ.get("JAX_COMPILATION_CACHE_DIR", Path(__file__).parents[1] / ".jax_cache")
jax.config.update("jax_compilation_cache_dir", str(_CACHE))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.3)

# A first example may compile, so no deadline makes sense.
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=50
)
hypothesis.settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--exhaustive", action="store_true", help="also run the costliest tests")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if not config.getoption("exhaustive"):
        config.hook.pytest_deselected(
            items=[i for i in items if i.get_closest_marker("exhaustive")]
        )
        items[:] = [item for item in items if not item.get_closest_marker("exhaustive")]


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


_last_group = []


def pytest_runtest_setup(item):
    # Compiled kernels each hold memory maps, and a process that reaches Linux's limit crashes.
    marker = item.get_closest_marker("xdist_group")
    group = [marker.args if marker else item.path.parent]
    if group != _last_group:
        _last_group[:] = group
        jax.clear_caches()
        gc.collect()
