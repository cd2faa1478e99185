"""Every page's Python blocks run, in order, as a reader would paste them."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import pytest

ROOT = Path(__file__).parents[1]
BLOCK = re.compile(r"^```python\n(.*?)^```", re.DOTALL | re.MULTILINE)
# These pages make the same large compilations, so one process runs them all.
KDBN_PAGES = {"README", "index", "kdbn"}

PAGES = [
    pytest.param(
        page,
        id=page.stem,
        marks=pytest.mark.xdist_group(f"manual-{'kdbn' if page.stem in KDBN_PAGES else page.stem}"),
    )
    for page in sorted(
        [ROOT / "README.md", *ROOT.glob("docs/*.md")], key=lambda p: p.stem not in KDBN_PAGES
    )
    if BLOCK.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES)
def test_the_code_runs_without_a_failure_or_a_doubt(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    text, names = page.read_text("utf-8"), {"__name__": "manual"}
    for block in BLOCK.finditer(text):
        # The blank lines make a traceback give the page's own line numbers.
        code = "\n" * text.count("\n", 0, block.start(1)) + block[1]
        exec(compile(code, page, "exec"), names)
    plt.close("all")
