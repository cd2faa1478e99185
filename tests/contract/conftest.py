import re
from pathlib import Path

import pytest

from tests.contract.row import all_rows
from tests.contract.runs import Runs

_SOURCE = "".join(path.read_text("utf-8") for path in Path(__file__).parent.glob("test_*.py"))
TESTS = set(re.findall(r"^def (test_\w+)", _SOURCE, re.MULTILINE))
_RUNS = {name: Runs(row) for name, row in all_rows().items()}


@pytest.fixture(scope="session", params=[row.param(name) for name, row in all_rows().items()])
def runs(request):
    return _RUNS[request.param]


@pytest.fixture(autouse=True)
def waivers(request, runs):
    assert set(runs.row.waived) <= TESTS, "A waiver names no test."
    if reason := runs.row.waived.get(request.function.__name__):
        pytest.skip(reason)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("compiles") and all_rows()[item.callspec.params["runs"]].variant:
            item.add_marker(pytest.mark.exhaustive)
