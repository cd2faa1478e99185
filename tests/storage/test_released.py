"""Files that were released must go on loading, and predict what they did."""

import numpy as np
import pytest

from tests.contract.row import all_rows
from tests.contract.runs import Runs, predict_from_file
from tests.storage.write_released import RELEASED

FILES = [
    all_rows()[path.stem].param(path, id=f"{path.parent.name}-{path.stem}")
    for path in sorted(RELEASED.glob("v*/*.jaxts"))
]


@pytest.mark.parametrize("path", FILES)
def test_a_released_file_predicts_what_it_did(path):
    query = dict(np.load(path.with_suffix(".npz")))
    expected = query.pop("expected")
    Runs(all_rows()[path.stem]).assert_close(predict_from_file(path.stem, path, query), expected)
