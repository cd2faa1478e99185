"""The calls and settings that the contract's rows leave out."""

import numpy as np
import pytest

from jaxts import regression

X = np.random.default_rng(0).normal(size=(60, 20))
BAD_DATA = [np.r_[np.ones(59), np.inf], [*range(59), "n/a"], np.ones((60, 2, 2))]
SETTINGS = {
    regression.fit_linear: ["ridge"],
    regression.fit_rvm: ["width", "max_basis", "max_candidates"],
    regression.fit_lssvr: ["width", "ridge"],
    regression.tune_lssvr: ["width", "ridge", "folds", "gap", "steps"],
}


@pytest.mark.parametrize("fit", SETTINGS)
def test_a_fit_names_its_bad_argument(fit):
    cases = [(name, value) for name in ("x", "y") for value in BAD_DATA]
    cases += [(name, value) for name in SETTINGS[fit] for value in (-1, np.nan, np.inf)]
    for name, value in cases:
        with pytest.raises(ValueError, match=f"`{name}`"):
            fit(**{"x": X, "y": X[:, 0], name: value})
