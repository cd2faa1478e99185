"""The benchmark page is current, and leaves out no public function."""

import importlib
import inspect
import re
from pathlib import Path

import pytest

import jaxts
from benchmarks.harness import RESULTS
from benchmarks.page import PAGE, SECTIONS, page_text

PACKAGES = [name for names in SECTIONS.values() for name in names if name in jaxts.__all__]
# These are the parts of timed functions, for those who build their own.
UNTIMED = {"regression.rvm_variance", "selection.rank_grid"}


def test_the_page_shows_the_recorded_results():
    assert PAGE.read_text("utf-8") == page_text(), "Run `python -m benchmarks page`."


@pytest.mark.parametrize("package", [p for p in PACKAGES if inspect.ismodule(getattr(jaxts, p))])
def test_every_public_function_is_timed(package):
    module = getattr(jaxts, package)
    public = {
        f"{'jaxts' if name in jaxts.__all__ else package}.{name}"
        for name in module.__all__
        if inspect.isfunction(getattr(module, name))
    }
    timed = set(re.findall(r"^\| `(\w+\.\w+)", PAGE.read_text("utf-8"), re.MULTILINE))
    assert public - timed <= UNTIMED


def test_every_benchmark_imports_without_its_peers():
    files = Path(__file__).parents[1].glob("benchmarks/[!_]*.py")
    modules = [importlib.import_module(f"benchmarks.{file.stem}") for file in files]
    runnable = {module.__name__.rpartition(".")[2] for module in modules if hasattr(module, "run")}
    assert runnable == {path.stem for path in RESULTS.glob("*.json") if "calls_" not in path.stem}
