"""An installed copy, away from the checkout, is whole and typed."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index"]
PROGRAM = """
import pathlib, numpy as np, jaxts
package = pathlib.Path(jaxts.__file__).parent
assert package.parent.samefile("site") and (package / "py.typed").exists()
series = np.sin(0.5 * np.arange(60.0))
model = jaxts.var.fit_least_squares(series[:57], order=2)
ahead = jaxts.var.forecast(model, series[:57], 3)
np.testing.assert_allclose(ahead.mean[:, 0], series[57:], atol=1e-3)
assert jaxts.frames.to_grid
"""


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_fits_and_forecasts(source, tmp_path):
    if source == "wheel":
        subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path, ROOT], check=True)
        (requirement,) = tmp_path.glob("jaxts-*-py3-none-any.whl")
    elif (ROOT / ".git").exists():
        requirement = f"git+{ROOT.as_uri()}"
    else:
        pytest.skip("This copy is not a git repository.")
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *OFFLINE, "--target", site, requirement], check=True)
    environment = os.environ | {"PYTHONPATH": str(site)}
    subprocess.run([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, check=True)
